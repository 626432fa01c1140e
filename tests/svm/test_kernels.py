"""Each kernel against plain NumPy."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

from fastclf._compute import linalg
from fastclf._compute.simd import LANES
from fastclf._data import Csr, Dense
from fastclf._data.rows import as_rows
from fastclf.svm import _bands, _bases
from fastclf.svm._decision import pair_coefficients
from fastclf.svm._dense import DenseGram
from fastclf.svm._fitted import class_probabilities
from fastclf.svm._function import KernelSpec
from fastclf.svm._gram import PrecomputedGram, SparseGram, cell_variance, kernel_block
from fastclf.svm._kernels import newton, platt, smo, votes
from tests.svm.reference import kernel_matrix

KERNELS = [
    KernelSpec("linear", 0.0, 0.0, 3),
    KernelSpec("poly", 0.3, 0.0, 3),
    KernelSpec("poly", 0.3, -1.5, 4),
    KernelSpec("poly", 0.3, 1.0, 0),
    KernelSpec("rbf", 0.4, 0.0, 3),
    KernelSpec("sigmoid", 0.1, -0.5, 3),
]


@pytest.fixture
def generator():
    return np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(1, 1), (53, 7), (130, 70), (2500, 2)])
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_products_with_the_kernel_matrix(generator, kernel, shape):
    X = generator.normal(size=shape) / np.sqrt(shape[1])
    gram, rows = DenseGram(kernel, X, 2), generator.permutation(len(X))
    matrix = kernel_matrix(kernel, *[X[rows] - gram.origin] * 2)
    beta = generator.normal(size=len(X))
    np.testing.assert_allclose(gram.times(rows, rows, beta, False, 2)[0], matrix @ beta, 1e-9, 1e-9)
    np.testing.assert_allclose(kernel_block(gram, rows[:60], rows, 2), matrix[:60], 1e-9, 1e-12)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_sparse_and_precomputed_kernel_matrices(generator, kernel):
    X = generator.normal(size=(700, 90)) * (generator.random((700, 90)) < 1 / np.arange(2, 92))
    rows, beta = generator.permutation(700)[:651], generator.normal(size=333)
    whole = kernel_matrix(kernel, X, X)
    matrix = whole[np.ix_(rows, rows)]
    for gram in (
        SparseGram(kernel, Csr.of(sparse.csr_array(X)), 2),
        PrecomputedGram(kernel, whole),
    ):
        found = gram.times(rows, rows[:333], beta, False, 2)[0]
        np.testing.assert_allclose(found, matrix[:, :333] @ beta, 1e-9, 1e-9)
        np.testing.assert_allclose(kernel_block(gram, rows[:60], rows, 2), matrix[:60], 1e-9, 1e-12)
        np.testing.assert_allclose(gram.among(rows).diagonal, matrix.diagonal(), 1e-12)


@pytest.mark.parametrize("n_columns", [8, 40, 200])
def test_float32_sums_stay_within_their_bound(generator, n_columns):
    X = generator.normal(size=(300, n_columns)) / np.sqrt(n_columns) + 1e6
    X[::2] += 3 / np.sqrt(n_columns)
    kernel, rows, beta = KernelSpec("rbf", 1.0, 0.0, 3), np.arange(300), generator.random(300)
    found, bound = DenseGram(kernel, X, 1).times(rows, rows, beta, True, 1)
    assert 0 < np.abs(found - kernel_matrix(kernel, X, X) @ beta).max() <= bound


@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e4])
def test_sparse_float32_sums_stay_within_their_bound(generator, scale):
    X = generator.normal(size=(300, 200)) * (generator.random((300, 200)) < 0.1) / 4
    X[:, 0] = 5
    kernel, rows, beta = KernelSpec("rbf", scale**-2, 0.0, 3), np.arange(300), generator.random(300)
    gram = SparseGram(kernel, Csr.of(sparse.csr_array(X * scale)), 1)
    found, bound = gram.times(rows, rows, beta, True, 1)
    assert 0 < np.abs(found - kernel_matrix(kernel, X * scale, X * scale) @ beta).max() <= bound


def test_cell_variance(generator):
    X = generator.normal(1e9, 2, (1001, 3))
    assert cell_variance(Dense(X), None, 2) == pytest.approx(X.var(), 1e-9)
    counts, holed = generator.integers(1, 5, len(X)), X * (X > 1e9)
    for given, cells in ((X, X), (sparse.csr_array(holed), holed)):
        wanted = cells.repeat(counts, axis=0).var()
        assert cell_variance(as_rows(given), counts * 1e300, 2) == pytest.approx(wanted, 1e-9)


@pytest.mark.parametrize(
    "kernel", [*KERNELS[:2], KernelSpec("poly", 0.3, 2.0, 3), KERNELS[4]], ids=str
)
def test_bands_multiply_by_features_that_reproduce_the_kernel(generator, kernel):
    X, rows = generator.uniform(-1, 1, (3001, 2)), np.arange(3001)
    gram = DenseGram(kernel, X, 2)
    is_gaussian = kernel.name == "rbf"
    basis = (
        _bases.find_landmarks(gram, rows, 1.0, 2)
        if is_gaussian
        else _bases.FeatureMap(gram.power_series)
    )
    band = _bands.make_band(basis, rows, 2)
    features = np.transpose([band.project(unit).copy() for unit in np.eye(basis.size)])
    products = features[:200, :-1] @ features[:200, :-1].T + kernel.coef0**3
    np.testing.assert_allclose(
        products, kernel_matrix(kernel, *[X[:200] - gram.origin] * 2), 0, 1e-5
    )
    step = generator.normal(size=basis.size)
    np.testing.assert_allclose(basis.values(rows, step, 2), features @ step, 0, 1e-6)
    for free in (rows[::7].copy(), rows):
        costs, part = generator.random(len(free)), features[free]
        curvature = band.curvature(free, costs, True)
        np.testing.assert_allclose(np.triu(curvature), np.triu(part.T * costs @ part), 0, 1e-6)
        for implied in (band.combine(free, costs), basis.combine(free, costs, 2)):
            np.testing.assert_allclose(implied, costs @ part, 0, 1e-6)


@pytest.mark.parametrize("size", [1, 2, 6, 7, 33, 100])
def test_newton_direction(generator, size):
    rows, (weights, implied) = (
        generator.normal(size=(size + 3, size)),
        generator.normal(size=(2, size)),
    )
    system, step = np.zeros(linalg.cholesky_room(size)), np.empty(size)
    system[: size * size] = np.triu(rows.T @ rows).ravel()
    penalty = np.diag(np.arange(size) < size - 1) * 1.0
    wanted = np.linalg.solve(penalty + rows.T @ rows / 0.1, implied - penalty @ weights)
    found = newton.find_direction(system, 0.1, weights, implied, step)
    np.testing.assert_allclose(step, wanted, 1e-8, 1e-12)
    np.testing.assert_allclose(found, [(implied - penalty @ weights) @ step, step @ penalty @ step])


def test_assignment_and_line_search(generator):
    signs, costs = generator.choice([-1.0, 1.0], 77), generator.random(77)
    gaps, shifts = generator.normal(size=(2, 77))
    hinges = newton.Hinges(signs, costs, gaps, np.zeros(77))
    lists = newton.RowLists(*np.empty((2, 77), int), np.empty(77))

    def coefficients(length):
        return signs * costs * np.clip((gaps - length * signs * shifts) / 0.8 + 0.5, 0, 1)

    n_free, n_changed, mass = newton.assign(hinges, 0.8, 0.8, lists)
    np.testing.assert_allclose(hinges.beta, coefficients(0), atol=1e-15)
    np.testing.assert_array_equal(lists.chosen[:n_free], np.flatnonzero(np.abs(gaps) < 0.4))
    np.testing.assert_array_equal(lists.changes[:n_changed], hinges.beta[hinges.beta != 0])
    assert mass == pytest.approx(costs[np.abs(gaps) < 0.4].sum())
    length = newton.search_line(hinges, shifts, 0.8, 5.0, 2.0)
    assert (hinges.beta - coefficients(length)) @ shifts + 2 * length == pytest.approx(5, 1e-3)


def test_extremes(generator):
    beta, residual, errors = generator.choice([0, 0.5, 1], 45), *generator.random((2, 45))
    found = smo.extremes(smo.Dual(beta, np.zeros(45), np.ones(45), residual), errors)
    high, low = (residual + errors)[beta < 1].max(), (residual - errors)[beta > 0].min()
    np.testing.assert_allclose(found, [high, low, residual[beta == 0.5].mean(), sum(beta == 0.5)])


@pytest.mark.parametrize(
    ("n_bounded", "growth", "factor"), [(15, 3.0, 3.0), (5, 3.0, 1.0), (15, 17.0, 1.0)]
)
def test_a_solution_carried_to_wider_bounds_keeps_true_residuals(
    generator, n_bounded, growth, factor
):
    signs, costs = generator.choice([-1.0, 1.0], 20), generator.uniform(1, 2, 20)
    beta = signs * costs * np.where(np.arange(20) < n_bounded, 1, 0.5)
    matrix, bounds = generator.normal(size=(20, 20)), signs * costs
    dual = smo.Dual(beta.copy(), bounds.clip(max=0), bounds.clip(min=0), signs - matrix @ beta)
    assert smo.carry_over(dual, signs, costs * growth, growth) == factor
    np.testing.assert_allclose(dual.beta, beta * factor)
    np.testing.assert_allclose(dual.residual, signs - matrix @ dual.beta)


def test_votes_are_withheld_only_where_the_bounds_could_change_them(generator):
    values, bounds, labels = generator.normal(size=(10, 501)), np.full(10, 0.2), np.empty(501, int)
    count = votes.vote(values, np.zeros(10), bounds, np.empty((5, LANES), np.int64), labels)
    is_sure = labels != votes.UNDECIDED
    assert count == (~is_sure).sum() and is_sure[np.abs(values).min(axis=0) > 0.2].all()
    for _ in range(20):
        moved = values + generator.choice([-0.199, 0.199], values.shape)
        winners = np.where(moved.T > 0, *np.triu_indices(5, 1))
        wanted = (winners[:, :, None] == np.arange(5)).sum(axis=1).argmax(axis=1)
        np.testing.assert_array_equal(labels[is_sure], wanted[is_sure])


@pytest.mark.parametrize("n_classes", [3, 4, 9, 30])
def test_a_tournament_elects_as_the_full_vote_does(generator, n_classes):
    starts, pairs = np.arange(n_classes + 1) * 3, np.triu_indices(n_classes, 1)
    block, dual = (
        generator.normal(size=(300, starts[-1])),
        generator.normal(size=(n_classes - 1, starts[-1])),
    )
    weights, intercepts = (
        pair_coefficients(dual, starts).toarray(),
        generator.normal(size=len(pairs[0])),
    )
    values, labels = np.empty((len(weights), 300)), np.empty(300, int)
    votes.sum_pairs(block, dual, starts, values)
    np.testing.assert_allclose(values, weights @ block.T, atol=1e-12)
    winners = np.where(values.T + intercepts > 0, *pairs)
    wanted = (winners[:, :, None] == np.arange(n_classes)).sum(axis=1).argmax(axis=1)
    for factor in (dual, weights):
        assert votes.hold_tournament(block, factor, starts, intercepts, labels)
        np.testing.assert_array_equal(labels, wanted)
    block[7, -1] = np.inf
    assert not votes.hold_tournament(block, dual, starts, intercepts, labels)


def fit_sigmoid(values, weights, cut):
    out, totals = np.empty((2, 1)), np.add.reduceat(weights, [0, cut])
    platt.fit_sigmoids(values[None], weights, totals, np.array([0, cut, len(values)]), 0, out)
    return out[:, 0]


def test_the_sigmoid_maximises_the_likelihood(generator):
    positive, negative = generator.normal(1, 1, 70_001), generator.normal(-0.5, 1, 333)
    values = np.append(positive, negative)
    slope, offset = fit_sigmoid(values, np.ones(len(values)), len(positive))
    targets = np.repeat([70_002 / 70_003, 1 / 335], [70_001, 333])
    excess = targets - expit(-slope * values - offset)
    np.testing.assert_allclose([excess.sum(), excess @ values], 0, atol=1e-2)


def test_the_sigmoid_counts_whole_weights_as_copies_and_small_ones_as_shares(generator):
    values, counts = generator.normal(np.repeat([1, -1], 25)), generator.integers(1, 5, 50)
    weighted = fit_sigmoid(values, counts * 1.0, 25)
    copied = fit_sigmoid(values.repeat(counts), np.ones(counts.sum()), counts[:25].sum())
    np.testing.assert_allclose(weighted, copied, 1e-9)
    small, plain = (fit_sigmoid(values, np.full(50, w), 25) for w in (1e-200, 1.0))
    np.testing.assert_allclose(small, plain, 1e-9)


def test_coupling_recovers_consistent_probabilities(generator):
    wanted, (first, second) = generator.dirichlet(np.full(6, 3), 20), np.triu_indices(6, 1)
    values, found = np.log(wanted[:, first] / wanted[:, second]).T.copy(), np.empty((20, 6))
    class_probabilities(values, np.array([-np.ones(15), np.zeros(15)]), found)
    np.testing.assert_allclose(found, wanted)
