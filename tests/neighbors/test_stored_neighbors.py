"""Variants stored in format 1. Run as a script, under that release, this file writes them."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

import fastclf

FOLDER = Path(__file__).parent / "version_1"
_GENERATOR = np.random.RandomState(0)
X, QUERIES = (_GENERATOR.normal(size=(n, 4)) * (_GENERATOR.rand(n, 4) < 0.8) for n in (24, 9))
y, WEIGHTS = np.arange(24) % 3, np.arange(24) % 4 * 500.0
# The options, the arguments of fit, and the queries.
VARIANTS = {
    "weighted": ({}, (X, y, WEIGHTS), QUERIES),
    "sparse": ({"metric": "cosine"}, (sparse.csr_matrix(X), y), QUERIES),
    "minkowski": ({"p": 3, "metric_params": {"w": [1, 2, 0, 3]}}, (np.float32(X), y), QUERIES),
    "precomputed": ({"metric": "precomputed"}, (cdist(X, X), y), cdist(QUERIES, X)),
}


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("suffix", ["fastclf", "pickle"])
def test_a_stored_model_answers_as_a_new_one(name, suffix):
    options, data, queries = VARIANTS[name]
    path = FOLDER / f"{name}.{suffix}"
    stored = fastclf.load(path) if suffix == "fastclf" else pickle.loads(path.read_bytes())
    new = fastclf.KNeighborsClassifier(**options).fit(*data)
    np.testing.assert_array_equal(stored.predict_proba(queries), new.predict_proba(queries))
    distances, rows = np.load(FOLDER / f"{name}.npy")
    np.testing.assert_allclose(stored.kneighbors(queries)[0], distances, rtol=1e-13)
    np.testing.assert_array_equal(stored.kneighbors(queries)[1], rows)


if __name__ == "__main__":
    for name, (options, data, queries) in VARIANTS.items():
        model = fastclf.KNeighborsClassifier(**options).fit(*data)
        fastclf.save(model, FOLDER / f"{name}.fastclf")
        (FOLDER / f"{name}.pickle").write_bytes(pickle.dumps(model))
        np.save(FOLDER / f"{name}.npy", model.kneighbors(queries))
