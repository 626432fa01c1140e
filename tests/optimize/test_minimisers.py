import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.optimize import rosen, rosen_der

from fastclf._optimize import lbfgs, newton
from fastclf._optimize._kernels import vectors
from fastclf._optimize.conjugate import ImplicitQuadratic
from fastclf._optimize.objective import Limits
from fastclf._optimize.quadratic import DenseQuadratic

RNG = np.random.default_rng(0)
ROOT, GOAL = RNG.normal(size=(60, 21)), 3 * RNG.normal(size=60)


def derivatives(theta):
    """Of a sum of hyperbolas, on which full Newton steps overshoot."""
    errors = ROOT @ theta - GOAL
    lengths = np.hypot(1, errors)
    return lengths.sum(), ROOT.T @ (errors / lengths), ROOT.T @ (ROOT / lengths[:, None] ** 3)


def test_the_two_loops_equal_the_bfgs_updates():
    rng, size = np.random.default_rng(0), 37
    steps = rng.normal(size=(4, size)).astype(np.float32)
    changes = steps * rng.uniform(1, 2, size).astype(np.float32)
    products, order = (np.float64(steps) * changes).sum(1), np.array([2, 0, 3])
    inverse = np.eye(size)
    for i in order:
        step, change = np.float64(steps[i]), np.float64(changes[i])
        turn = np.eye(size) - np.outer(step, change) / products[i]
        inverse = turn @ inverse @ turn.T + np.outer(step, step) / products[i]
    vector, factors = rng.normal(size=(1, size)), np.empty(4)
    expected = vector @ inverse
    vectors.first_loop(steps, changes, order, products, factors, vector)
    vectors.second_loop(steps, changes, order, products, factors, vector)
    np.testing.assert_allclose(vector, expected, atol=1e-12)


def test_lbfgs_follows_a_curved_valley_retreats_from_overflow_and_ends():
    def evaluate(point):
        return (rosen(point) if np.abs(point).max() < 1.3 else np.inf), rosen_der(point)

    iterates = lbfgs.iterates(SimpleNamespace(evaluate=evaluate), np.array([-1.2, 1]))
    points = list(itertools.islice(iterates, 500))
    assert len(points) < 100 and points[40].n_evaluations < 70
    assert (np.diff([point.value for point in points]) < 0).all()
    np.testing.assert_allclose(points[-1].theta, 1, atol=1e-7)


@pytest.mark.parametrize("l1", [0.0, 3.0])
def test_newton_meets_the_conditions_of_optimality(l1):
    def expand(theta):
        value, gradient, hessian = derivatives(theta)
        weights = np.full(21, l1) if l1 else None
        return DenseQuadratic(
            theta, value + l1 * abs(theta).sum(), gradient, np.tril(hessian), weights
        )

    theta, n_iter, is_converged = newton.minimise(expand, np.full(21, 5.0), Limits(1e-8, 100))
    gradient = derivatives(theta)[1]
    assert is_converged and n_iter < 30 and (theta == 0).any() == (l1 > 0)
    np.testing.assert_allclose(gradient[theta != 0], -l1 * np.sign(theta[theta != 0]), atol=1e-7)
    assert (abs(gradient[theta == 0]) <= l1).all()
    assert newton.minimise(expand, np.full(21, 5.0), Limits(1e-8, 2))[1:] == (2, False)


def test_newton_cg_needs_only_products():
    def expand(theta):
        value, gradient, hessian = derivatives(theta)
        implicit = SimpleNamespace(
            multiply=hessian.dot,
            precondition=lambda vector, out: np.divide(vector, hessian.diagonal(), out) @ vector,
            gap=lambda gradient: gradient @ gradient,
        )
        return ImplicitQuadratic(theta, value, gradient, implicit)

    theta, _, is_converged = newton.minimise(expand, np.full(21, 5.0), Limits(1e-8, 100))
    assert is_converged and abs(derivatives(theta)[1]).max() < 1e-6
