"""Newton steps under an L1 penalty, for many parameters.

Coordinate descent minimises each model (Yuan, Ho and Lin, "An improved GLMNET for L1-regularized
logistic regression", 2012) over a working set: the parameters that are not zero, and those that
most want to leave it. Extrapolation speeds it on correlated columns (Bertrand and Massias,
"Anderson acceleration of coordinate descent", 2021). Where the steps crawl even so, as on products
of unscaled columns, the working set's whole Hessian takes over.
"""

import functools
import math

import numpy as np

from fastclf._compute import Array, blas
from fastclf._compute.threads import map_rows, raise_if_cancelled
from fastclf._linear._kernels import lasso
from fastclf._linear._kernels.lasso import Coordinates, Response
from fastclf._linear.objective import LinearObjective
from fastclf._optimize import newton
from fastclf._optimize.newton import Step
from fastclf._optimize.objective import LEAST_VALUE, VANISHED, Limits, Solution
from fastclf._optimize.quadratic import DenseQuadratic

_MOST_SWEEPS = 300
_MOST_SOLVED_DIRECTLY = 700
_TRIAL_STEPS = 20
_HESSIAN_ROUNDING = 1e-15  # for columns of size one; it could make a singular one indefinite
_EXTRAPOLATED_SWEEPS = 5
_MOST_FORCING = 0.2  # a sweep that gains this share of the first one's may be the last
_CELLS_A_CALL = 2**24
# A rare column whose rows are all far from the border has next to no curvature, and its leap
# would force the whole step to be shortened. Damping in proportion to each coordinate's slope
# lets none move a score further than this, and vanishes at the optimum.
_REACH = 25.0


def _remove_common_part(values: Array, shared: Array, chosen: Coordinates) -> None:
    """Shift all classes of a feature to where the penalty is least.

    That changes no probability, so single coordinates would only crawl there. The best shift is
    the median of the values and of the minima between them (Li and Osher, "A new median formula
    with applications to PDE based denoising", 2009).
    """
    found, n_classes, first = values[shared], shared.shape[1], shared[:, :1]
    l1, ridge = chosen.lasso[first], chosen.ridge[first]
    excess = np.arange(-n_classes, n_classes + 1, 2) / n_classes  # of values above the shift
    minima = (ridge * found.mean(1, keepdims=True) + l1 * excess) / np.maximum(ridge, 1e-100 * l1)
    values[shared] -= np.sort(np.hstack([found, minima]))[:, n_classes, None]


