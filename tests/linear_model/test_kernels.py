import numpy as np
import pytest

from fastclf.linear_model._curvature import SampledHessian, chances_for, product
from fastclf.linear_model._kernels import algebra, lasso
from fastclf.linear_model._kernels.moments import INVERSE, MEAN, RIDGE
from fastclf.linear_model._passes import PanelPass, StandardisedPass
from fastclf.linear_model._problem import NOTHING, Problem, Rows
from tests.linear_model import naive

SHAPES = [(9, 1, 2), (257, 2, 2), (300, 7, 3), (64, 16, 9), (131, 83, 2), (70, 45, 8)]


class Case:
    """A penalised problem, a point, and the naive derivatives there in standardised units."""

    def __init__(self, shape, layout="dense", is_weighted=False):
        n_rows, _, n_classes = shape
        X, y = naive.make_data(*shape, density=0.7)
        X = np.float64(np.float32(3 * X))
        rng = np.random.default_rng(1)
        self.weights = (
            rng.dirichlet(np.ones(n_rows)) if is_weighted else np.full(n_rows, 1 / n_rows)
        )
        shares = self.weights if is_weighted else NOTHING
        self.rows = Rows(naive.LAYOUTS[layout](X), np.int32(y), shares, n_classes, True, 2)
        self.problem = Problem(self.rows, pytest.fail)
        self.problem.penalise(0.01, 0.0)
        self.X, self.scaling = X, self.problem.scaling
        self.theta = theta = rng.normal(size=self.problem.shape) / np.sqrt(X.shape[1])
        self.Z = (X - self.scaling[MEAN, :-1]) * self.scaling[INVERSE, :-1]
        loss, gradient = naive.loss_and_gradient(
            self.Z, y, theta[:, :-1], theta[:, -1], self.weights
        )
        self.objective = loss + (self.scaling[RIDGE] * theta**2).sum() / 2
        self.gradient = gradient + self.scaling[RIDGE] * theta

    def hessian(self):
        plain = naive.hessian(self.Z, self.theta[:, :-1], self.theta[:, -1], self.weights)
        return plain + np.diag(np.tile(self.scaling[RIDGE], len(self.theta)))


@pytest.mark.parametrize("layout", naive.LAYOUTS)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_change_of_coordinates_keeps_the_model_and_its_penalty(layout, is_weighted):
    case = Case((100, 11, 3), layout, is_weighted)
    np.testing.assert_allclose(case.scaling[MEAN, :-1], case.weights @ case.X, atol=1e-13)
    np.testing.assert_allclose(case.weights @ case.Z**2, 1, atol=0.1)
    theta = case.theta - case.theta.mean(0)
    coef, intercept = case.problem.to_model(theta)
    scores = case.Z @ theta[:, :-1].T + theta[:, -1]
    np.testing.assert_allclose(case.X @ coef.T + intercept, scores, atol=1e-12)
    np.testing.assert_allclose(0.01 * coef**2, (case.scaling[RIDGE] * theta**2)[:, :-1])
    np.testing.assert_allclose(case.problem.from_model(coef, intercept), theta, atol=1e-12)


@pytest.mark.parametrize("layout", naive.LAYOUTS)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("shape", [*SHAPES, (20_001, 50, 3)])
def test_the_pass_in_place(shape, is_weighted, layout):
    case = Case(shape, layout, is_weighted)
    objective, gradient = StandardisedPass(case.rows, case.scaling).evaluate(case.theta)
    tolerance = 2e-6 if layout == "float32" else 1e-12
    np.testing.assert_allclose(objective, case.objective, tolerance)
    np.testing.assert_allclose(gradient, case.gradient, atol=tolerance)


@pytest.mark.parametrize("layout", ["dense", "float32"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("shape", [*SHAPES, (40_001, 5, 3)])
def test_the_panel_pass(shape, is_weighted, layout):
    case = Case(shape, layout, is_weighted)
    objective, gradient, hessian = PanelPass(case.rows, case.scaling, True).expand(case.theta)
    np.testing.assert_allclose(objective, case.objective, 1e-12)
    np.testing.assert_allclose(gradient, case.gradient.ravel(), atol=1e-12)
    np.testing.assert_allclose(hessian, case.hessian(), atol=1e-12)


@pytest.mark.parametrize("shape", SHAPES[:4])
def test_a_newton_step_solves_its_equations(shape):
    case = Case(shape)
    theta = case.theta
    sums = PanelPass(case.rows, case.scaling, True).sums(theta)
    work, target = np.empty((theta.size + 1, theta.size)), np.empty_like(theta)
    algebra.newton_target(sums, theta, case.scaling, 0.0, work, target)
    step = np.linalg.lstsq(case.hessian(), case.gradient.ravel(), 1e-10)[0].reshape(theta.shape)
    np.testing.assert_allclose(theta - target, step - step.mean(0) * (len(step) > 1), atol=1e-7)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("budget", "error"), [(1e12, 1e-4), (1000, 0.25)])
def test_the_sampled_hessian_approaches_the_true_one(n_classes, budget, error):
    case = Case((5000, 13, n_classes), is_weighted=True)
    chances = chances_for(case.rows)
    StandardisedPass(case.rows, case.scaling, chances).evaluate(case.theta)
    estimate = SampledHessian(case.rows, case.scaling, chances, budget).estimate(0.0)
    exact = np.tril(case.hessian())
    assert np.linalg.norm(np.tril(estimate) - exact) < error * np.linalg.norm(exact)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 1, 1), (13, 5, 63), (3001, 70, 130)])
def test_the_matrix_product(shape, order, dtype):
    rng = np.random.default_rng(0)
    left, right = (rng.integers(-9, 9, size).astype(dtype) for size in (shape[:2], shape[1:]))
    np.testing.assert_array_equal(product(np.asarray(left, order=order), right, 2), left @ right)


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
    vector, shares = rng.normal(size=(1, size)), np.empty(4)
    expected = vector @ inverse
    algebra.unwind(steps, changes, order, products, shares, vector)
    algebra.rewind(steps, changes, order, products, shares, vector)
    np.testing.assert_allclose(vector, expected, atol=1e-12)


def test_coordinate_descent_meets_the_conditions_of_the_lasso():
    rng = np.random.default_rng(0)
    root, gradient, l1 = rng.normal(size=(60, 21)), 5 * rng.normal(size=21), np.full(21, 3.0)
    hessian, values, slopes = root.T @ root, np.zeros(21), gradient.copy()
    lasso.sweep_matrix(hessian, slopes, l1, values, 300)
    np.testing.assert_allclose(slopes, gradient + hessian @ values, atol=1e-10)
    np.testing.assert_allclose(slopes[values != 0], -3 * np.sign(values[values != 0]))
    assert abs(slopes[values == 0]).max() <= 3
