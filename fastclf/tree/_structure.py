"""One tree in the arrays that scikit-learn's `tree_` has."""

from typing import TYPE_CHECKING

import numpy as np

from fastclf._compute import Array
from fastclf._typing import MatrixLike, Sparse
from fastclf.tree._nodes import Nodes

if TYPE_CHECKING:
    from fastclf.tree._classifier import DecisionTreeClassifier

NO_CHILD = -1


class Tree:
    """A fitted tree, node by node in preorder; the root is node 0. The arrays are read-only.

    Attributes
    ----------
    node_count, n_leaves, max_depth, n_features, n_outputs, max_n_classes : int
    n_classes : ndarray of shape (1,)
    children_left, children_right : ndarray of shape (node_count,)
        -1 for a leaf.
    feature : ndarray of shape (node_count,)
        -2 for a leaf.
    threshold : ndarray of shape (node_count,)
        Values up to it go left. -2 for a leaf, NaN for a split on categories, and infinite for
        one that only tells missing values from the others.
    missing_go_to_left : ndarray of shape (node_count,)
    is_categorical : ndarray of shape (node_count,)
        Whether the node splits on categories; see `left_categories`.
    value : ndarray of shape (node_count, 1, n_classes)
        The share of each class in the node's weight.
    impurity, n_node_samples, weighted_n_node_samples : ndarray of shape (node_count,)
    """

    def __init__(self, estimator: "DecisionTreeClassifier") -> None:
        # A copy outlives the estimator's next fit. The methods here take columns by position.
        self._estimator = estimator._shallow_copy()
        self._estimator.__dict__.pop("feature_names_in_", None)
        model = estimator._model()
        nodes = Nodes(model)
        trees, splits = nodes.trees, nodes.splits
        self.node_count, self.n_leaves = len(nodes.ends), len(trees.leaf_rows)
        self.max_depth, self.n_features = int(nodes.depths.max()), estimator.n_features_in_
        self.n_outputs, self.max_n_classes = 1, model.n_classes
        self.n_classes = np.array([model.n_classes])

        def by_node(by_split: Array | int, for_leaves: float, dtype: type) -> Array:
            array: Array = np.full(self.node_count, for_leaves, dtype)
            array[splits] = by_split
            return array

        self.children_left = by_node(splits + 1, NO_CHILD, np.intp)
        self.children_right = by_node(nodes.right_children, NO_CHILD, np.intp)
        n_listed = by_node(trees.n_listed if len(trees.n_listed) else 0, 0, np.intp)
        self._cuts = by_node(trees.threshold, -2, float)
        self._scored = trees.feature - self.n_features  # negative unless a node cuts scores
        self.feature = trees.feature.astype(np.intp)
        self.is_categorical = (n_listed > 0) | (self._scored >= 0)
        self.threshold = np.where(self.is_categorical, np.nan, self._cuts)
        self.missing_go_to_left = by_node(trees.missing_left, 0, np.uint8)
        for number, (column, scores) in enumerate(estimator._scored):
            own = self._scored == number
            self.feature[own], self.missing_go_to_left[own] = column, scores[-1] <= self._cuts[own]
        self.impurity, self.weighted_n_node_samples = nodes.impurities, nodes.weights
        self.n_node_samples = nodes.rows
        self.value = nodes.class_shares()[:, None, :]
        self._depths = nodes.depths
        self._listed, self._listed_bounds = trees.listed.copy(), np.append(0, np.cumsum(n_listed))
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False  # writing could not change the predictions

    def apply(self, X: MatrixLike) -> Array:
        """The node at which each row of an array ends."""
        return self._estimator.apply(X)

    def predict(self, X: MatrixLike) -> Array:
        """The class shares in each row's leaf."""
        return self.value[self.apply(X), 0]

    def decision_path(self, X: MatrixLike) -> Sparse:
        """A sparse matrix with a one for each row and each node that it passes."""
        return self._estimator.decision_path(X)

    def compute_node_depths(self) -> Array:
        """The depth of each node, counting the root as 1."""
        return self._depths + 1

    def left_categories(self, node: int) -> Array | None:
        """The values in `categories_` that go left; None unless the node splits on categories.

        All others go right. Missing values, and categories that the fit never saw, follow
        `missing_go_to_left`.
        """
        node = range(self.node_count)[node]
        if not self.is_categorical[node]:
            return None
        known = self._estimator.categories_[self.feature[node]]
        if (number := self._scored[node]) >= 0:
            return known[self._estimator._scored[number].scores[:-1] <= self._cuts[node]]
        is_listed = np.zeros(len(known), bool)
        is_listed[self._listed[self._listed_bounds[node] : self._listed_bounds[node + 1]]] = True
        return known[is_listed != self.missing_go_to_left[node]]
