"""Boosted trees as scikit-learn's."""

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import LabelEncoder

from fastclf._conversion.twins import twin_of
from fastclf._trees.topology import Links
from fastclf.ensemble import HistGradientBoostingClassifier
from fastclf.ensemble._boosting.model import BoostedTrees


def _predictors(trees: BoostedTrees) -> list[object]:
    from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
    from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

    topology, links = trees.topology, Links(trees.topology)
    nodes, splits = np.zeros(len(links.ends), PREDICTOR_RECORD_DTYPE), links.splits
    roots = np.repeat(links.bounds[:-1], topology.n_splits)
    nodes["is_leaf"], nodes["depth"], nodes["gain"] = links.is_leaf, links.depths, -1
    nodes["value"][links.is_leaf] = trees.values
    # Its counts are whole numbers, of which SHAP and partial dependence use only the ratios.
    covers, total = trees.covers, trees.covers[: topology.n_splits[0] + 1].sum()
    if total >= 2**31 or (covers != np.rint(covers)).any():
        covers = np.ceil(covers / total * 2**30)
    nodes["count"] = links.summed(covers)
    for field, values in {
        "feature_idx": topology.split_features,
        "num_threshold": topology.threshold,
        "missing_go_to_left": topology.missing_left,
        "left": splits + 1 - roots,
        "right": links.right_children - roots,
        "gain": trees.gains,
    }.items():
        nodes[field][splits] = values
    no_bits = np.zeros((0, 8), np.uint32)
    return [TreePredictor(own, no_bits, no_bits) for own in np.split(nodes, links.bounds[1:-1])]


def convert_boosting(model: HistGradientBoostingClassifier) -> BaseEstimator:
    from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper

    twin, predictors = twin_of(model), _predictors(model._trees)
    width = model.n_trees_per_iteration_
    twin._predictors = [predictors[at : at + width] for at in range(0, len(predictors), width)]
    twin._baseline_prediction = model._trees.baseline[None].copy()
    twin._n_features, twin._loss = model.n_features_in_, twin._get_loss(sample_weight=None)
    twin._preprocessor = twin._is_categorical_remapped = None
    twin._bin_mapper = _BinMapper().fit(np.arange(2.0).repeat(twin._n_features).reshape(2, -1))
    twin._label_encoder = LabelEncoder().fit(model.classes_)
    twin.warm_start = False  # it could not go on without its own bins and seeds
    return twin
