"""What the neighbours estimators share: the training rows, their index, and `kneighbors`."""

import math
from typing import ClassVar, Literal, overload

import numpy as np
from sklearn.utils import Tags

from fastclf._compute import Array
from fastclf._compute.threads import map_rows
from fastclf._data import Csr, Rows
from fastclf._data.rows import as_rows
from fastclf._estimator import features, parameters
from fastclf._estimator.base import Estimator
from fastclf._estimator.features import csr_type
from fastclf._estimator.progress import progress
from fastclf._estimator.state import FLOATS, Floats, Size, State, expect
from fastclf._typing import MatrixLike, Sparse
from fastclf._warnings import warn
from fastclf.neighbors import _metric
from fastclf.neighbors._index import Index
from fastclf.neighbors._metric import Scanned
from fastclf.neighbors._requests import Neighbors

COUNT = parameters.integer(1)
GRAPH_MODE = parameters.one_of("connectivity", "distance")
_METRIC = (
    parameters.one_of(*(name for name in _metric.NAMES if name != "nan_euclidean"))
    | parameters.CALLABLE
)
_OPTIONS = parameters.instance(dict, "a dict")
_COPIED_BYTES = 2**22


def _copied(X: Rows, n_jobs: int | None) -> Array | Sparse:
    """A large dense copy is made on threads, and can be interrupted."""
    if isinstance(X, Csr) or X.values.nbytes <= _COPIED_BYTES:
        return X.to_matrix().copy()
    copy = np.empty_like(X.values)
    map_rows(
        lambda start, stop: np.copyto(copy[start:stop], X.values[start:stop]),
        len(copy),
        0.1 * copy[0].nbytes,
        n_jobs,
        least=_COPIED_BYTES // copy[0].nbytes,
    )
    return copy


