"""`NearestNeighbors` as scikit-learn's, which indexes the same rows anew."""

import numpy as np
from sklearn.base import BaseEstimator

from fastclf._conversion.twins import refusal, twin_of
from fastclf.neighbors import NearestNeighbors

_N_TRIED = 64  # training rows, whose distances to their neighbours the twin must reproduce


def _search(model: NearestNeighbors) -> BaseEstimator:
    X = model._fit_X
    twin = twin_of(model).fit(X.copy())
    if model.metric != "precomputed":
        tried, k = model._training_rows(), min(X.shape[0], 5)
        tried = tried._replace(rows=tried.rows.take(slice(0, None, X.shape[0] // _N_TRIED + 1)))
        expected = model._index().nearest(tried, k, model.n_jobs, 0).distances
        found = twin.kneighbors(tried.rows.to_matrix(), k)[0]
        if np.abs(found - expected).max() > 1e-2 * expected.max() > 0:
            raise refusal(model, "its distances lose precision. Centre the columns, and fit again.")
    if hasattr(model, "feature_names_in_"):
        twin.feature_names_in_ = model.feature_names_in_.copy()
    return twin


CONVERTERS = {"NearestNeighbors": _search}
