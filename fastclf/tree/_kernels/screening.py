"""Rule out most cuts between two classes without sorting, and without losing the best one.

Ranks are grouped in buckets. The class weights above any cut within a bucket lie in a rectangle,
and the score is convex in them, so it is highest at a corner. Only the buckets with a corner as
good as the best known cut need sorting (Alsabti, Ranka and Singh, CLOUDS, KDD 1998).
"""

from typing import NamedTuple

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.lanes import compress, first_lane_everywhere, gather, suffix_sums
from fastclf._compute.simd import LANES, count_lanes
from fastclf._compute.tracing import Variable, loop, when
from fastclf._compute.values import Value, cast
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.bins import add_run
from fastclf.tree._kernels.context import NO_SCORE, ROUNDING, Context, Node, Run, shifted_down

_BUCKET_BITS = layout.BUCKETS.bit_length() - 1
_WEIGHTS_AT, _BOUNDS_AT, _DROPPED_AT = (part * layout.BUCKETS for part in range(3))


class Buckets(NamedTuple):
    lowest: Value
    shift: Value  # negative if the run was not screened

    def of(self, context: Context, items: Value) -> Value:
        """Any bucket for the zero item."""
        return shifted_down(context.rank(items) - self.lowest, self.shift) & (layout.BUCKETS - 1)

    def dropped_above(self, context: Context, items: Value) -> Value:
        """The paired weight of the items that were ruled out and have higher ranks."""
        return gather(context.scans.buckets, self.of(context, items), base=_DROPPED_AT)


def is_worth_screening(context: Context, node: Node, run: Run) -> Value:
    fewest = 400 if context.is_entropy else 48
    return (node.n_present == 2) & (run.length >= fewest) & context.allows_any_size


def _promising(context: Context, node: Node, last: Value, to_beat: Value) -> Value:
    """Empty the histogram; return a bit for each bucket that may hold the best cut."""
    bins, table = context.scans.histogram, context.scans.buckets
    above = Variable(context.no_weights())
    best = Variable(simd.splat(types.float64, to_beat, LANES))

    def score(paired: Value) -> Value:
        return context.two_class_score(node, *context.unpaired(paired))

    for at in loop(last, -1, -LANES):
        both = simd.reinterpret(simd.load(bins, 2 * at), types.int64)
        simd.store(bins, 2 * at, simd.splat(bins, 0))
        first, second = both & 0xFFFFFFFF, shifted_down(both, 32)
        own = both + second
        sums = suffix_sums(own)
        whole, above.value = sums + above.value, above.value + first_lane_everywhere(sums)
        # A corner with an empty side may score NaN, which these maxima pass over.
        bound = simd.maximum(score(whole), NO_SCORE)
        best.value = simd.maximum(bound, best.value)
        for corner in (whole - first, whole - (own - first)):
            bound = simd.maximum(score(corner), bound)
        simd.store(table, _WEIGHTS_AT + at, own)
        simd.store(table, _BOUNDS_AT + at, simd.reinterpret(bound, table))
    least, kept = simd.max_lane(best.value) - ROUNDING * context.rules.total, Variable(0)
    above.value = 0
    for at in loop(last, -1, -LANES):
        is_kept = simd.reinterpret(simd.load(table, _BOUNDS_AT + at), types.float64) >= least
        sums = suffix_sums(simd.select(is_kept, 0, simd.load(table, _WEIGHTS_AT + at)))
        simd.store(table, _DROPPED_AT + at, sums + above.value)
        above.value += first_lane_everywhere(sums)
        kept.value |= simd.mask_bits(is_kept) << at
    return kept.value


def screen(context: Context, node: Node, run: Run, to_beat: Value) -> tuple[Run, Value]:
    """Drop from a collected run the items at which no cut can be the best, or reach `to_beat`.

    Also returns the buckets' shift.
    """
    n_bits = simd.select(run.length < 256, _BUCKET_BITS - 1, _BUCKET_BITS)
    shift = simd.maximum(simd.bit_length(run.highest - run.lowest) - n_bits, 0)
    buckets, second = Buckets(run.lowest, shift), context.classes.present[1]

    def bin_of(items: Value) -> Value:
        return 2 * buckets.of(context, items) + cast(context.label(items) == second, types.int64)

    add_run(context, run, bin_of)
    kept = _promising(context, node, (run.highest - run.lowest) >> shift & -LANES, to_beat)
    end = Variable(run.start)
    with when(kept != 0):
        for at in loop(run.start, run.start + run.length, LANES):
            items, inside = context.load(at, run.start + run.length)
            is_kept = inside & ((1 << buckets.of(context, items)) & kept != 0)
            simd.store(context.items, end.value, compress(items, is_kept))
            end.value += count_lanes(is_kept)
    lowest = run.lowest + (simd.lowest_bit(kept) << shift)
    highest = simd.minimum(run.lowest + (simd.bit_length(kept) << shift) - 1, run.highest)
    return Run(run.start, end.value - run.start, lowest, highest), shift
