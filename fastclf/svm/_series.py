"""Kernel sums in linear time, through the kernel's power series.

With m_a(x) = x^a / sqrt(a!) for a multi-index a, (x.z)^g / g! is the sum of m_a(x) m_a(z) over
all a of degree g. A polynomial kernel is a finite sum of these. So is, up to a tail,

    exp(-|x - z|^2 / 2) = exp(-|x|^2 / 2) exp(-|z|^2 / 2) exp(x.z),

as in the improved fast Gauss transform (Yang, Duraiswami, Gumerov and Davis, ICCV 2003). Its terms
are the coordinates of a unit vector, and those past degree p have the squared length
P(Poisson(|z|^2) > p). By Cauchy-Schwarz, the root of that bounds the error for every x, however
far away. Sources for which it is too large are left to direct summation.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv

from fastclf._compute import Array
from fastclf._compute.simd import LANES, aligned_empty
from fastclf._compute.threads import map_rows, reduce_rows
from fastclf._compute.tile import TILE_ROWS
from fastclf.svm._kernels import series
from fastclf.svm._kernels.panels import Points, panel_width

EXACT_TAIL = 2.0**-50  # no more than float64 loses in computing one kernel value
GAUSSIAN_SERIES_COLUMNS = 6
LEAST_CHUNK_NS = 200_000  # shorter ones are mostly Python, which threads cannot share
_LONGEST_CHUNK_NS = 20_000_000
_MOST_TERMS = 150_000
_MOST_COLUMNS = 5000
_MOST_POWER = 40  # of a polynomial kernel; the factorials of its terms stay well within range
_GAUSSIAN_DEGREES = np.array([*range(5, 101, 3), *range(101, 400, 12)])


class Layout(NamedTuple):
    monomials: series.Monomials
    entries: Array  # (2, weights): the two table entries whose product each weight multiplies
    degrees: Array  # of each weight's term; above the layout's degree for padding


def _table(columns: range, degree: int) -> list[tuple[int, int, int, int]]:
    """(parent, last column, its power, degree) of each monomial, in order of degree."""
    table = [(0, columns.start, 0, 0)]
    for index, (_, last, power, own) in enumerate(table):  # grows while it is read
        if own < degree:
            table += [
                (index, column, power + 1 if column == last else 1, own + 1)
                for column in range(last, columns.stop)
            ]
    return table


@functools.lru_cache(maxsize=32)
def _layout(depth: int, degree: int) -> Layout:
    first, second = _table(range(depth // 2), degree), _table(range(depth // 2, depth), degree)
    first += [(0, 0, 0, degree + 1)] * (-len(first) % TILE_ROWS)
    parents, columns, powers, degrees = np.array(first + second, np.int64).T.copy()
    parents[len(first) :] += len(first)
    factors = (powers > 0) / np.sqrt(np.maximum(powers, 1))
    spare = degree - degrees[: len(first) : TILE_ROWS]
    lengths = np.searchsorted(degrees[len(first) :], spare, "right")
    starts = np.append(0, np.cumsum(lengths))
    blocks = np.repeat(np.arange(len(lengths)), lengths)
    lefts = (blocks[:, None] * TILE_ROWS + np.arange(TILE_ROWS)).reshape(-1)
    rights = np.repeat(len(first) + np.arange(len(blocks)) - starts[blocks], TILE_ROWS)
    monomials = series.Monomials(parents, columns, factors, starts)
    return Layout(monomials, np.array([lefts, rights]), degrees[lefts] + degrees[rights])


def count_terms(depth: int, degree: int) -> int:
    return math.comb(depth + degree, degree)


def has_short_series(depth: int, degree: int) -> bool:
    is_modest = depth <= _MOST_COLUMNS and 0 < degree <= _MOST_POWER
    return is_modest and count_terms(depth, degree) <= _MOST_TERMS


def row_ns(depth: int, degree: int) -> float:
    """The rough cost of a row. Like every cost that picks a method, it ignores the processor."""
    tables = count_terms(depth // 2, degree) + count_terms(depth - depth // 2, degree)
    return 1 + depth / 2 + tables / 12 + count_terms(depth, degree) / 45


@functools.lru_cache(maxsize=32)
def gaussian_choices(depth: int, tail: float) -> tuple[Array, Array, Array]:
    """The usable degrees, the greatest |z|^2 that each covers, and each one's cost for a row."""
    degrees = [p for p in _GAUSSIAN_DEGREES.tolist() if count_terms(depth, p) <= _MOST_TERMS]
    costs = np.array([row_ns(depth, degree) for degree in degrees])
    return np.array(degrees), gammaincinv(np.add(degrees, 1), tail * tail), costs


