"""The solver for kernels of low rank: Newton's method on the primal problem

    minimise |w|^2 / 2 + sum of cost[i] * loss(1 - sign[i] * (w . features[i] + bias)),

where the loss is the hinge with its corner rounded over some width (Chapelle, Neural Computation
19, 2007). The slopes of the losses at the minimum are feasible dual coefficients, and violate the
optimality conditions of the true hinge by at most that width. So the width shrinks below `tol`.

A subsample gives the start. From there only a band of rows near the margin takes part in
the steps; the others are held at 0 or their cost, and a pass over all rows checks each such guess.
"""

import math
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array, blas, linalg
from fastclf._compute.threads import raise_if_cancelled
from fastclf._estimator.progress import Report
from fastclf.svm._bands import Band, make_band
from fastclf.svm._bases import Basis
from fastclf.svm._kernels import newton
from fastclf.svm._kernels.newton import Hinges, RowLists

MOST_STEPS = 2000
_WIDEST = 4.0  # at zero weights every row is then free: the first step is least squares
_NARROWING = 4.0
_REACH = 4.0  # of the band, in widths


class NewtonFailed(Exception):
    """Newton's method has run out of steps, memory or range; SMO takes over."""


class Sample(NamedTuple):
    rows: Array
    signs: Array
    costs: Array
    spreads: Array


class Start(NamedTuple):
    weights: Array
    width: float  # about how far the values may be from the optimum's


class _Narrowing(NamedTuple):
    """One stage of the way to the goal, on one band."""

    width: float
    goal: float
    exactly: bool
    limit: float  # on the band's squared gaps


def _new_lists(n_rows: int) -> RowLists:
    return RowLists(np.empty(n_rows, np.int64), np.empty(n_rows, np.int64), np.empty(n_rows))


