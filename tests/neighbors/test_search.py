"""Every route against a naive search."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from fastclf.neighbors import KNeighborsClassifier
from fastclf.neighbors._index import SearchShape, choose_route
from fastclf.neighbors._kernels import measures, tree_build
from fastclf.neighbors._kernels.codes import BallCoding, ByteCoding
from fastclf.neighbors._kernels.rows import ROW_BITS
from fastclf.neighbors._screen import choose_coding
from fastclf.neighbors._tables import DenseTable

ROUTES = ["kd_tree", "brute"]


def search(X, queries, k, **options):
    return KNeighborsClassifier(k, **options).fit(X, np.zeros(X.shape[0], int)).kneighbors(queries)


def assert_nearest(found, table, k):
    rows = np.argsort(table, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(found[1], rows)
    np.testing.assert_allclose(found[0], np.take_along_axis(table, rows, 1), rtol=1e-10)


@pytest.mark.parametrize("algorithm", [*ROUTES, "auto"])
@pytest.mark.parametrize("n_columns", [1, 2, 5, 16, 33, 130])
@pytest.mark.parametrize("n_rows", [1, 31, 33, 257, 2100])
def test_shapes(algorithm, n_columns, n_rows):
    rng = np.random.default_rng(n_rows + n_columns)
    X, queries = rng.normal(size=(n_rows, n_columns)), rng.normal(size=(53, n_columns))
    table = cdist(queries, X)
    for k in {min(k, n_rows) for k in (1, 5, 8, 9, 128, 129, n_rows)}:
        assert_nearest(search(X, queries, k, algorithm=algorithm), table, k)


@pytest.mark.parametrize("algorithm", ROUTES)
@pytest.mark.parametrize(
    ("metric", "options"),
    [
        ("sqeuclidean", {}),
        ("cityblock", {}),
        ("chebyshev", {}),
        ("cosine", {}),
        ("minkowski", {"p": 3}),
        ("minkowski", {"p": 0.5}),
        ("minkowski", {"p": 1.5, "w": [1, 0, 2, 0.5, 3]}),
        ("minkowski", {"p": 2, "w": [1, 0, 2, 0.5, 3]}),
    ],
)
def test_metrics(algorithm, metric, options):
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(700, 5)), rng.normal(size=(45, 5))
    found = search(X, queries, 6, algorithm=algorithm, metric=metric, metric_params=options, p=None)
    assert_nearest(found, cdist(queries, X, metric, **options), 6)


@pytest.mark.parametrize("algorithm", ROUTES)
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "hamming"])
@pytest.mark.parametrize("n_columns", [2, 7, 40])
def test_the_earlier_row_wins_a_tie(algorithm, metric, n_columns):
    rng = np.random.default_rng(1)
    X, queries = rng.integers(3, size=(3000, n_columns)), rng.integers(4, size=(70, n_columns))
    for k in (1, 5, 200):
        found = search(X, queries, k, algorithm=algorithm, metric=metric)
        assert_nearest(found, cdist(queries, X, metric), k)


def awkward_rows(kind, rng, shape):
    X = rng.normal(size=shape)
    if kind == "two offsets":
        X[::2, 0] += 1.7e9
    elif kind == "heavy tails":
        X = rng.standard_cauchy(shape) ** 3
    elif kind == "one large column":
        X[:, 1] *= 1e7
    elif kind == "tight clusters":
        X = rng.integers(2, size=(len(X), 1)) + X * 1e-9
    elif kind == "mostly zero rows":
        X[rng.random(len(X)) < 0.97] = 0
    elif kind == "constant":
        X[:] = 3
    elif kind == "far queries" and len(X) < 1000:
        X *= 1e4
    elif kind == "sorted":
        X += np.arange(len(X))[::-1, None]
    return X


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize("n_columns", [3, 20, 70, 300])
@pytest.mark.parametrize(
    "kind",
    [
        "two offsets",
        "heavy tails",
        "one large column",
        "tight clusters",
        "mostly zero rows",
        "constant",
        "far queries",
        "sorted",
    ],
)
def test_routes_agree_to_the_bit_on_awkward_data(kind, n_columns, metric):
    rng = np.random.default_rng(2)
    X, queries = (awkward_rows(kind, rng, (count, n_columns)) for count in (1500, 100))
    by_tree = search(X, queries, 7, algorithm="kd_tree", metric=metric)
    for route in ("screen", "table"):
        with choose_route.forced(route):
            np.testing.assert_array_equal(search(X, queries, 7, metric=metric), by_tree)
    if metric == "euclidean":
        for coding in (BallCoding, ByteCoding):
            with choose_route.forced("screen"), choose_coding.forced(coding):
                np.testing.assert_array_equal(search(X, queries, 7), by_tree)
    table = cdist(queries, X, metric)
    np.testing.assert_allclose(by_tree[0], np.sort(table)[:, :7], rtol=1e-13)
    np.testing.assert_allclose(by_tree[0], np.take_along_axis(table, by_tree[1], 1), rtol=1e-13)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize("n_columns", [256, 257, 20_003])
def test_the_screen_tells_wide_rows_apart(monkeypatch, metric, n_columns):
    rng = np.random.default_rng(10)
    X, queries = rng.normal(size=(300, n_columns)), rng.normal(size=(7, n_columns))
    if metric == "euclidean":
        monkeypatch.delattr(DenseTable, "__init__")  # no query may give up
    assert_nearest(search(X, queries, 3, metric=metric), cdist(queries, X, metric), 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_columns", [21, 257])
def test_bytes_screen_ordinary_rows_unaided(monkeypatch, n_columns, dtype):
    rng = np.random.default_rng(12)
    X, queries = (rng.normal(size=(count, n_columns)).astype(dtype) for count in (3000, 50))
    monkeypatch.delattr(DenseTable, "__init__")  # no query may give up
    with choose_route.forced("screen"), choose_coding.forced(ByteCoding):
        assert_nearest(search(X, queries, 3), cdist(queries, X), 3)


@pytest.mark.parametrize(
    ("n_columns", "measure", "algorithm", "visited", "route"),
    [
        (2, measures.Euclidean(), "auto", 1, "tree"),
        (2, measures.Euclidean(), "brute", 0, "screen"),
        (16, measures.Euclidean(), "auto", 0.001, "tree"),
        (16, measures.Manhattan(), "auto", 0.9, "screen"),
        (16, measures.Chebyshev(), "auto", 0.9, "table"),
        (384, measures.Manhattan(), "auto", 0, "screen"),
        (384, measures.Hamming(), "ball_tree", 1, "tree"),
        (10**7, measures.Manhattan(), "auto", 0, "table"),
    ],
)
def test_the_choice_of_route(n_columns, measure, algorithm, visited, route):
    assert choose_route(SearchShape(100_000, n_columns, 5, measure, algorithm), visited) == route


@pytest.mark.parametrize("scale", [1e306, 1e-310])
def test_manhattan_codes_at_extreme_magnitudes(scale):
    rng = np.random.default_rng(11)
    X, queries = (rng.normal(size=(count, 9)) * scale for count in (500, 99))
    found = search(X, queries, 4, algorithm="brute", p=1)
    assert_nearest(found, cdist(queries, X, "cityblock"), 4)


@pytest.mark.parametrize("algorithm", ROUTES)
@pytest.mark.parametrize("scale", [1e300, 1e139, 1e-99, 1e-300])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_extreme_magnitudes(algorithm, scale, metric):
    rng = np.random.default_rng(3)
    X, queries = rng.normal(size=(200, 4)), rng.normal(size=(30, 4))
    found = search(X * scale, queries * scale, 4, algorithm=algorithm, metric=metric)
    assert_nearest(found, cdist(queries, X, metric) * (1 if metric == "cosine" else scale), 4)


@pytest.mark.parametrize(
    ("algorithm", "form"), [("kd_tree", np.array), ("brute", np.array), ("brute", sparse.csr_array)]
)
def test_a_huge_query_among_ordinary_ones(algorithm, form):
    X = form([[0.0, 0], [1, 0], [5, 0]])
    distances, rows = search(X, [[4, 0], [3e300, 4e300]], 1, algorithm=algorithm)
    np.testing.assert_allclose(distances, [[1], [5e300]])
    assert rows.tolist() == [[2], [0]]


@pytest.mark.parametrize("algorithm", ROUTES)
@pytest.mark.parametrize("n_columns", [3, 50])
def test_float32_is_measured_in_float64(algorithm, n_columns):
    rng = np.random.default_rng(4)
    X, queries = (rng.random((count, n_columns), np.float32) + 100 for count in (900, 40))
    assert_nearest(search(X, queries, 5, algorithm=algorithm), cdist(queries, X), 5)


@pytest.mark.parametrize("algorithm", ROUTES)
def test_a_row_of_zeros_is_at_cosine_distance_one(algorithm):
    X = np.array([[0.0, 0], [2, 0], [-1, 0]])
    distances, rows = search(X, [[1, 0], [0, 0]], 3, metric="cosine", algorithm=algorithm)
    assert distances.tolist() == [[0, 1, 2], [1, 1, 1]]
    assert rows.tolist() == [[1, 0, 2], [0, 1, 2]]


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "cosine"])
def test_sparse_rows(metric):
    rng = np.random.default_rng(5)
    X, queries = (rng.normal(size=(n, 30)) * (rng.random((n, 30)) < 0.5) for n in (300, 150))
    X[:, 0] = queries[:, 0] = 1 if metric == "cosine" else 1e9
    table = cdist(queries, X, metric)
    for as_rows, as_queries in [
        (sparse.csr_array, sparse.csc_matrix),
        (sparse.coo_array, np.array),
        (np.array, sparse.csr_array),
    ]:
        assert_nearest(search(as_rows(X), as_queries(queries), 4, metric=metric), table, 4)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize("k", [1, 200])
def test_sparse_counts_with_ties_copies_and_empty_rows(metric, k):
    rng = np.random.default_rng(12)
    X, queries = (rng.poisson(0.5 / np.arange(1, 61), (count, 60)) for count in (4200, 75))
    assert not X.any(axis=1).all()
    found = search(sparse.csr_array(X), sparse.csr_array(queries), k, metric=metric)
    assert_nearest(found, cdist(queries, X, metric), k)


@pytest.mark.parametrize("offset", [2000, 1e5, 1e7])
def test_sparse_rows_with_an_unscaled_column(offset):
    rng = np.random.default_rng(14)
    X, queries = (rng.normal(size=(n, 30)) * (rng.random((n, 30)) < 0.3) for n in (900, 60))
    for rows in (X, queries):
        rows[:, 0] = offset + rng.random(len(rows)) * 20
    assert_nearest(search(sparse.csr_array(X), queries, 4), cdist(queries, X), 4)


def test_a_sparse_row_of_zeros_is_at_cosine_distance_one():
    X = sparse.csr_array(([0.0, 2, -1e-200], [0, 0, 0], [0, 1, 2, 3]), (3, 2))
    distances, rows = search(X, [[1, 0], [0, 0]], 3, metric="cosine")
    assert distances.tolist() == [[0, 1, 2], [1, 1, 1]]
    assert rows.tolist() == [[1, 0, 2], [0, 1, 2]]


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("n_columns", [20, 300])
def test_float32_rows_get_the_same_bits_from_screen_and_table(metric, n_columns):
    X = np.random.default_rng(13).random((600, n_columns), np.float32)
    with choose_route.forced("table"):
        expected = search(X, X[:50], 3, metric=metric)
    np.testing.assert_array_equal(search(X, X[:50], 3, metric=metric, algorithm="brute"), expected)


def test_precomputed_and_function_metrics():
    rng = np.random.default_rng(6)
    X, queries = rng.integers(5, size=(70, 3)), rng.integers(5, size=(9, 3))
    table = cdist(queries, X, "cityblock") + 1
    for form in (np.array, np.float32, sparse.csr_array):
        assert_nearest(search(form(cdist(X, X)), form(table), 4, metric="precomputed"), table, 4)

    def metric(row, other, extra):
        return np.abs(row - other).sum() + extra

    assert_nearest(search(X, queries, 4, metric=metric, metric_params={"extra": 1}), table, 4)


@pytest.mark.parametrize(("n_rows", "n_columns"), [(300_000, 2), (4000, 24)])
def test_many_queries_on_any_number_of_threads(n_rows, n_columns):
    rng = np.random.default_rng(7)
    X, queries = rng.normal(size=(n_rows, n_columns)), rng.normal(size=(n_rows // 9, n_columns))
    alone, together = (search(X, queries, 3, n_jobs=n_jobs) for n_jobs in (1, 3))
    np.testing.assert_array_equal(alone, together)
    some = slice(None, None, len(queries) // 20)
    assert_nearest((alone[0][some], alone[1][some]), cdist(queries[some], X), 3)


@pytest.mark.parametrize("half", [1, 64, 99])
def test_halving_keeps_the_order_of_rows(half):
    X = np.random.default_rng(9).permutation(100)[:, None] * [1e-3, -1.0]
    keys = np.arange(100, dtype=np.int64)
    tree_build.halve_in_order(X, keys, half, np.empty_like(keys))
    is_greater = X[:, 1] >= np.sort(X[:, 1])[half]
    np.testing.assert_array_equal(keys & ROW_BITS, np.argsort(is_greater, kind="stable"))


@pytest.mark.parametrize("leaf_size", [1, 100, 10**9])
def test_leaf_size_changes_no_result(leaf_size):
    X = np.random.default_rng(8).normal(size=(1000, 3))
    assert_nearest(search(X, X[:40], 3, leaf_size=leaf_size), cdist(X[:40], X), 3)
