"""Euclidean search of all rows: a 16-bit product screens them, and survivors are measured exactly.

A row is coded by centring it, scaling it, pulling it into a ball and rounding it to integers.
Projection on a ball never lengthens a distance, and rounding moves a point by at most
sqrt(columns) / 2. So the codes of rows at distance d are at most scale * d + sqrt(columns)
apart, and a row whose code is further than that for the k-th distance cannot be a neighbour.
Integer products are exact, and twice as fast as float32 ones.
"""

from typing import Any, NamedTuple

from numba.core import types

from fastclf._compute import Array, atomics, cpu, simd
from fastclf._compute.jit import helper, kernel
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Memory, Value, llvm_call
from fastclf.neighbors._kernels import measures, shortlist
from fastclf.neighbors._kernels.rows import ROW_BITS
from fastclf.neighbors._kernels.selection import select

_PAIR_PRODUCT = {"AVX-512": "llvm.x86.avx512.pmaddw.d.512", "AVX2": "llvm.x86.avx2.pmadd.wd"}.get(
    cpu.INSTRUCTION_SET
)
_LANES = cpu.VECTOR_BYTES // 4
_VECTORS = 4 if cpu.INSTRUCTION_SET == "AVX-512" else 2
PANEL = _VECTORS * _LANES  # rows in a tile
GROUP = 6  # queries in a tile
LOWEST_SCORE, HIGHEST_SCORE = -(2**31), 2**31 - 1


class Coding(NamedTuple):
    centre: Array
    scale: float
    radius: float  # after scaling; small enough that codes fit int16, and scores int32


class Screen(NamedTuple):
    """A score is code . query's code - |code|^2 / 2: the higher, the nearer."""

    X: Array
    panels: Array  # (panel, pair of columns, slot), two int16 in each int32
    offsets: Array  # -|code|^2 / 2 in each slot; LOWEST_SCORE in those past the last row
    scale: float


class Batch(NamedTuple):
    """Queries that are searched together. `codes` and `limits` are padded to whole groups."""

    queries: Array
    codes: Array
    norms: Array  # the codes' squared lengths
    limits: Array  # the score to beat: at first LOWEST_SCORE, and HIGHEST_SCORE in the padding
    budgets: Array  # rows that a query may still measure before it gives up
    queues: Array  # rows that passed and await measuring, each below its score's complement
    lengths: Array  # of the queues; at first zero


@traced
def _encode_row(X: Memory, row: Any, coding: Any, codes: Memory) -> Value:
    n_columns, width = X.shape[1], 8

    def centred(at: Any) -> Value:
        values = simd.load_first(X, row * n_columns + at, n_columns - at, width)
        centre = simd.load_first(coding.centre, at, n_columns - at, width)
        return simd.convert(values, centre) - centre

    squares = Variable(simd.splat(types.float64, 0, width))
    for at in loop(0, n_columns, width):
        values = centred(at)
        squares.value = simd.fma(values, values, squares.value)
    factor = simd.minimum(coding.radius / simd.sqrt(simd.sum_lanes(squares.value)), coding.scale)
    squares.value = 0.0
    rounder = 1.5 * 2.0**52
    for at in loop(0, n_columns, width):
        code = (centred(at) * factor + rounder) - rounder
        squares.value = simd.fma(code, code, squares.value)
        pairs = simd.reinterpret(simd.convert(simd.convert(code, codes), types.int16), codes)
        simd.store(codes, row * codes.shape[1] + (at >> 1), pairs)
    return simd.sum_lanes(squares.value)


@kernel
def encode(X: Array, coding: Coding, codes: Array, norms: Array) -> None:
    """Write the codes, in int32 rows padded to a multiple of four, and their squared lengths."""
    for row in range(len(X)):
        norms[row] = _encode_row(X, row, coding, codes)


@kernel
def fill_panels(codes: Array, panels: Array) -> None:
    for panel in range(len(panels)):
        for pair in range(panels.shape[1]):
            for slot in range(PANEL):
                panels[panel, pair, slot] = codes[panel * PANEL + slot, pair]


def _pair_products(first: Value, second: Value) -> Value:
    """Products of int16 halves: summed in pairs where one instruction does that, else not yet."""
    halves = [simd.reinterpret(vector, types.int16) for vector in (first, second)]
    if _PAIR_PRODUCT:
        return llvm_call(_PAIR_PRODUCT, first.kind, *halves)
    return simd.convert(halves[0], first) * simd.convert(halves[1], first)


def _tile_scores(screen: Any, panel: Any, codes: Memory, first: Any) -> list[list[Value]]:
    n_pairs = screen.panels.shape[1]
    offsets = [simd.load(screen.offsets, panel * PANEL + v * _LANES) for v in range(_VECTORS)]
    starts = offsets if _PAIR_PRODUCT else [simd.splat(codes, 0, 2 * _LANES)] * _VECTORS
    sums = [[Variable(start) for start in starts] for _ in range(GROUP)]
    for pair in loop(0, n_pairs):
        at = (panel * n_pairs + pair) * PANEL
        columns = [simd.load(screen.panels, at + v * _LANES) for v in range(_VECTORS)]
        for member, totals in enumerate(sums):
            factor = simd.splat(codes, codes[(first + member) * codes.shape[1] + pair])
            for total, column in zip(totals, columns, strict=True):
                total.value += _pair_products(factor, column)

    def finish(total: Value, offset: Value) -> Value:
        if _PAIR_PRODUCT:
            return total
        even, odd = (simd.shuffle(total, total, range(at, 2 * _LANES, 2)) for at in (0, 1))
        return even + odd + offset

    return [[finish(t.value, o) for t, o in zip(totals, offsets, strict=True)] for totals in sums]


