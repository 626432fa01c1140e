"""The k-nearest-neighbours classifier."""

import copy
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from scipy import sparse

from fastclf._compute import Array
from fastclf._compute.threads import chunk_size, run_chunks
from fastclf._estimator import features, parameters
from fastclf._estimator.base import Classifier, fitting
from fastclf._estimator.labels import decode_labels
from fastclf._estimator.progress import progress
from fastclf._estimator.state import expect, expect_array
from fastclf._estimator.weights import as_sample_weight
from fastclf.neighbors import _metric
from fastclf.neighbors._chunks import copied
from fastclf.neighbors._election import (
    Election,
    Searchable,
    call_weights,
    check_weights,
    without_weightless,
)
from fastclf.neighbors._index import Index
from fastclf.neighbors._kernels import vote
from fastclf.neighbors._shortlists import SharedShortlists, Shortlists

_COUNT = parameters.integer(1)


class KNeighborsClassifier(Classifier):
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

    _rules: ClassVar[dict[str, parameters.Rule]] = {
        "n_neighbors": _COUNT | parameters.NONE,
        "weights": parameters.one_of("uniform", "distance") | parameters.CALLABLE | parameters.NONE,
        "algorithm": parameters.one_of("auto", "ball_tree", "kd_tree", "brute"),
        "leaf_size": _COUNT,
        "p": _metric.POWER | parameters.NONE,
        "metric": parameters.one_of(*(name for name in _metric.NAMES if name != "nan_euclidean"))
        | parameters.CALLABLE,
        "metric_params": parameters.instance(dict, "a dict") | parameters.NONE,
        "n_jobs": parameters.N_JOBS,
        "verbose": parameters.VERBOSE,
    }
    _sweep_parameters = ("n_neighbors",)

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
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
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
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
        X = self._read_features(X, reset=True, sparse=True)
        self.n_samples_fit_, self.outputs_2d_ = X.shape[0], False
        self._codes = self._read_labels(y, X.shape[0])
        weights = as_sample_weight(sample_weight, X.shape[0])
        self._sample_weight = None if weights is None else weights.copy()
        self.effective_metric_, self.effective_metric_params_ = self._effective_metric()
        self._check_route(X)
        self._fit_X = copied(X, self._thread_count())
        with progress(self.verbose, "Indexing", X.shape[0], "row") as report:
            self._searchable()
            report(X.shape[0])
        return self

    def _effective_metric(self) -> tuple[Any, dict[str, Any]]:
        options = dict(self.metric_params or {})
        if self.metric not in ("minkowski", "p"):
            return self.metric, options
        if "p" in options and self.p is not None:
            message = "Parameter p is found in metric_params, so the argument p is ignored."
            warnings.warn(message, SyntaxWarning, stacklevel=4)
        p, w = options.pop("p", self.p), options.pop("w", None)
        _metric.POWER.check("p", p, type(self).__name__)
        if w is None and p in _metric.NAMED_POWERS:
            return _metric.NAMED_POWERS[p], options
        return "minkowski", {**options, "p": p, "w": w if w is None else np.array(w, np.float64)}

    def _check_route(self, X: Any) -> None:
        if self.metric == "precomputed":
            _metric.check_distances(X)
            if X.shape[0] != X.shape[1]:
                raise ValueError(f"Precomputed matrix must be square, got shape {X.shape}.")
        if self.algorithm in ("auto", "brute"):
            return
        if self.metric == "precomputed" or (callable(self.metric) and self.algorithm == "kd_tree"):
            raise ValueError(
                f"Metric {self.metric!r} is not valid for algorithm={self.algorithm!r}; use 'auto'."
            )
        if callable(self.metric) or sparse.issparse(X):
            message = "cannot use tree with sparse input or a metric function: using brute force"
            warnings.warn(message, stacklevel=4)

    def _searchable(self) -> Searchable:
        if "searchable" not in self._derived:
            self._check_parameters()
            metric = _metric.resolve(
                self.effective_metric_, self.effective_metric_params_, self._fit_X.shape[1]
            )
            X, codes, weights, kept = without_weightless(
                self._fit_X, self._codes, self._sample_weight
            )
            leaf_size, k = int(self.leaf_size), int(self.n_neighbors or 1)
            index = Index(X, metric, self.algorithm, leaf_size, k, self._thread_count())
            n_classes = int(self._codes.max()) + 1
            self._derived["searchable"] = Searchable(index, codes, weights, kept, n_classes)
        return self._derived["searchable"]

    def _read_count(self, k: Any, X: Any) -> int:
        available = self._searchable().index.n_rows
        _COUNT.check("n_neighbors", k, type(self).__name__)
        if k > available - (X is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors"
                f" = {k}, n_samples_fit = {available}; lower n_neighbors, or fit on more rows"
                " (those of weight 0 do not count)."
            )
        return int(k)

    def _read_queries(self, X: Any) -> Any:
        queries = self._fit_X if X is None else self._read_features(X, sparse=True)
        expect(queries.shape[1] == self._fit_X.shape[1], "n_features_in_ is as fit left it")
        if self._searchable().index.metric.name != "precomputed":
            return queries
        expect(queries.shape[1] == self._fit_X.shape[0], "the precomputed distances are square")
        _metric.check_distances(queries)
        kept = self._searchable().kept
        return queries if kept is None else queries[:, kept]

    def _nearest(self, X: Any, k: int) -> Shortlists:
        """Distances and rows of the index, in k columns; for None, each row's others."""
        searchable = self._searchable()
        distances, rows = searchable.index.nearest(
            self._read_queries(X), k + (X is None), self._thread_count(), self.verbose
        )
        if X is not None:
            return distances, rows
        is_self = searchable.training_rows(rows) == np.arange(len(rows))[:, None]
        is_self[:, -1] |= ~is_self.any(axis=1)  # earlier copies crowded the row itself out
        return distances[~is_self].reshape(-1, k), rows[~is_self].reshape(-1, k)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the training rows nearest to each query, nearest first.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            Queries. None means the training rows, none being its own neighbour.
        n_neighbors : int, default=None
            How many to find; None means the model's `n_neighbors`.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only with `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
            Positions in the training data.
        """
        self._check_fitted()
        searchable = self._searchable()
        wanted = self.n_neighbors if n_neighbors is None else n_neighbors
        distances, rows = self._nearest(X, self._read_count(wanted, X))
        rows = searchable.training_rows(rows)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Give the result of `kneighbors` as a sparse matrix.

        Parameters
        ----------
        X, n_neighbors
            As for `kneighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entries are ones or distances.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
        """
        parameters.one_of("connectivity", "distance").check("mode", mode, "kneighbors_graph")
        distances, rows = self.kneighbors(X, n_neighbors)
        entries = distances.ravel() if mode == "distance" else np.ones(rows.size)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        wants_array = sklearn.get_config().get("sparse_interface") == "sparray"
        kind = sparse.csr_array if wants_array else sparse.csr_matrix
        return kind((entries, rows.ravel(), starts), shape=(len(rows), self._fit_X.shape[0]))

    def _vote(self, X: Any, shares: bool) -> Array:
        self._check_fitted()
        self._rules["weights"].check("weights", self.weights, type(self).__name__)
        searchable, n_threads = self._searchable(), self._thread_count()
        expect(len(self.classes_) >= searchable.n_classes, "classes_ has every class of the fit")
        k = self._read_count(self.n_neighbors, X)
        rule = vote.BY_DISTANCE if self.weights == "distance" else vote.UNIFORM
        rule = vote.GIVEN if callable(self.weights) else rule
        ballot = vote.Ballot(searchable.codes, searchable.weights, rule, k)
        shared: SharedShortlists | None = self._derived.get("shared")
        # A precomputed graph may hold enough neighbours for this k, but not for the largest.
        is_graph = self.effective_metric_ == "precomputed" and sparse.issparse(X)
        if shared is not None and X is not None and k <= shared.k and not is_graph:
            distances, rows = shared.get(X, self._nearest)
        elif X is None or rule == vote.GIVEN:
            distances, rows = self._nearest(X, k)
        else:
            queries = self._read_queries(X)
            election = Election(ballot, queries.shape[0], len(self.classes_), shares)
            searchable.index.search(
                queries, k, election.count, n_threads, self.verbose, rule != vote.UNIFORM
            )
            return election.result
        if rule == vote.GIVEN:
            distances = call_weights(self.weights, distances[:, :k].copy())
            check_weights(distances)
            rows = np.ascontiguousarray(rows[:, :k])
        election = Election(ballot, len(rows), len(self.classes_), shares)

        def count(start: int, stop: int, _: int) -> None:
            election.count(slice(start, stop), distances[start:stop], rows[start:stop])

        run_chunks(count, len(rows), chunk_size(len(rows), 3.0 * k), n_threads)
        return election.result

    def predict(self, X: Any) -> Array:
        """Give each query the class with the most votes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            Queries. None means the training rows, each without its own vote.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        codes = self._vote(X, shares=False)
        return decode_labels(self.classes_, codes)

    def predict_proba(self, X: Any) -> Array:
        """Give each class's share of the votes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            As for `predict`.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
        """
        return self._vote(X, shares=True)

    def _sweep(
        self, parameter: str, values: Sequence[Any], X: Any, y: Any, **fit_params: Any
    ) -> Iterator[tuple[int, Self]]:
        for value in values:
            _COUNT.check(parameter, value, type(self).__name__)
        widest = sklearn.clone(self).set_params(n_neighbors=max(values)).fit(X, y, **fit_params)
        searchable = widest._searchable()
        possible = [int(k) for k in values if k <= searchable.index.n_rows]
        shared = SharedShortlists(max(possible, default=0))
        for position, value in enumerate(values):
            model = copy.copy(widest)
            model.n_neighbors = value
            model._derived = {"searchable": searchable, "shared": shared}
            try:
                yield position, model
            finally:
                model._derived.pop("shared", None)

    def _check_state(self) -> None:
        self._check_parameters()
        X, shape = self._fit_X, (self.n_samples_fit_, self.n_features_in_)
        expect(isinstance(X, np.ndarray) or sparse.issparse(X), "the training rows are a matrix")
        expect(X.shape == shape, f"the training rows have shape {shape}")
        self._fit_X = features.as_matrix(X, type(self).__name__, accept_sparse=True)
        features.check_finite(self._fit_X)
        expect(isinstance(self.classes_, np.ndarray) and self.classes_.ndim == 1, "classes are 1-d")
        expect_array(self._codes, "_codes", shape[:1], np.int32, within=(0, len(self.classes_) - 1))
        if self._sample_weight is not None:
            expect_array(self._sample_weight, "_sample_weight", shape[:1])
            as_sample_weight(self._sample_weight, shape[0])
        expect(self._rules["metric"].accepts(self.effective_metric_), "the metric is known")
        expect(isinstance(self.effective_metric_params_, dict), "the metric's options are a dict")
        _metric.resolve(self.effective_metric_, self.effective_metric_params_, shape[1])
        if self.effective_metric_ == "precomputed":
            expect(shape[0] == shape[1], "the precomputed distances are square")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags
