"""Draw a tree's rows, and fill its lists."""

from collections.abc import Iterator

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.atomics import is_cancelled
from fastclf._compute.jit import traced_kernel
from fastclf._compute.lanes import compress, fetch
from fastclf._compute.random import derive_seed
from fastclf._compute.simd import LANES, count_lanes
from fastclf._compute.tracing import Variable, either, loop, repeat_while, when
from fastclf._compute.values import Index, Memory, Value, cast
from fastclf.tree._kernels.context import Context
from fastclf.tree._kernels.draws import ROW_STREAM, unit_random

_DRAWS_PER_CHECK = 65536


def _drawn_rows(
    seed: Value, n_draws: Index, n_rows: Value, cumulative: Memory, guide: Memory, cancel: Memory
) -> Iterator[Value]:
    """Weighted draws invert the distribution through a guide table (Chen and Asau 1974)."""
    stream, row = derive_seed(seed, ROW_STREAM), Variable(0)
    for first in loop(0, n_draws, _DRAWS_PER_CHECK):
        stop = simd.select(is_cancelled(cancel), 0, simd.minimum(first + _DRAWS_PER_CHECK, n_draws))
        for draw in loop(first, stop):
            with either(cumulative.size == 0) as (evenly, by_weight):
                with evenly:
                    bits = derive_seed(stream, draw)
                    carry = (bits & 0xFFFFFFFF) * n_rows >> 32
                    row.value = ((bits >> 32) * n_rows + carry) >> 32
                with by_weight:
                    point = unit_random(stream, draw)
                    row.value = guide[cast(point * guide.size, types.int64)]
                    with repeat_while(lambda: cumulative[row.value] <= point):
                        row.value += 1
            yield row.value


@traced_kernel
def count_draws(
    seed: Value, n_draws: Value, cumulative: Memory, guide: Memory, counts: Memory, cancel: Memory
) -> None:
    """Add to `counts` the bootstrap sample of the tree with this seed."""
    for row in _drawn_rows(seed, n_draws, counts.size, cumulative, guide, cancel):
        counts[row] += 1


def _fill_with(context: Context, tags: Memory, seed: Value, cancel: Memory) -> Value:
    sample, orders = context.sample, context.columns.orders
    n_rows, once = orders.shape[1], 1 << context.rules.label_bits
    for at in loop(0, n_rows, simd.lanes(sample.tags)):
        simd.store(tags, at, simd.load_first(sample.tags, at, n_rows - at))
    n_draws = context.rules.n_draws
    for row in _drawn_rows(seed, n_draws, n_rows, sample.cumulative, sample.guide, cancel):
        tags[row] += once
    count, is_by_row = Variable(0), context.columns.n_listed == 0
    for number in loop(0, context.n_lists):
        count.value = 0
        for at in loop(0, simd.select(is_cancelled(cancel), 0, n_rows), LANES):
            first = number * n_rows + at
            items = simd.load_first(orders, first, n_rows - at)
            found = Variable(simd.load(tags, at, LANES))
            with when(~is_by_row), either(at + LANES <= n_rows) as (whole, partial):
                with whole:
                    rows = [context.row(orders[first + lane]) for lane in range(LANES)]
                    found.value = fetch(tags, rows)
                with partial:
                    rows = [simd.lane(context.row(items), lane) for lane in range(LANES)]
                    found.value = fetch(tags, rows)
            own_tags = cast(found.value, types.int64) & context.tag_mask
            is_drawn = (own_tags >= once) & (simd.lane_numbers(items) < n_rows - at)
            packed = compress(items | own_tags, is_drawn)
            simd.store(context.items, context.list_at(number) + count.value, packed)
            count.value += count_lanes(is_drawn)
    return count.value


def fill_lists(context: Context, seed: Value, cancel: Memory) -> Value:
    """Copy the rows of the tree's sample into its lists; return how many there are."""
    count = Variable(0)
    # Draws and lists visit the tags at random, so the smaller they are the better.
    with either(context.rules.row_shift <= 8) as (short, long):
        with short:
            count.value = _fill_with(context, context.unpacked.short_tags, seed, cancel)
        with long:
            count.value = _fill_with(context, context.unpacked.tags, seed, cancel)
    return count.value