def map_panels(
    task: Callable[[int, int], object],
    n_rows: int,
    row_ns: float,
    n_threads: int,
    multiple: int = 64,
) -> None:
    """`map_rows` for tasks that sum nothing over rows, so that chunks may follow the threads."""
    share_ns = n_rows * row_ns / (3 * n_threads - 2)
    least = int(max(LEAST_CHUNK_NS, min(share_ns, _LONGEST_CHUNK_NS)) / row_ns) + 1
    map_rows(task, n_rows, row_ns, n_threads, multiple=multiple, least=least)


class Series:
    """A kernel as the sum over terms t of factors[t] * term_t(x) * term_t(z)."""

    def __init__(self, points: Points, by_degree: list[float], is_gaussian: bool) -> None:
        depth, degree = points.X.shape[1], len(by_degree) - 1
        self.points, self.layout = points, _layout(depth, degree)
        self.row_ns = row_ns(depth, degree)
        self._monomials = self.layout.monomials._replace(is_gaussian=is_gaussian)
        self.factors = np.array([*by_degree, 0.0]).take(self.layout.degrees, mode="clip")
        shape = len(self._monomials.parents) + depth + 1, panel_width(np.float64)
        self._new_lines = functools.partial(aligned_empty, shape, np.float64)

    @classmethod
    def polynomial(cls, points: Points, coef0: float, degree: int) -> "Series":
        """(x.z + coef0) ** degree."""
        with np.errstate(over="ignore"):
            powers = np.float64(coef0) ** np.arange(degree, -1, -1)
            by_degree = [float(math.perm(degree, g)) * power for g, power in enumerate(powers)]
        return cls(points, by_degree, False)

    @classmethod
    def gaussian(cls, points: Points, degree: int) -> "Series":
        """exp(-|x - z|^2 / 2), truncated."""
        return cls(points, [1.0] * (degree + 1), True)

    def moments(self, rows: Array, coefficients: Array, n_threads: int) -> Array:
        """The sum of coefficients[i] * terms(rows[i])."""
        form, shape = (self._monomials, self.points), self.factors.shape

        def add(start: int, stop: int, total: Array, lines: Array) -> None:
            sums = aligned_empty((len(total), LANES), np.float64)
            sums.fill(0)
            series.add_moments(*form, rows[start:stop], coefficients[start:stop], lines, sums)
            total += np.einsum("ij->i", sums)

        cost = len(rows), 2 * self.row_ns
        return reduce_rows(add, *cost, shape, n_threads, multiple=64, scratch=self._new_lines)

    def add_values(
        self, X: Array, rows: Array, weights: Array, out: Array, n_threads: int
    ) -> Array:
        """out[output, i] += weights[output] . terms(X[rows[i]]); no `rows` means all of X."""
        form = self._monomials, Points(X, *self.points[1:])

        def evaluate(start: int, stop: int) -> None:
            series.add_values(*form, rows, start, stop, weights, self._new_lines(), out)

        map_panels(evaluate, out.shape[1], self.row_ns * len(out), n_threads)
        return out

    def list_terms(self, rows: Array, entries: Array, scales: Array, out: Array) -> None:
        lines = self._new_lines()
        series.list_terms(self._monomials, self.points, rows, entries, scales, lines, out)
