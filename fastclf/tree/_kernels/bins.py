"""Fill the histogram: with a collected run, or straight from the ranks of a few-valued feature.

Vectors work out the places beforehand, so that the scalar loops only load and add.
"""

from collections.abc import Callable

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import loop, when
from fastclf._compute.values import Value, cast
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.context import BATCH, Context, Node, Run

_COPIES = 4
_SPREAD_FROM = 1024


def _is_spread(context: Context, node: Node) -> Value:
    """Whether rows take turns among copies of the histogram, lest they queue for one bin."""
    fits = _COPIES * context.n_classes * layout.CLASS_BINS <= context.scans.histogram.size
    return fits & (node.n_rows >= _SPREAD_FROM) & (2 * node.heaviest > node.weight)


def unpack_node(context: Context, node: Node) -> None:
    """Spell out the node's first list once for all its features, with weightless padding."""
    first = context.list_at(0) + node.start
    row_step = context.row_step(node)
    copy_step = simd.select(_is_spread(context, node), context.n_classes, 0)
    copies = (simd.lane_numbers(types.int32, LANES) & _COPIES - 1) * copy_step
    for at in loop(0, node.n_rows + BATCH - 1 & -BATCH, LANES):
        items = simd.load(context.items, first + at)
        simd.store(context.rows.offsets, at, cast(context.row(items), types.int32) * row_step)
        labels = cast(context.label(items), types.int32)
        bins = (
            labels * layout.ABREAST
            if context.random_cuts
            else (labels + copies) * layout.CLASS_BINS
        )
        simd.store(context.rows.first_bins, at, bins)
        inside = simd.lane_numbers(items) < node.n_rows - at
        simd.store(context.rows.amounts, at, simd.select(inside, context.weight(items), 0))


def add_feature(context: Context, node: Node, feature: Value, n_bins: Value) -> None:
    """Add the unpacked rows by class and rank, `CLASS_BINS` to a class."""
    bins = context.scans.histogram
    first, shift = context.ranks_of(node, feature)
    for size, dtype in enumerate((types.uint8, types.uint16)):
        with when(context.info(feature, layout.RANK_SIZE) == size):
            for at in loop(0, node.n_rows, BATCH):
                for lane in range(BATCH):
                    offset = cast(context.rows.offsets[at + lane], types.int64) << (
                        shift if size else 0
                    )
                    rank = simd.load(context.columns.ranks, first + offset, 1 << size)
                    rank = cast(simd.lane(simd.reinterpret(rank, dtype), 0), types.uint32)
                    place = rank + simd.load(context.rows.first_bins, at + lane, 1)
                    bins[simd.lane(place, 0)] += context.rows.amounts[at + lane]
    with when(_is_spread(context, node)):
        for slot in loop(0, node.n_present):
            start = context.classes.present[slot] * layout.CLASS_BINS
            for at in loop(start, start + n_bins, simd.lanes(bins)):
                total = simd.load(bins, at)
                for copy in range(1, _COPIES):
                    other = at + copy * context.n_classes * layout.CLASS_BINS
                    total += simd.load(bins, other)
                    simd.store(bins, other, simd.splat(bins, 0))
                simd.store(bins, at, total)


def add_run(context: Context, run: Run, bin_of: Callable[[Value], Value]) -> None:
    """Add each item's weight to the bin that `bin_of` gives for it, or for a vector of items."""
    bins, places = context.scans.histogram, context.rows.tags
    if context.is_weighted:
        for at in loop(run.start, run.start + run.length):
            bins[bin_of(context.items[at])] += context.weight(context.items[at])
        return
    idle = simd.lane_numbers(types.int32, LANES)
    for at in loop(0, run.length + BATCH - 1 & -BATCH, LANES):
        items, inside = context.load(run.start + at, run.start + run.length)
        simd.store(places, at, simd.select(inside, cast(bin_of(items), types.int32), idle))
        simd.store(context.items, context.spare_at + at, context.weight(items))
    for at in loop(0, run.length, BATCH):
        for lane in range(BATCH):
            bins[places[at + lane]] += context.items[context.spare_at + at + lane]
