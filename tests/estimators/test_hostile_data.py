"""Every estimator, on data and arguments at the edges: a sound answer or a clear error."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.utils.validation import has_fit_parameter

from tests.models import CLASSIFIERS, ESTIMATORS, answers, assert_same_answers, make, sample

pytestmark = pytest.mark.filterwarnings("ignore")
X, y = sample()


def assert_sound(model, X, y, may_refuse=False, **fit):
    before = X.copy()
    try:
        given = answers(model.fit(X, y, **fit), X)
    except (ValueError, NotImplementedError) as error:
        if not may_refuse:
            raise
        raiser = pytest.ExceptionInfo.from_exception(error).traceback[-1].frame.f_globals
        assert raiser["__name__"].startswith(("fastclf.", "sklearn.")), error
        assert len(str(error).split()) > 5, error
        return False
    finally:
        np.testing.assert_array_equal(X, before)
    assert np.isin(given.pop("predict", y), y).all()
    for method, answer in given.items():
        assert len(answer) == len(X) and not np.isnan(answer).any(), method
    if "predict_proba" in given:
        assert given["predict_proba"].min() >= 0
        np.testing.assert_allclose(given["predict_proba"].sum(1), 1, atol=1e-5)
    return True


# Whatever these sets do not excuse must fit.
_DISCRIMINANTS = {"LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"}
_FOLDING = {"GridSearchCV", "LogisticRegressionCV", "RandomizedSearchCV"}
_NEIGHBOURS = {"KNeighborsClassifier", "NearestNeighbors"}
_ONLINE = {"Perceptron", "SGDClassifier"}
_NEED_TWO_CLASSES = {
    *_DISCRIMINANTS,
    *_ONLINE,
    "RidgeClassifier",
    *("LinearSVC", "LogisticRegression", "LogisticRegressionCV", "OneVsOneClassifier", "SVC"),
}
_SQUARING = {
    *_DISCRIMINANTS,
    *("GaussianNB", "GridSearchCV", "HierarchicalClassifier", "RandomizedSearchCV", "SVC"),
}
_OVERFLOWING = {*_ONLINE, "RidgeClassifier"}
_NO_LARGE_VALUES = {"CategoricalNB", "MLPClassifier"}
_NO_NEGATIVES = {"ComplementNB", "MultinomialNB"}
MAY_REFUSE = {
    "one row": _NEED_TWO_CLASSES | _FOLDING | _NEIGHBOURS,
    "one row per class": _DISCRIMINANTS | _FOLDING,
    "one class": _NEED_TWO_CLASSES,
    "huge": _SQUARING | _OVERFLOWING | _NO_LARGE_VALUES,
    "largest": _SQUARING | _OVERFLOWING | _NO_LARGE_VALUES | _NO_NEGATIVES | {"TablePreparer"},
    "large": _NO_LARGE_VALUES,
    "large float32": _NO_LARGE_VALUES,
    "tiny": _SQUARING | {"CategoricalNB"},
    "denormal": _SQUARING | {"CategoricalNB"},
    "mixed scales": _NO_LARGE_VALUES,
    "hundreds of classes": {"HierarchicalClassifier"},
}
EDGES = {
    "no rows": (X[:0], y[:0]),
    "no columns": (X[:, :0], y),
    "one row": (X[:1], y[:1]),
    "one row per class": (X[:3], y[:3]),
    "one class": (X, np.repeat("ant", len(X))),
    "constant": (np.ones_like(X), y),
    "zeros": (np.zeros_like(X), y),
    "duplicates with other labels": (np.repeat(X[:20], 3, 0), y),
    "huge": (X * 1e300, y),
    "largest": (np.where(X > 3, 1, -1) * np.finfo(float).max, y),
    "large": (X * 1e100, y),
    "large float32": ((X * 1e37).astype(np.float32), y),
    "tiny": (X * 1e-300, y),
    "denormal": (X * 5e-324, y),
    "mixed scales": (X * [1e-30, 1, 1e30], y),
    "very wide": sample(9, 1500),
    "hundreds of classes": (sample(900)[0], np.arange(900) % 300),
}


@pytest.mark.parametrize("edge", EDGES)
@pytest.mark.parametrize("name", ESTIMATORS)
def test_edges(name, edge):
    X, y = EDGES[edge]
    if edge == "hundreds of classes" and name in ("OneVsOneClassifier", "SVC"):
        X, y = X[y < 30], y[y < 30]  # the pairs grow as a square
    if edge.startswith("no "):
        assert not assert_sound(make(name), X, y, may_refuse=True)
    else:
        assert_sound(make(name), X, y, name in MAY_REFUSE.get(edge, ()))


@pytest.mark.parametrize("name", CLASSIFIERS)
@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    shape=st.tuples(st.integers(1, 150), st.integers(1, 70)),
    n_classes=st.integers(1, 20),
    n_values=st.sampled_from([2, 5, 1000]),
    scale=st.sampled_from([1.0, 1.0, 1e-20, 1e20]),
    dtype=st.sampled_from([np.float64, np.float32]),
    seed=st.integers(0, 100),
)
def test_any_shape(name, shape, n_classes, n_values, scale, dtype, seed):
    generator = np.random.default_rng(seed)
    X = (generator.integers(n_values, size=shape) * scale).astype(dtype)
    y = generator.integers(n_classes, size=len(X))
    counts = np.unique(y, return_counts=True)[1]
    may_refuse = (
        (len(counts) < 2 and name in _NEED_TWO_CLASSES)
        or (counts.min() < 2 and name in _DISCRIMINANTS | _FOLDING)
        or (len(X) < 3 and name in _NEIGHBOURS)
        or (scale > 1 and name in _NO_LARGE_VALUES)
        or (scale < 1 and name == "CategoricalNB")
        or (scale > 1 and name == "QuadraticDiscriminantAnalysis")  # reg_param is rounded away
    )
    assert_sound(make(name), X, y, may_refuse)


def unaligned(X):
    view = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    view[:] = X
    return view


def read_only(X):
    return np.frombuffer(X.tobytes()).reshape(X.shape)


LAYOUTS = [
    np.asfortranarray,
    unaligned,
    read_only,
    np.ndarray.tolist,
    np.ma.masked_array,
    pd.DataFrame,
    lambda X: np.repeat(X, 2, 1)[:, ::2],
    lambda X: X[::-1].copy()[::-1],
    lambda X: X.astype(">f8"),
    lambda X: X.astype(np.uint8),
    lambda X: X.astype(object),
]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_layout_of_x_changes_nothing(name):
    expected = answers(make(name).fit(X, y), X)
    for layout in LAYOUTS:
        assert_same_answers(answers(make(name).fit(layout(X), y), layout(X)), expected, 1e-9)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_extreme_arguments(name):
    # Asking for endless work is no fault of ours, so those counts stay modest.
    endless = {"max_iter", "n_estimators", "n_iter_no_change"}
    for parameter in make(name).get_params().keys() - {"verbose"}:
        large = [] if parameter in endless else [10**6, 2**31, 2**62, 10**30]
        for value in [0, -1, 1, 1e-300, 1e300, np.nan, np.inf, None, "?", [], *large]:
            model = make(name, **{parameter: value})
            try:
                assert_sound(model, X, y, may_refuse=True)
            except Exception as error:
                error.add_note(f"with {parameter}={value!r}")
                raise


@pytest.mark.parametrize(
    "name", [n for n in CLASSIFIERS if has_fit_parameter(make(n), "sample_weight")]
)
def test_extreme_weights(name):
    def fits(weights, may_refuse):
        weights = np.broadcast_to(weights, len(X)).astype(float)
        return assert_sound(make(name), X, y, may_refuse, sample_weight=weights)

    steps = np.arange(len(X))
    for weights in (1e300, 10.0 ** (steps * 4 - 120), y != "bee"):
        fits(weights, False)
    fits(1e-300, name == "MLPClassifier")  # whose penalty is divided by the total weight
    fits(steps == 0, name in _NEED_TWO_CLASSES | _NEIGHBOURS)
    assert not fits(0, True) and not fits(1e308, True)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_bad_queries_are_named_and_far_ones_answered(name):
    model = make(name).fit(X, y)
    if name != "HistGradientBoostingClassifier":  # it takes infinity as a number
        with pytest.raises(ValueError, match="infinity in column 1"):
            model.predict([[1, np.inf, 1]])
    with pytest.raises(ValueError, match="has 2 features"):
        model.predict(X[:, :2])
    for size in (1e30, 1e200, 1.7e308):
        try:
            given = answers(model, [[size, 1, size]])
            assert not np.isnan(given.get("predict_proba", given.get("decision_function"))).any()
        except ValueError as error:
            assert "X" in str(error) and (size > 1e30 or name in _NO_LARGE_VALUES)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_sizes_past_the_index_type_are_refused_before_allocating(name):
    with pytest.raises(ValueError, match="limit is 2,147,483,647"):
        make(name).fit(np.broadcast_to(1.0, (2**31, 2)), np.broadcast_to(1, 2**31))
