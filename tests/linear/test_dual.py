"""Dual coordinate descent, judged by its duality gap."""

import math

import numpy as np
import pytest
from scipy import sparse

from fastclf._data.rows import as_rows
from fastclf._linear.dual import combine_rows, project_rows, solve_dual, squared_norms


def problem(is_sparse=True):
    generator = np.random.default_rng(0)
    X = generator.normal(size=(300, 70)) * (generator.random((300, 70)) < 0.2) / 4
    X[7] = 0
    signs = np.where(X @ generator.normal(size=70) + generator.normal(0.5, 0.5, 300) > 0, 1.0, -1.0)
    costs = generator.uniform(0.5, 2, 300) * (np.arange(300) % 10 > 0)
    return X, as_rows(sparse.csr_array(X) if is_sparse else X), signs, costs


def solve(X, signs, costs, **options):
    options = {"squared": False, "intercept_scale": 1.0, "tol": 1e-7, "max_iter": 10**5, **options}
    return solve_dual(X, squared_norms(X), signs, costs, **options)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_sums_over_rows(is_sparse):
    X, rows, _, costs = problem(is_sparse)
    chosen = np.arange(300)[::-1].copy()
    np.testing.assert_allclose(squared_norms(rows), (X * X).sum(axis=1))
    np.testing.assert_allclose(combine_rows(rows, chosen, costs), costs @ X[chosen])
    np.testing.assert_allclose(project_rows(rows, chosen, X[0]), X[chosen] @ X[0], atol=1e-15)


@pytest.mark.parametrize("C", [1e-5, 1.0, 30.0])
@pytest.mark.parametrize("scale", [0.0, 0.1, 10.0, math.inf])
@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_duality_gap_closes(is_sparse, squared, scale, C):
    X, rows, signs, costs = problem(is_sparse)
    costs *= C
    w, b, alpha, _, violation = solve(rows, signs, costs, squared=squared, intercept_scale=scale)
    assert violation <= 1e-7 and alpha.min() == 0 and not alpha[costs == 0].any()
    assert squared or (alpha <= costs).all()
    np.testing.assert_allclose(w, signs * alpha @ X, atol=1e-10)
    losses = np.maximum(0, 1 - signs * (X @ w + b)) ** (1 + squared)
    primal = w @ w / 2 + costs @ losses + (b / scale if scale else b) ** 2 / 2
    dual = alpha.sum() - w @ w / 2 - squared * (alpha[costs > 0] ** 2 / costs[costs > 0]).sum() / 4
    if scale < math.inf:
        dual -= (scale * signs @ alpha) ** 2 / 2
    else:
        assert abs(signs @ alpha) <= 1e-6 * alpha.sum()
    assert primal == pytest.approx(dual, 1e-6)


def test_chosen_rows_and_a_start():
    X, rows, signs, costs = problem()
    chosen = np.arange(1, 300, 2)
    part = solve(as_rows(sparse.csr_array(X[chosen])), signs[chosen], costs[chosen])
    start = part.alpha, part.intercept
    cold, warm = (
        solve(rows, signs[chosen], costs[chosen], rows=chosen, start=s) for s in (None, start)
    )
    np.testing.assert_array_equal(cold.weights, part.weights)
    np.testing.assert_allclose(warm.weights, part.weights, atol=1e-6)
    assert warm.n_iter < cold.n_iter / 4


@pytest.mark.parametrize("scale", [1e4, 1e200])
def test_unscaled_rows_give_up_early(scale):
    X, _, signs, costs = problem()
    found = solve(as_rows(X[:, :5] * scale), signs, costs, max_iter=1000)
    assert found.violation > 1e-2 and found.n_iter < 300
