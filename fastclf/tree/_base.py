"""What trees and forests share: parameters, input, stored trees and prediction."""

import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import clone

from fastclf._compute import Array
from fastclf._data import Dense, Rows
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.features import csr_type, is_ready
from fastclf._estimator.lazy import blockwise
from fastclf._estimator.parameters import FLAG, NONE, fraction, integer, one_of, real
from fastclf._estimator.progress import progress
from fastclf._estimator.state import Flags, Floats, Integers, Optional, Size, State, expect
from fastclf._estimator.tables import CATEGORICAL_FEATURES
from fastclf._trees.base import TreeModel
from fastclf._trees.categories import ScoredColumn, listed_columns, needed_codes
from fastclf._trees.category_scores import FEW_CATEGORIES, CategoryScores, score_categories
from fastclf._trees.model import Ensemble
from fastclf._trees.monotonic import read_directions
from fastclf._trees.walker import InfiniteCell, Walker
from fastclf._typing import MatrixLike, Sparse, VectorLike
from fastclf.tree import _categories, _prune
from fastclf.tree._categories import CodedTrees
from fastclf.tree._grow import grow_trees
from fastclf.tree._job import GrowthJob, Hyperparameters, without_empty_columns
from fastclf.tree._kernels.layout import Trees
from fastclf.tree._kernels.ranking import find_spreads
from fastclf.tree._nodes import FittedTrees, Nodes
from fastclf.tree._sampling import Sampling
from fastclf.tree._trees import STORED_TREES, check_trees, some_trees, topology_of

FEATURE_COUNT = NONE | integer(1) | fraction() | one_of("sqrt", "log2")
_NO_LIMIT = 2**31
_SPREAD_ROWS = 64  # give a rough range of each column, for `to_sklearn` to judge float32 by


class TrainingRows(NamedTuple):
    X: Rows
    sampling: Sampling
    sample_weight: Array | None
    scores: dict[int, CategoryScores]  # of the columns with many categories

    @property
    def n_rows(self) -> int:
        """Not counting those of weight zero."""
        weights = self.sample_weight
        return len(self.sampling.codes) if weights is None else int(np.count_nonzero(weights))


def _feature_count(choice: float | str | None, n_features: int) -> int:
    if choice is None:
        return n_features
    if isinstance(choice, str):
        return max(1, math.isqrt(n_features) if choice == "sqrt" else n_features.bit_length() - 1)
    return int(choice) if isinstance(choice, Integral) else max(1, int(choice * n_features))


def _row_count(choice: float, n_rows: int) -> int:
    is_count = isinstance(choice, int | np.integer)
    return min(int(choice), _NO_LIMIT) if is_count else math.ceil(choice * n_rows)


