"""Order a node's categories, so that the best subset is a cut like any other.

With two classes, ordering by the share of one finds the best of all subsets (Breiman, Friedman,
Olshen and Stone, Classification and Regression Trees, 1984). With more, each of the heaviest
classes gives one order. A missing value is one more category.
"""

from numba.core import types

from fastclf._compute import simd
from fastclf._compute.lanes import gather
from fastclf._compute.random import derive_seed
from fastclf._compute.simd import LANES
from fastclf._compute.tracing import Variable, loop, repeat_while, when
from fastclf._compute.values import Memory, Value, cast
from fastclf.tree._kernels.context import Context, Node, Run
from fastclf.tree._kernels.draws import unit_random
from fastclf.tree._kernels.layout import CategoryOrder

MOST_ORDERS = 4


def put_heaviest_classes_first(context: Context, n_present: Value) -> None:
    present, totals = context.classes.present, context.classes.totals
    for place in loop(0, simd.select(n_present > MOST_ORDERS, MOST_ORDERS, 0)):
        for other in loop(place + 1, n_present):
            held, rival = present[place], present[other]
            with when(totals[rival] > totals[held]):
                present[place], present[other] = rival, held


def _sort(categories: CategoryOrder[Memory], count: Value) -> None:
    """By share, then by rank, so that the order of the rows does not matter. They are few."""
    order, shares = categories.order, categories.weights
    for place in loop(1, count):
        rank, hole = order[place], Variable(place)

        def is_misplaced(rank: Value = rank, hole: Variable = hole) -> Value:
            before = order[simd.maximum(hole.value - 1, 0)]
            own, other = shares[2 * rank], shares[2 * before]
            return (hole.value > 0) & ((own < other) | ((own == other) & (rank < before)))

        with repeat_while(is_misplaced):
            order[hole.value] = order[hole.value - 1]
            hole.value -= 1
        order[hole.value] = rank


def order_categories(context: Context, node: Node, feature: Value, run: Run, which: Value) -> Value:
    """Fill `order` and `places` from all the node's items; return how many there are."""
    assert context.categories
    weights, order, places = context.categories
    pivot, count = context.classes.present[which], Variable(0)
    for at in loop(run.start, run.start + run.length):
        item = context.items[at]
        rank, weight = context.rank(item), context.weight(item)
        order[count.value] = rank
        count.value += weights[2 * rank + 1] == 0.0
        weights[2 * rank] += simd.select(context.label(item) == pivot, weight, 0)
        weights[2 * rank + 1] += weight
    seed = derive_seed(node.seed, ~feature)
    for place in loop(0, count.value):
        rank = order[place]
        share = weights[2 * rank] / weights[2 * rank + 1]
        weights[2 * rank] = simd.select(context.is_random, unit_random(seed, rank), share)
    _sort(context.categories, count.value)
    for place in loop(0, count.value):
        rank = order[place]
        places[rank] = place
        weights[2 * rank] = weights[2 * rank + 1] = 0.0
    return count.value


def place_of(context: Context, ranks: Value) -> Value:
    assert context.categories
    return cast(gather(context.categories.places, ranks), types.int64)


def rank_by_order(
    context: Context, node: Node, feature: Value, run: Run, which: Value
) -> tuple[Run, Value]:
    """The run with places for ranks, and the number of orders worth trying."""
    count = order_categories(context, node, feature, run, which)
    for at in loop(run.start, run.start + run.length, LANES):
        items, _ = context.load(at, run.start + run.length)
        simd.store(context.items, at, context.ranked(items, place_of(context, context.rank(items))))
    one_will_do = (count <= 2) | (node.n_present == 2)
    n_orders = simd.select(one_will_do, 1, simd.minimum(node.n_present, MOST_ORDERS))
    return run._replace(lowest=cast(0, types.int64), highest=count - 1), n_orders
