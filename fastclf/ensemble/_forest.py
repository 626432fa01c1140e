"""The random forest estimator."""

import inspect
import warnings
from collections.abc import Callable, Iterable
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from fastclf._compute import Array
from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.features import MAX_LENGTH
from fastclf._estimator.parameters import FLAG, NONE, draw_seed, integer, one_of, real
from fastclf._estimator.state import expect, expect_array
from fastclf._estimator.weights import row_weights
from fastclf.ensemble import _out_of_bag
from fastclf.tree import DecisionTreeClassifier
from fastclf.tree._bags import Bootstrap, Training, bootstrap
from fastclf.tree._base import FEATURE_COUNT, BaseTrees
from fastclf.tree._predict import Predictor
from fastclf.tree._trees import joined, some_trees

_MOST_TREES = 10**7
_TREE_PARAMETERS = tuple(
    name
    for name in inspect.signature(DecisionTreeClassifier).parameters
    if name not in ("splitter", "class_weight", "verbose")
)
_TREE_STATE = (
    *("classes_", "n_classes_", "n_outputs_", "n_features_in_", "is_categorical_", "categories_"),
    *("_is_entropy", "_directions", "_had_missing", "_n_candidates"),
)
_ASSESSMENTS = ("oob_score_", "oob_decision_function_", "oob_importances_")