class Newton:
    def __init__(self, basis: Basis, most_steps: int, n_threads: int, report: Report) -> None:
        self.basis, self.n_threads, self.report = basis, n_threads, report
        self.n_steps, self.most_steps = 0, min(most_steps, MOST_STEPS)

    def noise(self, n_rows: int) -> float:
        """About how far the values fitted to a sample of this size are from the whole's."""
        return min(math.sqrt((self.basis.size / 10 + 12) / n_rows), _WIDEST)

    def cold_start(self, sample: Sample) -> Start:
        n_rows, size = len(sample.rows), self.basis.size
        stride = 4 if size > 30 else 8
        if n_rows < stride * max(3 * size, 150):
            return Start(np.zeros(size), _WIDEST)
        coarse, width = _thin(sample, stride), self.noise(n_rows // stride)
        return Start(self.solve(coarse, self.cold_start(coarse), width, False)[0], width)

    def solve(
        self, sample: Sample, start: Start, goal: float, exactly: bool = True
    ) -> tuple[Array, Hinges]:
        """The weights, and all gaps and coefficients, at the minimum for the width `goal`."""
        basis, n_rows, n_threads = self.basis, len(sample.rows), self.n_threads
        weights, width = start.weights, max(start.width, goal)
        whole = Hinges(sample.signs, sample.costs, np.ones(n_rows), np.zeros(n_rows))
        spreads, lists = sample.spreads, _new_lists(n_rows)
        if weights.any():
            newton.advance(whole, basis.values(sample.rows, weights, n_threads), 1.0, width)
        implied = np.zeros(basis.size)  # the weights that the held coefficients imply
        least, most = 0.5 * math.sqrt((basis.size + 200) * n_rows), basis.most_band_rows
        while True:
            self.report(width)
            reach = max(_REACH * width, _reach_of(whole.gaps, spreads, least))
            if n_rows > most:  # the band must fit in memory, but hold every free row
                reach = max(width, min(reach, _reach_of(whole.gaps, spreads, most / 2.1)))
            n_near, n_changed = newton.split(whole, spreads, reach, lists)
            near, changed = lists.chosen[:n_near], sample.rows[lists.changed[:n_changed]]
            implied += basis.combine(changed, lists.changes[:n_changed], n_threads)
            if n_near > most:
                raise NewtonFailed
            band = _part(whole, near)
            # A large band is worth choosing anew part of the way.
            is_large = n_near > 3 * least and n_near * basis.size > 30_000 + 2 * n_rows
            target = max(goal, width / _NARROWING**2) if is_large else goal
            # Far beyond its reach, the band's problem is no guide, and may have no minimum.
            limit = (
                9 * _squares(band.gaps) + n_near * reach * reach if n_near < n_rows else math.inf
            )
            stage = _Narrowing(width, target, exactly and target == goal, limit)
            products = make_band(basis, sample.rows[near], n_threads)
            step, width, is_minimum = self._descend(products, band, weights, implied, stage)
            del products  # the next band's features take their place in memory
            shifts = basis.values(sample.rows, step, n_threads)
            kept, whole.gaps[near] = whole.gaps[near], -np.inf  # rightly at 0, whatever the shift
            strays = lists.changed[: newton.list_strays(whole, shifts, width, lists.changed)]
            whole.gaps[near], length = kept, 1.0
            if len(strays):
                moving = np.concatenate([near, strays])
                hinges = _part(whole, moving)
                length = _best_length(hinges, shifts[moving], width, weights, implied, step)
            weights = weights + length * step
            is_settled = not len(strays) or (not exactly and length > 0.8)
            newton.advance(whole, shifts, length, width)
            if is_minimum and width == goal and is_settled:
                whole.beta[near] = band.beta
                return weights, whole
            if len(strays) or not is_minimum:
                least *= 1.3
                spreads = _pinned(spreads, whole.gaps, shifts, strays, n_near)
            if length < 0.8:
                left = (1 - length) * math.sqrt(_squares(shifts[near]) / (n_near + 1))
                width = min(max(2 * width, min(left / 4, start.width)), _WIDEST)

    def _descend(
        self, products: Band, band: Hinges, start: Array, implied: Array, stage: _Narrowing
    ) -> tuple[Array, float, bool]:
        """Minimise over the band while narrowing, from some weights and what the others imply.

        Returns the step, the width, and False if it stopped as its squared gaps passed the limit.
        """
        (width, goal, exactly, limit), size = stage, self.basis.size
        lists, step = _new_lists(len(band.gaps)), np.empty(size)
        weights, implied, free_width, calm = start.copy(), implied.copy(), width, 0
        system = np.zeros(linalg.cholesky_room(size))
        curvature = system[: size * size].reshape(size, size)
        while True:
            raise_if_cancelled()
            self.n_steps += 1
            if self.n_steps > self.most_steps:
                raise NewtonFailed
            n_free, n_changed, mass = newton.assign(band, width, free_width, lists)
            if calm == 2:
                return weights - start, width, True
            implied += products.combine(lists.changed[:n_changed], lists.changes[:n_changed])
            if n_free:
                free = lists.chosen[:n_free]
                curvature[:] = products.curvature(free, band.costs[free], exactly and width == goal)
            else:  # the bias has no curvature; the line search finds its scale
                curvature.fill(0)
                curvature[-1, -1] = mass = band.costs.max(initial=1e-300)
            decrement, square = newton.find_direction(system, width, weights, implied, step)
            if not math.isfinite(decrement + square):
                raise NewtonFailed
            shifts = products.project(step)
            length = newton.search_line(band, shifts, width, decrement, square)
            crossed, squares = newton.advance(band, shifts, length, width)
            weights += length * step
            if squares > limit:
                return weights - start, width, False
            was_guess, free_width = free_width > width, width
            if was_guess:
                continue
            if width == goal and exactly:
                calm = calm + 1 if not crossed or decrement <= 1e-20 * mass * width else 0
            elif not crossed or decrement <= 0.1 * mass * width:
                if width == goal:
                    return weights - start, width, True
                # The next step keeps these free rows, and so follows the path of the minima.
                width = max(width / _NARROWING, goal)


def _part(hinges: Hinges, positions: Array) -> Hinges:
    return Hinges(*(array[positions] for array in hinges))


def _reach_of(gaps: Array, spreads: Array, count: float) -> float:
    """About how far from the margin a band must reach to hold `count` rows."""
    if 2 * count >= len(gaps):
        return math.inf
    stride = int(count) // 64 + 1
    distances = np.abs(gaps[::stride])
    if len(spreads):
        distances /= np.maximum(spreads[::stride], 1)
    rank = int(count / stride)
    return float(np.partition(distances, rank)[rank])


def _pinned(spreads: Array, gaps: Array, shifts: Array, strays: Array, most: int) -> Array:
    """Spreads that keep in every later band the strays that the shifts took to the margin first."""
    if len(strays) > most:
        strays = strays[np.argpartition(np.abs(gaps[strays] / shifts[strays]), most)[:most]]
    spreads = spreads.copy() if len(spreads) else np.ones(len(gaps))
    spreads[strays] = np.inf
    return spreads


def _thin(sample: Sample, stride: int) -> Sample:
    """One row in `stride`, but more of the unsure ones, with costs that make up for the rest."""
    rows, signs, costs, spreads = sample
    if not len(spreads):
        return Sample(
            rows[::stride].copy(), signs[::stride].copy(), costs[::stride] * stride, spreads
        )
    rates = np.clip(spreads, 1, stride)
    turns = np.cumsum(rates * (1 / stride)).astype(np.int64)
    kept = np.flatnonzero(turns[1:] != turns[:-1]) + 1
    rates = rates[kept]
    return Sample(
        rows[kept], signs[kept], costs[kept] * stride / rates, spreads[kept] / np.sqrt(rates)
    )


def _squares(vector: Array) -> float:
    return blas.dot(vector, vector)


def _best_length(
    hinges: Hinges, shifts: Array, width: float, weights: Array, implied: Array, step: Array
) -> float:
    """How much of a step to take, given all rows whose coefficients it may change."""
    beta = hinges.signs * hinges.costs * np.clip(hinges.gaps / width + 0.5, 0, 1)
    decrement = blas.dot(implied, step) - blas.dot(weights[:-1], step[:-1])
    decrement += blas.dot(beta - hinges.beta, shifts)
    hinges, square = hinges._replace(beta=beta), _squares(step[:-1])
    return min(newton.search_line(hinges, shifts, width, decrement, square), 1.0)
