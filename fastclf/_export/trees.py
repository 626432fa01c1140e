"""Trees, forests and boosting as one TreeEnsemble node."""

import copy
from collections.abc import Sequence

import numpy as np
from onnx.numpy_helper import from_array
from scipy import sparse
from sklearn.base import BaseEstimator

from fastclf._compute import Array
from fastclf._export.categories import category_codes
from fastclf._export.graph import INT64, ColumnRun, Graph, Tensor
from fastclf._trees.model import Ensemble
from fastclf._trees.topology import Links, Topology, starts_of

_AT_MOST, _MEMBER = 0, 6  # the operator's modes of comparison


def _features(graph: Graph, model: BaseEstimator, runs: Sequence[ColumnRun], width: int) -> Tensor:
    """The matrix that the splits refer to: with codes or scores for categories."""
    if not model.is_categorical_.any():
        return graph.numbers(runs)
    columns, codes = [], {}
    for at, known in enumerate(model.categories_):
        column = graph.column(runs, at)
        if known is None:
            columns.append(graph.numbers([column]))
        else:
            codes[at] = category_codes(graph, column, known)
            table = np.append(np.arange(len(known)), [np.nan, np.nan])
            columns.append(graph("Gather", table[:, None], codes[at]))
    for at, scores in model._scored:
        scored = graph("Gather", np.append(scores, scores[-1])[:, None], codes[at])
        if width > model.n_features_in_:  # a forest appends scores; boosting puts them in place
            columns.append(scored)
        else:
            columns[at] = scored
    return graph.stack(columns)


def _walk(
    graph: Graph, X: Tensor, topology: Topology, targets: Array, weights: Array, n_targets: int
) -> Tensor:
    """For each target, the summed weights of those of a row's leaves that name it."""
    links = Links(topology)
    is_leaf, splits = links.is_leaf, links.splits
    numbers = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(~is_leaf)) - 1
    is_listing = topology.n_listed > 0 if len(topology.n_listed) else np.zeros(len(splits), bool)
    is_swapped = is_listing & topology.missing_left  # listed categories go the other way
    yes = np.where(is_swapped, links.right_children, splits + 1)
    no = np.where(is_swapped, splits + 1, links.right_children)
    # The operator wants a split at every root, so a lone leaf gets one that leads to it twice.
    roots = topology.first_nodes()[:-1]
    lone = roots[is_leaf[roots]]
    yes, no, filler = np.append(yes, lone), np.append(no, lone), np.zeros(len(lone), np.uint8)
    first_splits = numbers[roots]
    first_splits[is_leaf[roots]] = len(splits) + np.arange(len(lone))
    members = {}
    if is_listing.any():
        ends = starts_of(topology.n_listed[is_listing])[1:]
        members["membership_values"] = from_array(np.insert(topology.listed * 1.0, ends, np.nan))
    modes = np.where(is_listing, _MEMBER, _AT_MOST).astype(np.uint8)
    return graph(
        "TreeEnsemble",
        X,
        n_targets=n_targets,
        tree_roots=first_splits.tolist(),
        nodes_featureids=np.append(topology.feature[splits], filler).tolist(),
        nodes_modes=from_array(np.append(modes, filler)),
        nodes_splits=from_array(np.append(np.where(is_listing, 0, topology.threshold), filler)),
        nodes_missing_value_tracks_true=np.append(
            topology.missing_left & ~is_listing, filler
        ).tolist(),
        nodes_truenodeids=numbers[yes].tolist(),
        nodes_trueleafs=(1 * is_leaf[yes]).tolist(),
        nodes_falsenodeids=numbers[no].tolist(),
        nodes_falseleafs=(1 * is_leaf[no]).tolist(),
        leaf_targetids=targets.tolist(),
        leaf_weights=from_array(weights.astype(np.float64)),
        **members,
    )


def ensemble_output(graph: Graph, model: BaseEstimator, runs: Sequence[ColumnRun]) -> Tensor:
    model = copy.copy(model)  # as it is stored, without the categories that no split needs
    ensemble: Ensemble = model._ensemble()
    X = _features(graph, model, runs, ensemble.n_features)
    topology, leaves = ensemble.topology.widened(), ensemble.leaves
    trees = np.repeat(np.arange(len(topology.n_splits)), topology.n_splits + 1)
    is_direct = (leaves.n_entries == 1).all()
    if is_direct and len(topology.listed):
        # onnxruntime merges successive tests of categories whose leaves have equal weights, even
        # if those are for different targets.
        is_direct = not np.diff(leaves.output)[np.diff(trees) == 0].any()
    if is_direct:
        sums = _walk(graph, X, topology, leaves.output, leaves.value, len(ensemble.baseline))
    else:
        # The operator's leaves hold one number, so let that lead to a row of a table.
        shape, n_trees = (len(trees), len(ensemble.baseline)), len(topology.n_splits)
        values = sparse.csr_array((leaves.value, leaves.output, starts_of(leaves.n_entries)), shape)
        table, rows = np.unique(values.toarray(), axis=0, return_inverse=True)
        reached = _walk(graph, X, topology, trees, np.arange(len(trees)), n_trees)
        chosen = graph("Gather", rows.ravel(), graph("Cast", reached, to=INT64))
        sums = graph("ReduceSum", graph("Gather", table, chosen), [1], keepdims=0)
    return graph("Add", sums, ensemble.baseline)
