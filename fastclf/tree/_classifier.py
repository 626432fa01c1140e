"""The decision tree estimator."""

from typing import ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from fastclf._compute import Array
from fastclf._estimator.base import fitting
from fastclf._estimator.categories import ColumnChoice
from fastclf._estimator.labels import decode_labels
from fastclf._estimator.lazy import blockwise
from fastclf._estimator.parameters import draw_seed, integer, one_of
from fastclf._estimator.state import State, expect
from fastclf._estimator.weights import as_sample_weight, row_weights
from fastclf._trees.walker import Walker
from fastclf._typing import ClassWeight, MatrixLike, Seed, Sparse, VectorLike
from fastclf.tree._base import BaseTrees, TrainingRows
from fastclf.tree._nodes import Nodes
from fastclf.tree._prune import pruning_path
from fastclf.tree._sampling import Sampling
from fastclf.tree._structure import Tree


class DecisionTreeClassifier(BaseTrees):
    """A classification tree, grown by exact search over every cut.

    It takes numbers, categories, missing values and sparse matrices as they are, and compares
    values in the precision they come in.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        How splits are scored. "log_loss" is another name for "entropy". "gain_ratio" is C4.5's
        rule: among the features of at least average information gain, take the one that gains
        most per bit of the split's own entropy.
    splitter : {"best", "random"}, default="best"
        Whether each feature offers its best cut or a random one.
    max_depth : int, default=None
        The most splits between the root and a leaf.
    min_samples_split : int or float, default=2
        The fewest rows in a node that may be split; a float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf; a float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the total weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        How many features each node draws. It draws more if all of them are constant.
    random_state : int, RandomState or None, default=None
        Seeds the draws of features, whose order also settles ties.
    max_leaf_nodes : int, default=None
        Keep this many leaves, always taking the split of highest gain next.
    min_impurity_decrease : float, default=0.0
        The least gain of a split, weighted by the node's share of the total weight.
    class_weight : dict or "balanced", default=None
        A factor for the weights of each class.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning; see `cost_complexity_pruning_path`.
    monotonic_cst : array-like of shape (n_features,), default=None
        1 where the probability of the second class may only rise with a feature, -1 where it
        may only fall, and 0 elsewhere. For two classes.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns to split by subsets: names, positions or a mask. By default, those that hold
        text or have a categorical type.
    purity_threshold : float, default=1.0
        A node in which one class has at least this share of the weight is a leaf.
    n_jobs : int, default=None
        Threads; None means all cores. The tree does not depend on it.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_classes_, n_outputs_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    is_categorical_ : ndarray of shape (n_features,)
    categories_ : list
        The values of each categorical column, and None for the others.
    max_features_ : int
    feature_importances_ : ndarray of shape (n_features,)
    tree_ : Tree
        The nodes, in scikit-learn's arrays.

    Examples
    --------
    >>> from fastclf import DecisionTreeClassifier
    >>> DecisionTreeClassifier().fit([[0], [1], [5]], ["low", "low", "high"]).predict([[4]])
    array(['high'], dtype='<U4')
    """

    _rules: ClassVar = {**BaseTrees._rules, "splitter": one_of("best", "random")}
    _state = State(max_features_=integer(1))
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Seed = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: VectorLike | None = None,
        categorical_features: ColumnChoice = "from_dtype",
        purity_threshold: float = 1.0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.criterion = criterion
        self.splitter = splitter
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.max_features = max_features
        self.random_state = random_state
        self.max_leaf_nodes = max_leaf_nodes
        self.min_impurity_decrease = min_impurity_decrease
        self.class_weight = class_weight
        self.ccp_alpha = ccp_alpha
        self.monotonic_cst = monotonic_cst
        self.categorical_features = categorical_features
        self.purity_threshold = purity_threshold
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(
        self,
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        check_input: bool = True,
    ) -> Self:
        """Grow the tree. Rows of weight zero are left out; input is checked in any case."""
        self._fit(X, y, sample_weight)
        return self

    def _fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None) -> TrainingRows:
        self._forget_fit()
        rows = self._read_cells(X, reset=True)
        codes = self._read_labels(y, rows.shape[0])
        own_weights = as_sample_weight(sample_weight, len(codes))
        weights = row_weights(own_weights, self.class_weight, self.classes_, codes)
        sampling = Sampling(codes, len(self.classes_), weights)
        data = self._training_set(rows, sampling, own_weights, weights)
        settings = self._settings(data, is_random=self.splitter == "random")
        self._grow(data, settings, np.array([draw_seed(self.random_state)]))
        self.max_features_ = self._n_candidates
        return data

    @blockwise
    def predict(self, X: MatrixLike, check_input: bool = True) -> Array:
        """The heaviest class in each row's leaf."""
        codes = self._walk(Walker.classes, X)
        return decode_labels(self.classes_, codes)

    @blockwise
    def predict_proba(self, X: MatrixLike, check_input: bool = True) -> Array:
        """The share of each class in each row's leaf, in the order of `classes_`."""
        return self._walk(Walker.shares, X)

    def apply(self, X: MatrixLike, check_input: bool = True) -> Array:
        """The node of `tree_` at which each row ends."""
        return self._walk(Walker.leaves, X).ravel()

    def decision_path(self, X: MatrixLike, check_input: bool = True) -> Sparse:
        """A sparse matrix with a one for each row and each node that it passes."""
        return self._paths(X)[0]

    def cost_complexity_pruning_path(
        self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None
    ) -> Bunch:
        """The `ccp_alphas` at which the tree shrinks, and the `impurities` of its leaves then."""
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = pruning_path(Nodes(whole._model()))
        return Bunch(ccp_alphas=alphas, impurities=impurities)

    @property
    def tree_(self) -> Tree:
        """The nodes, in scikit-learn's arrays."""
        self._check_fitted()
        if "tree" not in self._derived:
            self._derived["tree"] = Tree(self)
        return self._derived["tree"]

    def get_depth(self) -> int:
        """The most splits between the root and a leaf."""
        return int(Nodes(self._model()).depths.max())

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return len(self._model().trees.leaf_rows)

    def _check_invariants(self) -> None:
        super()._check_invariants()
        expect(len(self._trees.sizes) == 1, "there is one tree")
