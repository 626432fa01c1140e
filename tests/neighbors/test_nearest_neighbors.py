import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors as theirs
from sklearn.cluster import DBSCAN
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastclf import KNNImputer, neighbors
from fastclf.metrics import pairwise_distances
from fastclf.neighbors import NearestNeighbors
from fastclf.neighbors._index import choose_route

RNG = np.random.default_rng(0)
X, QUERIES = RNG.normal(size=(900, 5)), RNG.normal(size=(130, 5))


@parametrize_with_checks([NearestNeighbors()])
def test_estimator_checks(estimator, check):
    check(estimator)


def assert_within(model, queries, table, radius):
    radii = np.broadcast_to(radius, len(table))
    by_row = model.radius_neighbors(queries, radius)
    by_distance = model.radius_neighbors(queries, radius, sort_results=True)
    for query, line in enumerate(table):
        rows = np.flatnonzero(line <= radii[query])
        assert by_row[1][query].tolist() == rows.tolist()
        assert by_distance[1][query].tolist() == rows[line[rows].argsort(kind="stable")].tolist()
    np.testing.assert_allclose(np.concatenate(by_row[0]), table[table <= radii[:, None]])


@pytest.mark.parametrize("route", ["tree", "screen", "table"])
@pytest.mark.parametrize("radius", [0, 1, 3, np.inf, np.arange(130) % 7 / 2])
def test_every_route_finds_the_rows_on_and_within_the_radius(route, radius):
    rows, queries = X.round(), QUERIES.round()
    with choose_route.forced(route):
        model = NearestNeighbors().fit(rows)
    assert_within(model, queries, cdist(queries, rows), radius)


@pytest.mark.parametrize(
    ("metric", "form"),
    [
        *((metric, np.array) for metric in ("sqeuclidean", "cosine", "cityblock", "hamming")),
        ("cosine", sparse.csr_array),
    ],
)
def test_a_radius_at_a_neighbours_distance_includes_it(metric, form):
    rows, queries = (A.round(1 if metric == "hamming" else 9) for A in (X, QUERIES))
    model = NearestNeighbors(metric=metric, algorithm="brute").fit(form(rows))
    distances, order = model.kneighbors(form(queries), len(rows))
    table = np.take_along_axis(distances, order.argsort(axis=1), 1)
    np.testing.assert_allclose(table, cdist(queries, rows, metric), atol=1e-14)
    assert_within(model, form(queries), table, distances[:, 6])


def test_queries_that_outgrow_the_screen_or_the_expected_room():
    rows = X + np.array([1.7e9, 0, 0, 0, 0]) * (np.arange(900)[:, None] % 2)
    radii = np.where(np.arange(130) % 16 == 3, 9.0, 0.5)
    model = NearestNeighbors(algorithm="brute").fit(rows)
    assert_within(model, rows[:130], cdist(rows[:130], rows), radii)


@pytest.mark.parametrize("scale", [1e300, 1e-300])
def test_extreme_magnitudes(scale):
    model = NearestNeighbors(algorithm="brute").fit(X[:99] * scale)
    assert_within(model, QUERIES * scale, cdist(QUERIES, X[:99]) * scale, 2 * scale)


def test_a_huge_query_among_ordinary_ones():
    model = NearestNeighbors(algorithm="brute").fit([[0, 0], [3, 4]])
    table = np.array([[5e300, 5e300], [0, 5], [5e300, 5e300]])
    assert_within(model, [[3e300, 4e300], [0, 0], [3e300, 4e300]], table, [4e300, 1, 6e300])


def test_reordered_queries_on_any_number_of_threads():
    rows = RNG.random((140_000, 2))
    alone, together = (
        NearestNeighbors(radius=0.003, n_jobs=n_jobs).fit(rows).radius_neighbors_graph(rows[:5000])
        for n_jobs in (1, 3)
    )
    assert not (alone != together).nnz
    np.testing.assert_array_equal(alone[::500].toarray(), cdist(rows[:5000:500], rows) <= 0.003)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("queries", [QUERIES, None])
