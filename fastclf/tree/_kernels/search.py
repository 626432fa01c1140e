"""Find the best split of a node, among all cuts of randomly drawn features."""

from fastclf._compute import simd
from fastclf._compute.atomics import is_cancelled
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, either, loop, repeat_while, when
from fastclf._compute.values import Memory, Value, as_value
from fastclf.tree._kernels import layout, sparse
from fastclf.tree._kernels.categories import rank_by_order
from fastclf.tree._kernels.context import ALL_RANKS, NO_SCORE, Context, Node, Run, RunVariable
from fastclf.tree._kernels.draws import FeatureDraws
from fastclf.tree._kernels.items import collect
from fastclf.tree._kernels.scans import best_cut, binned_run, needs_no_collecting
from fastclf.tree._kernels.splits import BestSplit, Split, SplitChoice


def _listed_run(context: Context, node: Node, feature: Value, omits_missing: Value) -> Run:
    start = context.list_at(context.info(feature, layout.LIST)) + node.start
    lowest, highest = (context.rank(context.items[start + at]) for at in (0, node.n_rows - 1))
    count = Variable(node.n_rows)
    with repeat_while(
        lambda: omits_missing & (context.rank(context.items[start + count.value - 1]) == highest)
    ):
        count.value -= 1
    return Run(start, count.value, lowest, highest)


def _run_to_scan(
    context: Context, node: Node, feature: Value, omits_missing: Value, needs_items: Value
) -> tuple[Run, Value, Value]:
    """The run, whether it lies in a presorted list, and whether it is in the histogram already.

    Leaving the missing rows out of a run sends them left.
    """
    low = simd.select(context.is_categorical(feature), 0, 1)
    missing = context.info(feature, layout.N_LEVELS)
    high = simd.select(omits_missing, missing, ALL_RANKS) if context.options else None
    if context.sparse:
        return collect(context, node, feature, low, high), as_value(False), as_value(False)
    is_listed = context.info(feature, layout.LIST) >= 0
    run, is_binned = RunVariable(), Variable(False)
    with either(is_listed) as (listed, unlisted):
        with listed:
            run.value = _listed_run(context, node, feature, omits_missing)
        with unlisted:
            is_binned.value = ~needs_items & needs_no_collecting(context, node, feature)
            with either(is_binned.value) as (binned, collected):
                with binned:
                    run.value = binned_run(context, node, feature)
                with collected:
                    run.value = collect(context, node, feature, low, high)
    return run.value, is_listed, is_binned.value


def _weight_from(context: Context, run: Run, cut: Value) -> Value:
    total = Variable(context.no_weights())
    for at in loop(run.start, run.start + run.length, LANES):
        items, _ = context.load(at, run.start + run.length)
        total.value += simd.select(context.rank(items) >= cut, context.weight(items), 0)
    return simd.sum_lanes(total.value)


def _try_feature(context: Context, node: Node, feature: Value, choice: SplitChoice) -> Value:
    """Enter the best cut of all the feature's variants; return whether the feature varies.

    Only a column that has missing values or categories itself pays for them.
    """
    is_categorical = context.is_categorical(feature)
    missing = context.info(feature, layout.N_LEVELS)
    needs_items = choice.by_ratio | is_categorical | (context.direction(feature) != 0)
    if context.options:
        needs_items |= context.info(feature, layout.HAS_MISSING) != 0
    best, right_weight = BestSplit(choice.to_beat()), Variable(context.no_weight())
    run, varies, variant, n_variants = RunVariable(), Variable(False), Variable(0), Variable(1)
    with repeat_while(lambda: variant.value < n_variants.value):
        omits_missing = ~is_categorical & (variant.value == 1)
        direction = Variable(context.direction(feature))
        drawn_cut, threshold = Variable(0), Variable(0.0)
        is_listed, is_binned = Variable(False), Variable(False)
        with either(context.is_random) as (randomly, exhaustively):
            with randomly:
                if context.sparse:
                    run.value, drawn, is_mirrored = sparse.random_side(context, node, feature)
                    *_, drawn_cut.value, variant.value, threshold.value = drawn
                    direction.value *= simd.select(is_mirrored, -1, 1)
            with exhaustively:
                found = _run_to_scan(context, node, feature, omits_missing, needs_items)
                run.value, is_listed.value, is_binned.value = found
        _, length, lowest, highest = run.value
        has_cuts = (length > 0) & ((length < node.n_rows) | (lowest < highest))
        with when(has_cuts | is_binned.value):
            if context.options:
                n_variants.value = simd.select(~context.is_random & (highest == missing), 2, 1)
            if context.categories:
                with when(is_categorical):
                    ordered = rank_by_order(context, node, feature, run.value, variant.value)
                    run.value, n_variants.value = ordered
            to_beat = best.value.score
            score, cut = best_cut(
                context, node, run.value, is_listed.value, direction.value, to_beat
            )
            varies.value |= has_cuts | (score > NO_SCORE)
            with when(choice.by_ratio & (score > to_beat)):
                right_weight.value = _weight_from(context, run.value, cut)
            cut = simd.select(context.is_random, drawn_cut.value, cut)
            best.offer(Split(score, feature, cut, variant.value, threshold.value))
        variant.value += 1
    choice.enter(best.value, right_weight.value)
    return varies.value


def best_split(context: Context, node: Node, cancel: Memory) -> Split:
    choice, draws = SplitChoice(context, node), FeatureDraws(context, node)
    bound = sparse.GainBound(context, node) if context.sparse else None
    is_open = Variable(True)
    with repeat_while(lambda: draws.goes_on() & is_open.value):
        feature = draws.draw()
        with when(bound.may_win(feature) if bound else draws.may_vary(feature)):
            draws.note(feature, _try_feature(context, node, feature, choice))
            is_open.value = ~choice.is_settled() & ~is_cancelled(cancel)
            if bound:
                bound.raise_to(choice.to_beat())
    draws.put_back()
    return choice.winner()
