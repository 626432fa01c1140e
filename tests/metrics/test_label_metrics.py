import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics as reference
from sklearn.datasets import load_iris
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.model_selection import cross_val_score
from sklearn.naive_bayes import GaussianNB

from fastclf import metrics

FUNCTIONS = {
    "tpr": metrics.recall_score,
    "tnr": metrics.true_negative_rate,
    "fnr": metrics.false_negative_rate,
    "fpr": metrics.false_positive_rate,
    "ppv": metrics.precision_score,
    "npv": metrics.negative_predictive_value,
    "fdr": metrics.false_discovery_rate,
    "for": metrics.false_omission_rate,
    "accuracy": metrics.accuracy_score,
    "f1": metrics.f1_score,
    "mcc": metrics.matthews_corrcoef,
}
ANIMALS = ["whale", "bear", "other"]
ANIMAL_COUNTS = np.array([[29, 2, 4], [1, 22, 11], [3, 13, 51]])
ACTUAL = np.repeat(np.repeat(ANIMALS, 3), ANIMAL_COUNTS.ravel())
PREDICTED = np.repeat(np.tile(ANIMALS, 3), ANIMAL_COUNTS.ravel())


def random_case(seed):
    """Labels of some type, of which either side may lack a few, and some kind of weights."""
    rng = np.random.default_rng(seed)
    n_rows, n_classes = rng.choice([1, 2, 7, 60, 700]), rng.choice([1, 2, 3, 9, 80])
    numbers = np.arange(n_classes)
    classes = [numbers, numbers * 7 - 9, numbers * 2.0, numbers.astype(str), numbers.astype("u1")]
    y_true, guesses = rng.choice(classes[seed % 5], (2, n_rows))
    y_pred = np.where(rng.random(n_rows) < 0.5, y_true, guesses)
    weights = [None, rng.random(n_rows), np.r_[1, rng.integers(0, 3, n_rows - 1)]][seed % 3]
    labels = rng.permutation(classes[seed % 5])[: n_classes // 2 + 1] if seed % 2 else None
    return y_true, y_pred, weights, labels


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(60))
def test_values_equal_scikit_learns(seed):
    y_true, y_pred, weights, labels = random_case(seed)

    def compare(name, **options):
        ours, theirs = (
            getattr(module, name)(y_true, y_pred, sample_weight=weights, **options)
            for module in (metrics, reference)
        )
        assert_allclose(ours, theirs, rtol=1e-10, atol=1e-10, err_msg=f"{name} {options}")
        return ours, theirs

    compare("accuracy_score")
    compare("accuracy_score", normalize=False)
    compare("multilabel_confusion_matrix", labels=labels)
    if (
        min(len(set(y[slice(None) if weights is None else weights > 0])) for y in (y_true, y_pred))
        > 1
    ):
        compare("matthews_corrcoef")
    ours, theirs = compare("confusion_matrix")
    assert ours.dtype == theirs.dtype
    if labels is None or set(labels) & set(y_true):
        for normalize in (None, "true", "pred", "all"):
            compare("confusion_matrix", labels=labels, normalize=normalize)
    fill = ["warn", 0, 1, np.nan][seed // 2 % 4]
    for name in ("recall_score", "precision_score", "f1_score"):
        for average in (None, "micro", "macro", "weighted"):
            compare(name, labels=labels, average=average, zero_division=fill)
        if len({*y_true, *y_pred}) <= 2:
            compare(name, pos_label=y_true[0].item(), zero_division=fill)


@pytest.mark.parametrize("seed", range(6))
def test_multilabel_values_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    y_true, y_pred = rng.integers(0, 2, (2, 30, 4))
    options = {"sample_weight": rng.random(30) if seed % 2 else None}
    pair = (sparse.csr_array(y_true), y_pred) if seed % 3 else (y_true.tolist(), y_pred)
    assert_allclose(
        metrics.accuracy_score(*pair, **options), reference.accuracy_score(*pair, **options)
    )
    options["labels"] = [3, 0] if seed > 2 else None
    for samplewise in (False, True):
        assert_allclose(
            metrics.multilabel_confusion_matrix(*pair, samplewise=samplewise, **options),
            reference.multilabel_confusion_matrix(*pair, samplewise=samplewise, **options),
            atol=1e-12,
        )
    for average in (None, "micro", "macro", "weighted", "samples"):
        assert_allclose(
            metrics.f1_score(*pair, average=average, zero_division=1, **options),
            reference.f1_score(*pair, average=average, zero_division=1, **options),
        )


@pytest.mark.parametrize("n_classes", [2, 5, 200, 400])
def test_many_rows_count_as_a_plain_loop_does_on_any_thread_count(n_classes, monkeypatch):
    rng = np.random.default_rng(0)
    y_true, y_pred = rng.integers(0, n_classes, (2, 300_003))
    for weights in (None, rng.random(len(y_true))):
        expected = np.zeros((n_classes, n_classes))
        np.add.at(expected, (y_true, y_pred), 1 if weights is None else weights)
        matrix = metrics.confusion_matrix(y_true, y_pred, sample_weight=weights)
        assert_allclose(matrix, expected, rtol=1e-12)
    monkeypatch.setattr("fastclf._compute.threads.permitted_threads", lambda: 1)
    assert_array_equal(metrics.confusion_matrix(y_true, y_pred, sample_weight=weights), matrix)


def test_as_many_classes_as_rows_need_no_square_table():
    y = np.arange(200_000)
    assert metrics.f1_score(y, y // 2 * 2, average="macro") == pytest.approx(1 / 3)


def test_known_values():
    assert_array_equal(metrics.confusion_matrix(ACTUAL, PREDICTED, labels=ANIMALS), ANIMAL_COUNTS)
    whale = metrics.multilabel_confusion_matrix(ACTUAL, PREDICTED, labels=["whale"])
    assert whale.tolist() == [[[97, 4], [6, 29]]]
    report = metrics.metric_report(ACTUAL, PREDICTED, labels=ANIMALS)
    assert report.macro["tpr"] == pytest.approx(0.745608, abs=1e-6)
    assert report.micro["tpr"] == report.accuracy == 0.75
    assert report.mcc == pytest.approx(0.603829, abs=1e-6)
    assert {key: values[0] for key, values in report.per_class.items()} == pytest.approx(
        {"tp": 29, "fp": 4, "fn": 6, "tn": 97, "support": 35}
        | {"tpr": 29 / 35, "tnr": 97 / 101, "fnr": 6 / 35, "fpr": 4 / 101}
        | {"ppv": 29 / 33, "npv": 97 / 103, "fdr": 4 / 33, "for": 6 / 103}
        | {"accuracy": 126 / 136, "f1": 58 / 68, "mcc": 2789 / math.sqrt(35 * 101 * 33 * 103)}
    )
    lines = str(report).splitlines()
    assert lines[1].split()[:3] == ["whale", "0.829", "0.960"]
    assert lines[-1] == "overall accuracy 0.750, MCC 0.604"


@pytest.mark.parametrize("key", FUNCTIONS)
def test_each_function_agrees_with_the_report_at_any_scale_of_weights(key):
    weights = np.random.default_rng(0).random(len(ACTUAL))
    report = metrics.metric_report(ACTUAL, PREDICTED, sample_weight=weights)
    for scale in (1, 1e-300, 2e306):
        for average in (None, "micro", "macro", "weighted"):
            value = FUNCTIONS[key](
                ACTUAL, PREDICTED, average=average, sample_weight=weights * scale
            )
            assert_allclose(value, getattr(report, average or "per_class")[key], rtol=1e-12)


@pytest.mark.parametrize("key", FUNCTIONS)
def test_each_function_is_a_scorer_that_pickles(key):
    X, y = load_iris(return_X_y=True)
    scorer = pickle.loads(pickle.dumps(reference.make_scorer(FUNCTIONS[key], average="macro")))
    train, test = np.arange(0, 150, 2), np.arange(1, 150, 2)
    predicted = GaussianNB().fit(X[train], y[train]).predict(X[test])
    scores = cross_val_score(GaussianNB(), X, y, scoring=scorer, cv=[(train, test)])
    assert scores[0] == metrics.metric_report(y[test], predicted).macro[key]


def test_mcc_survives_large_and_lopsided_counts():
    tn, fp, fn, tp = counts = 90_000, 7_000, 13_000, 80_000
    expected = (tp * tn - fp * fn) / math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))
    pair = [0, 0, 1, 1], [0, 1, 0, 1]
    assert metrics.matthews_corrcoef(*np.repeat(pair, counts, axis=1)) == pytest.approx(expected)
    for scale in (10**5, 1e290):
        mcc = metrics.matthews_corrcoef(*pair, sample_weight=np.array(counts) * scale)
        assert mcc == pytest.approx(expected)
    assert metrics.matthews_corrcoef(*pair, sample_weight=[1e18, 1, 1, 3]) == pytest.approx(0.75)