class NeighborsBase(Estimator):
    _rules: ClassVar[dict[str, parameters.Rule]] = {
        "n_neighbors": COUNT | parameters.NONE,
        "algorithm": parameters.one_of("auto", "ball_tree", "kd_tree", "brute"),
        "leaf_size": COUNT,
        "p": _metric.POWER | parameters.NONE,
        "metric": _METRIC,
        "metric_params": _OPTIONS | parameters.NONE,
        "n_jobs": parameters.N_JOBS,
        "verbose": parameters.VERBOSE,
    }
    _state = State(
        n_samples_fit_=Size("rows"),
        _fit_X=Floats("rows", "features", dtype=FLOATS, sparse=True),
        effective_metric_=_METRIC,
        effective_metric_params_=_OPTIONS,
    )
    n_neighbors: int
    algorithm: str
    leaf_size: int
    p: float
    metric: _metric.MetricLike
    metric_params: _metric.Options | None
    n_jobs: int | None
    verbose: int

    def _read(self, X: MatrixLike, reset: bool = False) -> Scanned:
        rows = self._read_rows(X, reset=reset, sparse=True, check_finite=False)
        scanned = Scanned.of(rows, self.n_jobs)
        if scanned.largest == math.inf:
            self._check_finite(rows)
        if reset:
            _metric.check_integers(X, scanned.largest)
        return scanned

    def _keep(self, training: Scanned) -> None:
        """The part of `fit` that copies and indexes the rows."""
        X = training.rows
        self.n_samples_fit_ = X.shape[0]
        self.effective_metric_, self.effective_metric_params_ = self._effective_metric()
        self._check_algorithm(X)
        self._fit_X = _copied(X, self.n_jobs)
        with progress(self.verbose, "Indexing", X.shape[0], "row") as report:
            self._build_index(Scanned(as_rows(self._fit_X), training.largest))
            report(X.shape[0])

    def _effective_metric(self) -> tuple[_metric.MetricLike, _metric.Options]:
        options = dict(self.metric_params or {})
        if self.metric not in ("minkowski", "p"):
            return self.metric, options
        if "p" in options and self.p is not None:
            message = "Parameter p is found in metric_params, so the argument p is ignored."
            warn(message, SyntaxWarning)
        p, w = options.pop("p", self.p), options.pop("w", None)
        _metric.POWER.check("p", p, type(self).__name__)
        if w is None and p in _metric.NAMED_POWERS:
            return _metric.NAMED_POWERS[p], options
        return "minkowski", {**options, "p": p, "w": w if w is None else np.array(w, np.float64)}

    def _check_algorithm(self, X: Rows) -> None:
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
        if callable(self.metric) or isinstance(X, Csr):
            message = "cannot use tree with sparse input or a metric function: using brute force"
            warn(message)

    def _candidates(self) -> Array | None:
        """The positions of the training rows that may be neighbours, unless all may."""
        return None

    def _training_rows(self) -> Scanned:
        """As they are stored, which may be in any layout."""
        return Scanned.of(features.read_rows(self._fit_X, "", accept_sparse=True), self.n_jobs)

    def _build_index(self, training: Scanned) -> None:
        kept = self._derived["kept"] = self._candidates()
        n_columns = training.rows.shape[1]
        self._derived["index"] = Index(
            training if kept is None else Scanned.of(training.rows.take(kept), self.n_jobs),
            _metric.resolve(self.effective_metric_, self.effective_metric_params_, n_columns),
            self.algorithm,
            int(self.leaf_size),
            int(self.n_neighbors or 1),
            self.n_jobs,
        )

    def _index(self) -> Index:
        """Of the candidates. The first query after loading builds it anew."""
        if "index" not in self._derived:
            self._check_parameters()
            self._build_index(self._training_rows())
        return self._derived["index"]

    def _positions(self, rows: Array) -> Array:
        """In the training data, of rows of the index."""
        return rows if self._derived["kept"] is None else self._derived["kept"][rows]

    def _read_count(self, k: int, X: MatrixLike | None) -> int:
        available = self._index().n_rows
        if type(k) is not int or k < 1:  # the rule is slow beside a one-row prediction
            COUNT.check("n_neighbors", k, type(self).__name__)
        if k > available - (X is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors"
                f" = {k}, n_samples_fit = {available}; lower n_neighbors, or fit on more rows"
                " (those of weight 0 do not count)."
            )
        return int(k)

    def _read_queries(self, X: MatrixLike | None, k: int = 0) -> Scanned:
        queries, largest = scanned = self._training_rows() if X is None else self._read(X)
        expect(queries.shape[1] == self._fit_X.shape[1], "n_features_in_ is as fit left it")
        if self._index().metric.name != "precomputed":
            return scanned
        expect(queries.shape[1] == self._fit_X.shape[0], "the precomputed distances are square")
        _metric.check_distances(queries)
        if (kept := self._derived["kept"]) is not None:
            queries = features.read_rows(queries.to_matrix()[:, kept], "", accept_sparse=True)
        if isinstance(queries, Csr) and (fewest := np.diff(queries.indptr).min()) < k:
            raise ValueError(
                f"{k} neighbors per samples are required, but some samples have only"
                f" {fewest} in the precomputed graph; lower n_neighbors or store more."
            )
        return Scanned(queries, largest)

    def _nearest(self, X: MatrixLike | None, k: int) -> Neighbors:
        """Distances and rows of the index, in k columns; for None, each row's others."""
        count = k + (X is None)
        found = self._index().nearest(
            self._read_queries(X, count), count, self.n_jobs, self.verbose
        )
        if X is not None:
            return found
        is_self = self._positions(found.rows) == np.arange(len(found.rows))[:, None]
        is_self[:, -1] |= ~is_self.any(axis=1)  # earlier copies crowded the row itself out
        distances, rows = (
            cells[~is_self].reshape(-1, k) for cells in (found.distances, found.rows)
        )
        return Neighbors(distances, rows)

    def _graph(self, distances: Array, rows: Array, starts: Array, mode: str) -> Sparse:
        entries = distances if mode == "distance" else np.ones(len(rows))
        return csr_type()((entries, rows, starts), shape=(len(starts) - 1, self._fit_X.shape[0]))

    @overload
    def kneighbors(
        self,
        X: MatrixLike | None = ...,
        n_neighbors: int | None = ...,
        return_distance: Literal[True] = ...,
    ) -> tuple[Array, Array]: ...

    @overload
    def kneighbors(
        self, X: MatrixLike | None = ..., n_neighbors: int | None = ..., return_distance: bool = ...
    ) -> tuple[Array, Array] | Array: ...

    def kneighbors(
        self,
        X: MatrixLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Array, Array] | Array:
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
        wanted = self.n_neighbors if n_neighbors is None else n_neighbors
        distances, rows = self._nearest(X, self._read_count(wanted, X))
        return (distances, self._positions(rows)) if return_distance else self._positions(rows)

    def kneighbors_graph(
        self,
        X: MatrixLike | None = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
    ) -> Sparse:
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
        GRAPH_MODE.check("mode", mode, "kneighbors_graph")
        distances, rows = self.kneighbors(X, n_neighbors)
        starts = np.arange(0, rows.size + 1, rows.shape[1])
        return self._graph(distances.ravel(), rows.ravel(), starts, mode)

    def _check_invariants(self) -> None:
        super()._check_invariants()
        self._check_parameters()
        n_rows, n_columns = self._fit_X.shape
        _metric.resolve(self.effective_metric_, self.effective_metric_params_, n_columns)
        if self.effective_metric_ == "precomputed":
            expect(n_rows == n_columns, "the precomputed distances are square")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags
