"""The gradient boosting estimator."""

from collections.abc import Mapping
from typing import ClassVar, Self

from fastclf._estimator import parameters as rules
from fastclf._estimator.base import fitting
from fastclf._estimator.categories import ColumnChoice
from fastclf._estimator.parameters import FLAG, NONE, fraction, instance, integer, one_of, real
from fastclf._estimator.tables import CATEGORICAL_FEATURES
from fastclf._trees.monotonic import Monotonic
from fastclf._typing import ClassWeight, MatrixLike, Seed, VectorLike
from fastclf.ensemble._boosting.constraints import MOST_IN_PATH, Interactions
from fastclf.ensemble._boosting.fitting import BoostingFit, FitData
from fastclf.ensemble._boosting.stopping import Scorer


class HistGradientBoostingClassifier(BoostingFit):
    """Gradient-boosted trees on binned columns, which minimise the log loss.

    It takes numbers, infinities, missing values, any number of categories and sparse matrices as
    they are.

    Parameters
    ----------
    loss : "log_loss", default="log_loss"
    learning_rate : float, default=0.1
        The factor on each leaf's Newton step.
    max_iter : int, default=100
        The most rounds. A round adds one tree for two classes, and otherwise one for each class.
    max_leaf_nodes : int or None, default=31
        The most leaves in a tree, which always takes the split of highest gain next.
    max_depth : int or None, default=None
        The most splits between the root and a leaf.
    min_samples_leaf : int, default=20
        The fewest rows in a leaf, not counting those of weight zero.
    l2_regularization : float, default=0.0
        Added to each leaf's hessian, which shrinks the values of small leaves.
    max_features : float, default=1.0
        The share of the features that each node draws.
    max_bins : int, default=255
        The most bins of a numeric column, up to 255. Missing values have one more.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns of categories: names, positions or a mask. By default, those that hold text or
        have a categorical type.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        1 where the probability of the second class may only rise with a feature, -1 where it may
        only fall, and 0 elsewhere. A dict is keyed by column names. For two classes.
    interaction_cst : "pairwise", "no_interactions", sequence of sets or None, default=None
        Groups of column positions. A branch uses columns of one group only; those in no group
        form one of their own.
    warm_start : bool, default=False
        Keep the trees of the last fit, and add rounds up to `max_iter`.
    early_stopping : "auto" or bool, default="auto"
        "auto" stops early if there are over 10,000 rows, or if `fit` is given `X_val`.
    scoring : str, callable or None, default="loss"
        What early stopping watches: the loss, a scorer or its name, or None for accuracy.
    validation_fraction : float, int or None, default=0.1
        The share or number of rows held out for early stopping. None watches the training rows.
    n_iter_no_change : int, default=10
        Stop when none of this many last rounds has beaten the one before them by over `tol`.
    tol : float, default=1e-7
    verbose : int, default=0
        Show a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the choice of validation rows and the draws of `max_features`.
    class_weight : dict, "balanced" or None, default=None
        A factor for the weights of each class.
    n_jobs : int or None, default=None
        Threads; None means all cores. The model does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    n_features_in_, n_iter_, n_trees_per_iteration_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X had column names.
    is_categorical_ : ndarray of shape (n_features,)
    categories_ : list
        For each categorical column the values that the trees tell apart; None for the others.
    do_early_stopping_ : bool
    train_score_, validation_score_ : ndarray of shape (n_iter_ + 1,)
        The score at the start and after each round; for the loss, its negative. Empty without
        early stopping.
    feature_importances_ : ndarray of shape (n_features,)
    expected_value_ : float or ndarray of shape (n_classes,)
        Where `shap_values` start from.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastclf import HistGradientBoostingClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> HistGradientBoostingClassifier().fit(X, y).predict(X[:2])
    array([0, 0])
    """

    _rules: ClassVar = {
        "loss": one_of("log_loss"),
        "learning_rate": real(0, ends="(]"),
        "max_iter": integer(1),
        "max_leaf_nodes": NONE | integer(2),
        "max_depth": NONE | integer(1),
        "min_samples_leaf": integer(1),
        "l2_regularization": real(0),
        "max_features": fraction(),
        "max_bins": integer(2, 255),
        "categorical_features": CATEGORICAL_FEATURES,
        "monotonic_cst": NONE | rules.ARRAY_LIKE | instance(Mapping, "a dict"),
        "interaction_cst": NONE | one_of(*MOST_IN_PATH) | instance((list, tuple), "a list"),
        "warm_start": FLAG,
        "early_stopping": one_of("auto") | FLAG,
        "scoring": NONE | instance(str, "a name") | rules.CALLABLE,
        "validation_fraction": NONE | integer(1) | fraction("()"),
        "n_iter_no_change": integer(1),
        "tol": real(0),
        "verbose": rules.VERBOSE,
        "random_state": rules.RANDOM_STATE,
        "class_weight": rules.CLASS_WEIGHT,
        "n_jobs": rules.N_JOBS,
    }

    def __init__(
        self,
        loss: str = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: ColumnChoice = "from_dtype",
        monotonic_cst: Monotonic = None,
        interaction_cst: Interactions = None,
        warm_start: bool = False,
        early_stopping: str | bool = "auto",
        scoring: str | Scorer | None = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Seed = None,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.max_leaf_nodes = max_leaf_nodes
        self.max_depth = max_depth
        self.min_samples_leaf = min_samples_leaf
        self.l2_regularization = l2_regularization
        self.max_features = max_features
        self.max_bins = max_bins
        self.categorical_features = categorical_features
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    @fitting
    def fit(
        self,
        X: MatrixLike,
        y: VectorLike,
        sample_weight: VectorLike | None = None,
        *,
        X_val: MatrixLike | None = None,
        y_val: VectorLike | None = None,
        sample_weight_val: VectorLike | None = None,
    ) -> Self:
        """Grow the trees. Rows of weight zero are left out.

        With `X_val` and `y_val`, early stopping watches those rows, and none are held out of X.
        """
        self._fit(FitData(X, y, sample_weight, X_val, y_val, sample_weight_val))
        self._forget_categories()
        return self