def test_undefined_ratios_are_named():
    pair = ["a", "b", "c"], ["a", "a", "c"]
    with pytest.warns(UndefinedMetricWarning, match=r"Precision .* \['b'\]") as caught:
        assert metrics.precision_score(*pair, average="macro") == 0.5
    assert caught[0].filename == __file__
    assert metrics.precision_score(*pair, average="macro", zero_division=np.nan) == 0.75
    with pytest.warns(UndefinedMetricWarning, match="Precision.*FDR.*MCC") as caught:
        metrics.metric_report(*pair)
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.warns(UndefinedMetricWarning, match="never vary"):
        assert metrics.matthews_corrcoef([0, 1], [1, 1]) == 0


def test_rounding_of_weights_does_not_hide_an_undefined_ratio():
    rng = np.random.default_rng(0)
    for _ in range(20):
        y_true, weights = rng.integers(0, 5, 50), rng.random(50)
        report = metrics.metric_report(
            y_true, np.zeros(50), sample_weight=weights, zero_division=np.nan
        )
        assert np.isnan([report.mcc, report.per_class["npv"][0]]).all()


@pytest.mark.parametrize(
    "wrap",
    [list, tuple, pd.Series, pd.Categorical, pd.DataFrame, lambda y: np.repeat(y, 2)[::2, None]],
)
def test_containers_do_not_matter(wrap):
    assert metrics.accuracy_score(wrap(ACTUAL), PREDICTED) == 0.75
    assert metrics.f1_score(wrap(np.array([True, False, True])), [1.0, 0.0, 0.0]) == 2 / 3