class RandomForestClassifier(BaseTrees):
    """A forest of exact classification trees, each grown on a bootstrap sample (Breiman 2001).

    It takes numbers, categories, missing values and sparse matrices as they are.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As in `DecisionTreeClassifier`.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        How many of its tree's features each node draws.
    max_leaf_nodes, min_impurity_decrease
        As in `DecisionTreeClassifier`.
    bootstrap : bool, default=True
        Whether each tree draws its rows with replacement, with chances in proportion to their
        weights. Otherwise every tree takes all rows.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by accuracy, or by a function of the
        true and the predicted positions in `classes_`.
    n_jobs : int, default=None
        Threads; None means all cores. The forest does not depend on it.
    random_state : int, RandomState or None, default=None
        Seeds the draws of rows and features.
    verbose : int, default=0
        Show a progress bar.
    warm_start : bool, default=False
        Keep the trees of the last fit, and add to them.
    class_weight : dict, "balanced" or "balanced_subsample", default=None
        A factor for the weights of each class. "balanced_subsample" balances each tree's sample.
    ccp_alpha, monotonic_cst, categorical_features, purity_threshold
        As in `DecisionTreeClassifier`.
    max_samples : int or float, default=None
        The draws for each tree; a float is a multiple of the total weight. By default, as many
        as there are rows.
    max_features_per_tree : int, float, {"sqrt", "log2"} or None, default=None
        Confine each tree to a random subset of this many features (Ho 1998).
    oob_importances : bool, default=False
        Measure `oob_importances_`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_classes_, n_outputs_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    is_categorical_ : ndarray of shape (n_features,)
    categories_ : list
        The values of each categorical column, and None for the others.
    estimator_ : DecisionTreeClassifier
    estimators_ : tuple of DecisionTreeClassifier
    estimators_samples_ : list of ndarray
    feature_importances_ : ndarray of shape (n_features,)
    oob_score_ : float
        Over the rows that some tree left out.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        All zero for a row that every tree drew.
    oob_importances_ : ndarray of shape (n_features,)
        How far a tree's accuracy on its out-of-bag rows falls when a feature is shuffled among
        them, averaged over the trees.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastclf import RandomForestClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict(X[:2])
    array([0, 0])
    """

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
    _sweep_parameters = ("n_estimators", *BaseTrees._sweep_parameters)
    _seeds: Array

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[Array, Array], float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "from_dtype",
        purity_threshold: float = 1.0,
        max_features_per_tree: float | str | None = None,
        oob_importances: bool = False,
    ) -> None:
        self.n_estimators = n_estimators
        self.criterion = criterion
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.warm_start = warm_start
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.max_samples = max_samples
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.purity_threshold = purity_threshold
        self.max_features_per_tree = max_features_per_tree
        self.oob_importances = oob_importances

    @fitting
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees: on all cores, or on the cluster chosen by `joblib.parallel_config`."""
        self._assess(*self._fit(X, y, sample_weight))
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Training]:
        self._check_options()
        earlier = self._model() if self.warm_start and "n_features_in_" in vars(self) else None
        n_kept = 0 if earlier is None else len(self._seeds)
        if self.n_estimators < n_kept:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to"
                f" len(estimators_)={n_kept} when warm_start==True."
            )
        if earlier is None:
            self._forget_fit()
        X = self._read_rows(X, reset=earlier is None, extend=earlier is not None)
        codes = self._read_labels(y, X.shape[0], None if earlier is None else self.classes_)
        training = self._training(codes, sample_weight, earlier is not None)
        settings = self._settings(len(codes), per_tree=self.max_features_per_tree)
        if earlier is not None and not np.array_equal(earlier.directions, settings.directions):  # type: ignore[arg-type]
            raise ValueError("monotonic_cst cannot change between fits with warm_start=True.")
        if self.n_estimators == n_kept:
            self._check_finite(X, allow_nan=True)
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=4)
            return X, training
        sequence = np.random.SeedSequence(draw_seed(self.random_state))
        seeds = sequence.generate_state(int(self.n_estimators))[n_kept:].astype(np.int64)
        trees = self._grow(X, training, settings, seeds)
        self._keep(trees if earlier is None else joined([earlier.trees, trees]))
        self._seeds = seeds if earlier is None else np.concatenate([self._seeds, seeds])
        return X, training

    def _check_options(self) -> None:
        if self.bootstrap:
            return
        if self.max_samples is not None:
            raise ValueError(
                "`max_samples` cannot be set if `bootstrap=False`; leave it as None, or bootstrap."
            )
        if self.oob_score or self.oob_importances:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")

    def _training(self, codes: Array, sample_weight: Any, is_warm: bool) -> Training:
        class_weight, n_rows = self.class_weight, len(codes)
        if is_warm and isinstance(class_weight, str):
            warnings.warn(
                f"class_weight={class_weight!r} balances only this fit's rows. If warm_start adds"
                " trees on other data, give the weights as a dict.",
                stacklevel=5,
            )
        balances_each_tree = bool(self.bootstrap) and class_weight == "balanced_subsample"
        class_weight = None if balances_each_tree else class_weight
        weights = row_weights(sample_weight, class_weight, self.classes_, codes)
        self._n_rows, self._n_draws, self._draw_weights = n_rows, 0, None
        if not self.bootstrap:
            return Training(codes, len(self.classes_), weights)
        self._n_draws = self._draw_count(n_rows, weights)
        self._draw_weights = None if weights is None else weights.copy()
        return Training(codes, len(self.classes_), None, self._draws(), balances_each_tree)

    def _draw_count(self, n_rows: int, weights: Array | None) -> int:
        if self.max_samples is None:
            return n_rows
        total = n_rows if weights is None else float(weights.sum())
        is_count = isinstance(self.max_samples, Integral)
        count = self.max_samples if is_count else max(self.max_samples * total, 1)
        if count > MAX_LENGTH:
            raise ValueError(
                f"max_samples={self.max_samples} asks for {count:g} draws per tree, over the limit"
                f" of {MAX_LENGTH:,}; give a smaller integer."
            )
        if not is_count and count < max(10, n_rows ** (1 / 3)):
            warnings.warn(
                f"max_samples={self.max_samples} of a total weight of {total:g} is a low number"
                f" ({int(count)}) of bootstrap samples; give max_samples as an integer.",
                stacklevel=6,
            )
        return int(count)

    def _draws(self) -> Bootstrap:
        return bootstrap(self._n_rows, self._n_draws, self._draw_weights)

    def _assess(self, X: Any, training: Training) -> None:
        for name in _ASSESSMENTS:
            self.__dict__.pop(name, None)
        if training.draws is None or not (self.oob_score or self.oob_importances):
            return
        drawn = _out_of_bag.drawn_bits(training.draws, self._seeds, self.n_jobs)
        if self.oob_importances:
            self.oob_importances_ = _out_of_bag.permutation_importances(
                self._predictor(), X, training.codes, drawn, self._seeds, self.n_jobs
            )
        if not self.oob_score:
            return
        shares = _out_of_bag.shares(self._predictor(), X, drawn, self.n_jobs)
        is_scored = shares.any(axis=1)
        truth, guess = training.codes[is_scored], shares.argmax(axis=1)[is_scored]
        if len(truth) < len(shares):
            warnings.warn(
                f"Some inputs do not have OOB scores: every tree drew {len(shares) - len(truth)}"
                f" of the {len(shares)} rows, which oob_score_ leaves out. Grow more trees.",
                stacklevel=4,
            )
        self.oob_decision_function_, self.oob_score_ = shares, np.nan
        if len(truth):
            score = self.oob_score
            self.oob_score_ = (
                score(truth, guess) if callable(score) else float(np.mean(truth == guess))
            )

    def _variant(self, parameter: str, value: Any, n_rows: int) -> Self:
        model = super()._variant(parameter, value, n_rows)
        if parameter == "n_estimators":
            model._keep(some_trees(self._model().trees, [0, value])[0])
            model._seeds = self._seeds[:value]
        return model

    def predict(self, X: Any) -> Array:
        """The class of highest mean probability."""
        return self._predict(X)

    def predict_proba(self, X: Any) -> Array:
        """The mean of the trees' class shares, in the order of `classes_`."""
        return self._walk(Predictor.shares, X)

    def apply(self, X: Any) -> Array:
        """The leaf at which each row ends in each tree, of shape (n_samples, n_estimators)."""
        return self._walk(Predictor.leaves, X)

    def decision_path(self, X: Any) -> tuple[Any, Array]:
        """A sparse matrix of the nodes that each row passes, and each tree's first column in it."""
        return self._paths(X)

    @property
    def estimator_(self) -> DecisionTreeClassifier:
        """An unfitted tree with the forest's parameters."""
        self._check_fitted()
        return DecisionTreeClassifier(**{name: getattr(self, name) for name in _TREE_PARAMETERS})

    @property
    def estimators_(self) -> tuple[DecisionTreeClassifier, ...]:
        """Each tree as an estimator of its own. Assign to this to drop trees or to add others."""
        trees = self._model().trees
        if "estimators" not in self._derived:
            names = (*_TREE_STATE, "feature_names_in_")
            state = {name: vars(self)[name] for name in names if name in vars(self)}
            members = [self.estimator_ for _ in self._seeds]
            parts = some_trees(trees, range(len(members) + 1))
            for member, part, seed in zip(members, parts, self._seeds.tolist(), strict=True):
                member.__dict__.update(state, random_state=seed, max_features_=self._n_candidates)
                member._keep(part)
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
                " columns, categories, criterion and monotonic_cst."
            )
        self._keep(joined([member._model().trees for member in members]))
        self._seeds = np.array([draw_seed(member.random_state) for member in members])

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows that each tree drew, in ascending order and with their repeats."""
        self._check_fitted()
        rows = np.arange(self._n_rows, dtype=np.int32)
        if not self._n_draws:
            return [rows.copy() for _ in self._seeds]
        draws = self._draws()
        return [np.repeat(rows, draws.counts(seed)) for seed in self._seeds.tolist()]

    def __len__(self) -> int:
        self._check_fitted()
        return len(self._seeds)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Any:
        return iter(self.estimators_)

    def _check_state(self) -> None:
        super()._check_state()
        expect_array(self._seeds, "the seeds", (len(self._trees["sizes"]),), np.int64)
        for count, least in ((self._n_rows, 1), (self._n_draws, 0)):
            expect(type(count) is int and least <= count <= MAX_LENGTH, "the sample has a size")
        if self._draw_weights is not None:
            weights = expect_array(self._draw_weights, "the weights", (self._n_rows,))
            is_usable = weights.min() >= 0 and 0 < np.cumsum(weights)[-1] < np.inf
            expect(is_usable, "the weights give each row a chance")


def _meaning(model: BaseTrees) -> list[Any]:
    """What the numbers in a model's trees stand for."""
    model._check_fitted()
    names = vars(model).get("feature_names_in_")
    arrays = [model.classes_, names, model._directions, *model.categories_]
    return [model._is_entropy, *(None if array is None else array.tolist() for array in arrays)]
