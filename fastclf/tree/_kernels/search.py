"""Find the best split of a node among randomly drawn features.

Every random choice derives from the node's seed, which derives from its path. So the order in
which nodes grow, and whether their children ever do, changes nothing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from numba.core import types

from fastclf._compute import simd, vmath
from fastclf._compute.atomics import is_cancelled
from fastclf._compute.random import derive_seed
from fastclf._compute.tracing import Variable, when
from fastclf._compute.values import Memory, Value, cast
from fastclf.tree._kernels import layout
from fastclf.tree._kernels.categories import rank_by_order, unit_random
from fastclf.tree._kernels.context import NO_SCORE, Context, Node, Run
from fastclf.tree._kernels.flow import each, either, repeat_while
from fastclf.tree._kernels.items import ALL_RANKS, RunVariable, collect, rerank
from fastclf.tree._kernels.scans import best_cut, binned_run, needs_no_collecting
from fastclf.tree._kernels.vectors import LANES


class Split(NamedTuple):
    score: Any
    feature: Any
    cut: Any
    variant: Any  # numbers: 1 if missing values go left; categories: which order


class _BestSplit:
    def __init__(self) -> None:
        self._parts = [Variable(NO_SCORE), Variable(0), Variable(0), Variable(0)]

    @property
    def value(self) -> Split:
        return Split(*(part.value for part in self._parts))

    def take_if(self, condition: Value, split: Split) -> None:
        for part, new in zip(self._parts, split, strict=True):
            part.value = simd.select(condition, cast(new, part.value.dtype), part.value)

    def offer(self, split: Split) -> None:
        self.take_if(split.score > self.value.score, split)


def random_below(seed: Value, task: Any, bound: Any) -> Value:
    return cast((derive_seed(seed, task) >> 32) * cast(bound, types.uint64) >> 32, types.int64)


def random_threshold(context: Context, node: Node, feature: Value, low: Value, high: Value) -> Any:
    """Uniform between two levels, and below the higher one."""
    fraction = unit_random(derive_seed(node.seed, ~feature), 0)
    bottom, top = context.level(feature, low), context.level(feature, high)
    drawn = bottom * (1.0 - fraction) + top * fraction
    return simd.select((drawn >= bottom) & (drawn < top), drawn, bottom)


def _listed_run(context: Context, node: Node, feature: Value) -> Run:
    start = context.list_at(context.fact(feature, layout.LIST)) + node.start
    lowest, highest = (context.rank(context.items[start + at]) for at in (0, node.n_rows - 1))
    return Run(start, node.n_rows, lowest, highest)


def _is_listed(context: Context, node: Node, feature: Value) -> Value:
    is_kept = node.n_rows >= context.rules.presorted_from
    return (context.fact(feature, layout.LIST) >= 0) & is_kept


def _varies(node: Node, run: Run) -> Value:
    return (run.length > 0) & ((run.length < node.n_rows) | (run.lowest < run.highest))


def _try_plain(context: Context, node: Node, feature: Value, best: _BestSplit) -> Value:
    """Offer the best cut of a complete numeric feature; return whether the feature varies."""
    run, is_listed, zero = RunVariable(), _is_listed(context, node, feature), cast(0, types.int64)
    is_binned = Variable(False)
    with either(is_listed) as (listed, unlisted):
        with listed:
            run.value = _listed_run(context, node, feature)
        with unlisted:
            is_binned.value = needs_no_collecting(context, node, feature)
            with either(is_binned.value) as (binned, collected):
                with binned:
                    run.value = binned_run(context, node, feature)
                with collected:
                    run.value = collect(context, node, feature, 1)
    varies = Variable(_varies(node, run.value))
    with when(is_binned.value | varies.value):
        score, cut = best_cut(context, node, run.value, is_listed, zero, best.value.score)
        best.offer(Split(score, feature, cut, 0))
        varies.value |= score > NO_SCORE
    return varies.value


def _draw_cut(context: Context, node: Node, feature: Value, known: Run) -> tuple[Run, Value, Value]:
    """A random cut and variant, with a run that has no other cut; `known` has no missing rows."""
    threshold = random_threshold(context, node, feature, known.lowest, known.highest)
    low, high = Variable(known.lowest), Variable(known.highest + 1)
    with repeat_while(lambda: high.value - low.value > 1):
        middle = (low.value + high.value) >> 1
        is_above = context.level(feature, middle) > threshold
        low.value = simd.select(is_above, low.value, middle)
        high.value = simd.select(is_above, middle, high.value)
    has_choice = (known.length < node.n_rows) & (known.lowest < known.highest)
    variant = simd.select(has_choice, random_below(derive_seed(node.seed, ~feature), 1, 2), 0)
    end = simd.select(variant == 1, context.fact(feature, layout.N_LEVELS), ALL_RANKS)
    run, one = collect(context, node, feature, high.value, end), cast(1, types.int64)
    rerank(context, run, lambda _: 1)
    return run._replace(lowest=one, highest=one), high.value, variant


def _weight_from(context: Context, run: Run, cut: Value) -> Value:
    total = Variable(context.no_weights())
    for at in each(run.start, run.start + run.length, LANES):
        items, _ = context.load(at, run.start + run.length)
        total.value += simd.select(context.rank(items) >= cut, context.weight(items), 0)
    return simd.sum_lanes(total.value)


def _try_any(
    context: Context, node: Node, feature: Value, best: _BestSplit, right_weight: Variable
) -> Value:
    """As `_try_plain`, for every variant of any feature; also note the weight sent right."""
    extras, missing = context.extras, context.fact(feature, layout.N_LEVELS)
    is_categorical = context.fact(feature, layout.IS_CATEGORICAL) != 0
    is_drawn, is_listed = extras.is_random & ~is_categorical, _is_listed(context, node, feature)
    run, varies = RunVariable(), Variable(False)
    variant, n_variants, drawn_cut = Variable(0), Variable(1), Variable(0)
    with repeat_while(lambda: variant.value < n_variants.value):
        # Leaving the missing rows out of the run sends them left.
        omits_missing = is_drawn | (~is_categorical & (variant.value == 1))
        with either(is_listed) as (listed, unlisted):
            with listed:
                whole = _listed_run(context, node, feature)
                count = Variable(whole.length)
                with repeat_while(
                    lambda: (
                        omits_missing
                        & (context.rank(context.items[whole.start + count.value - 1]) == missing)
                    )
                ):
                    count.value -= 1
                run.value = whole._replace(length=count.value)
            with unlisted:
                low = simd.select(is_categorical | is_drawn, 0, 1)
                high = simd.select(omits_missing, missing, ALL_RANKS)
                run.value = collect(context, node, feature, low, high)
        with when(_varies(node, run.value)):
            varies.value = True
            with when(~omits_missing & (run.value.highest == missing)):
                n_variants.value = 2
            with when(is_categorical):
                found = rank_by_order(context, node, feature, run.value, variant.value)
                run.value, n_variants.value = found
            with when(is_drawn):
                drawn = _draw_cut(context, node, feature, run.value)
                run.value, drawn_cut.value, variant.value = drawn
            direction = context.fact(feature, layout.DIRECTION)
            score, cut = best_cut(context, node, run.value, is_listed, direction, best.value.score)
            with when(extras.by_ratio & (score > best.value.score)):
                right_weight.value = _weight_from(context, run.value, cut)
            cut = simd.select(is_drawn, drawn_cut.value, cut)
            best.offer(Split(score, feature, cut, variant.value))
        variant.value += 1
    return varies.value


def _for_candidates(
    context: Context,
    node: Node,
    cancel: Memory,
    is_settled: Callable[[], Value],
    try_feature: Callable[[Value], Value],
) -> None:
    """Draw `n_candidates` features, and more until one varies; then restore the pool."""
    rules, pool, constant_until = context.rules, context.work.pool, context.work.constant_until
    swaps_at = constant_until.size
    n_drawn, any_varies = Variable(0), Variable(False)

    def goes_on() -> Value:
        wants_more = (n_drawn.value < rules.n_candidates) | ~any_varies.value
        return (
            (n_drawn.value < rules.pool_size) & wants_more & ~is_settled() & ~is_cancelled(cancel)
        )

    with repeat_while(goes_on):
        at = n_drawn.value
        other = at + random_below(node.seed, at + 2, rules.pool_size - at)
        feature = cast(pool[other], types.int64)
        pool[other], pool[at], pool[swaps_at + at] = pool[at], feature, other
        n_drawn.value += 1
        # Nodes grow from left to right, so one that ends no later is a descendant.
        with when(node.stop > constant_until[feature]):
            varies = try_feature(feature)
            any_varies.value |= varies
            constant_until[feature] = simd.select(varies, 0, node.stop)
    for at in each(n_drawn.value - 1, -1, -1):
        other = pool[swaps_at + at]
        pool[other], pool[at] = pool[at], pool[other]


def _best_ratio(context: Context, count: Value, gain_sum: Value, best: _BestSplit) -> None:
    """C4.5's rule (Quinlan 1993): the highest gain ratio among those of at least mean gain."""
    table, highest = context.extras.candidates, Variable(NO_SCORE)
    for at in each(0, count * layout.CANDIDATE_WORDS, layout.CANDIDATE_WORDS):
        gain, ratio, *split = (table[at + word] for word in range(layout.CANDIDATE_WORDS))
        is_better = (gain * count >= gain_sum - 1e-9 * simd.absolute(gain_sum)) & (
            ratio > highest.value
        )
        highest.value = simd.select(is_better, ratio, highest.value)
        best.take_if(is_better, Split(*split))


