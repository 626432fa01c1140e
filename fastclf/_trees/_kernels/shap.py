"""Exact path-dependent TreeSHAP (Lundberg et al., Nature Machine Intelligence 2, 2020).

On the way to a leaf of value v, let z[j] be the share of the cover that passes the splits on
feature j, and o[j] be 1 if the row passes them all. The leaf adds to feature i

    v * integral over t in [0, 1] of C(t) * g[i](t), where
    f[j] = z[j] * (1 - t) + o[j] * t,   C = product of all f[j],   g[i] = (o[i] - z[i]) / f[i].

The integrand is a polynomial, so a few Gauss-Legendre points give it exactly. As in Yu et al.
(Linear TreeShap, NeurIPS 2022), each edge is charged its change of g times the sum of v * C
below it, which makes the cost nodes x points. That sum is the growth of one running total between
entering the edge and leaving it. Each lane holds a row.
"""

from typing import NamedTuple

import numpy as np

from fastclf._compute import Array, atomics, simd
from fastclf._compute.jit import helper, kernel
from fastclf._compute.simd import LANES

# An edge's factors at each point, for a row that follows it or that turns off here.
FOLLOWS, TURNS_OFF, FOLLOWS_CHARGE, TURNS_OFF_CHARGE = range(4)


class NodeArrays(NamedTuple):
    """The nodes of all trees, in preorder."""

    roots: Array  # by tree, and then the number of nodes
    depth: Array
    number: Array  # among the splits, or among the leaves
    column: Array  # negative for a leaf
    player: Array  # the feature that a split's column is credited to
    cover: Array
    outputs: Array  # nodes x words: a bit for each output that a leaf below adds to


class Splits(NamedTuple):
    threshold: Array
    missing_left: Array
    listed_at: Array
    listed: Array


class Leaves(NamedTuple):
    entries_at: Array
    output: Array
    value: Array


class Quadratures(NamedTuple):
    """Gauss-Legendre rules on [0, 1], padded to whole vectors."""

    n_points: Array  # by tree
    rule_of_tree: Array
    rules: Array  # rules x (t, weight) x points


class Path(NamedTuple):
    """Scratch: the edges from the root to the present node, by the depth at which each ends."""

    node: Array
    earlier: Array  # the depth of the previous edge on the same feature, or 0
    share: Array  # z
    factors: Array  # depths x 4 x points
    passes: Array  # depths x rows: o
    goes_left: Array  # depths x rows, at the split that the edge ends in
    product: Array  # depths x points x rows: C
    total: Array  # outputs x points x rows: the sum of v * C so far
    latest: Array  # by feature: the depth of its last edge; all zeros between calls


@kernel
def sum_upwards(nodes: NodeArrays, ends: Array, leaves: Leaves) -> None:
    """Fill in `outputs`, which starts as zeros, and the cover of the splits."""
    for node in range(len(ends) - 1, -1, -1):
        if nodes.column[node] < 0:
            leaf = nodes.number[node]
            for entry in range(leaves.entries_at[leaf], leaves.entries_at[leaf + 1]):
                output = np.int64(leaves.output[entry])
                nodes.outputs[node, output >> 6] |= 1 << (output & 63)
        else:
            left, right = node + 1, ends[node + 1]
            nodes.cover[node] = nodes.cover[left] + nodes.cover[right]
            for word in range(nodes.outputs.shape[1]):
                nodes.outputs[node, word] = nodes.outputs[left, word] | nodes.outputs[right, word]


@helper(inline=True)
def _decide(
    splits: Splits, split: int, X: Array, column: int, goes_left: Array, depth: int
) -> None:
    first, last = splits.listed_at[split], splits.listed_at[split + 1]
    usual = 1.0 * splits.missing_left[split]
    for row in range(0, X.shape[1], LANES):
        cells = simd.load(X, (column, row))
        is_left = simd.select(cells <= splits.threshold[split], 1.0, 0.0)
        is_left = simd.select((cells != cells) | (first < last), usual, is_left)
        for at in range(first, last):
            is_left = simd.select(cells == splits.listed[at], 1.0 - usual, is_left)
        simd.store(goes_left, (depth, row), is_left)


@helper(inline=True)
def _enter(
    nodes: NodeArrays, node: int, points: Array, n_points: int, path: Path, n_rows: int
) -> None:
    depth = nodes.depth[node]
    parent = path.node[depth - 1]
    earlier = path.latest[nodes.player[parent]]
    ratio = nodes.cover[node] / nodes.cover[parent] if nodes.cover[parent] > 0 else 0.5
    before, share = path.share[earlier], path.share[earlier] * ratio
    path.node[depth], path.earlier[depth], path.share[depth] = node, earlier, share
    path.latest[nodes.player[parent]] = depth
    for point in range(0, n_points, LANES):
        t, weight = simd.load(points, (0, point)), simd.load(points, (1, point))
        old, new = 1.0 / (before * (1.0 - t) + t), share * (1.0 - t) + t
        old_charge = (1.0 - before) * old
        simd.store(path.factors, (depth, FOLLOWS, point), new * old)
        simd.store(path.factors, (depth, TURNS_OFF, point), share * (1.0 - t) * old)
        charge = ((1.0 - share) / new - old_charge) * weight
        simd.store(path.factors, (depth, FOLLOWS_CHARGE, point), charge)
        charge = (-1.0 / (1.0 - t) - old_charge) * weight
        simd.store(path.factors, (depth, TURNS_OFF_CHARGE, point), charge)
    for row in range(0, n_rows, LANES):
        passed = simd.load(path.passes, (earlier, row))
        is_left = simd.load(path.goes_left, (depth - 1, row))
        follows = passed * (is_left if node == parent + 1 else 1.0 - is_left)
        simd.store(path.passes, (depth, row), follows)
        turns_off, gone = passed - follows, (1.0 - passed) * ratio
        for point in range(n_points):
            at = np.uint64(point)
            factor = simd.fma(turns_off, path.factors[np.uint64(depth), TURNS_OFF, at], gone)
            factor = simd.fma(follows, path.factors[np.uint64(depth), FOLLOWS, at], factor)
            product = factor * simd.load(path.product, (depth - 1, point, row))
            simd.store(path.product, (depth, point, row), product)