class WorkingSetQuadratic:
    """With `is_exact`, each step solves the model directly, if the working set is small enough."""

    def __init__(self, objective: LinearObjective, theta: Array, is_exact: bool = False) -> None:
        self._objective, self._theta, self._is_exact = objective, theta, is_exact
        self._curvatures = objective.keep_curvatures()
        self.value, self._gradient = objective.evaluate(theta)

    def _choose(self) -> tuple[Array, Array, bool]:
        """The outputs and features of the working set, and whether it has every violator."""
        objective, n_rows = self._objective, len(self._objective.samples.codes)
        theta, gradient = objective.by_output(self._theta), objective.by_output(self._gradient)
        excess = abs(gradient) - objective.lasso
        is_chosen = theta != 0
        is_chosen[:, -1] = objective.intercept_scale > 0
        n_chosen = int(np.count_nonzero(is_chosen))
        room = max(n_chosen, n_rows // 4, 10)  # few rows allow few parameters
        if self._is_exact and n_chosen < 0.9 * _MOST_SOLVED_DIRECTLY:
            room = min(room, _MOST_SOLVED_DIRECTLY - n_chosen)
        is_violator = (excess > 0) & ~is_chosen
        if not (is_whole := int(np.count_nonzero(is_violator)) <= room):
            is_violator &= excess >= np.partition(excess[is_violator], -room)[-room]
        outputs, features = np.divmod(np.flatnonzero(is_chosen | is_violator), theta.shape[1])
        return outputs, features, is_whole

    def _response(self, dtype: type) -> Response:
        """To no step. In float32 more of it stays in the cache."""
        samples = self._objective.samples
        curvatures: Array = self._curvatures.astype(dtype, copy=False)
        weights = np.zeros(samples.n_padded, np.float32)
        changes: Array = np.zeros(curvatures.shape, dtype)
        weights[: len(samples.codes)] = samples.row_weights()
        if len(curvatures) == 1:
            return Response(curvatures * weights, changes, None, None)
        if dtype is np.float64:  # one less the greatest probability then has all its digits
            curvatures /= np.maximum(curvatures.sum(0), 0.5)
        return Response(curvatures, changes, weights, np.zeros(len(weights), dtype))

    def step(self, damping: float, earlier_slope: float, limits: Limits) -> Step:
        objective, (outputs, features, is_whole) = self._objective, self._choose()
        origin = objective.by_output(self._theta)[outputs, features]
        gradient = objective.by_output(self._gradient)[outputs, features]
        self._columns, places = objective.columns(features)
        ridge, l1, diagonal = objective.ridge[features], objective.lasso[features], origin.copy()
        subgradient = np.where(origin == 0, np.clip(-gradient, -l1, l1), l1 * np.sign(origin))
        self._slopes = abs(gradient + subgradient)
        self._ridge = ridge
        sizes = objective.column_sizes(features)
        damped = ridge + self._slopes * sizes / _REACH
        self._chosen = Coordinates(places, outputs, origin, gradient, damped, l1, diagonal)
        self._rows = self._response(np.float32)
        fill = functools.partial(lasso.fill_diagonal, self._columns, self._chosen, self._rows)
        map_rows(fill, len(origin), self._column_cells(), objective.samples.n_jobs)
        scale, gap = self.value + LEAST_VALUE, self._gap()
        goal = scale * max(limits.tol / 10, 1e-13)
        if (is_whole and gap <= goal) or self.value <= VANISHED:
            return Step(self._theta, 0.0, 0.0, is_last=True)
        if self._is_exact and len(origin) <= _MOST_SOLVED_DIRECTLY:
            model = self._whole_model(ridge + _HESSIAN_ROUNDING * sizes**2)
            found = model.step(0.0, earlier_slope, limits)
            values, is_last = found.target, found.is_last and is_whole
        else:
            values, is_last = self._descend(scale, (0.3 * goal / max(gap, goal)) ** 2), False
        target, move = self._theta.copy(), values - origin
        objective.by_output(target)[outputs, features] = values
        slope = blas.dot(l1, abs(origin) - abs(values)) - blas.dot(gradient, move)
        del self._columns, self._rows  # the next model needs their room
        return Step(target, slope, blas.dot(move, move), is_last=is_last)

    def shorten(self, failed: Step) -> Step:
        return failed.shortened(self._theta)

    def _column_cells(self) -> float:
        """The cells that an average coordinate reads, or more."""
        n_rows, n_columns = self._columns.shape
        n_stored = self._columns.row_cells * n_rows * len(self._curvatures)
        return min(n_columns, n_stored / max(len(self._chosen.origin), 1))

    def _gap(self) -> float:
        """By convexity, a bound on what can be gained by changing no parameter out of all size."""
        origin, diagonal, slopes = self._chosen.origin, self._chosen.diagonal, self._slopes
        steps = np.divide(slopes, diagonal, out=np.zeros(len(slopes)), where=diagonal > 0)
        return blas.dot(slopes, abs(origin) + steps)

    def _calls(self, order: Array) -> list[Array]:
        """`order` in pieces, between which Ctrl-C is noticed."""
        raise_if_cancelled()
        size = int(_CELLS_A_CALL / (self._column_cells() + 1)) + 1
        return [order[start : start + size] for start in range(0, len(order), size)]

    def _shared(self) -> Array:
        """For each penalised feature whose classes are all in the working set, a row of them."""
        chosen, n_outputs = self._chosen, len(self._curvatures)
        is_full = (np.bincount(chosen.column)[chosen.column] == n_outputs) & (chosen.lasso > 0)
        return np.flatnonzero(is_full & (n_outputs > 1)).reshape(n_outputs, -1).T

    def _descend(self, scale: float, least_forcing: float) -> Array:
        values, order = self._chosen.origin.copy(), np.arange(len(self._chosen.origin))
        inputs, recent, enough = (self._columns, self._chosen, self._rows), [values.copy()], -1.0
        shared = self._shared()
        is_small = len(order) <= _MOST_SOLVED_DIRECTLY
        for _ in range(max(len(order) // 2, 20) if is_small else _MOST_SWEEPS):
            gain = sum(lasso.sweep(*inputs, part, values) for part in self._calls(order))
            if len(shared):
                _remove_common_part(values, shared, self._chosen._replace(ridge=self._ridge))
            if enough < 0:
                enough = gain * min(max(math.sqrt(gain / scale), least_forcing), _MOST_FORCING)
            if gain <= enough:
                return values
            recent.append(values.copy())
            if len(recent) > _EXTRAPOLATED_SWEEPS:
                self._extrapolate(np.array(recent), values)
                recent = [values.copy()]
        # The sweeps have now cost as much as the whole Hessian does.
        return self._whole_model(self._chosen.ridge).minimum(0.0).target if is_small else values

    def _whole_model(self, ridge: Array) -> DenseQuadratic:
        chosen, rows = self._chosen, self._response(np.float64)
        hessian, origin = np.diag(ridge), chosen.origin
        for c in range(len(origin)):
            raise_if_cancelled()
            rows.changes.fill(0)
            if rows.totals is not None:
                rows.totals.fill(0)
            lasso.add_hessian_row(self._columns, chosen, rows, c, hessian)
        return DenseQuadratic(origin, self.value, chosen.gradient, hessian, chosen.lasso)

    def _extrapolate(self, recent: Array, values: Array) -> None:
        """Move to the combination of the `recent` values that changes least, if that is better."""
        products = blas.gram(np.diff(recent, axis=0))
        products += 1e-10 * products.trace() * np.eye(len(products))
        lower, n_good = blas.cholesky(products)
        if n_good < len(products):
            return
        shares = blas.cho_solve(lower, np.ones(len(products)))
        guess = np.einsum("i,ij->j", shares / shares.sum(), recent[1:])
        guess[(guess * values <= 0) & (self._chosen.lasso > 0)] = 0
        earlier = self._model_value(values)
        self._add_step(guess - values)
        if self._model_value(guess) < earlier:
            values[:] = guess
        else:
            self._add_step(values - guess)

    def _add_step(self, step: Array) -> None:
        for part in self._calls(np.arange(len(step))):
            lasso.add_step(self._columns, self._chosen, self._rows, part, step)

    def _model_value(self, values: Array) -> float:
        _, _, origin, gradient, ridge, l1, _ = self._chosen
        move = values - origin
        terms = (gradient + ridge / 2 * move) * move + l1 * (abs(values) - abs(origin))
        return float(terms.sum()) + lasso.quadratic_form(self._rows) / 2


def minimise(objective: LinearObjective, theta: Array, limits: Limits) -> Solution:
    expand = functools.partial(WorkingSetQuadratic, objective)
    trial = limits._replace(max_iter=min(limits.max_iter, _TRIAL_STEPS))
    found = newton.minimise(expand, theta, trial)
    if found.is_converged:
        return found
    exact = functools.partial(expand, is_exact=True)
    return newton.minimise(exact, found.theta, limits, found.n_iter)
