import numpy as np
import pytest
from scipy import sparse

from fastclf._compute.jit import kernel, traced_kernel
from fastclf._data import Csr
from fastclf._data.inverted import PANEL, as_terms, block_products, invert, row_products


@kernel
def by_rows(index, terms, out):
    for query in range(len(out)):
        row_products(index, terms, query, out, query * out.shape[1])


@traced_kernel
def by_block(index, terms, start, stop, out):
    queries = 0, out.shape[0]
    block_products(index, terms, queries, (start, stop), out, 0)


def like_text(n_rows, n_columns, seed):
    generator = np.random.default_rng(seed)
    is_stored = generator.random((n_rows, n_columns)) < 1 / generator.permutation(n_columns).clip(2)
    return sparse.csr_array(generator.normal(size=is_stored.shape) * is_stored)


def products(X, queries, dtype=np.float64):
    index = invert(Csr.of(X), dtype)
    out = np.full((queries.shape[0], len(index.panels) * PANEL), np.nan, dtype)
    by_rows(index, as_terms(index, Csr.of(queries)), out)
    assert not out[:, X.shape[0] :].any()
    return out[:, : X.shape[0]]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n_rows", [1, 32, 333])
def test_products_match_scipy(dtype, n_rows):
    X, queries = like_text(n_rows, 90, 0), like_text(41, 90, 1)
    expected = (queries @ X.T).toarray()
    np.testing.assert_allclose(products(X, queries, dtype), expected, atol=50 * np.finfo(dtype).eps)


def test_products_are_symmetric_and_the_same_in_any_block():
    X = like_text(300, 60, 2)
    whole, index = products(X, X), invert(Csr.of(X))
    assert 0 < index.panels.shape[1] < 20
    np.testing.assert_array_equal(whole, whole.T)
    for start, stop in [(0, PANEL), (2 * PANEL, 4 * PANEL), (320 - PANEL, 320)]:
        out = np.full((300, stop - start), np.nan)
        by_block(index, as_terms(index, Csr.of(X)), start, stop, out)
        np.testing.assert_array_equal(out[:, : 300 - start], whole[:, start:stop])


def test_empty_rows_and_hashed_columns():
    X = sparse.csr_array(([2.0, 3], ([0, 40], [5, 2**28])), (41, 2**28 + 1))
    assert products(X, X[[40, 1]]).sum(axis=1).tolist() == [9, 0]
    assert not products(X[1:9], X).any()
