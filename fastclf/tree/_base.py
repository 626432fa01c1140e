"""What the tree and the forest share: parameters, input, stored trees and prediction."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import clone

from fastclf._compute import Array
from fastclf._data.rows import as_rows
from fastclf._estimator import features
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import Classifier, fitting
from fastclf._estimator.labels import decode_labels
from fastclf._estimator.parameters import NONE, fraction, integer, one_of, real
from fastclf._estimator.progress import progress
from fastclf._estimator.state import expect, expect_array
from fastclf._estimator.tables import CATEGORICAL_FEATURES, TableEstimator
from fastclf._trees.walker import InfiniteCell
from fastclf.tree import _prune
from fastclf.tree._bags import Training
from fastclf.tree._grow import grow_trees
from fastclf.tree._kernels.layout import Trees
from fastclf.tree._nodes import Model, Nodes
from fastclf.tree._plan import Plan, Settings
from fastclf.tree._predict import Predictor
from fastclf.tree._trees import batches_of, check_trees, some_trees

FEATURE_COUNT = NONE | integer(1) | fraction() | one_of("sqrt", "log2")
_NO_LIMIT = 2**31


def _feature_count(choice: Any, n_features: int) -> int:
    if choice is None:
        return n_features
    if isinstance(choice, str):
        return max(1, math.isqrt(n_features) if choice == "sqrt" else n_features.bit_length() - 1)
    return int(choice) if isinstance(choice, Integral) else max(1, int(choice * n_features))


def _row_count(choice: Any, n_rows: int) -> int:
    is_count = isinstance(choice, int | np.integer)
    return min(int(choice), _NO_LIMIT) if is_count else math.ceil(choice * n_rows)


class BaseTrees(Classifier, TableEstimator):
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
    _sweep_parameters: ClassVar[tuple[str, ...]] = ("max_depth", "min_samples_split", "ccp_alpha")

    def _read_rows(self, X: Any, reset: bool = False, extend: bool = False) -> Any:
        """A plain array goes unchecked, since the first kernel to read it reports infinity."""
        choice = self.categorical_features
        if features.is_plain(X):
            if reset and (choice is None or isinstance(choice, str)):
                matrix = self._read_features(X, reset=True, check_finite=False)
                self.is_categorical_ = np.zeros(matrix.shape[1], bool)
                self.categories_ = [None] * matrix.shape[1]
                return matrix
            if not reset and not np.count_nonzero(self.is_categorical_):
                return self._read_features(X, check_finite=False)
        return self._read_table(
            X, reset=reset, categorical_features=choice, sparse=True, extend=extend
        )

    def _read_directions(self) -> Array | None:
        if self.monotonic_cst is None:
            return None
        given = np.asarray(self.monotonic_cst)
        if given.shape != (self.n_features_in_,):
            raise ValueError(
                f"monotonic_cst has shape {given.shape} but the input data X has"
                f" {self.n_features_in_} features; give one entry per column."
            )
        if not np.isin(given, (-1, 0, 1)).all():
            raise ValueError(
                f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {given}."
            )
        if len(self.classes_) > 2:
            raise ValueError(
                "Monotonicity constraints are not supported with multiclass classification;"
                " leave monotonic_cst as None."
            )
        directions = given.astype(np.int8)
        if len(clashes := np.flatnonzero(directions * self.is_categorical_)):
            title = features.column_title(clashes[0], self.__dict__.get("feature_names_in_"))
            raise ValueError(f"monotonic_cst must be 0 for {title}: categories have no order.")
        return directions if directions.any() and len(self.classes_) == 2 else None

    def _settings(self, n_rows: int, is_random: bool = False, per_tree: Any = None) -> Settings:
        pool_size = min(_feature_count(per_tree, self.n_features_in_), self.n_features_in_)
        self._n_candidates = _feature_count(self.max_features, pool_size)
        min_leaf_rows = _row_count(self.min_samples_leaf, n_rows)
        return Settings(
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
            self.is_categorical_,
        )

    def _grow(self, X: Any, training: Training, settings: Settings, seeds: Array) -> Trees:
        """Grow and prune a tree for each seed."""
        self.n_classes_, self.n_outputs_ = len(self.classes_), 1
        self._is_entropy, self._directions = self.criterion != "gini", settings.directions
        with progress(self.verbose, type(self).__name__, len(seeds), "tree") as report:
            try:
                plan = Plan(X, training, settings, self._thread_count())
            except InfiniteCell:
                self._check_finite(X, allow_nan=True)
                raise
            self._had_missing = plan.has_missing
            trees = grow_trees(plan, seeds, self.n_jobs, report)
        if max_leaves := settings.max_leaves:
            trees = self._cut(trees, lambda nodes: _prune.beyond_best_leaves(nodes, max_leaves))
        return self._pruned(trees)

    def _cut(self, trees: Trees, mark: Callable[[Nodes], Array]) -> Trees:
        return _prune.cut(self._model(trees), mark, self._thread_count())

    def _pruned(self, trees: Trees) -> Trees:
        if self.ccp_alpha == 0:
            return trees
        return self._cut(trees, lambda nodes: _prune.too_weak(nodes, self.ccp_alpha))

    def _keep(self, trees: Trees) -> None:
        self._trees, self._derived = trees._asdict(), {}

    def _model(self, trees: Trees | None = None) -> Model:
        self._check_fitted()
        figures = self.n_features_in_, len(self.classes_), self._is_entropy, self._directions
        return Model(trees or Trees(**self._trees), *figures)

    def _predictor(self) -> Predictor:
        self._check_fitted()
        if "predictor" not in self._derived:
            self._derived["predictor"] = Predictor(self._model(), self.n_jobs)
        return self._derived["predictor"]

    def _walk(self, method: Callable[..., Array], X: Any) -> Array:
        predictor, matrix = self._predictor(), self._read_rows(X)
        try:
            return method(predictor, as_rows(matrix), self.n_jobs)
        except InfiniteCell:
            self._check_finite(matrix, allow_nan=True)
            raise

    def _predict(self, X: Any) -> Array:
        codes = self._walk(Predictor.classes, X)
        return decode_labels(self.classes_, codes)

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`; minus infinity for a class that got no vote."""
        with np.errstate(divide="ignore"):
            return np.log(self._walk(Predictor.shares, X))

    def _paths(self, X: Any) -> tuple[Any, Array]:
        leaves, nodes = self._walk(Predictor.leaves, X), Nodes(self._model())
        visited, starts = nodes.paths((leaves + nodes.bounds[:-1]).ravel())
        parts = np.ones(len(visited), np.int64), visited, starts[:: leaves.shape[1]]
        return sparse.csr_matrix(parts, (len(leaves), nodes.bounds[-1])), nodes.bounds

    @property
    def feature_importances_(self) -> Array:
        """Each feature's share of the decrease in impurity."""
        model = self._model()
        if "importances" not in self._derived:
            sums = np.zeros(model.n_features)
            for trees in some_trees(model.trees, batches_of(model.trees)):
                sums += Nodes(model._replace(trees=trees)).importance_sums()
            self._derived["importances"] = sums / (sums.sum() or 1)
        return self._derived["importances"].copy()

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Training]:
        """Fit, short of whatever `_assess` adds; return the data as it was read."""
        raise NotImplementedError

    def _assess(self, X: Any, training: Training) -> None:
        """Set the attributes that judge the finished trees on their training data."""

    def _variant(self, parameter: str, value: Any, n_rows: int) -> Self:
        """This model with a stricter value of a parameter, but not yet pruned by `ccp_alpha`."""
        model = copy.copy(self)
        setattr(model, parameter, value)
        trees = Trees(**self._trees)
        if parameter == "max_depth" and value != self.max_depth:
            model._keep(self._cut(trees, lambda nodes: nodes.depths >= value))
        elif parameter == "min_samples_split" and value != self.min_samples_split:
            model._keep(self._cut(trees, lambda nodes: nodes.rows < _row_count(value, n_rows)))
        return model

    def _sweep(
        self, parameter: str, values: Sequence[Any], X: Any, y: Any, **fit_params: Any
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
        matrix, training = fitting(type(self)._fit)(whole, X, y, fit_params.get("sample_weight"))
        whole.ccp_alpha = self.ccp_alpha
        for position, value in enumerate(values):
            model = whole._variant(parameter, value, len(training.codes))
            model._keep(model._pruned(Trees(**model._trees)))
            model._assess(matrix, training)
            yield position, model

    def _check_state(self) -> None:
        self._check_table_state()
        n_classes = len(self.classes_)
        expect(self.n_classes_ == n_classes <= 2**20, "n_classes_ counts the classes")
        expect(isinstance(self._is_entropy, bool), "the criterion of the fit is known")
        expect_array(self._had_missing, "the missing marks", (self.n_features_in_,), bool)
        trees = check_trees(self._trees, n_classes, self.is_categorical_)
        if len(trees.listed):
            counts = np.array([0 if known is None else len(known) for known in self.categories_])
            limits = np.repeat(counts[trees.feature[trees.feature >= 0]], trees.n_listed)
            expect((trees.listed < limits).all(), "splits name known categories")
        if self._directions is not None:
            shape = (self.n_features_in_,)
            expect_array(self._directions, "the constraints", shape, np.int8, within=(-1, 1))
            expect(n_classes == 2, "monotonic constraints go with two classes")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags
