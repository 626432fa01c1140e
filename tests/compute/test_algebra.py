import numpy as np
import pytest
from scipy import special

from fastclf._compute import linalg, simd, vmath
from fastclf._compute.jit import kernel, traced_kernel
from fastclf._compute.softmax import softmax, softmax_rows


@kernel
def project(x, y, count):
    product = linalg.dot(x, 1, y, 2, count)
    linalg.axpy(y, 2, 3.0, x, 1, count)
    return product


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_dot_and_axpy_of_every_length(dtype):
    for count in range(70):
        x, y = np.arange(count + 1, dtype=dtype), np.arange(count + 3.0) % 5
        expected = x[1:] @ y[2:-1], y + np.r_[0, 0, 3 * x[1:], 0]
        assert project(x, y, count) == expected[0]
        np.testing.assert_array_equal(y, expected[1])


@traced_kernel
def solve(matrix, damping, vector):
    linalg.cholesky(matrix, vector.size, damping)
    return linalg.cholesky_solve(matrix, vector.size, vector)


def solved(matrix, right, damping=0.0):
    room, x = np.zeros(linalg.cholesky_room(len(right))), right.copy()
    room[: matrix.size] = np.where(np.tri(len(right), k=-1), np.nan, matrix).ravel()
    return solve(room, damping, x), x


@pytest.mark.parametrize("size", [1, 2, 5, 6, 7, 40])
def test_cholesky(size):
    rng = np.random.default_rng(size)
    rows, right = rng.normal(size=(3 * size, size)), rng.normal(size=size)
    product, x = solved(rows.T @ rows, right)
    np.testing.assert_allclose(x, np.linalg.solve(rows.T @ rows, right), 1e-10)
    assert product == pytest.approx(right @ x)


def test_redundant_unknowns_share_and_absent_ones_stay_zero():
    _, x = solved(np.array([[1.0, 0, 1], [0, 0, 0], [1, 0, 1]]), np.array([2.0, 0, 2]), 1e-9)
    np.testing.assert_allclose(x, [1, 0, 1], 1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (37, 11), (20_000, 5)])
def test_softmax_of_rows(shape):
    scores = np.random.default_rng(0).normal(0, 30, shape)
    np.testing.assert_allclose(softmax_rows(scores.copy(), 2), special.softmax(scores, 1), 1e-13)
    logs = softmax_rows(scores.copy(), log=True)
    np.testing.assert_allclose(logs, special.log_softmax(scores, 1), 1e-13, 1e-15)


def test_infinite_scores_share_the_maximum():
    scores = np.array([[np.inf, 0, np.inf], [-np.inf, 1, -np.inf], [-np.inf] * 3])
    np.testing.assert_array_equal(softmax_rows(scores), [[0.5, 0, 0.5], [0, 1, 0], [1 / 3] * 3])


@traced_kernel
def log_sums(scores, out):
    top, total = softmax(scores, 0, scores.size, simd.lanes(scores))
    simd.store(out, 0, top + vmath.log(total))


def test_softmax_gives_what_a_log_loss_needs():
    given = np.sin(np.arange(5.0 * simd.lanes(np.float32))).astype(np.float32).reshape(5, -1)
    scores, found = given.copy(), np.empty_like(given[0])
    log_sums(scores, found)
    np.testing.assert_allclose(scores, special.softmax(given, 0), 1e-6)
    np.testing.assert_allclose(found, special.logsumexp(given, 0), 1e-6)
