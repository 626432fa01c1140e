"""Order a node's categories, so that the best subset is a cut like any other.

With two classes, ordering by the share of one finds the best of all subsets (Breiman, Friedman,
Olshen and Stone, Classification and Regression Trees, 1984). With more, each of the heaviest
classes gives one order. A missing value is one more category.
"""

from typing import Any

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.random import derive_seed
from fastclf._compute.tracing import Variable, when
from fastclf._compute.values import Value, cast
from fastclf.tree._kernels.context import Context, Node, Run
from fastclf.tree._kernels.flow import each, repeat_while
from fastclf.tree._kernels.items import rerank
from fastclf.tree._kernels.vectors import gather

MOST_ORDERS = 4


def unit_random(seed: Value, task: Any) -> Value:
    """A float64 in [0, 1)."""
    return cast(cast(derive_seed(seed, task) >> 11, types.int64), types.float64) * 2.0**-53


def put_heaviest_classes_first(context: Context, n_present: Value) -> None:
    present, totals = context.work.present, context.work.totals
    for place in each(0, simd.select(n_present > MOST_ORDERS, MOST_ORDERS, 0)):
        for other in each(place + 1, n_present):
            held, rival = present[place], present[other]
            with when(totals[rival] > totals[held]):
                present[place], present[other] = rival, held


def _shell_sort(context: Context, count: Value) -> None:
    """By share, then by rank, so that the order of the rows does not matter."""
    order, shares = context.extras.category_order, context.extras.category_weights
    gap = Variable(count)
    with repeat_while(lambda: gap.value > 1):
        gap.value = simd.maximum(gap.value * 4 // 9, 1)
        for place in each(gap.value, count):
            rank, hole = order[place], Variable(place)

            def is_misplaced(rank: Value = rank, hole: Variable = hole) -> Value:
                before = order[simd.maximum(hole.value - gap.value, 0)]
                own, other = shares[2 * rank], shares[2 * before]
                is_less = (own < other) | ((own == other) & (rank < before))
                return (hole.value >= gap.value) & is_less

            with repeat_while(is_misplaced):
                order[hole.value] = order[hole.value - gap.value]
                hole.value -= gap.value
            order[hole.value] = rank


def order_categories(context: Context, node: Node, feature: Value, run: Run, which: Value) -> Value:
    """Fill `category_order` and `places` from all the node's items; return how many there are."""
    extras = context.extras
    weights, order = extras.category_weights, extras.category_order
    pivot, count = context.work.present[which], Variable(0)
    for at in each(run.start, run.start + run.length):
        item = context.items[at]
        rank, weight = context.rank(item), context.weight(item)
        order[count.value] = rank
        count.value += weights[2 * rank + 1] == 0.0
        weights[2 * rank] += simd.select(context.label(item) == pivot, weight, 0)
        weights[2 * rank + 1] += weight
    seed = derive_seed(node.seed, ~feature)
    for place in each(0, count.value):
        rank = order[place]
        share = weights[2 * rank] / weights[2 * rank + 1]
        weights[2 * rank] = simd.select(extras.is_random, unit_random(seed, rank), share)
    _shell_sort(context, count.value)
    for place in each(0, count.value):
        rank = order[place]
        extras.places[rank] = place
        weights[2 * rank] = weights[2 * rank + 1] = 0.0
    return count.value


def place_of(context: Context, ranks: Value) -> Value:
    return cast(gather(context.extras.places, ranks), types.int64)


def rank_by_order(
    context: Context, node: Node, feature: Value, run: Run, which: Value
) -> tuple[Run, Value]:
    """The run with places for ranks, and the number of orders worth trying."""
    count = order_categories(context, node, feature, run, which)
    rerank(context, run, lambda ranks: place_of(context, ranks))
    one_will_do = (count <= 2) | (node.n_present == 2) | context.extras.is_random
    n_orders = simd.select(one_will_do, 1, simd.minimum(node.n_present, MOST_ORDERS))
    return run._replace(lowest=cast(0, types.int64), highest=count - 1), n_orders
