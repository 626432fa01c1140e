"""The solver for kernels of low rank: Newton's method on the primal problem

    minimise |w|^2 / 2 + sum of cost[i] * loss(1 - sign[i] * (w . features[i] + bias)),

where the loss is the hinge with its corner rounded over some width (Chapelle, Neural Computation
19, 2007). The slopes of the losses at the minimum are feasible dual coefficients, and violate the
optimality conditions of the true hinge by at most that width. So the width shrinks below `tol`.

A subsample gives the start. From there only a band of rows near the margin takes part in
the steps; the others are held at 0 or their cost, and a pass over all rows checks each such guess.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from fastclf._compute import Array, blas, linalg
from fastclf._compute.threads import map_rows, raise_if_cancelled
from fastclf._estimator.progress import Report
from fastclf.svm._bands import Band, make_band
from fastclf.svm._bases import Basis
from fastclf.svm._kernels import newton
from fastclf.svm._kernels.newton import Hinges

MOST_STEPS = 2000
_WIDEST = 4.0  # at zero weights every row is then free: the first step is least squares
_NARROWING = 4.0
_REACH = 4.0  # of the band, in widths
_PASS_ROWS = 2**16
Result = TypeVar("Result")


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
        whole = _Gaps(sample, n_threads)
        if weights.any():
            whole.advance(basis.values(sample.rows, weights, n_threads), 1.0)
        implied = np.zeros(basis.size)  # the weights that the held coefficients imply
        least, most = 0.5 * math.sqrt((basis.size + 200) * n_rows), basis.most_band_rows
        while True:
            self.report(width)
            reach = max(_REACH * width, whole.reach_of(least))
            if n_rows > most:  # the band must fit in memory, but hold every free row
                reach = max(width, min(reach, whole.reach_of(most / 2.1)))
            near, changed, change = whole.split(reach)
            implied += basis.combine(sample.rows[changed], change, n_threads)
            if len(near) > most:
                raise NewtonFailed
            band = whole.part(near)
            # A large band is worth choosing anew part of the way.
            is_large = len(near) > 3 * least and len(near) * basis.size > 30_000 + 2 * n_rows
            target = max(goal, width / _NARROWING**2) if is_large else goal
            # Far beyond its reach, the band's problem is no guide, and may have no minimum.
            limit = 9 * _squares(band.gaps) + len(near) * reach * reach
            step, width, is_minimum = self._descend(
                make_band(basis, sample.rows[near], n_threads),
                band,
                (weights, implied),
                (width, target),
                exactly and target == goal,
                limit if len(near) < n_rows else math.inf,
            )
            shifts = basis.values(sample.rows, step, n_threads)
            strays, length = whole.strays(shifts, width, near), 1.0
            if len(strays):
                moving = np.concatenate([near, strays])
                length = _best_length(
                    whole.part(moving), shifts[moving], width, weights, implied, step
                )
            weights = weights + length * step
            is_settled = not len(strays) or (not exactly and length > 0.8)
            whole.advance(shifts, length)
            if is_minimum and width == goal and is_settled:
                whole.hinges.beta[near] = band.beta
                return weights, whole.hinges
            if len(strays) or not is_minimum:
                least *= 1.3
                whole.pin(strays, shifts, len(near))
            if length < 0.8:
                left = (1 - length) * math.sqrt(_squares(shifts[near]) / (len(near) + 1))
                width = min(max(2 * width, min(left / 4, start.width)), _WIDEST)

    def _descend(
        self,
        products: Band,
        band: Hinges,
        start: tuple[Array, Array],
        widths: tuple[float, float],
        exactly: bool,
        limit: float,
    ) -> tuple[Array, float, bool]:
        """Minimise over the band while narrowing, from the weights and what the others imply.

        Returns the step, the width, and False if it stopped as its squared gaps passed `limit`.
        """
        (width, goal), n_rows, size = widths, len(band.gaps), self.basis.size
        lists, changes, step = np.empty((2, n_rows), np.int64), np.empty(n_rows), np.empty(size)
        weights, implied, free_width, calm = start[0].copy(), start[1].copy(), width, 0
        system = np.zeros(linalg.cholesky_room(size))
        curvature = system[: size * size].reshape(size, size)
        while True:
            raise_if_cancelled()
            self.n_steps += 1
            if self.n_steps > self.most_steps:
                raise NewtonFailed
            n_free, n_changed, mass = newton.assign(band, width, free_width, lists, changes)
            if calm == 2:
                return weights - start[0], width, True
            implied += products.combine(lists[1, :n_changed], changes[:n_changed])
            if n_free:
                free = lists[0, :n_free]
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
                return weights - start[0], width, False
            was_guess, free_width = free_width > width, width
            if was_guess:
                continue
            if width == goal and exactly:
                calm = calm + 1 if not crossed or decrement <= 1e-20 * mass * width else 0
            elif not crossed or decrement <= 0.1 * mass * width:
                if width == goal:
                    return weights - start[0], width, True
                # The next step keeps these free rows, and so follows the path of the minima.
                width = max(width / _NARROWING, goal)


class _Gaps:
    """Threaded passes over the gaps and held coefficients of all rows of a sample."""

    def __init__(self, sample: Sample, n_threads: int) -> None:
        self.n_rows, self.spreads, self.n_threads = len(sample.rows), sample.spreads, n_threads
        self.hinges = Hinges(
            sample.signs, sample.costs, np.ones(self.n_rows), np.zeros(self.n_rows)
        )
        self._lists, self._changes = np.empty((2, self.n_rows), np.int64), np.empty(self.n_rows)

    def part(self, positions: Array | slice) -> Hinges:
        return Hinges(*(array[positions] for array in self.hinges))

    def _map(self, task: Callable[[int, int], Result]) -> list[Result]:
        return map_rows(task, self.n_rows, 2, self.n_threads, least=_PASS_ROWS)

    def advance(self, shifts: Array, length: float) -> None:
        def advance(start: int, stop: int) -> None:
            newton.advance(self.part(slice(start, stop)), shifts[start:stop], length, 1.0)

        self._map(advance)

    def reach_of(self, count: float) -> float:
        """About how far from the margin a band must reach to hold `count` rows."""
        if 2 * count >= self.n_rows:
            return math.inf
        stride = int(count) // 64 + 1
        distances = np.abs(self.hinges.gaps[::stride])
        if len(self.spreads):
            distances /= np.maximum(self.spreads[::stride], 1)
        rank = int(count / stride)
        return float(np.partition(distances, rank)[rank])

    def split(self, reach: float) -> tuple[Array, ...]:
        """The rows of the band; the rows whose held coefficients change; and by how much."""
        lists, changes = self._lists, self._changes

        def scan(start: int, stop: int) -> tuple[Array, ...]:
            counts = newton.split(self.hinges, self.spreads, reach, (start, stop), lists, changes)
            near, changed = (slice(start, start + count) for count in counts)
            return lists[0, near], lists[1, changed], changes[changed]

        return tuple(map(np.concatenate, zip(*self._map(scan), strict=True)))

    def pin(self, strays: Array, shifts: Array, most: int) -> None:
        """Keep in every later band those strays that the shifts took to the margin first."""
        if len(strays) > most:
            arrivals = np.abs(self.hinges.gaps[strays] / shifts[strays])
            strays = strays[np.argpartition(arrivals, most)[:most]]
        self.spreads = self.spreads.copy() if len(self.spreads) else np.ones(self.n_rows)
        self.spreads[strays] = np.inf

    def strays(self, shifts: Array, width: float, near: Array) -> Array:
        """The rows outside the band `near` that the shifts would take from where they are held."""
        scratch, gaps = self._lists[0], self.hinges.gaps

        def scan(start: int, stop: int) -> Array:
            count = newton.list_strays(self.hinges, shifts, width, (start, stop), scratch)
            return scratch[start : start + count]

        kept, gaps[near] = gaps[near], -np.inf  # rightly held at 0, whatever the shift
        strays = np.concatenate(self._map(scan))
        gaps[near] = kept
        return strays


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
    square = _squares(step[:-1])
    return min(
        newton.search_line(hinges._replace(beta=beta), shifts, width, decrement, square), 1.0
    )
