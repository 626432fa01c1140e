"""The estimator of extremely randomised trees."""

from collections.abc import Callable

from fastclf._compute import Array
from fastclf._estimator.categories import ColumnChoice
from fastclf._typing import ClassWeight, Seed, VectorLike
from fastclf.ensemble._forest import BaseForest
from fastclf.ensemble._random_forest import RandomForestClassifier
from fastclf.tree import ExtraTreeClassifier
from fastclf.tree._docstrings import documented_as


@documented_as(RandomForestClassifier)
class ExtraTreesClassifier(BaseForest):
    """A forest whose nodes try one random cut for each feature (Geurts, Ernst and Wehenkel 2006).

    It takes numbers, categories, missing values and sparse matrices as they are.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from fastclf import ExtraTreesClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> ExtraTreesClassifier(random_state=0).fit(X, y).predict(X[:2])
    array([0, 0])
    """

    _member_class = ExtraTreeClassifier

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
        bootstrap: bool = False,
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
