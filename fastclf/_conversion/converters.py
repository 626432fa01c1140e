"""Which function converts each estimator, with those whose twins need only a few attributes."""

from collections.abc import Callable

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import LabelBinarizer

from fastclf._conversion.boosting import convert_boosting
from fastclf._conversion.preparer import convert_preparer
from fastclf._conversion.trees import convert_forest, convert_tree
from fastclf._conversion.twins import refusal, twin_of
from fastclf.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastclf.linear_model import Perceptron, RidgeClassifier, SGDClassifier
from fastclf.naive_bayes import BernoulliNB, CategoricalNB, ComplementNB, GaussianNB, MultinomialNB
from fastclf.neighbors import NearestNeighbors
from fastclf.neural_network import MLPClassifier

_N_TRIED = 64  # training rows, whose distances to their neighbours the twin must reproduce


def _ridge(model: RidgeClassifier) -> BaseEstimator:
    twin = twin_of(model)
    twin._label_binarizer = LabelBinarizer(neg_label=-1).fit(model.classes_)
    return twin


def _online(model: Perceptron | SGDClassifier) -> BaseEstimator:
    """With what its `partial_fit` needs, which writes into C-ordered rows."""
    twin = twin_of(model)
    if isinstance(twin.coef_, np.ndarray):
        twin.coef_ = np.ascontiguousarray(twin.coef_)
    if model.average:
        now = model._dense_coef(), model.intercept_
        twin._standard_coef, twin._standard_intercept = map(
            np.ndarray.copy, model._last_step or now
        )
        twin._average_coef, twin._average_intercept = (
            part.copy() * bool(model._last_step) for part in now
        )
    return twin


def _gaussian(model: GaussianNB) -> BaseEstimator:
    """scikit-learn's naive Bayes answers NaN for a zero variance or probability."""
    if not (model.var_ > 0).all():
        raise refusal(model, "a variance is zero. Fit with var_smoothing above 0.")
    return twin_of(model)


def _discrete(model: BernoulliNB | CategoricalNB | ComplementNB | MultinomialNB) -> BaseEstimator:
    twin = twin_of(model)
    if not all(np.isfinite(logs).all() for logs in model.feature_log_prob_) or (
        isinstance(model, BernoulliNB) and not model.feature_log_prob_.all()
    ):
        raise refusal(model, "a feature has probability 0 or 1. Fit with alpha above 0.")
    return twin


def _complement(model: ComplementNB) -> BaseEstimator:
    if not model.class_count_.all():
        raise refusal(model, "a class has no rows, yet the twin would predict it. Add some.")
    return _discrete(model)


def _lda(model: LinearDiscriminantAnalysis) -> BaseEstimator:
    twin = twin_of(model)
    twin._max_components = twin._n_features_out = model._n_features_out
    return twin


def _qda(model: QuadraticDiscriminantAnalysis) -> BaseEstimator:
    return twin_of(model, ("rotations_", "scalings_"))


def _mlp(model: MLPClassifier) -> BaseEstimator:
    twin = twin_of(model)
    twin.activation = model._activation
    twin._label_binarizer = LabelBinarizer().fit(model.classes_)
    return twin


def _neighbours(model: NearestNeighbors) -> BaseEstimator:
    """The twin indexes the same rows anew."""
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


CONVERTERS: dict[str | None, Callable[..., BaseEstimator]] = {
    "BernoulliNB": _discrete,
    "CategoricalNB": _discrete,
    "ComplementNB": _complement,
    "DecisionTreeClassifier": convert_tree,
    "ExtraTreeClassifier": convert_tree,
    "ExtraTreesClassifier": convert_forest,
    "GaussianNB": _gaussian,
    "HistGradientBoostingClassifier": convert_boosting,
    "LinearDiscriminantAnalysis": _lda,
    "LinearSVC": twin_of,
    "LogisticRegression": twin_of,
    "LogisticRegressionCV": twin_of,
    "MLPClassifier": _mlp,
    "MultinomialNB": _discrete,
    "NearestNeighbors": _neighbours,
    "Perceptron": _online,
    "QuadraticDiscriminantAnalysis": _qda,
    "RandomForestClassifier": convert_forest,
    "RidgeClassifier": _ridge,
    "SGDClassifier": _online,
    "TablePreparer": convert_preparer,
}
