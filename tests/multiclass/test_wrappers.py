import threading

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn import multiclass as reference
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_multilabel_classification
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastclf
from fastclf._compute.threads import thread_count
from fastclf.multiclass import HierarchicalClassifier, OneVsOneClassifier, OneVsRestClassifier

TREE = {"all": ["mammal", "bird", "eel"], "mammal": ["dog", "cat"], "bird": ["owl", "tit"]}
NAMES = np.array(["cat", "dog", "eel", "owl", "tit"])
X, CODES = make_classification(300, 6, n_informative=4, n_classes=5, random_state=0)
Y = NAMES[CODES]


def hierarchical(estimator, **options):
    return HierarchicalClassifier(estimator, TREE, **options)


every_wrapper = pytest.mark.parametrize(
    "wrap", [OneVsRestClassifier, OneVsOneClassifier, hierarchical]
)
both_strategies = pytest.mark.parametrize("wrap", [OneVsRestClassifier, OneVsOneClassifier])


@parametrize_with_checks(
    [
        wrap(LogisticRegression())
        for wrap in (OneVsRestClassifier, OneVsOneClassifier, HierarchicalClassifier)
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@both_strategies
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("base", [LogisticRegression(), RidgeClassifier(), SVC()])
def test_equal_to_scikit_learn(wrap, n_classes, base):
    y = NAMES[CODES % n_classes]
    ours, theirs = wrap(base).fit(X, y), getattr(reference, wrap.__name__)(base).fit(X, y)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for method in ("decision_function", "predict_proba"):
        assert hasattr(ours, method) == hasattr(theirs, method)
        if hasattr(ours, method):
            assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)


@pytest.mark.parametrize("base", [GaussianNB(), LinearRegression()])
def test_one_vs_rest_scores_by_probability_or_prediction(base):
    for y in (Y, CODES % 2):
        theirs = reference.OneVsRestClassifier(base).fit(X, y)
        assert_array_equal(OneVsRestClassifier(base).fit(X, y).predict(X), theirs.predict(X))


def test_one_vs_one_ties_do_not_depend_on_the_names_of_classes():
    base = KNeighborsClassifier(9, weights="distance")
    queries = np.random.default_rng(0).normal(size=(3000, 6))
    model = OneVsOneClassifier(base).fit(X, CODES)
    scores = model.decision_function(queries)
    votes = np.sort(scores.round())
    assert (votes[:, -1] == votes[:, -2]).sum() > 3
    assert_array_equal(model.predict(queries), scores.argmax(axis=1))
    renamed = OneVsOneClassifier(base).fit(X, 4 - CODES)
    assert_allclose(renamed.decision_function(queries)[:, ::-1], scores, atol=1e-12)


def test_probabilities_sum_to_one_when_every_member_says_no():
    model = OneVsRestClassifier(DecisionTreeClassifier(random_state=0)).fit(X[:150], Y[:150])
    assert not np.any([member.predict(X) for member in model.estimators_], axis=0).all()
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_multilabel(container):
    X, marks = make_multilabel_classification(80, n_classes=3, random_state=0)
    ours = OneVsRestClassifier(MultinomialNB()).fit(X, container(marks))
    theirs = reference.OneVsRestClassifier(MultinomialNB()).fit(X, marks)
    assert ours.multilabel_ and ours.label_binarizer_.y_type_ == "multilabel-indicator"
    assert type(ours.predict(X)) is type(container(marks))
    assert_array_equal(sparse.csr_array(ours.predict(X)).toarray(), theirs.predict(X))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X))
    assert ours.score(X, marks) == theirs.score(X, marks)


def test_a_constant_label_leaves_the_others_alone():
    marks = np.column_stack((np.zeros(300), CODES == 0, np.ones(300)))
    with pytest.warns(UserWarning, match="Label (not 0|2) is present in all"):
        model = OneVsRestClassifier(GaussianNB()).fit(X, marks)
    marks[:, 1] = GaussianNB().fit(X, CODES == 0).predict(X)
    assert_array_equal(model.predict(X), marks)
    assert not hasattr(model, "decision_function")


@every_wrapper
def test_model_files(wrap, tmp_path):
    model = wrap(fastclf.GaussianNB()).fit(X, Y)
    fastclf.save(model, tmp_path / "model")
    assert_array_equal(fastclf.load(tmp_path / "model").predict(X), model.predict(X))


@pytest.mark.filterwarnings("ignore:Label")
def test_model_files_keep_constant_members(tmp_path):
    marks = np.column_stack((np.zeros(300), CODES == 0, np.ones(300)))
    model = OneVsRestClassifier(fastclf.GaussianNB()).fit(X, marks)
    fastclf.save(model, tmp_path / "model")
    assert_array_equal(fastclf.load(tmp_path / "model").predict_proba(X), model.predict_proba(X))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_score_of_nan_decides_nothing():
    model = OneVsRestClassifier(GaussianNB()).fit(np.zeros((300, 1)), Y)
    with pytest.raises(ValueError, match="row 0 as NaN"):
        model.predict([[1.0]])


@pytest.mark.filterwarnings("ignore:Label cat")
@pytest.mark.parametrize("wrap", [OneVsRestClassifier, hierarchical])
def test_one_class(wrap):
    model = wrap(LogisticRegression()).fit(X, ["cat"] * 300)
    assert model.predict(X[:2]).tolist() == ["cat", "cat"]
    assert model.predict_proba(X[:2]).tolist() == [[1], [1]]
    with pytest.raises(ValueError, match="6 features"):
        model.predict(X[:, :2])


@both_strategies
def test_batches_add_up_to_one_fit(wrap):
    model, order = wrap(MultinomialNB()), np.argsort(CODES)
    for rows in np.array_split(order, 6):
        model.partial_fit(abs(X[rows]), Y[rows], classes=NAMES)
    expected = wrap(MultinomialNB()).fit(abs(X), Y).predict(abs(X))
    assert_array_equal(model.predict(abs(X)), expected)
    with pytest.raises(ValueError, match="Negative"):
        model.partial_fit(np.where(CODES[:, None] == 4, -1, 50 * abs(X)), Y)
    with pytest.raises(ValueError, match="not among the classes"):
        model.partial_fit(X[:1], ["yak"])
    assert_array_equal(model.predict(abs(X)), expected)
    assert not hasattr(wrap(SVC()), "partial_fit")


@every_wrapper
def test_weights_reach_the_members_with_or_without_routing(wrap):
    repeats = np.random.default_rng(0).integers(0, 4, 300)
    expected = wrap(GaussianNB()).fit(X.repeat(repeats, 0), Y.repeat(repeats)).predict(X)
    model = wrap(GaussianNB()).fit(X, Y, sample_weight=repeats.tolist())
    assert_array_equal(model.predict(X), expected)
    with config_context(enable_metadata_routing=True):
        model = wrap(GaussianNB().set_fit_request(sample_weight="w")).fit(X, Y, w=repeats)
    assert_array_equal(model.predict(X), expected)


@every_wrapper
def test_precomputed_distances(wrap):
    distances = np.linalg.norm(X[:, None] - X[:200], axis=2)
    model = wrap(KNeighborsClassifier(metric="precomputed")).fit(distances[:200], Y[:200])
    expected = wrap(KNeighborsClassifier()).fit(X[:200], Y[:200]).predict(X[200:])
    assert_array_equal(model.predict(distances[200:]), expected)
    model._check_state()
    with pytest.raises(ValueError, match=r"200 (features|indexed)"):
        model.predict(np.hstack((distances, distances)))
    with pytest.raises(ValueError, match="square"):
        model.fit(distances, Y)


@every_wrapper
def test_members_get_frames_and_text_as_they_were_given(wrap):
    frame = pd.DataFrame({"sound": Y, "size": X[:, 0]}, index=np.arange(300)[::-1])
    encode = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["sound"]))
    model = wrap(make_pipeline(encode, MultinomialNB())).fit(frame, Y)
    assert model.feature_names_in_.tolist() == ["sound", "size"]
    assert_array_equal(model.predict(frame), Y)
    texts = [f"it is a {name}" for name in Y]
    model = wrap(make_pipeline(CountVectorizer(), MultinomialNB())).fit(texts, Y)
    assert_array_equal(model.predict(texts), Y)


@every_wrapper
def test_search_over_the_members_parameters(wrap):
    grid = {"estimator__n_neighbors": [60, 5]}
    search = GridSearchCV(wrap(KNeighborsClassifier()), grid, cv=3).fit(X, Y)
    assert search.best_estimator_.estimators_[0].n_neighbors == 5


@both_strategies
def test_members_are_fitted_side_by_side_on_one_thread_each(wrap):
    meeting, threads = threading.Barrier(2), set()

    def witness(X):
        meeting.wait(timeout=20)
        threads.add(thread_count(8))
        return X

    wrap(make_pipeline(FunctionTransformer(witness), GaussianNB()), n_jobs=2).fit(X, CODES % 4)
    assert threads == {1}


@both_strategies
def test_members_that_share_a_random_generator_are_fitted_in_turn(wrap):
    base, fitters = LinearSVC(dual=True, tol=0.5, random_state=0), set()
    witness = FunctionTransformer(lambda X: (fitters.add(threading.get_ident()), X)[1])
    ours = wrap(make_pipeline(witness, base)).fit(X, Y)
    assert fitters == {threading.get_ident()}
    theirs = getattr(reference, wrap.__name__)(base).fit(X, Y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X))


@every_wrapper
def test_same_model_on_any_thread_count_and_progress_is_shown(wrap, capsys):
    base = DecisionTreeClassifier(max_features=2, min_samples_leaf=5, random_state=0)
    alone, shared = (wrap(base, n_jobs=n, verbose=n == 3).fit(X, Y) for n in (1, 3))
    assert_array_equal(alone.predict(X), shared.predict(X))
    count = len(shared.estimators_)
    assert f"{count}/{count}" in capsys.readouterr().err


