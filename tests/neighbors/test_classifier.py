import pickle

import numpy as np
import pytest
from scipy import sparse
from sklearn import neighbors as theirs
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastclf.neighbors import KNeighborsClassifier
from fastclf.neighbors._index import Index

DATA, CODES = make_classification(500, 6, n_informative=4, n_classes=3, random_state=0)
X, QUERIES, y = DATA[:400], DATA[400:], np.array(["c", "a", "b"])[CODES[:400]]


_NOT_COPIES = "a weight multiplies a vote, whereas copies would crowd out other neighbours"
_EXCUSES = {
    f"check_sample_weight_equivalence_on_{form}_data": _NOT_COPIES for form in ("dense", "sparse")
}


@parametrize_with_checks([KNeighborsClassifier()], expected_failed_checks=lambda _: _EXCUSES)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda distances: np.exp(-distances)])
@pytest.mark.parametrize("options", [{}, {"p": 1}, {"p": np.inf}, {"p": 3}, {"metric": "cosine"}])
@pytest.mark.parametrize("k", [1, 4, 25])
def test_matches_sklearn(weights, options, k):
    ours, reference = (
        kind(k, weights=weights, **options).fit(X, y)
        for kind in (KNeighborsClassifier, theirs.KNeighborsClassifier)
    )
    assert ours.effective_metric_ == reference.effective_metric_
    for queries in (QUERIES, None):
        np.testing.assert_allclose(ours.predict_proba(queries), reference.predict_proba(queries))
        np.testing.assert_array_equal(ours.predict(queries), reference.predict(queries))


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("queries", [QUERIES, None])
def test_graph_matches_sklearn(mode, queries):
    ours, reference = (
        kind().fit(X, y).kneighbors_graph(queries, 3, mode)
        for kind in (KNeighborsClassifier, theirs.KNeighborsClassifier)
    )
    assert type(ours) is type(reference)
    np.testing.assert_allclose(ours.toarray(), reference.toarray())


def test_no_row_is_its_own_neighbour_among_copies():
    model = KNeighborsClassifier(2).fit(np.zeros((5, 1)), [0, 1, 0, 1, 0])
    rows = model.kneighbors(return_distance=False)
    assert rows.tolist() == [[1, 2], [0, 2], [0, 1], [0, 1], [0, 1]]


@pytest.mark.parametrize("k", range(1, 11))
def test_the_first_class_wins_a_tied_vote(k):
    labels = np.random.default_rng(k).integers(6, size=len(X))
    model = KNeighborsClassifier(k).fit(X, labels)
    votes = labels[model.kneighbors(QUERIES, return_distance=False)]
    assert model.predict(QUERIES).tolist() == [np.bincount(row).argmax() for row in votes]


def test_exact_matches_outvote_all_others():
    model = KNeighborsClassifier(4, weights="distance").fit([[0], [0], [1e-9], [1]], [0, 1, 1, 1])
    assert model.predict_proba([[0]]).tolist() == [[0.5, 0.5]]
    assert model.predict([[0]]).tolist() == [0]


@pytest.mark.parametrize("weights", ["uniform", "distance", np.sqrt])
@pytest.mark.parametrize("scale", [1e-200, 1, 1000])
def test_sample_weights_weigh_the_votes_of_k_rows(weights, scale):
    sample_weight = np.random.default_rng(0).integers(4, size=len(X)) * scale
    kept = np.flatnonzero(sample_weight)
    distances, rows = theirs.NearestNeighbors(n_neighbors=6).fit(X[kept]).kneighbors(QUERIES)
    strengths = {"uniform": 1, "distance": 1 / distances, np.sqrt: np.sqrt(distances)}[weights]
    votes = strengths * sample_weight[kept[rows]]
    totals = np.stack([(votes * (y[kept[rows]] == label)).sum(1) for label in "abc"], axis=1)
    model = KNeighborsClassifier(6, weights=weights).fit(X, y, sample_weight)
    np.testing.assert_array_equal(model.kneighbors(QUERIES)[1], kept[rows])
    np.testing.assert_allclose(model.predict_proba(QUERIES), totals / totals.sum(1)[:, None])
    winners = np.searchsorted(model.classes_, model.predict(QUERIES))
    np.testing.assert_allclose(totals[np.arange(len(totals)), winners], totals.max(1))


def test_rows_of_weight_zero_are_no_neighbours():
    model = KNeighborsClassifier(3).fit([[0], [1], [2]], [0, 1, 0], [100, 100, 0])
    with pytest.raises(ValueError, match=r"n_samples_fit = 2.*weight 0"):
        model.predict([[0]])


