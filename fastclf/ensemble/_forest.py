"""What all forests share: sampling, warm starts, out-of-bag scores and the list of trees."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from fastclf._compute import Array
from fastclf._data import Rows
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.labels import decode_labels
from fastclf._estimator.lazy import blockwise
from fastclf._estimator.parameters import FLAG, NONE, draw_seed, integer, one_of, real
from fastclf._estimator.state import DATA, Floats, Optional, State
from fastclf._estimator.tables import TABLE_ATTRIBUTES
from fastclf._estimator.weights import as_sample_weight, row_weights
from fastclf._trees.walker import Walker
from fastclf._typing import MatrixLike, Sparse, VectorLike
from fastclf._warnings import warn
from fastclf.ensemble import _out_of_bag
from fastclf.ensemble._samples import STORED_SAMPLES, TreeSamples, draw_count
from fastclf.tree import DecisionTreeClassifier, _categories
from fastclf.tree._base import FEATURE_COUNT, BaseTrees, TrainingRows
from fastclf.tree._sampling import Sampling, bootstrap
from fastclf.tree._trees import some_trees

_MOST_TREES = 10**7
_TREE_PARAMETERS = tuple(
    name
    for name in inspect.signature(DecisionTreeClassifier).parameters
    if name not in ("splitter", "class_weight", "verbose")
)
_TREE_STATE = (
    *TABLE_ATTRIBUTES,
    *("feature_names_in_", "classes_", "n_classes_", "n_outputs_"),
    *("_scored", "_is_entropy", "_directions", "_had_missing", "_n_candidates"),
)
_ASSESSMENTS = ("oob_score_", "oob_decision_function_", "oob_importances_")


class BaseForest(BaseTrees):
    """A subclass names the kind of its trees, and gives the arguments their defaults."""

    _rules: ClassVar = {
        **BaseTrees._rules,
        "n_estimators": integer(1, _MOST_TREES),
        "bootstrap": FLAG,
        "oob_score": FLAG | rules.CALLABLE,
        "oob_importances": FLAG,
        "warm_start": FLAG,
        "class_weight": rules.CLASS_WEIGHT | one_of("balanced_subsample"),
        "max_samples": NONE | real(0, ends="(]"),
        "max_features_per_tree": FEATURE_COUNT,
    }
    _state = State(
        _samples=STORED_SAMPLES,
        oob_score_=Optional(DATA),
        oob_decision_function_=Optional(Floats(None, "classes")),
        oob_importances_=Optional(Floats("features")),
    )
    _sweep_parameters = ("n_estimators", *BaseTrees._sweep_parameters)
    _member_class: ClassVar[type[DecisionTreeClassifier]]
    _samples: TreeSamples

    @fitting
    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Grow the trees: on all cores, or on the cluster chosen by `joblib.parallel_config`."""
        self._assess(self._fit(X, y, sample_weight))
        return self

    def _fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None) -> TrainingRows:
        self._check_options()
        is_warm = bool(self.warm_start) and "n_features_in_" in vars(self)
        n_kept = len(self._samples.seeds) if is_warm else 0
        if self.n_estimators < n_kept:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to"
                f" len(estimators_)={n_kept} when warm_start==True."
            )
        if not is_warm:
            self._forget_fit()
        data = self._read_data(X, y, sample_weight, is_warm)
        is_random = self._member_class is not DecisionTreeClassifier
        settings = self._settings(data, is_random, self.max_features_per_tree)
        if is_warm:
            self._check_warm_start(data, settings.directions)
        if self.n_estimators == n_kept:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
            return data
        earlier = self._shallow_copy() if is_warm else None
        sequence = np.random.SeedSequence(draw_seed(self.random_state))
        seeds = sequence.generate_state(int(self.n_estimators))[n_kept:].astype(np.int64)
        self._grow(data, settings, seeds)
        self._samples = TreeSamples.of(seeds, data.sampling)
        if earlier is not None:
            self._join([earlier, self], [earlier._samples, self._samples])
        return data

    def _check_options(self) -> None:
        if self.bootstrap:
            return
        if self.max_samples is not None:
            raise ValueError(
                "`max_samples` cannot be set if `bootstrap=False`; leave it as None, or bootstrap."
            )
        if self.oob_score or self.oob_importances:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")

    def _read_data(
        self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None, is_warm: bool
    ) -> TrainingRows:
        rows = self._read_more_rows(X) if is_warm else self._read_cells(X, reset=True)
        codes = self._read_labels(y, rows.shape[0], self.classes_ if is_warm else None)
        if is_warm and isinstance(self.class_weight, str):
            warn(
                f"class_weight={self.class_weight!r} balances only this fit's rows. If warm_start"
                " adds trees on other data, give the weights as a dict."
            )
        balances_each_tree = bool(self.bootstrap) and self.class_weight == "balanced_subsample"
        class_weight = None if balances_each_tree else self.class_weight
        own_weights = as_sample_weight(sample_weight, len(codes))
        weights = row_weights(own_weights, class_weight, self.classes_, codes)
        sampling = Sampling(codes, len(self.classes_), weights)
        if self.bootstrap:
            n_draws = draw_count(self.max_samples, len(codes), own_weights, weights)
            draws = bootstrap(len(codes), n_draws, weights)
            sampling = Sampling(codes, len(self.classes_), None, draws, balances_each_tree)
        return self._training_set(rows, sampling, own_weights, weights)

    def _read_more_rows(self, X: MatrixLike) -> Rows:
        earlier, rows = self._coded(), self._read_cells(X, extend=True)
        if self._sort_categories(rows):
            self._keep_coded(_categories.recoded(earlier, self.categories_))
        return rows

    def _check_warm_start(self, data: TrainingRows, directions: Array | None) -> None:
        if not np.array_equal(self._directions, directions):  # type: ignore[arg-type]
            raise ValueError("monotonic_cst cannot change between fits with warm_start=True.")
        self._check_finite(data.X, allow_nan=True)
        if (draws := data.sampling.draws) is None or not (self.oob_score or self.oob_importances):
            return
        drawn = _out_of_bag.drawn_bits(draws, self._samples.seeds, self.n_jobs)
        if not _out_of_bag.grew_on(self._model(), self._as_trained_on(data), drawn, self.n_jobs):
            raise ValueError(
                "The earlier trees grew on other rows, weights or max_samples, so it is unknown"
                " which rows are out of their bags. Set oob_score and oob_importances to False,"
                " or fit anew with warm_start=False."
            )

    def _join(self, models: Sequence[BaseTrees], samples: Sequence[TreeSamples]) -> None:
        """Take the trees of these models for its own."""
        categories = _categories.united([model.categories_ for model in models])
        self._keep_coded(_categories.merged([model._coded() for model in models], categories))
        self._had_missing = np.any([model._had_missing for model in models], axis=0)
        self._samples = TreeSamples.joined(samples)

    def _as_trained_on(self, data: TrainingRows) -> Rows:
        """The training rows with their out-of-fold scores, which owe nothing to their labels."""
        X = self._with_scores(data.X)
        for feature, (column, _) in enumerate(self._scored, self.n_features_in_):
            if column in data.scores:
                X.to_array()[:, feature] = data.scores[column].by_row
        return X

    def _assess(self, data: TrainingRows) -> None:
        for name in _ASSESSMENTS:
            self.__dict__.pop(name, None)
        if (draws := data.sampling.draws) is None or not (self.oob_score or self.oob_importances):
            return
        X, codes, weights = self._as_trained_on(data), data.sampling.codes, data.sample_weight
        drawn = _out_of_bag.drawn_bits(draws, self._samples.seeds, self.n_jobs)
        if self.oob_importances:
            falls = _out_of_bag.permutation_importances(
                self._walker(), X, codes, weights, drawn, self._samples.seeds, self.n_jobs
            )
            self.oob_importances_ = self._by_column(falls)
        if self.oob_score:
            shares = _out_of_bag.shares(self._walker(), X, drawn, self.n_jobs)
            self.oob_decision_function_ = shares
            self.oob_score_ = _out_of_bag.score(shares, codes, weights, self.oob_score)

    def _variant(self, parameter: str, value: float | None, n_rows: int) -> Self:
        model = super()._variant(parameter, value, n_rows)
        if parameter == "n_estimators":
            model._keep(some_trees(self._trees, [0, model.n_estimators])[0])
            model._samples = self._samples.part(0, model.n_estimators)
        return model

    @blockwise
    def predict(self, X: MatrixLike) -> Array:
        """The class of highest mean probability."""
        codes = self._walk(Walker.classes, X)
        return decode_labels(self.classes_, codes)

    @blockwise
    def predict_proba(self, X: MatrixLike) -> Array:
        """The mean of the trees' class shares, in the order of `classes_`."""
        return self._walk(Walker.shares, X)

    def apply(self, X: MatrixLike) -> Array:
        """The leaf at which each row ends in each tree, of shape (n_samples, n_estimators)."""
        return self._walk(Walker.leaves, X)

    def decision_path(self, X: MatrixLike) -> tuple[Sparse, Array]:
        """A sparse matrix of the nodes that each row passes, and each tree's first column in it."""
        return self._paths(X)

    @property
    def estimator_(self) -> DecisionTreeClassifier:
        """An unfitted tree with the forest's parameters."""
        self._check_fitted()
        return self._member_class(**{name: getattr(self, name) for name in _TREE_PARAMETERS})

    @property
    def estimators_(self) -> tuple[DecisionTreeClassifier, ...]:
        """Each tree as an estimator of its own. Assign to this to drop trees or to add others."""
        self._check_fitted()
        if "estimators" not in self._derived:
            state = {name: vars(self)[name] for name in _TREE_STATE if name in vars(self)}
            members = [self.estimator_ for _ in range(len(self))]
            for at, trees in enumerate(some_trees(self._trees, range(len(self) + 1))):
                member, sample = members[at], self._samples.part(at, at + 1)
                member.__dict__.update(state, random_state=int(sample.seeds[0]))
                member.max_features_ = self._n_candidates
                member._keep(trees)
                member._derived["sample"] = sample
            self._derived["estimators"] = tuple(members)
        return self._derived["estimators"]

    @estimators_.setter
    def estimators_(self, members: Iterable[DecisionTreeClassifier]) -> None:
        members, own = list(members), _meaning(self)
        if not members or not all(
            isinstance(member, DecisionTreeClassifier) and _meaning(member) == own
            for member in members
        ):
            raise ValueError(
                "estimators_ takes one or more fitted fastclf trees with the forest's classes,"
                " columns, criterion and monotonic_cst."
            )
        samples = [
            member._derived.get("sample")
            or TreeSamples.of(np.array([draw_seed(member.random_state)]), None)
            for member in members
        ]
        self._join(members, samples)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, in ascending order and with their repeats."""
        return [self._samples.rows(tree) for tree in range(len(self))]

    def __len__(self) -> int:
        self._check_fitted()
        return len(self._samples.seeds)

    def __bool__(self) -> bool:
        return True

    def __getitem__(
        self, index: int | slice
    ) -> DecisionTreeClassifier | tuple[DecisionTreeClassifier, ...]:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[DecisionTreeClassifier]:
        return iter(self.estimators_)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_samples" in state:
            state["_samples"]["weighted"] = {}
        return state


def _meaning(model: BaseTrees) -> list[object]:
    """What the numbers in a model's trees stand for, but for the codes of categories."""
    model._check_fitted()
    arrays = [model.classes_, model._names, model._directions, model.is_categorical_, model._kinds]
    return [model._is_entropy, *(None if a is None else a.tolist() for a in arrays)]
