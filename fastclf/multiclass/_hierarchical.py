"""One member per inner node of a tree of classes."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator

from fastclf._compute import Array
from fastclf._estimator.base import fitting
from fastclf._estimator.indexing import Data
from fastclf._estimator.labels import decode_labels
from fastclf._estimator.lazy import blockwise
from fastclf._estimator.parameters import NONE, Rule, instance
from fastclf._estimator.state import DATA, Integers, ListOf, State, expect
from fastclf._typing import Label
from fastclf.multiclass._members import AmongClasses, count_rows
from fastclf.multiclass._wrapper import Wrapper

Hierarchy: TypeAlias = Mapping[Any, Iterable[Label]]


class _Fork(NamedTuple):
    node: Label
    children: list[Label]  # those that lead to a class
    routes: Array  # two rows: the codes of the classes below, and the child that leads to each


def _with_root(hierarchy: Hierarchy) -> dict[Label, list[Label]]:
    """Each node's children, parents first, under the node None that holds all parentless ones."""
    tree: dict[Label, list[Label]] = {}
    parents: dict[Label, Label] = {}
    for node, children in hierarchy.items():
        is_list = isinstance(children, Iterable) and not isinstance(children, str | Mapping)
        if node is None or not is_list:
            raise ValueError(
                f"hierarchy must map each named node to a list of its children, but has {node!r}:"
                f" {children!r}. A child that has children of its own gets its own entry."
            )
        tree[node] = sorted(children, key=repr) if isinstance(children, set) else list(children)
        for child in tree[node]:
            if child is None or not isinstance(child, Hashable):
                raise ValueError(
                    f"hierarchy lists {child!r} under {node!r}; a child is the name of a node or"
                    " a class."
                )
            if child in parents:
                raise ValueError(
                    f"hierarchy lists {child!r} under {parents[child]!r} and again under {node!r};"
                    " give it one parent."
                )
            parents[child] = node
    tree[None] = [node for node in hierarchy if node not in parents]
    order: list[Label] = [None]
    for node in order:
        order.extend(child for child in tree[node] if child in tree)
    if len(order) < len(tree):
        cut_off = sorted(tree.keys() - set(order), key=repr)
        raise ValueError(
            f"hierarchy has a cycle among {cut_off[:10]}; no node may be below itself."
        )
    return {node: tree[node] for node in order}


def _forks(tree: dict[Label, list[Label]], classes: list[Label], totals: Array) -> list[_Fork]:
    """The nodes that have a choice to make, parents first. Weightless classes are left out."""
    if inner := [label for label in classes if label in tree]:
        raise ValueError(
            f"y holds {inner[:10]}, which hierarchy gives children. Classes must be leaves: add"
            " a leaf such as 'other' for those rows."
        )
    listed = {child for children in tree.values() for child in children}
    if unlisted := [label for label in classes if label not in listed]:
        raise ValueError(f"y holds {unlisted[:10]}, which hierarchy lacks; list every class.")
    below = {label: [code] for code, label in enumerate(classes) if totals[code] > 0}
    if len(below) < min(len(classes), 2):
        raise ValueError("sample_weight leaves only one class; give weight to rows of two.")
    forks = []
    for node in reversed(tree):
        children = [child for child in tree[node] if below.get(child)]
        routes = sorted((code, at) for at, child in enumerate(children) for code in below[child])
        below[node] = [code for code, _ in routes]
        if len(children) > 1:
            forks.append(_Fork(node, children, np.array(routes, np.int64).T.copy()))
    return forks[::-1]


class HierarchicalClassifier(Wrapper):
    """Fit a model at each fork of a tree of classes, and multiply probabilities down each path.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
        Cloned for each fork, and fitted on the rows of the classes below it.
    hierarchy : dict, optional
        The children of each inner node, as in ``{"mammal": ["cat", "dog"], "bird": ["owl",
        "tit"]}``. Every class is a leaf; leaves that y lacks are dropped. Nodes without a
        parent hang from an unnamed root, as all classes do by default.
    n_jobs : int, optional
        How many members are fitted at once; by default one per core, each on one thread.
    verbose : int, default=0
        Show a progress bar.

    Attributes
    ----------
    estimators_ : list of estimators
        One per fork, parents first.
    nodes_ : list
        The name of each fork; None for the unnamed root.
    children_ : list of lists
        The children of each fork, which its member knows as 0, 1, ...
    classes_ : ndarray of shape (n_classes,)
    n_classes_ : int
    pairwise_indices_ : list of ndarray, or None
        Each member's training rows, if X is a precomputed kernel or distance matrix.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if X had names.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        **Wrapper._rules,
        "hierarchy": NONE | instance(Mapping, "a dict of each node's children"),
    }
    _state = State(
        nodes_=ListOf(DATA, "members"),
        children_=ListOf(ListOf(DATA), "members"),
        _routes=ListOf(Integers(2, None, most="classes - 1"), "members"),
    )

    def __init__(
        self,
        estimator: BaseEstimator,
        hierarchy: Hierarchy | None = None,
        *,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        super().__init__(estimator, n_jobs=n_jobs, verbose=verbose)
        self.hierarchy = hierarchy

    @fitting
    def fit(self, X: Data, y: Data, **fit_params: Data) -> Self:
        """Fit the members, passing each its rows of `fit_params`, such as `sample_weight`."""
        if not hasattr(self.estimator, "predict_proba"):
            raise ValueError(
                f"HierarchicalClassifier multiplies probabilities, but {self.estimator!r} has no"
                " predict_proba; wrap it in sklearn.calibration.CalibratedClassifierCV."
            )
        X, codes = self._start_fit(X, y)
        classes = self.classes_.tolist()
        flat: dict[Label, list[Label]] = {None: classes}
        tree = flat if self.hierarchy is None else _with_root(self.hierarchy)
        weights = self._member_params(fit_params, len(codes)).get("sample_weight")
        forks = _forks(tree, classes, np.bincount(codes, weights))
        self.nodes_, self.children_ = [f.node for f in forks], [f.children for f in forks]
        self._routes = [fork.routes for fork in forks]
        questions = [AmongClasses(*routes) for routes in self._routes]
        self._fit_members(questions, X, codes, fit_params)
        self.pairwise_indices_ = self._class_rows(questions, codes)
        return self

    @blockwise
    def predict_proba(self, X: Data) -> Array:
        """For each class, the product of the probabilities of the turns on the way to it."""
        X = self._read_query(X)
        proba = np.zeros((self.n_classes_, count_rows(X)))
        proba[self._routes[0][0] if self._routes else 0] = 1
        for (codes, children), (member, own) in zip(self._routes, self._members(X), strict=True):
            proba[codes] *= member.predict_proba(own).T[children]
        return proba.T

    @blockwise
    def predict(self, X: Data) -> Array:
        """The most probable class, which need not lie below the most probable first turn."""
        codes = self.predict_proba(X).argmax(axis=1)
        return decode_labels(self.classes_, codes)

    def _check_invariants(self) -> None:
        super()._check_invariants()
        for routes, children in zip(self._routes, self.children_, strict=True):
            expect(routes[1].max(initial=0) < len(children), "routes lead to children")