def test_the_model_keeps_its_own_copy():
    rows = X.copy()
    model = KNeighborsClassifier(algorithm="brute").fit(rows, y)
    before = model.predict_proba(QUERIES)
    rows[:] = 0
    np.testing.assert_array_equal(model.predict_proba(QUERIES), before)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(QUERIES), before)


@pytest.mark.parametrize("weights", ["uniform", "distance", np.sqrt])
@pytest.mark.parametrize("sample_weight", [None, np.arange(len(X)) % 3])
def test_a_sweep_searches_once(monkeypatch, weights, sample_weight):
    values = [7, 1, 20, 2]
    expected = [
        KNeighborsClassifier(k, weights=weights).fit(X, y, sample_weight).predict_proba(QUERIES)
        for k in values
    ]
    searched, search = [], Index.search
    monkeypatch.setattr(Index, "search", lambda *call: searched.append(call[2].k) or search(*call))
    model = KNeighborsClassifier(weights=weights)
    sweep = model._sweep("n_neighbors", values, X, y, sample_weight=sample_weight)
    found = {position: member.predict_proba(QUERIES) for position, member in sweep}
    np.testing.assert_array_equal([found[position] for position in range(4)], expected)
    assert searched == [20]


def test_a_sweep_refuses_only_the_impossible_value():
    sweep = KNeighborsClassifier()._sweep("n_neighbors", [1, 401], X, y)
    assert next(sweep)[1].score(X, y) == 1
    with pytest.raises(ValueError, match="n_neighbors = 401"):
        next(sweep)[1].predict(X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_neighbors": 401}, "n_neighbors = 401, n_samples_fit = 400"),
        ({"n_neighbors": 0}, "'n_neighbors' parameter"),
        ({"metric": "mahalanobis"}, "'metric' parameter.*'cosine'"),
        ({"metric": "precomputed"}, "Negative values"),
        ({"metric": lambda row, other: np.nan}, "returned NaN"),
        ({"metric_params": {"V": 1}}, "no option 'V'"),
        ({"metric_params": {"w": [1, 2]}}, "each of the 6 columns"),
        ({"metric_params": {"w": [1e200] * 6}, "p": 0.5}, "w overflows"),
        ({"p": 1e-3}, "larger p"),
        ({"p": None}, "'p' parameter"),
        ({"weights": np.zeros_like}, "zero weights"),
        ({"weights": np.negative}, "negative number"),
        ({"weights": np.ravel}, "one weight for each distance"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        KNeighborsClassifier(**options).fit(X, y).predict(QUERIES)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_bad_cells(value, word):
    spoilt = X.copy()
    spoilt[7, 2] = value
    with pytest.raises(ValueError, match=f"{word}.* column 2, row 7"):
        KNeighborsClassifier().fit(spoilt, y)
    with pytest.raises(ValueError, match=f"{word}.* column 2, row 7"):
        KNeighborsClassifier().fit(X, y).predict(spoilt)


def test_a_precomputed_graph_needs_enough_entries():
    graph = sparse.csr_array(np.eye(4))
    with pytest.raises(ValueError, match="have only 1"):
        KNeighborsClassifier(2, metric="precomputed").fit(graph, [0, 1, 0, 1]).predict(graph)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("_codes", np.full(len(X), 3, np.int32)),
        ("_codes", np.zeros(3, np.int32)),
        ("_fit_X", X[:, :2]),
        ("_fit_X", X * np.nan),
        ("_sample_weight", np.ones(3)),
        ("effective_metric_", "precomputed"),
        ("effective_metric_", "nan_euclidean"),
    ],
)
def test_altered_state_is_refused(name, value):
    model = KNeighborsClassifier().fit(X, y)
    model._check_state()
    setattr(model, name, value)
    with pytest.raises(ValueError, match=r"inconsistent|NaN"):
        model._check_state()


@pytest.mark.parametrize(
    ("name", "value", "n_columns"),
    [
        ("classes_", np.array(["a"]), 6),
        ("n_features_in_", 2, 2),
        ("effective_metric_", "precomputed", 6),
        ("n_neighbors", -5, 6),
        ("leaf_size", 0, 6),
    ],
)
def test_attributes_changed_after_fit_reach_no_kernel(name, value, n_columns):
    model = pickle.loads(pickle.dumps(KNeighborsClassifier().fit(X, y)))
    setattr(model, name, value)
    with pytest.raises(ValueError, match=f"inconsistent|{name}"):
        model.predict_proba(abs(QUERIES[:, :n_columns]))


def test_progress_bars(capsys):
    KNeighborsClassifier(verbose=1).fit(X, y).predict(QUERIES)
    shown = capsys.readouterr().err
    assert "400/400" in shown
    assert "100/100" in shown