@helper(inline=True)
def _charge(
    path: Path, depth: int, sums: Array, at: int, scale: float, n_points: int, out: Array, to: int
) -> None:
    """Add `scale` times the edge's charge on sums[at] to the rows at `out`'s flat offset `to`."""
    for row in range(0, out.shape[2], LANES):
        if_follows = if_turns_off = simd.splat(sums, 0)
        for point in range(n_points):
            cells, place = simd.load(sums, (at, point, row)), np.uint64(point)
            charge = path.factors[np.uint64(depth), FOLLOWS_CHARGE, place]
            if_follows = simd.fma(cells, charge, if_follows)
            charge = path.factors[np.uint64(depth), TURNS_OFF_CHARGE, place]
            if_turns_off = simd.fma(cells, charge, if_turns_off)
        follows = simd.load(path.passes, (depth, row))
        turns_off = simd.load(path.passes, (path.earlier[depth], row)) - follows
        gain = simd.fma(follows, if_follows, turns_off * if_turns_off)
        simd.store(out, to + row, simd.fma(gain, scale, simd.load(out, to + row)))


@helper
def _charge_total(
    nodes: NodeArrays, path: Path, depth: int, sign: float, n_points: int, out: Array
) -> None:
    first = nodes.player[path.node[depth - 1]] * out.shape[1]
    for word in range(nodes.outputs.shape[1]):
        bits = nodes.outputs[path.node[depth], word]
        while bits:
            output = 64 * word + simd.lowest_bit(bits)
            to = (first + output) * out.shape[2]
            _charge(path, depth, path.total, output, sign, n_points, out, to)
            bits &= bits - 1


@helper(inline=True)
def _visit_leaf(
    nodes: NodeArrays, leaves: Leaves, path: Path, depth: int, n_points: int, out: Array
) -> None:
    leaf, first = nodes.number[path.node[depth]], nodes.player[path.node[depth - 1]] * out.shape[1]
    for entry in range(leaves.entries_at[leaf], leaves.entries_at[leaf + 1]):
        output, value = leaves.output[entry], leaves.value[entry]
        _charge(
            path, depth, path.product, depth, value, n_points, out, (first + output) * out.shape[2]
        )
        for point in range(n_points):
            for row in range(0, out.shape[2], LANES):
                place = output, point, row
                product = simd.load(path.product, (depth, point, row))
                simd.store(
                    path.total, place, simd.fma(product, value, simd.load(path.total, place))
                )


@kernel
def explain(
    nodes: NodeArrays,
    splits: Splits,
    leaves: Leaves,
    quadratures: Quadratures,
    X: Array,
    path: Path,
    cancelled: Array,
    out: Array,
) -> None:
    """Add to `out`, features x outputs x rows, for X, columns x rows, in whole vectors of rows.

    At depth 0, `share`, `passes` and `product` must hold ones.
    """
    point_counts, rule_of_tree, rules = quadratures
    for tree in range(len(point_counts)):
        if atomics.is_cancelled(cancelled):
            return
        root, end, n_points = nodes.roots[tree], nodes.roots[tree + 1], point_counts[tree]
        points, path.node[0] = rules[rule_of_tree[tree]], root
        for node in range(root, end):
            depth = nodes.depth[node]
            if depth:
                _enter(nodes, node, points, n_points, path, X.shape[1])
            if nodes.column[node] >= 0:
                _decide(splits, nodes.number[node], X, nodes.column[node], path.goes_left, depth)
                if depth:
                    _charge_total(nodes, path, depth, -1.0, n_points, out)
            elif depth:
                _visit_leaf(nodes, leaves, path, depth, n_points, out)
                next_depth = nodes.depth[node + 1] if node + 1 < end else 1
                for left in range(depth, next_depth - 1, -1):
                    if left < depth:
                        _charge_total(nodes, path, left, 1.0, n_points, out)
                    path.latest[nodes.player[path.node[left - 1]]] = path.earlier[left]
        # Only differences of the totals count, and small totals round the least.
        for word in range(nodes.outputs.shape[1]):
            bits = nodes.outputs[root, word]
            while bits:
                for point in range(n_points):
                    for row in range(0, X.shape[1], LANES):
                        place = 64 * word + simd.lowest_bit(bits), point, row
                        simd.store(path.total, place, simd.splat(X, 0))
                bits &= bits - 1
