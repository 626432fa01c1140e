"""The neighbours among the rows of one matrix, as a sparse graph, in one call."""

from fastclf._estimator import parameters
from fastclf._typing import MatrixLike, Sparse
from fastclf.neighbors._base import NeighborsBase
from fastclf.neighbors._metric import MetricLike, Options
from fastclf.neighbors._unsupervised import NearestNeighbors

_INCLUDE_SELF = parameters.FLAG | parameters.one_of("auto")


def _prepare(
    X: MatrixLike | NeighborsBase, search: NearestNeighbors, mode: str, include_self: bool | str
) -> MatrixLike | None:
    """Fit `search`, and return its queries."""
    _INCLUDE_SELF.check("include_self", include_self, "a neighbours graph")
    if isinstance(X, NeighborsBase):
        for name in ("metric", "p", "metric_params"):
            if (given := getattr(search, name)) != getattr(X, name):
                raise ValueError(
                    f"Got {given} for {name}, while the estimator has {getattr(X, name)}; give the"
                    " same, or call the estimator's own method."
                )
    search.fit(X)
    is_included = mode == "connectivity" if include_self == "auto" else include_self
    return search._fit_X if is_included else None


def kneighbors_graph(
    X: MatrixLike | NeighborsBase,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: MetricLike = "minkowski",
    p: float = 2,
    metric_params: Options | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Sparse:
    """Link each row of X to its nearest rows.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or a fitted neighbours model
    n_neighbors, metric, p, metric_params, n_jobs
        As for `NearestNeighbors`.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the entries are ones or distances.
    include_self : bool or "auto", default=False
        Whether a row is among its own candidates; "auto" means only for "connectivity".

    Returns
    -------
    CSR matrix of shape (n_samples, n_samples)

    Examples
    --------
    >>> from fastclf.neighbors import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [5]], 1).indices.tolist()
    [1, 0, 1]
    """
    search = NearestNeighbors(
        n_neighbors=n_neighbors, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs
    )
    return search.kneighbors_graph(_prepare(X, search, mode, include_self), mode=mode)


def radius_neighbors_graph(
    X: MatrixLike | NeighborsBase,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: MetricLike = "minkowski",
    p: float = 2,
    metric_params: Options | None = None,
    include_self: bool | str = False,
    n_jobs: int | None = None,
) -> Sparse:
    """Link each row of X to those within `radius`. The rest is as for `kneighbors_graph`."""
    search = NearestNeighbors(
        radius=radius, metric=metric, p=p, metric_params=metric_params, n_jobs=n_jobs
    )
    return search.radius_neighbors_graph(_prepare(X, search, mode, include_self), mode=mode)