@every_wrapper
def test_altered_state_is_refused(wrap):
    model = wrap(GaussianNB()).fit(X, Y)
    model._check_state()
    model.estimators_ = model.estimators_[1:]
    with pytest.raises(ValueError, match="inconsistent"):
        model._check_state()


def test_members_are_fitted_on_a_dask_cluster():
    from distributed import Client, get_task_stream

    wrappers = OneVsRestClassifier, OneVsOneClassifier, hierarchical
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with (
        Client(processes=False, protocol="tcp://", **options),
        joblib.parallel_config(backend="dask"),
        get_task_stream() as stream,
    ):
        models = [wrap(GaussianNB()).fit(X, Y) for wrap in wrappers]
    assert len(stream.data) >= 5 + 10 + 3
    for wrap, model in zip(wrappers, models, strict=True):
        assert_array_equal(model.predict(X), wrap(GaussianNB()).fit(X, Y).predict(X))


def test_hierarchy_multiplies_probabilities_down_each_path():
    model = hierarchical(GaussianNB()).fit(X, Y)
    assert model.nodes_ == ["all", "mammal", "bird"]
    assert model.children_[1] == ["dog", "cat"]
    top = GaussianNB().fit(X, np.array([0, 0, 1, 2, 2])[CODES]).predict_proba(X)
    mammal, bird = (GaussianNB().fit(X[r], Y[r]).predict_proba(X) for r in (CODES < 2, CODES > 2))
    expected = np.hstack((top[:, :1] * mammal, top[:, 1:2], top[:, 2:] * bird))
    assert_allclose(model.predict_proba(X), expected)
    assert_array_equal(model.predict(X), NAMES[expected.argmax(axis=1)])


def test_hierarchy_drops_absent_leaves_and_needs_no_named_root():
    tree = {"low": (0, 1, 7), "high": {3, 4, "deep"}, "deep": ["deeper"], "deeper": [2], "no": [9]}
    model = HierarchicalClassifier(GaussianNB(), tree).fit(X, CODES)
    assert model.nodes_ == [None, "low", "high"]
    assert model.children_[:2] == [["low", "high"], [0, 1]]
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"bird": ["owl"]}, r"\['tit'\], which hierarchy lacks"),
        ({"bird": ["owl", "tit", "cat"]}, "'cat' under 'mammal' and again under 'bird'"),
        ({"bird": ["owl", "tit", "all"]}, "cycle"),
        ({"dog": ["pug"]}, "must be leaves"),
        ({"bird": "owl"}, "list of its children"),
        ({"bird": [["owl", "tit"]]}, "a child is the name"),
    ],
)
def test_a_faulty_hierarchy_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        HierarchicalClassifier(GaussianNB(), TREE | changes).fit(X, Y)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (hierarchical(RidgeClassifier()), Y, "no predict_proba"),
        (OneVsRestClassifier(GaussianNB), Y, "an estimator instance"),
        (OneVsRestClassifier(GaussianNB()), np.c_[CODES, CODES], "only 0 and 1"),
        (OneVsRestClassifier(GaussianNB()), np.eye(3), "inconsistent numbers"),
        (OneVsOneClassifier(GaussianNB()), np.zeros(300), "one class"),
    ],
)
def test_bad_input_is_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_one_vs_one_refuses_too_many_classes():
    y = np.arange(3003) % 1001
    with pytest.raises(ValueError, match="at most 1,000"):
        OneVsOneClassifier(GaussianNB()).fit(y[:, None], y)


def test_weights_that_fit_only_a_members_rows_are_refused():
    X, y = np.arange(30.0)[:, None], np.arange(30) % 3
    with pytest.raises(ValueError, match=r"expected \(30,\)"):
        OneVsOneClassifier(fastclf.GaussianNB()).fit(X, y, sample_weight=np.ones(20))


@pytest.mark.parametrize(
    ("wrap", "note"),
    [(OneVsOneClassifier, r"\['ant', 'cow'\].* \[0, 1\]"), (OneVsRestClassifier, "cow as 1")],
)
def test_a_members_error_names_its_classes(wrap, note):
    X, y = np.arange(7.0)[:, None], ["ant", "bee"] * 3 + ["cow"]
    with pytest.raises(ValueError, match=f"(?s)only 1 sample in class 1.*{note}"):
        wrap(fastclf.QuadraticDiscriminantAnalysis(), n_jobs=1).fit(X, y)


@every_wrapper
@pytest.mark.parametrize("weightless", [["cat"], ["eel", "tit"]])
def test_a_class_of_weight_zero_is_as_good_as_absent(wrap, weightless):
    kept = ~np.isin(Y, weightless)
    weighted = wrap(LogisticRegression(tol=1e-9)).fit(X, Y, sample_weight=kept * 1.0)
    plain = wrap(LogisticRegression(tol=1e-9)).fit(X[kept], Y[kept])
    assert_array_equal(weighted.predict(X), plain.predict(X))
    if hasattr(plain, "predict_proba"):
        proba = weighted.predict_proba(X)[:, ~np.isin(NAMES, weightless)]
        assert_allclose(proba, plain.predict_proba(X), atol=1e-6)
