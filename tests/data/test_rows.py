import numpy as np
import pytest
from scipy import sparse

from fastclf._compute.jit import kernel
from fastclf._data import Csr, Dense
from fastclf._data.access import row_axpy, row_dot
from fastclf._data.checks import as_csr, check_finite
from fastclf._estimator.features import read_rows

RNG = np.random.default_rng(0)
MATRIX = (
    RNG.integers(-9, 9, (50, 23)) * (RNG.random((50, 23)) < 0.3) * (np.arange(50) % 7 > 0)[:, None]
)
FORMS = {
    "float64": lambda X: X.astype(float),
    "float32": lambda X: X.astype(np.float32),
    "integers by column": np.asfortranarray,
    "csr": lambda X: sparse.csr_array(X.astype(float)),
    "csc of integers": sparse.csc_matrix,
}
EVERY_FORM = pytest.mark.parametrize("form", FORMS)


def read(X, **options):
    return read_rows(X, "Test", accept_sparse=True, **options)


@EVERY_FORM
@pytest.mark.parametrize("rows", [slice(None), slice(7, 30), slice(9, 9), np.array([4, 0, 4, 49])])
def test_take(form, rows):
    np.testing.assert_array_equal(read(FORMS[form](MATRIX)).take(rows).to_array(), MATRIX[rows])


def test_blocks_convert_a_large_matrix_piece_by_piece():
    X = RNG.integers(9, size=(30_000, 8))[:, 1:]
    rows = read(X, in_blocks=True)
    assert np.shares_memory(rows.values, X)
    slices, blocks = zip(*rows.blocks(5, 29_000, 16), strict=True)
    assert len(blocks) > 1 and all(block.is_ready for block in blocks)
    assert all((piece.start - 5) % 16 == 0 for piece in slices)
    np.testing.assert_array_equal(np.vstack([block.values for block in blocks]), X[5:29_000])


@kernel
def gram_times(X, n_rows, vector, out):
    for row in range(n_rows):
        row_axpy(X, row, row_dot(X, row, vector, 1), out, 2)


@pytest.mark.parametrize("form", ["float64", "float32", "csr"])
def test_dot_and_axpy(form):
    vector, out = np.arange(24.0), np.zeros(25)
    gram_times(read(FORMS[form](MATRIX)), 50, vector, out)
    np.testing.assert_array_equal(out, np.r_[0, 0, MATRIX.T @ MATRIX @ vector[1:]])


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("indices", [[2, 0, 1, 2], [1, 1, 0, 2], [0, 2, 2, 2], [0, 2, 0, 1]])
def test_columns_are_sorted_and_summed_in_a_copy(indices, index_type):
    X = sparse.csr_array((np.arange(1.0, 5), indices, [0, 0, 2, 2, 4]), (4, 3))
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    rows = as_csr(X)
    assert X.indices.tolist() == as_csr(X, any_order=True).indices.tolist() == indices
    assert (rows.indices.dtype, rows.indptr.dtype) == (np.int32, np.int64)
    assert rows.to_matrix().has_canonical_format
    np.testing.assert_array_equal(rows.to_array(), X.toarray())


@pytest.mark.parametrize(
    "part, value",
    [
        ("indices", [0, 3]),
        ("indices", [-1, 0]),
        ("indices", [0, 2**32]),
        ("indices", [0]),
        ("indptr", [0, 3, 2]),
        ("indptr", [1, 1, 2]),
        ("indptr", [0, 1, 3]),
        ("indptr", [0, 2]),
    ],
)
def test_malformed_indices_are_refused(part, value):
    X = sparse.csr_array(np.eye(2, 3))
    setattr(X, part, np.array(value))
    with pytest.raises(ValueError, match="malformed"):
        as_csr(X, any_order=True)


@pytest.mark.parametrize("wrap", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_the_first_bad_cell_is_named(wrap):
    X = np.ones((400_000, 3))
    X[390_000, 1], X[395_000, 2] = np.nan, -np.inf
    rows = read(wrap(X), in_blocks=True)
    with pytest.raises(ValueError, match=r"NaN .* column 'b', row 390000"):
        check_finite(rows, list("abc"))
    with pytest.raises(ValueError, match="infinity in column 2, row 395000"):
        check_finite(rows, allow_nan=True)
    check_finite(rows.take(slice(390_000)))


def test_only_small_or_full_matrices_are_densified():
    assert isinstance(as_csr(sparse.eye_array(1000, format="csr")).densified(), Dense)
    assert isinstance(as_csr(sparse.eye_array(1100, format="csr")).densified(), Csr)
    assert isinstance(as_csr(sparse.csr_array(np.tri(1100))).densified(), Dense)