@pytest.mark.parametrize("method", ["kneighbors_graph", "radius_neighbors_graph"])
def test_graphs_match_sklearn(mode, queries, method):
    ours, reference = (
        getattr(kind().fit(X), method)(queries, mode=mode)
        for kind in (NearestNeighbors, theirs.NearestNeighbors)
    )
    assert type(ours) is type(reference)
    np.testing.assert_allclose(ours.toarray(), reference.toarray())


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [False, True, "auto"])
@pytest.mark.parametrize("name", ["kneighbors_graph", "radius_neighbors_graph"])
def test_the_graph_functions_match_sklearn(name, include_self, mode):
    options = {"mode": mode, "include_self": include_self, "p": 1}
    expected = getattr(theirs, name)(QUERIES, 3, **options).toarray()
    for given in (QUERIES, NearestNeighbors(p=1).fit(QUERIES)):
        np.testing.assert_allclose(
            getattr(neighbors, name)(given, 3, **options).toarray(), expected
        )
    with pytest.raises(ValueError, match="Got 2 for p, while the estimator has 1"):
        getattr(neighbors, name)(given, 3)


def test_copies_are_neighbours_but_no_row_is_its_own():
    model = NearestNeighbors(radius=1).fit([[0], [0], [1], [5]])
    distances, rows = model.radius_neighbors()
    assert [found.tolist() for found in rows] == [[1, 2], [0, 2], [0, 1], []]
    assert [found.tolist() for found in distances] == [[0, 1], [0, 1], [1, 1], []]
    assert model.radius_neighbors_graph(mode="distance").nnz == 6


def test_a_graph_serves_as_precomputed_distances():
    graph = NearestNeighbors().fit(X).radius_neighbors_graph(X, 1.2, "distance", sort_results=True)
    expected = DBSCAN(0.9).fit_predict(X)
    np.testing.assert_array_equal(DBSCAN(0.9, metric="precomputed").fit_predict(graph), expected)
    table = cdist(X, X)
    for given in (graph, table):
        assert_within(NearestNeighbors(metric="precomputed").fit(given), given, table, 0.9)


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="no such setting")
def test_graphs_follow_the_sparse_interface():
    with sklearn.config_context(sparse_interface="sparray"):
        assert isinstance(NearestNeighbors().fit(X).radius_neighbors_graph(), sparse.csr_array)


@pytest.mark.parametrize("radius", [-1, np.nan, "1", [1, 2], None])
def test_bad_radii(radius):
    with pytest.raises(
        ValueError, match="radius must be a number >= 0, or one for each of the 130"
    ):
        NearestNeighbors(radius=None).fit(X).radius_neighbors(QUERIES, radius)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_twin_finds_the_same_rows(form):
    model = NearestNeighbors(n_neighbors=3, radius=2, p=1).fit(form(X))
    twin = model.to_sklearn()
    assert type(twin) is theirs.NearestNeighbors
    assert twin.radius == 2
    np.testing.assert_allclose(twin.kneighbors(form(QUERIES)), model.kneighbors(form(QUERIES)))


def test_a_twin_that_would_find_other_rows_is_refused():
    with pytest.raises(ValueError, match="Centre the columns"):
        NearestNeighbors(algorithm="brute").fit(X + 1.7e9).to_sklearn()


IDS = 2**60 + np.arange(6)[:, None]


@pytest.mark.parametrize(
    "form",
    [
        np.array,
        np.ndarray.tolist,
        sparse.csr_array,
        lambda ids: pd.DataFrame({"id": ids[:, 0], "x": 0.5}),
    ],
)
def test_integers_that_floats_would_merge_are_refused(form):
    for call, name in [
        (NearestNeighbors().fit, "X"),
        (lambda rows: neighbors.KNeighborsClassifier(1).fit(rows, np.arange(6) % 2), "X"),
        (lambda rows: pairwise_distances(form(IDS - 2**60), rows), "Y"),
        *[(KNNImputer().fit, "X")] * (form is not sparse.csr_array),
    ]:
        with pytest.raises(
            ValueError, match=f"{name} has integers such as {2**60 + 5} in .* subtract"
        ):
            call(form(IDS))


@pytest.mark.parametrize(("first", "step"), [(2**60, 2**10), (2**24, 1)])
def test_large_integers_that_stay_apart_keep_their_distances(first, step):
    ids = (first + step * np.arange(6)).astype(np.min_scalar_type(first))
    frame = pd.DataFrame({"id": ids, "x": np.float32(0.5)})
    distances, rows = NearestNeighbors(n_neighbors=2).fit(frame).kneighbors(frame)
    assert distances.tolist() == [[0, step]] * 6
    assert rows[:, 0].tolist() == list(range(6))
