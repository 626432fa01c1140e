"""Neighbour search without labels."""

import itertools
from typing import ClassVar, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from fastclf._compute import Array
from fastclf._estimator import parameters
from fastclf._estimator.base import fitting
from fastclf._typing import MatrixLike, Sparse
from fastclf.neighbors._base import GRAPH_MODE, NeighborsBase
from fastclf.neighbors._metric import MetricLike, Options
from fastclf.neighbors._radius import Neighborhoods, rows_within

_RADIUS = parameters.real(0) | parameters.INFINITY


def _read_radii(radius: ArrayLike | None, n_queries: int) -> Array:
    radii = np.asarray(radius)
    if (
        radii.dtype.kind not in "fiu"
        or radii.shape not in ((), (n_queries,))
        or not (radii >= 0).all()
    ):
        raise parameters.ParameterError(
            f"radius must be a number >= 0, or one for each of the {n_queries} queries, got"
            f" {radius!r}."
        )
    return np.full(n_queries, radii, np.float64)


def _split(values: Array, starts: Array) -> Array:
    parts = (values[start:stop] for start, stop in itertools.pairwise(starts.tolist()))
    return np.fromiter(parts, object, len(starts) - 1)


class NearestNeighbors(NeighborsBase):
    """Find the training rows nearest to a query, or all those within a radius of it.

    The search is exact. Of rows at the same distance the earlier one is nearer.

    Parameters
    ----------
    n_neighbors : int, default=5
        How many rows `kneighbors` finds, unless it is told otherwise.
    radius : float, default=1.0
        How far `radius_neighbors` reaches, unless it is told otherwise.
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

    Examples
    --------
    >>> from fastclf.neighbors import NearestNeighbors
    >>> model = NearestNeighbors(n_neighbors=2, radius=3).fit([[1], [2], [4], [8]])
    >>> model.kneighbors([[5]], return_distance=False).tolist()
    [[2, 1]]
    >>> model.radius_neighbors([[5]], return_distance=False)[0].tolist()
    [1, 2, 3]
    """

    _rules: ClassVar[dict[str, parameters.Rule]] = {
        **NeighborsBase._rules,
        "radius": _RADIUS | parameters.NONE,
    }

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricLike = "minkowski",
        p: float = 2,
        metric_params: Options | None = None,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(self, X: MatrixLike | NeighborsBase, y: object = None) -> Self:
        """Keep a copy of the training rows, and index them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Training rows; with metric="precomputed", the square matrix of their distances.
            Another fitted neighbours model stands for its training rows.
        y : ignored

        Returns
        -------
        self
        """
        if isinstance(X, NeighborsBase):
            X._check_fitted()
            X = X._fit_X
        self._keep(self._read(X, reset=True))
        return self

    def _within(
        self, X: MatrixLike | None, radius: ArrayLike | None, sort_results: bool
    ) -> Neighborhoods:
        self._check_fitted()
        parameters.FLAG.check("sort_results", sort_results, type(self).__name__)
        queries = self._read_queries(X)
        radii = _read_radii(self.radius if radius is None else radius, queries.rows.shape[0])
        found = rows_within(self._index(), queries, radii, sort_results, self.n_jobs, self.verbose)
        if X is not None:
            return found
        is_other = found.rows != np.arange(len(radii)).repeat(np.diff(found.starts))
        starts = found.starts - np.flatnonzero(~is_other).searchsorted(found.starts)
        return Neighborhoods(found.distances[is_other], found.rows[is_other], starts)

    @overload
    def radius_neighbors(
        self,
        X: MatrixLike | None = ...,
        radius: ArrayLike | None = ...,
        return_distance: Literal[True] = ...,
        sort_results: bool = ...,
    ) -> tuple[Array, Array]: ...

    @overload
    def radius_neighbors(
        self,
        X: MatrixLike | None = ...,
        radius: ArrayLike | None = ...,
        return_distance: bool = ...,
        sort_results: bool = ...,
    ) -> tuple[Array, Array] | Array: ...

    def radius_neighbors(
        self,
        X: MatrixLike | None = None,
        radius: ArrayLike | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> tuple[Array, Array] | Array:
        """Find the training rows within a radius of each query, those exactly on it included.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), default=None
            Queries. None means the training rows, none being its own neighbour.
        radius : float or array-like of shape (n_queries,), default=None
            None means the model's `radius`.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Whether a query's neighbours come nearest first, instead of in their training order.

        Returns
        -------
        distances : object array of shape (n_queries,)
            An array for each query. Only with `return_distance`.
        indices : object array of shape (n_queries,)
            For each query, an array of positions in the training data.
        """
        found = self._within(X, radius, sort_results)
        rows = _split(found.rows, found.starts)
        return (_split(found.distances, found.starts), rows) if return_distance else rows

    def radius_neighbors_graph(
        self,
        X: MatrixLike | None = None,
        radius: ArrayLike | None = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Sparse:
        """Give the result of `radius_neighbors` as a sparse matrix.

        Parameters
        ----------
        X, radius
            As for `radius_neighbors`.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether the entries are ones or distances; a distance of zero is stored too.
        sort_results : bool, default=False
            Whether a row's distances are stored nearest first. Ones are always in column order.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
        """
        GRAPH_MODE.check("mode", mode, "radius_neighbors_graph")
        return self._graph(*self._within(X, radius, mode == "distance" and sort_results), mode)
