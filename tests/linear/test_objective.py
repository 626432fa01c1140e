"""The passes over rows, against the derivatives in plain NumPy."""

import numpy as np
import pytest
from scipy import sparse

from fastclf._data.rows import as_rows
from fastclf._linear._kernels.moments import INVERSE, MEAN
from fastclf._linear.curvature import SampledHessian
from fastclf._linear.gram import RowSpan
from fastclf._linear.lasso import WorkingSetQuadratic
from fastclf._linear.losses import log_loss
from fastclf._linear.objective import FREE_INTERCEPT
from fastclf._linear.penalties import Penalty
from fastclf._linear.samples import Model, Samples
from fastclf._linear.solver import make_objective
from fastclf._optimize.objective import Limits
from tests.linear import naive

SHAPES = [(9, 1, 2), (257, 2, 2), (300, 7, 3), (64, 16, 21), (131, 83, 2), (70, 45, 8)]


class Case:
    """A penalised objective, a point, and the naive derivatives there in its coordinates."""

    def __init__(self, shape, layout="dense", is_weighted=False, l1=0.0):
        n_rows, _, n_classes = shape
        X, y = naive.make_data(*shape, density=0.7)
        self.X = self.Z = X = np.float64(np.float32(3 * X))
        rng = np.random.default_rng(1)
        weights = rng.dirichlet(np.ones(n_rows)) if is_weighted else None
        rows = as_rows(naive.LAYOUTS[layout](X))
        self.samples = Samples.of(rows, np.int32(y), n_classes, weights, 2)
        self.objective = objective = make_objective(
            self.samples, log_loss(n_classes), FREE_INTERCEPT
        )
        objective.penalise(Penalty(0.01, l1))
        self.theta = objective.zeros()
        self.terms = terms = objective.by_output(self.theta)
        terms[:] = rng.normal(size=terms.shape) / np.sqrt(X.shape[1])
        if layout != "csr":
            self.Z = (X - objective.scaling[MEAN, :-1]) * objective.scaling[INVERSE, :-1]
        self._point = terms[:, :-1], terms[:, -1], self.samples.row_weights()
        loss, gradient = naive.loss_and_gradient(self.Z, y, *self._point)
        self.value = loss + (objective.ridge * terms**2 / 2 + objective.lasso * abs(terms)).sum()
        self.gradient = gradient + objective.ridge * terms

    def hessian(self):
        plain = naive.hessian(self.Z, *self._point)
        return plain + np.diag(np.tile(self.objective.ridge, len(self.terms)))


