"""The random forest estimator."""

from collections.abc import Callable

from fastclf._compute import Array
from fastclf._estimator.categories import ColumnChoice
from fastclf._typing import ClassWeight, Seed, VectorLike
from fastclf.ensemble._forest import BaseForest
from fastclf.tree import DecisionTreeClassifier


class RandomForestClassifier(BaseForest):
    """A forest of exact classification trees, each grown on a bootstrap sample (Breiman 2001).

    It takes numbers, categories, missing values and sparse matrices as they are.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss", "gain_ratio"}, default="gini"
        How splits are scored. "log_loss" is another name for "entropy", and "gain_ratio" is
        C4.5's rule.
    max_depth : int, default=None
        The most splits between a root and a leaf.
    min_samples_split : int or float, default=2
        The fewest distinct rows in a node that may be split; a float is a share of all rows.
    min_samples_leaf : int or float, default=1
        The fewest distinct rows in a leaf; a float is a share of all rows.
    min_weight_fraction_leaf : float, default=0.0
        The least share of its tree's weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        How many of its tree's features each node draws. It draws more if all are constant.
    max_leaf_nodes : int, default=None
        Keep this many leaves in each tree, always taking the split of highest gain next.
    min_impurity_decrease : float, default=0.0
        The least gain of a split, weighted by the node's share of its tree's weight.
    bootstrap : bool, default=True
        Whether each tree draws its rows with replacement, in proportion to their weights.
        Otherwise every tree takes all rows.
    oob_score : bool or callable, default=False
        Score each row by the trees that did not draw it: by accuracy, or by a function of the
        true and the predicted positions in `classes_`. Needs `bootstrap`.
    n_jobs : int, default=None
        Threads; None means all cores. The forest does not depend on it.
    random_state : int, RandomState or None, default=None
        Seeds every random draw.
    verbose : int, default=0
        Show a progress bar.
    warm_start : bool, default=False
        Keep the trees of the last fit, and add to them.
    class_weight : dict, "balanced" or "balanced_subsample", default=None
        A factor for the weights of each class. "balanced_subsample" balances each tree's sample.
    ccp_alpha : float, default=0.0
        The price of a leaf in the cost-complexity pruning of each tree.
    max_samples : int or float, default=None
        The draws for each tree; a float is a multiple of the total weight. By default, one for
        each row, where whole `sample_weight`s of mean up to 5 count as that many rows.
    monotonic_cst : array-like of shape (n_features,), default=None
        1 where the probability of the second class may only rise with a feature, -1 where it
        may only fall, and 0 elsewhere. For two classes.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns to split by subsets: names, positions or a mask. By default, those that hold
        text or have a categorical type.
    purity_threshold : float, default=1.0
        A node in which one class has at least this share of the weight is a leaf.
    max_features_per_tree : int, float, {"sqrt", "log2"} or None, default=None
        Confine each tree to a random subset of this many features (Ho 1998).
    oob_importances : bool, default=False
        Measure `oob_importances_`. Needs `bootstrap`.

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
        Over the rows that some tree left out, by their `sample_weight`.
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

    _member_class = DecisionTreeClassifier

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
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: ClassWeight = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: VectorLike | None = None,
        categorical_features: ColumnChoice = "from_dtype",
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