@pytest.mark.parametrize(
    ("y_true", "y_pred", "options", "message"),
    [
        ([0, 1, 1], [0, 1], {}, r"inconsistent numbers of samples: \[3, 2\]"),
        ([], [], {}, "empty"),
        ([0, 1], ["0", "1"], {}, "Mix of label input types"),
        ([0, "a"], [0, 0], {}, "y_true, which holds int and str"),
        ([0, 1], [0, np.nan], {}, "y_pred contains NaN"),
        (["a", None], ["a", "b"], {}, "y_true contains NaN"),
        ([0, 1], [0.2, 0.7], {}, "score >= threshold"),
        ([0, 1], [0.0, 0.7], {}, "continuous"),
        ([0, 1], [[0.2, 0.8], [0.6, 0.4]], {}, "not labels"),
        ([0, 1], [[0, 1], [1, 0]], {}, "give both"),
        ([0, 1, 2], [0, 1, 2], {}, "multiclass but average='binary'"),
        (["a", "b"], ["a", "b"], {}, "pos_label=1 is not a valid label"),
        ([0, 1], [0, 1], {"average": "mean"}, "'average' parameter"),
        ([0, 1], [0, 1], {"average": "samples"}, "multilabel"),
        ([0, 1], [0, 1], {"zero_division": 2}, "'zero_division' parameter"),
        ([0, 1], [0, 1], {"sample_weight": [1, -1]}, "Negative"),
        ([0, 1], [0, 1], {"average": None, "labels": ["0"]}, "Mix of label input types"),
        ([0, 1], [0, 1], {"average": None, "labels": [0, 0]}, "unique"),
        ([0, 1], [0, 1], {"average": None, "labels": []}, "at least one label"),
        ([[0, 1]], [[0, 1]], {"average": None, "labels": [2]}, r"in \[0, 2\)"),
    ],
)
def test_bad_input_is_named(y_true, y_pred, options, message):
    with pytest.raises(ValueError, match=message):
        metrics.f1_score(y_true, y_pred, **options)


def test_importing_metrics_loads_no_family_until_distances_are_asked_for():
    program = (
        "import sys, fastclf.metrics as metrics\n"
        "assert 'fastclf.neighbors' not in sys.modules\n"
        "assert metrics.pairwise_distances.__module__.startswith('fastclf.neighbors')"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(
    "classes", [[-1, 1], [0.0, -0.0, 3.0], [10**15, 7, -5], range(100, 132), range(100, 133)]
)
@pytest.mark.parametrize("n_rows", [5003, 100_003])
def test_long_targets_of_any_numbers(classes, n_rows):
    y_true, y_pred = np.random.default_rng(0).choice(classes, (2, n_rows))
    for _ in range(2):
        expected = reference.confusion_matrix(y_true, y_pred)
        assert_array_equal(metrics.confusion_matrix(y_true, y_pred), expected)
        y_pred[-1] = 42
    with pytest.raises(ValueError, match=f"y_pred .*nan in row {n_rows - 1}"):
        metrics.confusion_matrix(y_true, np.r_[y_pred[:-1], np.nan])


def test_a_confusion_matrix_of_identifiers_is_refused():
    rows = np.arange(30_001)
    with pytest.raises(ValueError, match="30,001 classes"):
        metrics.confusion_matrix(rows, rows)
    assert metrics.confusion_matrix(rows, rows, labels=[5, 7]).tolist() == [[1, 0], [0, 1]]