@pytest.mark.parametrize("layout", ["dense", "float32"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_change_of_coordinates_keeps_the_model_and_its_penalty(layout, is_weighted):
    case = Case((100, 11, 3), layout, is_weighted)
    objective, weights = case.objective, case.samples.row_weights()
    np.testing.assert_allclose(weights @ case.Z, 0, atol=1e-13)
    np.testing.assert_allclose(weights @ case.Z**2, 1, atol=0.1)
    theta = case.theta - case.theta.mean(0)
    model = objective.to_model(theta)
    scores = case.Z @ theta[:, :-1].T + theta[:, -1]
    np.testing.assert_allclose(case.X @ model.coef.T + model.intercept, scores, atol=1e-12)
    np.testing.assert_allclose(0.01 * model.coef**2, (objective.ridge * theta**2)[:, :-1])
    np.testing.assert_allclose(objective.from_model(model), theta, atol=1e-12)


@pytest.mark.parametrize("layout", naive.LAYOUTS)
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("shape", [*SHAPES, (20_001, 50, 3)])
def test_the_value_and_the_gradient(shape, is_weighted, layout):
    case = Case(shape, layout, is_weighted, l1=0.02)
    value, gradient = case.objective.evaluate(case.theta)
    tolerance = 2e-6 if layout == "float32" else 1e-12
    np.testing.assert_allclose(value, case.value, tolerance)
    np.testing.assert_allclose(case.objective.by_output(gradient), case.gradient, atol=tolerance)


@pytest.mark.parametrize("layout", ["dense", "float32"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("shape", [*SHAPES, (40_001, 5, 3)])
def test_the_whole_hessian(shape, is_weighted, layout):
    case = Case(shape, layout, is_weighted)
    found = case.objective.expand(case.theta, is_exact=True)
    np.testing.assert_allclose(found.value, case.value, 1e-12)
    np.testing.assert_allclose(found.gradient, case.gradient, atol=1e-12)
    np.testing.assert_allclose(np.tril(found.hessian), np.tril(case.hessian()), atol=1e-12)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_sparse_hessians_product_and_diagonal(shape, is_weighted):
    case = Case(shape, "csr", is_weighted)
    found, exact, view = case.objective.expand(case.theta), case.hessian(), case.objective.by_output
    product = view(found.hessian.multiply(case.theta)).ravel()
    np.testing.assert_allclose(product, exact @ case.terms.ravel(), atol=1e-6)
    out, scaled = np.empty_like(case.theta), case.terms / exact.diagonal().reshape(case.terms.shape)
    found.hessian.gap(found.gradient)
    found.hessian.precondition(case.theta, out)
    np.testing.assert_allclose(view(out), scaled - scaled.mean(0) * (len(scaled) > 1), 1e-4, 1e-4)


@pytest.mark.parametrize("layout", ["dense", "csr"])
@pytest.mark.parametrize("shape", [(131, 83, 2), (70, 9, 4)])
def test_a_step_under_the_lasso_lowers_the_true_model(shape, layout):
    case = Case(shape, layout, is_weighted=True, l1=0.02)
    step = WorkingSetQuadratic(case.objective, case.theta).step(0.0, 0.0, Limits(1e-4, 1))
    target, l1 = case.objective.by_output(step.target), case.objective.lasso
    move = (target - case.terms).ravel()
    slope = (l1 * (abs(case.terms) - abs(target))).sum() - case.gradient.ravel() @ move
    assert step.slope == pytest.approx(slope) and move @ case.hessian() @ move / 2 < slope


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize(("budget", "error"), [(1e12, 1e-4), (1000, 0.25)])
def test_the_sampled_hessian_approaches_the_true_one(n_classes, budget, error):
    case = Case((5000, 13, n_classes), is_weighted=True)
    curvatures = case.objective.keep_curvatures()
    case.objective.evaluate(case.theta)
    estimate = SampledHessian(case.samples, case.objective.scaling, curvatures, budget).estimate(
        0.0
    )
    exact = np.tril(case.hessian())
    assert np.linalg.norm(np.tril(estimate) - exact) < error * np.linalg.norm(exact)


@pytest.mark.parametrize(("dtype", "error"), [(np.float32, 1e-4), (np.float64, 1e-9)])
@pytest.mark.parametrize("shape", [(2, 9), (37, 300), (101, 3001)])
def test_the_span_of_the_rows_keeps_scores_and_lengths(shape, dtype, error):
    X, y = naive.make_data(*shape, 2)
    span = RowSpan(Samples.of(as_rows(X + 5), np.int32(y), 2), True, dtype)
    L = span.samples.X.values
    np.testing.assert_allclose(L @ L.T / shape[1], (X - X[0]) @ (X - X[0]).T / shape[1], 0, error)
    reduced = Model(np.random.default_rng(0).normal(size=(3, len(X))) @ L / shape[1], np.ones(3))
    model, bound = span.lift(reduced)
    scores = (X + 5) @ model.coef.T + model.intercept
    assert abs(scores - (L @ reduced.coef.T + 1)).max() < 10 * bound < 10 * error
    np.testing.assert_allclose((model.coef**2).sum(1), (reduced.coef**2).sum(1), error)


def test_empty_extreme_and_offset_sparse_columns_are_recoded_exactly():
    X = np.zeros((50, 20))
    X[:, 3], X[::2, 7], X[::3, 9] = 1e9 + np.arange(50), 1e200, 3e-200
    samples = Samples.of(as_rows(sparse.csr_array(X)), np.arange(50, dtype=np.int32) % 2, 2)
    objective = make_objective(samples, log_loss(2), FREE_INTERCEPT)
    objective.penalise(Penalty())
    recoded, theta = objective.samples.X.to_array(), np.array([0.5, 1, 2, 3])
    assert recoded.shape == (50, 3) and abs(recoded).max() < 25
    coef, intercept = model = objective.to_model(theta)
    np.testing.assert_allclose(X @ coef[0] + intercept, recoded @ theta[:3] + 3, 0, 1e-6)
    np.testing.assert_allclose(objective.from_model(model), theta)
