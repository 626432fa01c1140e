"""The k-nearest-neighbours classifier."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, Self

import numpy as np
import sklearn
from scipy import sparse

from fastclf._compute import Array
from fastclf._compute.softmax import LABELS, PROBABILITIES, new_output
from fastclf._compute.threads import map_rows
from fastclf._data.rows import UNWEIGHTED
from fastclf._estimator import parameters
from fastclf._estimator.base import Classifier, fitting
from fastclf._estimator.labels import decode_labels
from fastclf._estimator.lazy import blockwise
from fastclf._estimator.state import Floats, Integers, State, expect
from fastclf._estimator.weights import as_sample_weight
from fastclf._typing import MatrixLike, VectorLike
from fastclf.neighbors._base import COUNT, NeighborsBase
from fastclf.neighbors._kernels import vote
from fastclf.neighbors._metric import MetricLike, Options
from fastclf.neighbors._requests import Nearest, Neighbors
from fastclf.neighbors._votes import WEIGHTS, Weights, count_votes, given_weights


class _SharedSearch:
    """The k nearest rows for the last few query matrices, which are known by their identity."""

    def __init__(self, k: int, search: Callable[[MatrixLike, int], Neighbors]) -> None:
        self.k, self._search = k, search
        self._known: list[tuple[MatrixLike, Neighbors]] = []

    def get(self, X: MatrixLike) -> Neighbors:
        for queries, found in self._known:
            if queries is X:
                return found
        found = self._search(X, self.k)
        self._known = [(X, found), *self._known[:2]]
        return found


class KNeighborsClassifier(NeighborsBase, Classifier):
    """Classify each row by a vote of the training rows nearest to it.

    The search is exact. Of rows at the same distance the earlier one is nearer, and of classes
    with the same vote the first in `classes_` wins.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows vote.
    weights : {"uniform", "distance"}, callable or None, default="uniform"
        Equal votes, votes in inverse proportion to distance, or a function from an array of
        distances to an array of non-negative weights.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
        Affects speed only. "auto" tries the kd-tree on a few rows and keeps it if it prunes
        well; "ball_tree" is another name for the kd-tree, which serves every named metric.
    leaf_size : int, default=30
        The tree stops splitting at this many rows, rounded up to a power of two from 32 on.
    p : float, default=2
        The power of the Minkowski metric, above zero; may be infinite.
    metric : str or callable, default="minkowski"
        "minkowski", "euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "hamming",
        a function of two rows, or "precomputed": X then holds distances to the training rows.
    metric_params : dict, default=None
        `p` and column weights `w` for "minkowski", or keyword arguments for a function.
    n_jobs : int, default=None
        Threads; None and -1 mean all permitted cores.
    verbose : int, default=0
        Whether to show progress bars while indexing and searching.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    effective_metric_ : str or callable
        The metric in use; "minkowski" with p of 1, 2 or infinity goes by its other name.
    effective_metric_params_ : dict
        Its options.
    n_features_in_ : int
        Columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if X was a data frame.
    n_samples_fit_ : int
        Rows seen in `fit`.
    outputs_2d_ : bool
        Always False: there is one label a row.

    Examples
    --------
    >>> from fastclf.neighbors import KNeighborsClassifier
    >>> model = KNeighborsClassifier(3).fit([[1], [2], [4], [8], [9]], list("aaabb"))
    >>> model.predict([[3], [7]]).tolist()
    ['a', 'b']
    """

    _rules: ClassVar[dict[str, parameters.Rule]] = {**NeighborsBase._rules, "weights": WEIGHTS}
    _state = State(
        _codes=Integers("rows", dtype=np.int32, most="classes - 1"),
        _sample_weight=Floats("rows", least=0) | parameters.NONE,
        outputs_2d_=parameters.FLAG,
    )
    _sweep_parameters = ("n_neighbors",)

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Weights = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: MetricLike = "minkowski",
        metric_params: Options | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(self, X: MatrixLike, y: VectorLike, sample_weight: VectorLike | None = None) -> Self:
        """Keep a copy of the training rows, and index them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training rows; with metric="precomputed", the square matrix of their distances.
        y : array-like of shape (n_samples,)
            Labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Multiplies a row's vote; the same `n_neighbors` rows vote. Weight 0 leaves a row out.

        Returns
        -------
        self
        """
        training = self._read(X, reset=True)
        self._codes, self.outputs_2d_ = self._read_labels(y, training.rows.shape[0]), False
        weights = as_sample_weight(sample_weight, len(self._codes))
        self._sample_weight = None if weights is None else weights.copy()
        self._keep(training)
        return self

    def _candidates(self) -> Array | None:
        weights = self._sample_weight
        return None if weights is None or weights.all() else np.flatnonzero(weights)

    def _voters(self, k: int) -> vote.Voters:
        """Kept from one prediction to the next, while what they depend on stays the same."""
        basis, voters = self._derived.get("voters", (None, None))
        if basis != (current := (k, self.weights, len(self.classes_))):
            WEIGHTS.check("weights", self.weights, type(self).__name__)
            expect(self._codes.max() < len(self.classes_), "classes_ has every class of the fit")
            kept = slice(None) if self._derived["kept"] is None else self._derived["kept"]
            weights = UNWEIGHTED if self._sample_weight is None else self._sample_weight[kept]
            rule = vote.BY_DISTANCE if self.weights == "distance" else vote.UNIFORM
            rule = vote.GIVEN if callable(self.weights) else rule
            voters = vote.Voters(self._codes[kept], weights, rule, k)
            self._derived["voters"] = current, voters
        return voters

    def _vote(self, X: MatrixLike | None, form: int) -> Array:
        self._check_fitted()
        k = self._read_count(self.n_neighbors, X)
        voters, shared = self._voters(k), self._derived.get("shared")
        n_classes = len(self.classes_)

        def count(where: slice | Array, found: Neighbors) -> None:
            out[where] = count_votes(voters, found, n_classes, form)

        # A precomputed graph may hold enough neighbours for this k, but not for the largest.
        is_graph = self.effective_metric_ == "precomputed" and sparse.issparse(X)
        if shared is not None and X is not None and k <= shared.k and not is_graph:
            distances, rows = shared.get(X)
        elif X is None or voters.rule == vote.GIVEN:
            distances, rows = self._nearest(X, k)
        else:
            queries, finished = self._read_queries(X, k), voters.rule != vote.UNIFORM
            out = new_output(queries.rows.shape[0], n_classes, form)
            self._index().search(queries, Nearest(k), count, self.n_jobs, self.verbose, finished)
            return out
        if callable(self.weights):
            distances = given_weights(self.weights, distances[:, :k].copy())
        out = new_output(len(rows), n_classes, form)

        def count_run(start: int, stop: int) -> None:
            count(slice(start, stop), Neighbors(distances[start:stop], rows[start:stop]))

        map_rows(count_run, len(rows), 3.0 * k, self.n_jobs)
        return out

    @blockwise
    def predict(self, X: MatrixLike | None) -> Array:
        """Give each query the class with the most votes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            Queries. None means the training rows, each without its own vote.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        codes = self._vote(X, LABELS)
        return decode_labels(self.classes_, codes)

    @blockwise
    def predict_proba(self, X: MatrixLike | None) -> Array:
        """Give each class's share of the votes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
        """
        return self._vote(X, PROBABILITIES)

    def _sweep(
        self,
        parameter: str,
        values: Sequence[int],
        X: MatrixLike,
        y: VectorLike,
        **fit_params: VectorLike,
    ) -> Iterator[tuple[int, Self]]:
        for value in values:
            COUNT.check(parameter, value, type(self).__name__)
        widest = sklearn.clone(self).set_params(n_neighbors=max(values)).fit(X, y, **fit_params)
        possible = [int(k) for k in values if k <= widest._index().n_rows]
        shared = _SharedSearch(max(possible, default=0), widest._nearest)
        for position, value in enumerate(values):
            model = copy.copy(widest)
            model.n_neighbors = value
            model._derived = {**widest._derived, "shared": shared}
            try:
                yield position, model
            finally:
                model._derived.pop("shared", None)

    def _check_invariants(self) -> None:
        super()._check_invariants()
        as_sample_weight(self._sample_weight, len(self._codes))