def best_split(context: Context, node: Node, cancel: Memory) -> Split:
    """Its score is NO_SCORE if no split is allowed."""
    best, extras = _BestSplit(), context.extras
    n_recorded, gain_sum = Variable(0), Variable(0.0)

    def try_feature(feature: Value) -> Value:
        if extras is None:
            return _try_plain(context, node, feature, best)
        own, right_weight = _BestSplit(), Variable(0.0)
        varies = _try_any(context, node, feature, own, right_weight)
        best.offer(own.value)
        with when(extras.by_ratio & (own.value.score > NO_SCORE)):
            gain = own.value.score - context.unsplit_score(node)
            sides = right_weight.value, node.weight - right_weight.value
            information = sum(side * vmath.log(node.weight / side) for side in sides)
            for word, figure in enumerate((gain, gain / information, *own.value)):
                extras.candidates[n_recorded.value * layout.CANDIDATE_WORDS + word] = figure
            n_recorded.value += 1
            gain_sum.value += gain
        return varies

    def is_settled() -> Value:
        return best.value.score >= context.perfect_score(node)

    _for_candidates(context, node, cancel, is_settled, try_feature)
    if extras is not None:
        with when(~is_settled()):
            _best_ratio(context, n_recorded.value, gain_sum.value, best)
    return best.value