class BaseTrees(TreeModel):
    _rules: ClassVar = {
        "criterion": one_of("gini", "entropy", "log_loss", "gain_ratio"),
        "max_depth": NONE | integer(1),
        "min_samples_split": integer(2) | fraction(),
        "min_samples_leaf": integer(1) | fraction("()"),
        "min_weight_fraction_leaf": real(0, 0.5),
        "max_features": FEATURE_COUNT,
        "max_leaf_nodes": NONE | integer(2),
        "min_impurity_decrease": real(0) | rules.INFINITY,
        "ccp_alpha": real(0) | rules.INFINITY,
        "monotonic_cst": NONE | rules.ARRAY_LIKE,
        "class_weight": rules.CLASS_WEIGHT,
        "categorical_features": CATEGORICAL_FEATURES,
        "purity_threshold": real(0, 1, "(]"),
        "random_state": rules.RANDOM_STATE,
        "n_jobs": rules.N_JOBS,
        "verbose": rules.VERBOSE,
    }
    _state = State(
        n_classes_=Size("classes", most=2**20),
        n_outputs_=integer(1, 1),
        _trees=STORED_TREES,
        _is_entropy=FLAG,
        _directions=Integers("features", dtype=np.int8, least=-1, most=1) | NONE,
        _had_missing=Flags("features"),
        _n_candidates=integer(1),
        _spreads=Optional(Floats("features", inf=True, nan=True)),
    )
    _sweep_parameters: ClassVar[tuple[str, ...]] = ("max_depth", "min_samples_split", "ccp_alpha")
    _trees: Trees

    def _training_set(
        self, X: Rows, sampling: Sampling, sample_weight: Array | None, weights: Array | None
    ) -> TrainingRows:
        """`weights` has the class weights in it too."""
        scores = {}
        if np.count_nonzero(self.is_categorical_):
            counts, labels = self._category_counts().clip(0), (sampling.codes, sampling.n_classes)
            scores = score_categories(X.to_array(), counts, *labels, weights)
        return TrainingRows(X, sampling, sample_weight, scores)

    def _read_directions(self) -> Array | None:
        if self.monotonic_cst is None:
            return None
        names, n_classes = self._names, len(self.classes_)
        directions = read_directions(self.monotonic_cst, self.is_categorical_, names, n_classes)
        return directions if directions.any() and n_classes == 2 else None

    def _settings(
        self, data: TrainingRows, is_random: bool, per_tree: float | str | None = None
    ) -> Hyperparameters:
        n_rows, has_subsets = data.n_rows, self.is_categorical_
        if data.scores:
            has_subsets = has_subsets & ~np.isin(np.arange(len(has_subsets)), [*data.scores])
        pool_size = min(_feature_count(per_tree, self.n_features_in_), self.n_features_in_)
        self._n_candidates = _feature_count(self.max_features, pool_size)
        min_leaf_rows = _row_count(self.min_samples_leaf, n_rows)
        return Hyperparameters(
            self.criterion,
            is_random,
            min(int(self.max_depth or _NO_LIMIT), _NO_LIMIT),
            max(_row_count(self.min_samples_split, n_rows), 2 * min_leaf_rows),
            min_leaf_rows,
            float(self.min_weight_fraction_leaf),
            float(self.min_impurity_decrease),
            float(self.purity_threshold),
            min(self._n_candidates, pool_size),
            pool_size,
            self.max_leaf_nodes and int(self.max_leaf_nodes),
            self._read_directions(),
            has_subsets,
            data.sample_weight is not None,
        )

    def _grow(self, data: TrainingRows, settings: Hyperparameters, seeds: Array) -> None:
        """Grow, prune and keep a tree for each seed."""
        self.n_classes_, self.n_outputs_ = len(self.classes_), 1
        self._is_entropy, self._directions = self.criterion != "gini", settings.directions
        X = data.X
        self.__dict__.pop("_spreads", None)
        if isinstance(X, Dense):
            self._spreads = np.empty(self.n_features_in_)
            find_spreads(X.values, max(len(X.values) // _SPREAD_ROWS, 1), self._spreads)
        if data.scores:
            X = Dense(X.to_array().astype(np.float64))
            for column, scores in data.scores.items():
                X.values[:, column] = scores.by_row
        used, used_X, used_settings = without_empty_columns(X, settings)
        with progress(self.verbose, type(self).__name__, len(seeds), "tree") as report:
            try:
                job = GrowthJob(
                    used_X, data.sampling, used_settings, len(seeds), self._thread_count()
                )
            except InfiniteCell:
                self._check_finite(X, allow_nan=True)
                raise
            trees = grow_trees(job, seeds, self.n_jobs, report)
        self._had_missing = job.has_missing
        if used is not None:
            self._had_missing = np.zeros(X.shape[1], bool)
            self._had_missing[used], trees = job.has_missing, _categories.with_features(trees, used)
        self._scored = [ScoredColumn(at, scores.by_code) for at, scores in data.scores.items()]
        if columns := [*data.scores]:
            self._had_missing[columns] = np.isnan(data.X.to_array()[:, columns]).any(axis=0)
            renumbered = np.arange(self.n_features_in_)
            renumbered[columns] = self._score_features()
            trees = _categories.with_features(trees, renumbered)
            if not len(trees.n_listed):
                trees = trees._replace(n_listed=np.zeros(len(trees.threshold), np.int8))
        if max_leaves := settings.max_leaves:
            trees = self._cut(trees, lambda nodes: _prune.beyond_best_leaves(nodes, max_leaves))
        self._keep(self._pruned(trees))

    def _cut(self, trees: Trees, mark: Callable[[Nodes], Array]) -> Trees:
        return _prune.cut(self._model(trees), mark, self._thread_count())

    def _pruned(self, trees: Trees) -> Trees:
        if self.ccp_alpha == 0:
            return trees
        return self._cut(trees, lambda nodes: _prune.too_weak(nodes, self.ccp_alpha))

    def _keep(self, trees: Trees) -> None:
        self._trees, self._derived = trees, {}

    def _coded(self) -> CodedTrees:
        self._check_fitted()
        return CodedTrees(self._trees, self._scored, self.categories_)

    def _keep_coded(self, coded: CodedTrees) -> None:
        self._scored, self.categories_ = coded.scored, coded.categories
        self._keep(coded.trees)

    def _model(self, trees: Trees | None = None) -> FittedTrees:
        self._check_fitted()
        n_features = self.n_features_in_ + len(self._scored)
        directions = self._directions
        if directions is not None:
            directions = np.pad(directions, (0, len(self._scored)))
        return FittedTrees(
            trees or self._trees, n_features, self.n_classes_, self._is_entropy, directions
        )

    def _score_features(self) -> list[int]:
        return [*range(self.n_features_in_, self.n_features_in_ + len(self._scored))]

    def _by_column(self, by_feature: Array) -> Array:
        """Add what the scores of a column's categories earned to the column itself."""
        return np.bincount(self._column_features(), by_feature)

    def _ensemble(self) -> Ensemble:
        return self._model().ensemble()

    def _tree_rows(self, X: MatrixLike) -> Rows:
        self._check_finite(rows := self._read_cells(X), allow_nan=True)
        return self._with_scores(rows)

    def _walker(self) -> Walker:
        self._check_fitted()
        if "walker" not in self._derived:
            is_plain = self._names is None and not self.is_categorical_.any()
            self._derived["plain_width"] = self.n_features_in_ if is_plain else None
            self._derived["walker"] = self._model().walker(self.n_jobs)
        return self._derived["walker"]

    def _walk(self, method: Callable[..., Array], X: MatrixLike) -> Array:
        walker = self._walker()
        rows: Rows
        features: Rows
        if is_ready(X) and X.shape[1] == self._derived["plain_width"]:  # nothing to read
            rows = features = tuple.__new__(Dense, (X,))
        else:
            features = self._with_scores(rows := self._read_cells(X))
        try:
            return method(walker, features, self.n_jobs)
        except InfiniteCell:
            self._check_finite(rows, allow_nan=True)
            raise

    @blockwise
    def predict_log_proba(self, X: MatrixLike) -> Array:
        """The logarithm of `predict_proba`; minus infinity for a class that got no vote."""
        with np.errstate(divide="ignore"):
            return np.log(self._walk(Walker.shares, X))

    def _paths(self, X: MatrixLike) -> tuple[Sparse, Array]:
        leaves, nodes = self._walk(Walker.leaves, X), Nodes(self._model())
        visited, starts = nodes.paths((leaves + nodes.bounds[:-1]).ravel())
        parts = np.ones(len(visited), np.int64), visited, starts[:: leaves.shape[1]]
        return csr_type()(parts, (len(leaves), nodes.bounds[-1])), nodes.bounds

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the decrease in impurity."""
        model = self._model()
        if "importances" not in self._derived:
            sums = np.zeros(model.n_features)
            for trees in some_trees(model.trees, topology_of(model.trees).batch_bounds()):
                sums += Nodes(model._replace(trees=trees)).importance_sums()
            self._derived["importances"] = self._by_column(sums) / (sums.sum() or 1)
        return self._derived["importances"].copy()

    def _fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None) -> TrainingRows:
        """Fit, short of whatever `_assess` adds; return the data as it was read."""
        raise NotImplementedError

    def _assess(self, data: TrainingRows) -> None:
        """Set the attributes that judge the finished trees on their training data."""

    def _shallow_copy(self) -> Self:
        """Unlike `copy.copy`, with what a stored model leaves out."""
        model = object.__new__(type(self))
        model.__dict__.update(vars(self), _derived={})
        return model

    def _variant(self, parameter: str, value: float | None, n_rows: int) -> Self:
        """This model with a stricter value of a parameter, but not yet pruned by `ccp_alpha`."""
        model = self._shallow_copy()
        setattr(model, parameter, value)
        trees = self._trees
        if value is None or value == getattr(self, parameter):
            return model
        if parameter == "max_depth":
            model._keep(self._cut(trees, lambda nodes: nodes.depths >= value))
        elif parameter == "min_samples_split":
            model._keep(self._cut(trees, lambda nodes: nodes.rows < _row_count(value, n_rows)))
        return model

    def _sweep(
        self,
        parameter: str,
        values: Sequence[Any],
        X: MatrixLike,
        y: VectorLike,
        **fit_params: VectorLike,
    ) -> Iterator[tuple[int, Self]]:
        """A node's split depends only on its path, so smaller models are parts of the largest."""
        if self.max_leaf_nodes and parameter in ("max_depth", "min_samples_split"):
            # Leaves that these limits save are spent elsewhere in the tree.
            for position, value in enumerate(values):
                yield position, clone(self).set_params(**{parameter: value}).fit(X, y, **fit_params)
            return
        loosest = {"min_samples_split": 2, "ccp_alpha": 0.0}.get(parameter)
        if loosest is None and None not in values:
            loosest = max(values)
        whole = clone(self).set_params(**{"ccp_alpha": 0.0, parameter: loosest})
        self._check_parameters()
        data = fitting(type(self)._fit)(whole, X, y, fit_params.get("sample_weight"))
        whole.ccp_alpha = self.ccp_alpha
        for position, value in enumerate(values):
            model = whole._variant(parameter, value, data.n_rows)
            model._keep(model._pruned(model._trees))
            model._assess(data)
            yield position, model

    def _check_invariants(self) -> None:
        super()._check_invariants()
        counts = np.append(self._category_counts(), np.full(len(self._scored), -1))
        check_trees(self._trees, self.n_classes_, counts)
        is_binary = self._directions is None or self.n_classes_ == 2
        expect(is_binary, "monotonic constraints go with two classes")

    def _needed_codes(self) -> dict[int, Array]:
        """A column of few categories that is used needs them all, to name both sides of a split."""
        if "needed" not in self._derived:
            trees, counts = topology_of(self._trees), self._category_counts()
            needed = needed_codes(trees, self._scored, self._score_features())
            for column in np.flatnonzero(np.bincount(listed_columns(trees))).tolist():
                if counts[column] <= FEW_CATEGORIES:
                    needed[column] = np.arange(counts[column])
            self._derived["needed"] = needed
        return self._derived["needed"]

    def _uses(self, at: int) -> bool:
        return len(self._needed_codes().get(at, ())) > 0

    def __getstate__(self) -> dict[str, Any]:
        """Without the categories that no prediction needs, which may be names or addresses."""
        model = self._shallow_copy()
        if "_trees" in vars(self) and self.is_categorical_.any():
            model._keep_categories(self._needed_codes())
            model._keep_coded(_categories.recoded(self._coded(), model.categories_))
        return super(BaseTrees, model).__getstate__()
