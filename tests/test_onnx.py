"""Graphs run in onnxruntime, on other rows than the examples that `to_onnx` checks."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline

import fastclf
from fastclf import LogisticRegression, TablePreparer
from tests.models import CLASSIFIERS, make, sample

# skl2onnx fails to import beside a scikit-learn that is newer than itself.
pytest.importorskip("skl2onnx", exc_type=ImportError)
onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore")
X, y = sample(150)
QUERIES = sample(200, seed=1)[0]
TREES = [name for name in CLASSIFIERS if hasattr(make(name), "categorical_features")]


def table(seed, n_rows=600):
    generator = np.random.default_rng(seed)
    town, colour = (
        generator.integers(60 + seed, size=n_rows),
        generator.integers(4 + seed, size=n_rows),
    )
    size, floor = generator.normal(size=n_rows), generator.integers(5, size=n_rows)
    frame = pd.DataFrame(
        {
            "size in m²": np.where(generator.random(n_rows) < 0.1, np.nan, size),
            "colour": [None if code == 3 else f"hue {code}" for code in colour],
            "town": [f"town {code}" for code in town],
            "floor": floor,
            "note": [f"größe{code} on floor {code % 3}0" for code in town],
        }
    )
    return frame, (town % 3 + colour % 2 + (size > 0.5)) % 3


FRAME, LABELS = table(0)
OTHER_FRAME = table(1)[0]


def assert_same_in_onnx(model, examples, queries, tolerance=1e-9):
    graph = fastclf.to_onnx(model, examples)
    onnx.checker.check_model(graph, full_check=True)
    if isinstance(queries, pd.DataFrame):
        text = queries.select_dtypes(exclude="number").columns
        cells = queries.fillna(dict.fromkeys(text, ""))
        feeds = {name: cells[[name]].to_numpy() for name in cells}
    else:
        feeds = {"X": np.asarray(queries).reshape(len(queries), -1)}
    labels, values = runtime.InferenceSession(graph.SerializeToString()).run(None, feeds)
    method = {"probabilities": "predict_proba", "scores": "decision_function"}
    expected = getattr(model, method[graph.graph.output[1].name])(queries).reshape(values.shape)
    np.testing.assert_allclose(values, expected, tolerance, tolerance)
    is_clear = np.ptp(np.sort(expected)[:, -2:], axis=1) > tolerance if values.shape[1] > 1 else ...
    assert labels[is_clear].tolist() == model.predict(queries)[is_clear].tolist()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", sorted({*CLASSIFIERS} - {"KNeighborsClassifier"}))
def test_every_family(name, n_classes):
    model = make(name).fit(X, y if n_classes == 3 else y == "bee")
    assert_same_in_onnx(model, X[:5], QUERIES, 1e-5)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *(("SVC", {"kernel": kernel}) for kernel in ("linear", "poly", "sigmoid")),
        *(("SGDClassifier", {"loss": loss}) for loss in ("log_loss", "modified_huber")),
        ("SVC", {"probability": False, "break_ties": True}),
        ("SVC", {"probability": False, "decision_function_shape": "ovo"}),
        *(("MLPClassifier", {"activation": name}) for name in ("identity", "logistic", "tanh")),
        ("RandomForestClassifier", {"max_depth": 3}),
        ("RandomForestClassifier", {"min_impurity_decrease": 0.3, "n_estimators": 20}),
        ("QuadraticDiscriminantAnalysis", {"solver": "eigen", "shrinkage": 0.3}),
    ],
    ids=str,
)
def test_options(name, arguments):
    labels = np.where(X[:, 0] == 2, "dog", y)
    assert_same_in_onnx(make(name, **arguments).fit(X / 4, labels), X[:5], QUERIES / 4, 1e-5)


def test_large_offsets_float32_and_sparse_rows():
    for name in ("RandomForestClassifier", "GaussianNB", "SVC"):
        assert_same_in_onnx(make(name).fit(X + 1.7e9, y), X[:5] + 1.7e9, QUERIES + 1.7e9, 1e-5)
    singles = X.astype(np.float32)
    assert_same_in_onnx(LogisticRegression().fit(singles, y), singles, singles, 1e-5)
    rows = sparse.csr_array(X)
    assert_same_in_onnx(make("SVC").fit(rows, y), rows, QUERIES, 1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", [*TREES, "CategoricalNB"])
def test_text_missing_and_unseen_cells(name, n_classes):
    names = FRAME.columns[name == "CategoricalNB" :]
    model = make(name).fit(FRAME[names], LABELS % n_classes)
    assert_same_in_onnx(model, FRAME[names][:20], OTHER_FRAME[names], 1e-6)


@pytest.mark.parametrize(
    "arguments", [{}, {"max_categories": 3}, {"categorical_features": [1, 2, 3, 4]}]
)
def test_a_prepared_table_in_a_search(arguments):
    pipeline = make_pipeline(TablePreparer(**arguments), LogisticRegression())
    search = fastclf.GridSearchCV(pipeline, {"logisticregression__C": [0.1, 1]}, cv=2)
    assert_same_in_onnx(search.fit(FRAME, LABELS), FRAME[:20], OTHER_FRAME)


@pytest.mark.parametrize("name", TREES)
def test_successive_categories_keep_their_classes(name):
    labels = np.repeat(np.arange(4), [10, 20, 40, 80])
    frame = pd.DataFrame({"kind": np.array(list("abcd"))[labels]})
    assert_same_in_onnx(make(name).fit(frame, labels), frame[-1:], frame)


@pytest.mark.parametrize("name", [*TREES, "CategoricalNB", "TablePreparer"])
def test_other_case_and_outer_blanks_match_as_in_the_model(name):
    prepared = make_pipeline(TablePreparer(max_categories=50), LogisticRegression())
    frame = FRAME[["colour", "town"]]
    model = (prepared if name == "TablePreparer" else make(name)).fit(frame, LABELS)
    queries = pd.DataFrame({"colour": "\t" + frame.colour + " ", "town": frame.town.str.upper()})
    assert (model.predict(queries) == model.predict(frame)).all()
    assert_same_in_onnx(model, frame[:20], pd.concat([queries, OTHER_FRAME[list(frame)]]), 1e-6)


@pytest.mark.parametrize(
    ("known", "others"),
    [
        (
            ["Sun", "SUN", "rain", "a b"],
            ["sun", " Sun", "Rain\r\n", "\xa0A B\u3000", "a  b", "ra"],
        ),
        (["Meßstab", "ΟΔΟΣ", "office", "İ"], ["MESSSTAB", "mesßtab", "οδος", "oﬀice", "oﬃce", "i"]),
        (["a.c", "(", "x|y", "\\d", "l\nf"], ["abc", "A.C", " (", "x", "X|Y", "\\D", "1", "L\nF"]),
        (["s" * 200, "K"], ["ẞ" * 100, "s" + "ß" * 99 + "s", "ß" * 99, "\N{KELVIN SIGN}"]),
        (["a", "A"], ["a "]),
        ([f"tail {n}" for n in range(3000)], [f"TAIL {n} " for n in range(0, 3100, 7)]),
        ([1, 2.5, "big"], ["1", "BIG", " 2.5", "1.0"]),
        ([2**53 + 1, 2**53 + 3, 7], [2.0**53, 2.0**53 + 4, 7.0]),
        ([2.0**53, 0.5, 7.0], [2**53 + 1, 2**53, 7, 0]),
        ([0.0, 0.1], [-0.0, float(np.float32(0.1)), np.nan]),
    ],
    ids=lambda cells: ascii(cells[0])[:12],
)
def test_each_cell_finds_the_category_that_the_model_finds(known, others):
    frame = pd.DataFrame({"c": pd.Categorical(known)})
    model = make("CategoricalNB").fit(frame, np.arange(len(known)) % 5)
    queries = pd.DataFrame({"c": others})
    assert_same_in_onnx(model, queries[:1], queries)


@pytest.mark.parametrize("dtype", ["category", "uint64"])
def test_long_integers_keep_their_digits(dtype):
    frame = pd.DataFrame({"c": 2**60 + LABELS})
    model = make("DecisionTreeClassifier", categorical_features=["c"]).fit(frame, LABELS)
    assert_same_in_onnx(model, frame.astype(dtype), frame)


def test_the_graph_holds_no_unused_text():
    frame = pd.DataFrame({"mail": [f"user{n}@example.org" for n in range(500)], "a": range(500)})
    forest = make("RandomForestClassifier").fit(frame, frame.a > 250)
    assert b"@example" not in fastclf.to_onnx(forest, frame).SerializeToString()


def test_records_and_dates_name_the_inputs():
    frame = FRAME.assign(day=pd.date_range("2020-01-01", periods=len(FRAME)), flag=LABELS > 0)
    model = make_pipeline(TablePreparer(), LogisticRegression()).fit(frame, LABELS)
    for rows in (frame, frame.iloc[:50, ::-1].to_dict("records")):
        assert [given.name for given in fastclf.to_onnx(model, rows).graph.input] == list(frame)


def test_scikit_learns_steps():
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), preprocessing.StandardScaler()), [0]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["colour", "floor", "town"]),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), TablePreparer()), ["colour"]),
        (TfidfVectorizer(), "note"),
        ("passthrough", ["floor"]),
    )
    model = make_pipeline(columns, preprocessing.MaxAbsScaler(), LogisticRegression())
    assert_same_in_onnx(model.fit(FRAME, LABELS), FRAME[:20], OTHER_FRAME, 1e-5)
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), make("MultinomialNB"))
    notes = FRAME.note.tolist()
    assert_same_in_onnx(model.fit(notes, LABELS), notes[:5], [*notes, "GRÖßE7, floor-10!"], 1e-5)
    model = make_pipeline(preprocessing.MinMaxScaler(), PCA(2), make("SVC"))
    assert_same_in_onnx(model.fit(X, y), X[:5], QUERIES, 1e-5)


@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("name", ["LogisticRegression", "GaussianNB"])
def test_calibration_and_thresholds(name, method):
    calibrated = CalibratedClassifierCV(make(name), method=method, cv=2)
    assert_same_in_onnx(calibrated.fit(X, y), X[:5], QUERIES, 1e-7)
    frozen = FrozenEstimator(calibrated.fit(X, y == "bee"))
    for wrapper in (
        FixedThresholdClassifier(frozen, threshold=0.81, pos_label=False),
        TunedThresholdClassifierCV(make(name), cv=2),
    ):
        assert_same_in_onnx(wrapper.fit(X, y == "bee"), X[:5], QUERIES, 1e-7)


def test_refusals_say_why():
    blanked = FRAME.assign(town=np.where(LABELS == 0, "", FRAME.town))
    prepared = make_pipeline(TablePreparer(), LogisticRegression()).fit(blanked, LABELS)
    worded = make_pipeline(TablePreparer(text_features=["note"]), LogisticRegression())
    hashed = make_pipeline(HashingVectorizer(n_features=8), LogisticRegression())
    for model, rows, message in [
        (make("KNeighborsClassifier").fit(X, y), X, "KNeighborsClassifier: to_onnx covers"),
        (make("SVC", kernel="precomputed").fit(X @ X.T, y), X @ X.T, "precomputed"),
        (make("GaussianNB", var_smoothing=0).fit(X * [1, 1, 0], y), X * [1, 1, 0], "var_smoothing"),
        (hashed.fit(FRAME.note, LABELS), FRAME.note, "HashingVectorizer: skl2onnx fails"),
        (worded.fit(FRAME, LABELS), FRAME, "text_features"),
        (
            prepared,
            FRAME.assign(town=FRAME.town.where(LABELS > 0)),
            "answers otherwise.*empty text",
        ),
        (make("GaussianNB"), X, "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            fastclf.to_onnx(model, rows)
