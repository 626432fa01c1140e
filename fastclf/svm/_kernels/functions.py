"""Kernel functions between sources and panels. Each has a type, and so its own compilation."""

from typing import Generic, NamedTuple, TypeAlias

from fastclf._compute import simd, tile, vmath
from fastclf._compute.jit import traced_kernel
from fastclf._compute.tracing import Variable, loop
from fastclf._compute.values import Cells, Index, Memory, Value
from fastclf.svm._kernels.panels import (
    PANEL_VECTORS,
    Points,
    load_line,
    pack_panel,
    panel_width,
    store_line,
)

BLOCK_SOURCES = 48  # a block of values stays in the first-level cache


class Gaussian(NamedTuple):
    """From differences, which do not cancel however far the rows lie from the origin."""

    gamma: float


class GaussianByProducts(NamedTuple):
    """From norms and dot products: half the operations, for centred rows of modest norm."""

    gamma: float


class Polynomial(NamedTuple):
    gamma: float
    coef0: float
    degree: int


class Sigmoid(NamedTuple):
    gamma: float
    coef0: float


Function: TypeAlias = Gaussian | GaussianByProducts | Polynomial | Sigmoid


class KernelSums(NamedTuple, Generic[Cells]):
    """Sums of coefficient * K(source, x), in runs that share a block of sources and an output."""

    block_starts: Cells  # the first run of each block
    run_starts: Cells  # the first term of each run
    run_outputs: Cells
    places: Cells  # each term's source, counted within its block
    coefficients: Cells


def _inner(
    function: Function,
    left: Memory,
    starts: list[Index],
    step: Index,
    panels: Memory,
    at: Index,
    depth: Index,
    vectors: int,
) -> list[list[Value]]:
    """A tile of squared distances or dot products, whichever the function is made from."""
    width, lanes = panel_width(panels), simd.lanes(panels)

    def load_column(column: Index) -> list[Value]:
        return [simd.load(panels, at + column * width + v * lanes) for v in range(vectors)]

    if isinstance(function, Gaussian):
        sums = [[Variable(simd.splat(panels, 0)) for _ in range(vectors)] for _ in starts]
        for column in loop(0, depth):
            cells = load_column(column)
            for start, line in zip(starts, sums, strict=True):
                own = left[start + column * step]
                for total, cell in zip(line, cells, strict=True):
                    difference = cell - own
                    total.value = simd.fma(difference, difference, total.value)
        return [[total.value for total in line] for line in sums]
    products = tile.multiply(left, starts, step, panels, at, width, depth, vectors)
    if not isinstance(function, GaussianByProducts):
        return products
    norms = load_column(depth)
    return [
        [
            simd.maximum(0.0, simd.fma(product, -2.0, norm + left[start + depth * step]))
            for product, norm in zip(line, norms, strict=True)
        ]
        for start, line in zip(starts, products, strict=True)
    ]


def finish(function: Function, inner: Value) -> Value:
    """The kernel's value, from a squared distance or a dot product."""
    if isinstance(function, Gaussian | GaussianByProducts):
        # The floor turns an overflowed distance into 0, and keeps float32 clear of denormals.
        floor = -60.0 if inner.bits == 32 else -1000.0
        return vmath.exp(simd.maximum(inner * -function.gamma, floor))
    base = simd.fma(inner, function.gamma, function.coef0)
    if isinstance(function, Sigmoid):
        return vmath.tanh(base)
    power, square = Variable(simd.splat(base, 1)), Variable(base)
    for bit in loop(0, simd.bit_length(function.degree)):
        is_set = ((function.degree >> bit) & 1) != 0
        power.value = simd.select(is_set, power.value * square.value, power.value)
        square.value *= square.value
    return power.value


def kernel_row(
    function: Function,
    left: Memory,
    start: Index,
    step: Index,
    panels: Memory,
    out: Memory,
    at: Index,
) -> None:
    """One row, at `left[start::step]`, against all the panels."""
    width, length = panel_width(panels), panels.shape[1]
    for first in loop(0, panels.shape[0] * width, width):
        (line,) = _inner(
            function, left, [start], step, panels, first * length, length - 1, PANEL_VECTORS
        )
        store_line(out, at + first, [finish(function, vector) for vector in line])


