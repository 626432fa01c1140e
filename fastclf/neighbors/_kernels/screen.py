"""Search of all rows: their `codes` screen them, and the survivors are measured exactly."""

import functools
import operator
from typing import Generic, NamedTuple

from numba.core import types

from fastclf._compute import Array, atomics, simd
from fastclf._compute.jit import helper, kernel, traced_kernel
from fastclf._compute.loops import each_bit
from fastclf._compute.tracing import Variable, loop, traced, when
from fastclf._compute.values import Cells, Index, Memory, Value
from fastclf.neighbors._kernels import measures, shortlist
from fastclf.neighbors._kernels.codes import GROUP, PANEL, BoxCoding, Coding, Operands
from fastclf.neighbors._kernels.rows import ROW_BITS
from fastclf.neighbors._kernels.selection import select
from fastclf.neighbors._kernels.shortlist import Shortlists

LOWEST_SCORE, HIGHEST_SCORE = -(2**31), 2**31 - 1


class Screen(NamedTuple, Generic[Cells]):
    X: Cells
    coding: Coding
    panels: Cells  # (panel, word of the code, slot)
    offsets: Cells  # each slot's own part of a score
    order: Cells  # in which to visit the panels


class QueryBatch(NamedTuple, Generic[Cells]):
    """Queries that are searched together. `codes` and `limits` are padded to whole groups."""

    queries: Cells
    codes: Cells
    offsets: Cells
    slacks: Cells  # by which rounding may lengthen a distance
    limits: Cells  # the score to beat; HIGHEST_SCORE in the padding
    budgets: Cells  # rows that a query may still measure before it gives up
    queues: Cells  # rows that passed and await measuring, each below its score's complement
    lengths: Cells  # of the queues; at first zero
    n_first: int  # the best so many of a queue are measured first, so that few others need to be


@traced_kernel
def encode(
    X: Memory,
    coding: Coding,
    centre: Memory,
    are_queries: Value,
    codes: Memory,
    offsets: Memory,
    errors: Memory,
) -> None:
    for row in loop(0, X.shape[0]):
        offsets[row], errors[row] = coding.encode(X, row, centre, codes, are_queries)


@traced_kernel
def fill_panels(codes: Memory, panels: Memory) -> None:
    for panel in loop(0, panels.shape[0]):
        for word in loop(0, panels.shape[1]):
            for slot in range(PANEL):
                panels[panel, word, slot] = codes[panel * PANEL + slot, word]


@traced
def _screen_tile(
    screen: Screen[Memory], panel: Index, batch: QueryBatch[Memory], first: Index, scores: Memory
) -> Value:
    """A bit for each query of the group that some row passes; if any, the scores are stored."""
    width = simd.lanes(scores)
    offsets = [simd.load(screen.offsets, panel * PANEL + at) for at in range(0, PANEL, width)]
    tile = screen.coding.scores(Operands(screen.panels, panel, batch.codes, first), offsets)
    passes = [
        functools.reduce(simd.maximum, vectors) > batch.limits[first + member]
        for member, vectors in enumerate(tile)
    ]
    members = Variable(0)
    with when(simd.mask_bits(functools.reduce(operator.or_, passes)) != 0, likely=False):
        for member, vectors in enumerate(tile):
            members.value |= simd.select(simd.mask_bits(passes[member]) != 0, 1 << member, 0)
            for index, vector in enumerate(vectors):
                simd.store(scores, (member, index * width), vector)
    return members.value


@traced
def _set_limit(
    screen: Screen[Memory], batch: QueryBatch[Memory], query: Index, found: Shortlists[Memory]
) -> None:
    bound = shortlist.bound(found, query)
    limit = screen.coding.limit(batch.offsets[query], batch.slacks[query], bound)
    batch.limits[query] = simd.maximum(limit, float(LOWEST_SCORE))


@traced
def _enqueue(
    screen: Screen[Memory],
    panel: Index,
    batch: QueryBatch[Memory],
    query: Index,
    scores: Memory,
    found: Shortlists[Memory],
) -> Value:
    """Queue the rows of a panel that pass for a query, and return the queue's length."""
    first_row, member = panel * PANEL, query % GROUP
    passes = simd.load(scores, (member, 0), PANEL) > batch.limits[query]
    passing = Variable(
        simd.mask_bits(passes & simd.first_lanes(passes, screen.X.shape[0] - first_row))
    )
    with (
        when(shortlist.bound(found, query) == 0.0),
        when(first_row > shortlist.last_row(found, query)),
    ):
        passing.value = 0  # k earlier rows are copies of the query
    length = Variable(batch.lengths[query])
    for slot in each_bit(passing.value):
        score = simd.convert(scores[member, slot], types.int64)
        batch.queues[query, length.value] = (~score << 32) | (first_row + slot)
        length.value += 1
    batch.lengths[query] = length.value
    return length.value


@traced
def _measure_queue(
    screen: Screen[Memory], batch: QueryBatch[Memory], query: Index, found: Shortlists[Memory]
) -> None:
    """Measure the queued rows that still pass, tightening the query's limit."""
    first, X = query * batch.queues.shape[1], screen.X
    end = first + batch.lengths[query]
    is_box = isinstance(screen.coding, BoxCoding)
    measure = measures.manhattan_distance if is_box else measures.squared_distance
    for at in loop(first, end):
        with when(~(batch.queues[at] >> 32) > batch.limits[query]):
            ahead = batch.queues[simd.minimum(at + 2, end - 1)] & ROW_BITS
            for column in loop(0, simd.minimum(X.shape[1], 128), 512 // X.dtype.bitwidth):
                simd.prefetch(X, (ahead, column))
            row = batch.queues[at] & ROW_BITS
            shortlist.insert(found, query, measure(X, row, batch.queries, query), row)
            _set_limit(screen, batch, query, found)
            batch.budgets[query] -= 1
    batch.lengths[query] = 0
    with when(batch.budgets[query] < 0, likely=False):
        batch.limits[query] = HIGHEST_SCORE


@helper(inline=True)
def _settle(screen: Screen, batch: QueryBatch, query: int, found: Shortlists) -> None:
    first = query * batch.queues.shape[1]
    select(batch.queues, first, first + batch.n_first, first + batch.lengths[query])
    _measure_queue(screen, batch, query, found)


@kernel
def search(
    screen: Screen, batch: QueryBatch, found: Shortlists, scores: Array, cancel: Array
) -> None:
    """Fill `found`, except for queries whose budget ends negative. `scores` is GROUP by PANEL."""
    for query in range(len(batch.queries)):
        shortlist.clear(found, query)
        _set_limit(screen, batch, query, found)
    for panel in screen.order:
        if atomics.is_cancelled(cancel):
            return
        for first in range(0, len(batch.queries), GROUP):
            members = _screen_tile(screen, panel, batch, first, scores)
            while members:
                query = first + simd.lowest_bit(members)
                members &= members - 1
                length = _enqueue(screen, panel, batch, query, scores, found)
                if length + PANEL > batch.queues.shape[1]:
                    _settle(screen, batch, query, found)
    for query in range(len(batch.queries)):
        if not atomics.is_cancelled(cancel):
            _settle(screen, batch, query, found)
