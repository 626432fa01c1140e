"""Nearest neighbours, pairwise distances and the imputer."""

import itertools
from typing import Any

import numpy as np
from scipy import sparse

import fastclf
from fastclf.metrics import pairwise_distances

_METRICS: list[dict[str, Any]] = [
    {"metric": "euclidean"},
    {"metric": "cosine"},
    {"metric": "manhattan"},
    {"metric": "chebyshev"},
    {"metric": "hamming"},
    {"metric": "minkowski", "p": 3},
]
_WIDE = 64  # wide rows have a Euclidean kernel of their own
_N_ROWS = 4096  # enough wide rows for the tree to reorder its queries
_HEAP_K = 129
_COPIES = 3  # of the wide rows, for a tree that is built outside the cache


def _use(X: Any, queries: Any, **options: Any) -> None:
    model = fastclf.KNeighborsClassifier(**options).fit(X, np.arange(X.shape[0]) % 2)
    model.predict(queries)
    model.predict_proba(queries)


def exercise() -> None:
    for dtype in (np.float64, np.float32):
        wide: Any = np.random.default_rng(0).random((_N_ROWS, _WIDE)).astype(dtype)
        narrow = wide[:40, :3]
        for algorithm, options in itertools.product(("kd_tree", "brute"), _METRICS):
            _use(narrow, narrow, algorithm=algorithm, **options)
        for options in _METRICS:
            pairwise_distances(narrow, **options)
        _use(wide, wide[:128], algorithm="kd_tree", n_neighbors=_HEAP_K)
        _use(np.tile(wide, (_COPIES, 1)), wide[:1], algorithm="kd_tree")
        for rows in (wide, wide[:, :3]):  # far queries need the search without a screen
            _use(rows, rows[:2] - 1e6 * np.eye(1, rows.shape[1]), algorithm="brute")
        _use(sparse.csr_array(narrow), narrow)
        _use(pairwise_distances(narrow), pairwise_distances(narrow), metric="precomputed")
        gappy = np.where(narrow < 0.2, np.nan, narrow)
        fastclf.KNNImputer().fit_transform(gappy)
        fastclf.KNNImputer(metric=lambda *_, missing_values: 0.0).fit_transform(gappy)
        pairwise_distances(gappy, metric="nan_euclidean")
