"""Weighted means and spreads of every class, in one pass over the rows.

Rows update a running mean (West, Commun. ACM 22(9), 1979), measured from the class's first row so
that a large offset costs no digits. Chunks merge as in Chan, Golub and LeVeque, The American
Statistician 37(3), 1983. A constant column gets its exact value and a variance of exactly zero.

A chunk keeps one record per class: the weight, alone in `_HEAD` cells, and then padded rows that
hold the origin, the mean, the latest step and the sums of products (one row, or one per column).
"""

from collections.abc import Iterator

import numpy as np

from fastclf._compute import Array, simd
from fastclf._compute.jit import traced_kernel
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import loop, when
from fastclf._compute.values import Index, Memory, Value
from fastclf._data.access import row_weight, vectors

_SHORT_WIDTHS = [width for width in (2, 4) if width <= LANES]
_HEAD = 8
_ORIGIN, _MEAN, _STEP, _SUMS = range(4)


def record_layout(n_features: int, is_full: bool) -> tuple[int, int]:
    """The length of a padded row and of a record, which is a whole number of cache lines."""
    width = next((width for width in _SHORT_WIDTHS if n_features <= width), LANES)
    pitch = -(-n_features // width) * width
    return pitch, _HEAD + -(-(_SUMS + (pitch if is_full else 1)) * pitch // 8) * 8


def as_records(weights: Array, means: Array, spreads: Array) -> tuple[Array, int]:
    """Finished moments as a chunk's unpadded records, and their pitch."""
    n_classes, pitch = means.shape
    sums = spreads.reshape(n_classes, -1) * weights[:, None]
    part = np.hstack([np.zeros((n_classes, _HEAD + _SUMS * pitch)), sums])
    part[:, 0], part[:, _HEAD : _HEAD + pitch] = weights, means
    return np.ascontiguousarray(part), pitch


def _row_vectors(X: Memory, row: Value, pitch: Index) -> Iterator[tuple[Index, Value]]:
    """The row as (column, vector) pairs. A constant `pitch` is a single short vector."""
    n_features = X.shape[1]
    if isinstance(pitch, int):
        yield 0, simd.load_first(X, row * n_features, n_features, pitch)
    else:
        yield from vectors(X, row * n_features, n_features)


def _add_products(part: Memory, steps: Value, sums: Value, factor: Value, pitch: Index) -> None:
    """Add factor x step x step to at least the lower triangle."""
    is_short = isinstance(pitch, int)
    width = pitch if isinstance(pitch, int) else LANES
    for i in range(width) if is_short else loop(0, pitch):
        scaled = part[steps + i] * factor
        for j in [0] if is_short else loop(0, i + 1, width):
            at = sums + i * pitch + j
            step = simd.load(part, steps + j, width)
            simd.store(part, at, simd.fma(scaled, step, simd.load(part, at, width)))


def _add_row(
    X: Memory, row: Value, weight: Value, part: Memory, record: Value, pitch: Index, is_full: bool
) -> None:
    origins, means, steps, sums = (record + _HEAD + line * pitch for line in range(_SUMS + 1))
    earlier = part[record]
    part[record] = total = earlier + weight
    share = weight / total
    factor = earlier * share
    with when(earlier == 0.0, likely=False):
        for column, cells in _row_vectors(X, row, pitch):
            simd.store(part, origins + column, cells)
    for column, cells in _row_vectors(X, row, pitch):
        origin, mean = (simd.load(part, at + column, cells.lanes) for at in (origins, means))
        step = simd.convert(cells, part) - origin - mean
        simd.store(part, means + column, simd.fma(share, step, mean))
        if is_full:
            simd.store(part, steps + column, step)
        else:
            squares = simd.load(part, sums + column, cells.lanes)
            simd.store(part, sums + column, simd.fma(factor * step, step, squares))
    if is_full:
        _add_products(part, steps, sums, factor, pitch)


def _add_rows(
    X: Memory, codes: Memory, weights: Memory, part: Memory, pitch: Value, is_full: bool
) -> None:
    cases: list[tuple[Value, Index]] = [(pitch == width, width) for width in _SHORT_WIDTHS]
    cases.append((pitch > _SHORT_WIDTHS[-1], pitch))
    for applies, known_pitch in cases:
        with when(applies):
            for row in loop(0, X.shape[0]):
                weight, record = row_weight(weights, row), codes[row] * part.shape[1]
                with when(weight > 0.0, likely=True):
                    _add_row(X, row, weight, part, record, known_pitch, is_full)


@traced_kernel
def add_squares(X: Memory, codes: Memory, weights: Memory, part: Memory, pitch: Value) -> None:
    _add_rows(X, codes, weights, part, pitch, is_full=False)


@traced_kernel
def add_products(X: Memory, codes: Memory, weights: Memory, part: Memory, pitch: Value) -> None:
    _add_rows(X, codes, weights, part, pitch, is_full=True)


@traced_kernel
def merge(part: Memory, pitch: Value, weights: Memory, means: Memory, spreads: Memory) -> None:
    """Fold a chunk's records into the classes' variances (a matrix) or covariances (a stack)."""
    n_classes, n_features = means.shape
    for code in loop(0, n_classes):
        record, first = code * part.shape[1], code * n_features
        origins, offsets, steps, sums = (record + _HEAD + line * pitch for line in range(_SUMS + 1))
        with when(part[record] > 0.0):
            total = weights[code] + part[record]
            kept, share = weights[code] / total, part[record] / total
            weights[code] = total
            for i in loop(0, n_features):
                step = part[origins + i] - means[first + i] + part[offsets + i]
                means[first + i] += share * step
                if len(spreads.shape) == 2:
                    within = kept * spreads[first + i] + part[sums + i] / total
                    spreads[first + i] = within + kept * share * step * step
                    continue
                part[steps + i] = step
                for j in loop(0, i + 1):
                    below, above = (first + i) * n_features + j, (first + j) * n_features + i
                    within = kept * spreads[below] + part[sums + i * pitch + j] / total
                    spreads[below] = spreads[above] = within + kept * share * step * part[steps + j]