def kernel_block(
    function: Function,
    sources: Memory,
    first: Index,
    count: Index,
    panels: Memory,
    at: Index,
    block: Memory,
) -> None:
    """`count` sources against one panel. `block` has room for a whole number of tiles."""
    width, lanes, length = panel_width(panels), simd.lanes(panels), sources.shape[1]
    for top in loop(0, count, tile.TILE_ROWS):
        starts = [
            (first + simd.minimum(top + row, count - 1)) * length for row in range(tile.TILE_ROWS)
        ]
        for lane in loop(0, width, tile.TILE_VECTORS * lanes):
            lines = _inner(
                function, sources, starts, 1, panels, at + lane, length - 1, tile.TILE_VECTORS
            )
            for row, line in enumerate(lines):
                store_line(block, (top + row) * width + lane, line)
    for place in loop(0, count * width, width):
        store_line(block, place, [finish(function, vector) for vector in load_line(block, place)])


@traced_kernel
def fill_rows(
    function: Function,
    sources: Memory,
    slots: Memory,
    panels: Memory,
    column: Index,
    block: Memory,
    cache: Memory,
) -> None:
    """cache[slots[s], column:] = K(sources[s], the rows of the panels)."""
    width = panel_width(panels)
    for lane in loop(0, panels.shape[0] * width, width):
        for first in loop(0, slots.size, BLOCK_SOURCES):
            count = simd.minimum(slots.size - first, BLOCK_SOURCES)
            kernel_block(function, sources, first, count, panels, lane * panels.shape[1], block)
            for row in loop(0, count):
                at = slots[first + row] * cache.shape[1] + column + lane
                store_line(cache, at, load_line(block, row * width))


def _add_runs(terms: KernelSums[Memory], index: Value, block: Memory, sums: Memory) -> None:
    width = panel_width(block)
    for run in loop(terms.block_starts[index], terms.block_starts[index + 1]):
        totals = [Variable(simd.splat(block, 0)) for _ in range(PANEL_VECTORS)]
        for term in loop(terms.run_starts[run], terms.run_starts[run + 1]):
            line = load_line(block, terms.places[term] * width)
            for total, vector in zip(totals, line, strict=True):
                total.value = simd.fma(terms.coefficients[term], vector, total.value)
        for v, total in enumerate(totals):
            wide = simd.convert(total.value, sums)
            at = terms.run_outputs[run] * width + v * wide.lanes
            simd.store(sums, at, simd.load(sums, at, wide.lanes) + wide)


@traced_kernel
def expand(
    function: Function,
    points: Points[Memory],
    rows: Memory,
    start: Value,
    stop: Value,
    sources: Memory,
    terms: KernelSums[Memory],
    block: Memory,
    sums: Memory,
    out: Memory,
) -> None:
    """out[output, i] = that output's terms at x = rows[i], for each i from `start` to `stop`."""
    panel = block.view((BLOCK_SOURCES, 0))  # the lines after those of the values
    width, lanes = panel_width(panel), simd.lanes(panel)
    for first in loop(start, stop, width):
        pack_panel(points, rows, first, stop, panel, 0)
        for at in loop(0, sums.size, simd.lanes(sums)):
            simd.store(sums, at, simd.splat(sums, 0))
        for index in loop(0, terms.block_starts.size - 1):
            count = simd.minimum(sources.shape[0] - index * BLOCK_SOURCES, BLOCK_SOURCES)
            kernel_block(function, sources, index * BLOCK_SOURCES, count, panel, 0, block)
            _add_runs(terms, index, block, sums)
        for output in loop(0, out.shape[0]):
            for lane in range(0, width, lanes):
                vector = simd.load(sums, (output, lane), lanes)
                simd.store_first(out, (output, first + lane), vector, stop - first - lane)
