"""Draw a tree's rows and features, and fill its lists."""

from collections.abc import Iterator
from typing import Any

from numba.core import types

from fastclf._compute import Array, simd
from fastclf._compute.atomics import is_cancelled
from fastclf._compute.jit import kernel
from fastclf._compute.random import derive_seed
from fastclf._compute.tracing import Variable, traced, when
from fastclf._compute.values import Memory, Value, cast
from fastclf.tree._kernels.categories import unit_random
from fastclf.tree._kernels.context import Context
from fastclf.tree._kernels.flow import each, either, repeat_while
from fastclf.tree._kernels.search import random_below
from fastclf.tree._kernels.vectors import LANES, compress, count_lanes, fetch

NODE_STREAM, _ROW_STREAM, _FEATURE_STREAM = range(3)
_DRAWS_PER_CHECK = 65536


def _drawn_rows(
    seed: Value, n_draws: Value, n_rows: Value, cumulative: Memory, guide: Memory, cancel: Memory
) -> Iterator[Value]:
    """Weighted draws invert the distribution through a guide table (Chen and Asau 1974)."""
    stream, row = derive_seed(seed, _ROW_STREAM), Variable(0)
    for first in each(0, n_draws, _DRAWS_PER_CHECK):
        stop = simd.select(is_cancelled(cancel), 0, simd.minimum(first + _DRAWS_PER_CHECK, n_draws))
        for draw in each(first, stop):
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


@traced
def _count_draws(
    seed: Value, n_draws: Value, cumulative: Memory, guide: Memory, counts: Memory, cancel: Memory
) -> None:
    for row in _drawn_rows(seed, n_draws, counts.size, cumulative, guide, cancel):
        counts[row] += 1


@kernel
def count_draws(
    seed: int, n_draws: int, cumulative: Array, guide: Array, counts: Array, cancel: Array
) -> None:
    """Add to `counts` the bootstrap sample of the tree with this seed."""
    _count_draws(seed, n_draws, cumulative, guide, counts, cancel)


def reset_features(context: Context, seed: Value) -> None:
    """Put the features that the tree may use at the front of the pool."""
    work, pool_size = context.work, context.rules.pool_size
    n_features = work.constant_until.size
    for feature in each(0, n_features):
        work.pool[feature], work.constant_until[feature] = feature, 0
    with when(pool_size < n_features):
        for at in each(0, pool_size):
            other = at + random_below(derive_seed(seed, _FEATURE_STREAM), at, n_features - at)
            work.pool[at], work.pool[other] = work.pool[other], work.pool[at]


def _fill_with(context: Context, tags: Memory, seed: Value, cancel: Memory) -> Value:
    sample, orders = context.sample, context.columns.orders
    n_rows, once = orders.shape[1], 1 << context.rules.label_bits
    for at in each(0, n_rows, simd.lanes(sample.tags)):
        simd.store(tags, at, simd.load_first(sample.tags, at, n_rows - at))
    n_draws = context.rules.n_draws
    for row in _drawn_rows(seed, n_draws, n_rows, sample.cumulative, sample.guide, cancel):
        tags[row] += once
    count, is_by_row = Variable(0), context.rules.presorted_from > n_rows
    for number in each(0, context.n_lists):
        count.value = 0
        for at in each(0, simd.select(is_cancelled(cancel), 0, n_rows), LANES):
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


def fill_lists(context: Context, seed: Value, cancel: Memory) -> Any:
    """Copy the rows of the tree's sample into its lists; return how many there are."""
    count = Variable(0)
    # Draws and lists visit the tags at random, so the smaller they are the better.
    with either(context.rules.row_shift <= 8) as (short, long):
        with short:
            count.value = _fill_with(context, context.work.short_tags, seed, cancel)
        with long:
            count.value = _fill_with(context, context.work.tags, seed, cancel)
    return count.value
