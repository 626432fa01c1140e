"""SHAP values of any tree model. `_kernels/shap.py` has the method."""

from functools import partial

import numpy as np
from scipy.special import roots_legendre

from fastclf._compute import Array
from fastclf._compute.simd import LANES, aligned_empty, round_up
from fastclf._compute.threads import cancel_flag, map_rows
from fastclf._data import Rows
from fastclf._trees._kernels import shap as kernels
from fastclf._trees.model import Ensemble
from fastclf._trees.topology import Links, starts_of

_BLOCK_ROWS = 64  # which share the arithmetic that depends only on the tree
_MOST_BLOCK_CELLS = 2**21
_POINT_NS = 0.5  # for a row, a node and a point
_MOST_VALUES = 2**31


def expected_value(model: Ensemble) -> Array:
    """Each output's mean over the training rows, as the leaves' cover tells it."""
    n_leaves, (n_entries, output, value) = model.topology.n_splits + 1, model.leaves
    cover = np.asarray(model.cover, np.float64)
    shares = cover / np.repeat(np.add.reduceat(cover, model.topology.first_leaves()[:-1]), n_leaves)
    weighted = np.repeat(shares, n_entries) * value
    return model.baseline + np.bincount(output, weighted, len(model.baseline))


def _quadratures(point_counts: Array) -> kernels.Quadratures:
    counts, rule_of_tree = np.unique(point_counts, return_inverse=True)
    rules = np.zeros((len(counts), 2, round_up(int(counts[-1]), LANES)))
    for rule, count in zip(rules, counts.tolist(), strict=True):
        points, weights = roots_legendre(count)
        rule[:, :count] = (points + 1) / 2, weights / 2
    return kernels.Quadratures(point_counts, rule_of_tree, rules)


class Explainer:
    """A model laid out for TreeSHAP.

    `players` names the feature that each column of X is credited to, where several stand for one.
    """

    def __init__(self, model: Ensemble, players: Array | None = None) -> None:
        topology, links = model.topology.widened(), Links(model.topology)
        players = np.arange(model.n_features) if players is None else players.astype(np.int64)
        self._shape = int(players.max()) + 1, len(model.baseline)
        is_leaf, n_splits = links.is_leaf, len(topology.threshold)
        cover = np.zeros(len(is_leaf))
        cover[is_leaf] = model.cover
        nodes = kernels.NodeArrays(
            links.bounds,
            links.depths,
            np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1,
            topology.feature,
            players[np.maximum(topology.feature, 0)],
            cover,
            np.zeros((len(is_leaf), len(model.baseline) // 64 + 1), np.int64),
        )
        n_listed = topology.n_listed if len(topology.n_listed) else np.zeros(n_splits, np.int64)
        splits = kernels.Splits(
            topology.threshold, topology.missing_left, starts_of(n_listed), topology.listed
        )
        n_entries, output, value = model.leaves
        leaves = kernels.Leaves(
            starts_of(n_entries), output.astype(np.int64), value.astype(np.float64)
        )
        kernels.sum_upwards(nodes, links.ends, leaves)
        depths = np.maximum.reduceat(links.depths, links.bounds[:-1])
        # n points integrate a degree of 2n - 1, and d features on a path give one of d - 1.
        point_counts = np.maximum((np.minimum(depths, self._shape[0]) + 1) // 2, 1)
        quadratures = _quadratures(point_counts)
        self._explain = partial(kernels.explain, nodes, splits, leaves, quadratures)
        self._n_depths, self._n_points = int(depths.max()) + 1, quadratures.rules.shape[2]
        self._row_ns = _POINT_NS * float((np.diff(links.bounds) * (point_counts + 2)).sum())

    def _new_path(self, n_rows: int) -> kernels.Path:
        (n_features, n_outputs), n_points, depths = self._shape, self._n_points, self._n_depths
        path = kernels.Path(
            node=np.zeros(depths, np.int64),
            earlier=np.zeros(depths, np.int64),
            share=np.ones(depths),
            factors=np.empty((depths, 4, n_points)),
            passes=np.ones((depths, n_rows)),
            goes_left=np.empty((depths, n_rows)),
            product=aligned_empty((depths, n_points, n_rows), np.float64),
            total=aligned_empty((n_outputs, n_points, n_rows), np.float64),
            latest=np.zeros(n_features, np.int64),
        )
        path.product[0], path.total[:] = 1, 0
        return path

    def explain(self, X: Rows, n_jobs: int | None) -> Array:
        """Rows x features x outputs. X holds every column that the trees name."""
        n_rows, (n_features, n_outputs) = X.shape[0], self._shape
        if n_rows * n_features * n_outputs > _MOST_VALUES:
            raise ValueError(
                f"{n_rows:,} rows have {n_rows * n_features * n_outputs:,} SHAP values, but the"
                f" limit is {_MOST_VALUES:,} a call; pass fewer rows of X at a time."
            )
        out = np.empty((n_rows, n_features, n_outputs))

        def explain_block(start: int, stop: int) -> None:
            count, width = stop - start, round_up(stop - start, LANES)
            columns, found = np.zeros((X.shape[1], width)), np.zeros((*self._shape, width))
            columns[:, :count] = X.take(slice(start, stop)).to_array().T
            path = self._new_path(width)
            self._explain(columns, path, cancel_flag(), found)
            out[start:stop] = found[:, :, :count].transpose(2, 0, 1)

        row_cells = n_features * n_outputs + self._n_depths * self._n_points
        block = min(max(_MOST_BLOCK_CELLS // row_cells, LANES), _BLOCK_ROWS)
        map_rows(
            explain_block,
            n_rows,
            self._row_ns,
            n_jobs,
            multiple=LANES,
            least=block,
            most=block,
            worst_row_ns=2 * LANES * self._row_ns,
        )
        return out