@traced
def _screen_tile(
    screen: Any, panel: Any, codes: Memory, first: Any, limits: Memory, scores: Memory
) -> Value:
    """A bit for each query of the group that some row passes; if any, the scores are stored."""
    tile = _tile_scores(screen, panel, codes, first)
    passes = []
    for member, vectors in enumerate(tile):
        best = vectors[0]
        for vector in vectors[1:]:
            best = simd.maximum(best, vector)
        passes.append(best > limits[first + member])
    anywhere = passes[0]
    for mask in passes[1:]:
        anywhere |= mask
    members = Variable(0)
    with when(simd.mask_bits(anywhere) != 0, likely=False):
        for member, vectors in enumerate(tile):
            members.value |= simd.select(simd.mask_bits(passes[member]) != 0, 1 << member, 0)
            for index, vector in enumerate(vectors):
                simd.store(scores, member * PANEL + index * _LANES, vector)
    return members.value


@traced
def _limit(screen: Any, norm: Value, worst: Value) -> Value:
    """The score that a row must exceed to be within the squared distance `worst`."""
    slack = simd.sqrt(simd.convert(screen.X.shape[1], worst)) + 1.0
    reach = simd.sqrt(worst) * screen.scale + slack
    return simd.maximum((norm - reach * reach) * 0.5 - 2.0, float(LOWEST_SCORE))


@traced
def _enqueue(
    batch: Any,
    query: Any,
    first_row: Any,
    scores: Memory,
    start: Any,
    k: Any,
    distances: Memory,
    rows: Memory,
) -> Value:
    """Queue the rows of a panel that pass for a query, and return the queue's length."""
    last = query * distances.shape[1] + k - 1
    passing = Variable(simd.mask_bits(simd.load(scores, start, PANEL) > batch.limits[query]))
    with when(distances[last] == 0.0), when(rows[last] < first_row):
        passing.value = 0  # k earlier rows are copies of the query
    end = query * batch.queues.shape[1] + batch.lengths[query]
    count = simd.count_bits(passing.value)
    for at in loop(end, end + count):
        slot = simd.lowest_bit(passing.value)
        passing.value &= passing.value - 1
        score = simd.convert(scores[start + slot], types.int64)
        batch.queues[at] = (~score << 32) | (first_row + slot)
    batch.lengths[query] += count
    return batch.lengths[query]


@traced
def _measure_queue(
    screen: Any, batch: Any, query: Any, k: Any, distances: Memory, rows: Memory
) -> None:
    """Measure the queued rows that still pass, tightening the query's limit."""
    first, X = query * batch.queues.shape[1], screen.X
    end = first + batch.lengths[query]
    for at in loop(first, end):
        with when(~(batch.queues[at] >> 32) > batch.limits[query]):
            ahead = (batch.queues[simd.minimum(at + 2, end - 1)] & ROW_BITS) * X.shape[1]
            for column in loop(0, simd.minimum(X.shape[1], 128), 512 // X.dtype.bitwidth):
                simd.prefetch(X, ahead + column)
            row = batch.queues[at] & ROW_BITS
            distance = measures.squared_distance(X, row, batch.queries, query)
            worst = shortlist.insert(distances, rows, query, k, distance, row)
            batch.limits[query] = _limit(screen, batch.norms[query], worst)
            batch.budgets[query] -= 1
    batch.lengths[query] = 0
    with when(batch.budgets[query] < 0, likely=False):
        batch.limits[query] = HIGHEST_SCORE


@helper(inline=True)
def _settle(
    screen: Screen, batch: Batch, query: int, k: int, distances: Array, rows: Array
) -> None:
    """Empty a queue. The k best scores go first, so that few others need measuring."""
    first = query * batch.queues.shape[1]
    select(batch.queues, first, first + k, first + batch.lengths[query])
    _measure_queue(screen, batch, query, k, distances, rows)


@kernel
def search(
    screen: Screen,
    batch: Batch,
    panels: Array,
    k: int,
    distances: Array,
    rows: Array,
    scores: Array,
    cancel: Array,
) -> None:
    """Fill the shortlists from `panels`, in that order, except where the budget ends negative."""
    for query in range(len(batch.queries)):
        shortlist.clear(distances, rows, query)
    for panel in panels:
        if atomics.is_cancelled(cancel):
            return
        for first in range(0, len(batch.queries), GROUP):
            members = _screen_tile(screen, panel, batch.codes, first, batch.limits, scores)
            while members:
                member = simd.lowest_bit(members)
                members &= members - 1
                query, start = first + member, member * PANEL
                length = _enqueue(batch, query, panel * PANEL, scores, start, k, distances, rows)
                if length + PANEL > batch.queues.shape[1]:
                    _settle(screen, batch, query, k, distances, rows)
    for query in range(len(batch.queries)):
        _settle(screen, batch, query, k, distances, rows)
