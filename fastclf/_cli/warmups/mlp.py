"""The multi-layer perceptron's kernels."""

import itertools

import numpy as np
from scipy import sparse

from fastclf.neural_network import MLPClassifier


def exercise() -> None:
    rows, y = np.eye(6), np.arange(6) % 3
    precisions = "float32", "float64"
    for dtype, given, layout in itertools.product(
        precisions, precisions, (np.asarray, sparse.csr_array)
    ):
        X = layout(rows.astype(given))
        for solver in ("adam", "lbfgs"):
            model = MLPClassifier((4,), solver=solver, max_iter=3, dtype=dtype, random_state=0)
            model.fit(X, y).predict(X)
