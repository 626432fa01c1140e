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


def unpack_node(context: Context, node: Node) -> None:
    """Spell out the node's first list once for all its features, with weightless padding."""
    first = context.list_at(0) + node.start
    class_bins = layout.ABREAST if context.random_cuts else layout.CLASS_BINS
    for at in loop(0, node.n_rows + BATCH - 1 & -BATCH, LANES):
        items = simd.load(context.items, first + at)
        simd.store(context.unpacked.rows, at, context.row(items))
        labels = cast(context.label(items), types.int32)
        simd.store(context.unpacked.first_bins, at, labels * class_bins)
        inside = simd.lane_numbers(items) < node.n_rows - at
        simd.store(context.unpacked.amounts, at, simd.select(inside, context.weight(items), 0))


def add_feature(context: Context, node: Node, feature: Value) -> None:
    """Add the unpacked rows by class and rank, `CLASS_BINS` to a class."""
    bins, unpacked = context.scans.histogram, context.unpacked
    ranks = context.columns.ranks.view(context.info(feature, layout.RANKS_AT))
    for size, dtype in enumerate((types.uint8, types.uint16)):
        with when(context.info(feature, layout.RANK_SIZE) == size):
            for first in loop(0, node.n_rows, BATCH):
                for at in (first + lane for lane in range(BATCH)):
                    rank = simd.load(ranks, context.row_at(at) << size, 1 << size)
                    rank = cast(simd.reinterpret(rank, dtype), types.uint32)
                    place = rank + simd.load(unpacked.first_bins, at, 1)
                    bins[simd.lane(place, 0)] += unpacked.amounts[at]


def add_run(context: Context, run: Run, bin_of: Callable[[Value], Value]) -> None:
    """Add each item's weight to the bin that `bin_of` gives for it, or for a vector of items."""
    bins, places = context.scans.histogram, context.unpacked.tags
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
