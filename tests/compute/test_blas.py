import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from fastclf._compute import blas

FLOATS = [(np.float64, 1e-12), (np.float32, 1e-3)]


def layouts(matrix):
    """The same numbers by row, by column, inside a larger array, and with gaps."""
    inner = np.pad(matrix, 3)[3:-3, 3:-3]
    gapped = np.repeat(matrix, 2, axis=1)[:, ::2]
    return (
        matrix,
        np.asfortranarray(matrix),
        inner,
        np.pad(matrix.T.copy(), 2)[2:-2, 2:-2].T,
        gapped,
    )


def positive_definite(size, dtype=np.float64):
    rows = np.random.default_rng(size).normal(size=(2 * size + 3, size))
    return (rows.T @ rows / len(rows)).astype(dtype)


@pytest.mark.parametrize(("dtype", "tol"), FLOATS)
@pytest.mark.parametrize(
    "shape", [(1, 1, 1), (107, 1, 105), (115, 99, 1), (1, 133, 97), (101, 300, 270)]
)
def test_products_equal_numpys(shape, dtype, tol):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=shape[:2]).astype(dtype), rng.normal(size=shape[1:]).astype(dtype)
    for a in layouts(left):
        for b in layouts(right):
            assert blas.matmul(a, b).dtype == dtype
            assert_allclose(blas.matmul(a, b), left @ right, atol=tol)
        assert_allclose(blas.matmul(a, right[:, 0]), left @ right[:, 0], atol=tol)
        assert_allclose(blas.matmul(left[:, 0], a), left[:, 0] @ left, atol=tol)
        assert_allclose(blas.gram(a.T), left.T @ left, atol=tol)
        assert blas.dot(a, left) == pytest.approx(np.vdot(left, left), rel=tol)
    frame = np.ones((shape[0] + 2, shape[2] + 2), dtype)
    blas.add_product(frame[1:-1, 1:-1], left, right, -2)
    assert_allclose(frame, 1 - 2 * np.pad(left @ right, 1), atol=2 * tol)


def test_shapes_are_checked_and_may_be_empty():
    assert_array_equal(blas.matmul(np.ones((2, 0)), np.ones((0, 3))), np.zeros((2, 3)))
    assert blas.matmul(np.ones((0, 2)), np.ones(2)).shape == (0,)
    for right in (np.ones((2, 3)), np.ones(2)):
        with pytest.raises(ValueError, match="no product"):
            blas.matmul(np.ones((2, 3)), right)
    for factor in (blas.cholesky, blas.invert_lower, blas.eigh):
        with pytest.raises(ValueError, match="Expected a"):
            factor(np.ones((2, 3)))


@pytest.mark.parametrize(("dtype", "tol"), FLOATS)
@pytest.mark.parametrize("size", [1, 2, 19, 96, 97, 230])
def test_triangles_equal_numpys(size, dtype, tol):
    matrix = positive_definite(size, dtype)
    lower, n_good = blas.cholesky(np.where(np.tri(size), matrix, np.nan))
    assert n_good == size
    assert_allclose(lower, np.linalg.cholesky(matrix), atol=tol)
    assert_allclose(blas.invert_lower(lower), np.linalg.inv(lower), atol=tol)
    assert_allclose(blas.solve_lower(lower, matrix[:, :37]), lower.T[:, :37], atol=tol)
    assert_allclose(blas.cho_solve(lower, matrix[0]), np.eye(size)[0], atol=tol)


@pytest.mark.parametrize("bad", [0, 5, 100])
def test_cholesky_reports_the_first_bad_pivot(bad):
    matrix = positive_definite(120)
    matrix[bad, bad] = 0
    assert blas.cholesky(matrix).n_good == bad


@pytest.mark.parametrize("shape", [(1, 1), (9, 1), (3, 8), (40, 40), (150, 70)])
def test_qr_rebuilds_the_matrix(shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    matrix[:, 1:2] = 0
    basis, triangle = blas.qr(matrix)
    assert_allclose(basis.T @ basis, np.eye(min(shape)), atol=1e-13)
    assert_allclose(basis @ np.triu(triangle), matrix, atol=1e-13)
    assert_array_equal(blas.qr_triangle(matrix), triangle)


@pytest.mark.parametrize("size", [1, 2, 3, 24, 25, 80])
def test_eigh_equals_numpys(size):
    full = positive_definite(size)
    low_rank = full[:, :2] @ full[:2]
    for matrix in (full, low_rank, 0 * full, np.eye(size), 1e-200 * full, -1e200 * full):
        values, vectors = blas.eigh(np.where(np.tri(size), matrix, np.nan))
        tol = 1e-12 * np.abs(matrix).max()
        assert_allclose(values, np.linalg.eigvalsh(matrix), atol=tol)
        assert_allclose(vectors * values @ vectors.T, matrix, atol=tol)
        assert_allclose(vectors.T @ vectors, np.eye(size), atol=1e-12)


@pytest.mark.parametrize("size", [2, 9, 16, 24, 25])
def test_the_hosts_blas_threads_change_no_eigenvector(size):
    found = []
    for n_threads in (1, 8):
        with threadpool_limits(n_threads, "blas"):
            found.append(blas.eigh(positive_definite(size))[1])
    assert_array_equal(*found)


def test_threads_change_no_bit():
    matrix = positive_definite(400)
    for call in (
        lambda threads: blas.matmul(matrix, matrix, threads),
        lambda threads: blas.invert_lower(blas.cholesky(matrix, threads).lower, threads),
        lambda threads: blas.eigh(matrix, threads)[1],
        lambda threads: blas.qr(matrix, threads)[0],
    ):
        assert_array_equal(call(1), call(3))
