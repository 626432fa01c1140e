"""The extremely randomised tree estimator."""

from fastclf._estimator.categories import ColumnChoice
from fastclf._typing import ClassWeight, Seed, VectorLike
from fastclf.tree._classifier import DecisionTreeClassifier
from fastclf.tree._docstrings import documented_as


@documented_as(DecisionTreeClassifier)
class ExtraTreeClassifier(DecisionTreeClassifier):
    """A tree whose nodes take the best of one random cut for each of a few random features.

    It is meant for ensembles, such as `ExtraTreesClassifier` (Geurts, Ernst and Wehenkel 2006).

    Examples
    --------
    >>> from fastclf import ExtraTreeClassifier
    >>> ExtraTreeClassifier().fit([[0], [1], [5]], ["low", "low", "high"]).predict([[6]])
    array(['high'], dtype='<U4')
    """

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "random",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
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
