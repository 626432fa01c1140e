"""A sparse fit needs at most a second X, and a few copies of its coefficients."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import fastclf

MODELS = {
    "logistic": fastclf.LogisticRegression(),
    "lasso": fastclf.LogisticRegression(l1_ratio=1),
    "svm": fastclf.LinearSVC(random_state=0),
    "ridge": fastclf.RidgeClassifier(),
    "sgd": fastclf.SGDClassifier(random_state=0),
}


@pytest.mark.parametrize("n_columns", [2000, 2**20])
@pytest.mark.parametrize("name", MODELS)
def test_peak_memory(name, n_columns):
    generator, n_rows, n_stored = np.random.default_rng(0), 10_000, 30
    hashes = generator.choice(n_columns, 2000, replace=False)
    words = np.arange(n_stored) * 60 + generator.integers(0, 60, (n_rows, n_stored))
    cells = np.full(words.size, 0.2), np.int32(hashes[words].ravel()), np.arange(n_rows + 1) * 30
    X, y = sparse.csr_matrix(cells, (n_rows, n_columns)), (words % 2).sum(1) > 15
    MODELS[name].fit(X[:2000], y[:2000])  # loading kernels allocates too
    tracemalloc.start()
    try:
        model = MODELS[name].fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak <= X.data.nbytes + X.indices.nbytes + X.indptr.nbytes + 6 * model.coef_.nbytes
