import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve
from sklearn.exceptions import UndefinedMetricWarning

from fastclf import metrics
from fastclf.metrics._sweep import sweep


def binary_case(seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.choice([2, 3, 10, 300])
    y = np.r_[0, 1, rng.random(n_rows - 2) < rng.random()].astype(int)
    smooth = rng.normal(size=n_rows) + y
    kinds = [smooth, smooth.round(), smooth.astype("f4"), (smooth * 3).astype(int), smooth > 0]
    weights = [None, rng.random(n_rows), np.r_[1, 1, rng.integers(0, 3, n_rows - 2)]][seed % 3]
    return y, kinds[seed % 5], weights


def multiclass_case(seed, n_classes=4):
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(n_classes), rng.integers(0, n_classes, 80)]
    votes = rng.integers(1, 5, (len(y), n_classes)) + 2 * np.eye(n_classes)[y]
    weights = rng.random(len(y)) if seed % 2 else None
    return np.array(list("abcdef"))[y], votes / votes.sum(axis=1, keepdims=True), weights


@pytest.mark.parametrize("seed", range(30))
def test_sweep_counts_what_each_threshold_flags(seed):
    y, scores, weights = binary_case(seed)
    scores = scores.astype(float)
    is_positive = [y == 1, y < 0, y >= 0][seed // 10]
    factors = np.ones(len(y)) if weights is None else weights.astype(float)
    curve = sweep(is_positive, scores, None if weights is None else factors)
    assert_array_equal(curve.thresholds, np.unique(scores[factors > 0])[::-1])
    flagged = scores >= np.r_[np.inf, curve.thresholds][:, None]
    assert_allclose(curve.tp, flagged @ (factors * is_positive))
    assert_allclose(curve.fp, flagged @ (factors * ~is_positive))


@pytest.mark.parametrize("seed", range(45))
def test_binary_values_equal_scikit_learns(seed):
    y, scores, weights = binary_case(seed)
    for max_fpr in (None, 0.3, 1):
        options = {"sample_weight": weights, "max_fpr": max_fpr}
        expected = reference.roc_auc_score(y, scores, **options)
        assert metrics.roc_auc_score(y, scores, **options) == pytest.approx(expected, abs=1e-12)
    kept = slice(None) if weights is None else weights > 0  # older versions keep such thresholds
    for name in ("roc_curve", "precision_recall_curve"):
        for drop in (False, True):
            options = {"drop_intermediate": drop, "pos_label": seed % 2}
            ours = getattr(metrics, name)(y, scores, sample_weight=weights, **options)
            options["sample_weight"] = None if weights is None else weights[kept]
            theirs = getattr(reference, name)(y[kept], scores[kept], **options)
            for mine, expected in zip(ours, theirs, strict=True):
                assert_allclose(mine, expected, atol=1e-12)


def test_auc_of_many_rows_and_at_any_scale():
    rng = np.random.default_rng(0)
    y = rng.random(150_000) < 0.3
    scores, weights = (rng.normal(size=len(y)) + y).round(3), rng.random(len(y))
    assert_allclose(metrics.roc_auc_score(y, scores), reference.roc_auc_score(y, scores), 1e-12)
    expected = reference.roc_auc_score(y, scores, sample_weight=weights)
    for scale in (1, 1e300, 1e-300):
        auc = metrics.roc_auc_score(y, scores * scale, sample_weight=weights * scale)
        assert_allclose(auc, expected, 1e-12)
    assert metrics.roc_auc_score(y, y) == 1
    assert metrics.roc_auc_score([0, 1], [2**60, 2**60 + 1]) == 1


@pytest.mark.parametrize("seed", range(6))
def test_multiclass_and_multilabel_auc_equal_scikit_learns(seed):
    y, proba, weights = multiclass_case(seed)
    marks = (y[:, None] == np.unique(y)) | (np.roll(y, 1)[:, None] == np.unique(y))
    calls = [(y, "ovr", average, weights) for average in (None, "micro", "macro", "weighted")]
    calls += [(y, "ovo", average, None) for average in ("macro", "weighted")]
    calls += [(marks, "raise", average, weights) for average in ("micro", "weighted", "samples")]
    for target, strategy, average, weights in calls:
        options = {"multi_class": strategy, "average": average, "sample_weight": weights}
        expected = reference.roc_auc_score(target, proba, **options)
        assert_allclose(metrics.roc_auc_score(target, proba, **options), expected)


@pytest.mark.parametrize("average", ["macro", "weighted"])
def test_one_vs_one_auc_takes_weights_and_decision_values(average):
    y, proba, _ = multiclass_case(0)
    repeats = np.random.default_rng(0).integers(0, 4, len(y))
    options = {"multi_class": "ovo", "average": average}
    expected = reference.roc_auc_score(y.repeat(repeats), proba.repeat(repeats, 0), **options)
    auc = metrics.roc_auc_score(y, np.log(proba), sample_weight=repeats, **options)
    assert auc == pytest.approx(expected)


def test_a_missing_class_is_undefined_and_says_so():
    with pytest.warns(UndefinedMetricWarning, match="Only one class"):
        assert np.isnan(metrics.roc_auc_score([1, 1], [0.2, 0.4]))
    with pytest.warns(UndefinedMetricWarning, match="Only one class"):
        assert np.isnan(metrics.roc_auc_score([0, 1], [0.2, 0.4], sample_weight=[0, 1]))
    with pytest.warns(UndefinedMetricWarning, match="No negative samples"):
        assert np.isnan(metrics.roc_curve([1, 1], [0.2, 0.4])[0]).all()
    with pytest.warns(UndefinedMetricWarning, match="No positive class"):
        assert metrics.precision_recall_curve([0, 0], [0.2, 0.4])[1].tolist() == [1, 1, 0]
    options = {"labels": [0, 1, 2], "multi_class": "ovr"}
    with pytest.warns(UndefinedMetricWarning, match="a class has no rows"):
        areas = metrics.roc_auc_score([0, 2], np.eye(3)[[0, 2]], average=None, **options)
    assert_array_equal(areas, [1, np.nan, 1])
    assert metrics.roc_auc_score([0, 2], np.eye(3)[[0, 2]], average="weighted", **options) == 1


def test_grades():
    grades = [metrics.auc_grade(auc) for auc in (1, 0.9, 0.899, 0.8, 0.7, 0.6, 0.599, 0)]
    assert grades == ["excellent", "excellent", "good", "good", "fair", "poor", "fail", "fail"]
    with pytest.raises(ValueError, match="'auc' parameter"):
        metrics.auc_grade(np.nan)


@pytest.mark.parametrize("seed", range(6))
def test_probability_metrics_equal_scikit_learns(seed):
    y, proba, weights = multiclass_case(seed)
    for normalize in (True, False):
        options = {"sample_weight": weights, "normalize": normalize}
        assert_allclose(
            metrics.log_loss(y, proba, **options), reference.log_loss(y, proba, **options)
        )
    marks = y[:, None] == np.unique(y)
    assert metrics.log_loss(marks, proba) == metrics.log_loss(y, y_pred=proba)
    expected = np.average(((marks - proba) ** 2).sum(axis=1), weights=weights)
    assert_allclose(metrics.brier_score_loss(y, proba, sample_weight=weights), expected)
    lacking = y != "b"
    assert_allclose(
        metrics.log_loss(y[lacking], proba[lacking], labels=list("abcd")),
        reference.log_loss(y[lacking], proba[lacking], labels=list("abcd")),
    )

    y, proba, weights = multiclass_case(seed, 2)
    column = np.r_[1.0, 0.0, proba[2:, 1]]
    assert_allclose(metrics.log_loss(y, column), reference.log_loss(y, column))
    options = {"sample_weight": weights, "pos_label": "a"}
    assert_allclose(
        metrics.brier_score_loss(y, column, **options),
        reference.brier_score_loss(y, column, **options),
    )
    numbers = (y == "b") + 3
    assert_allclose(
        metrics.brier_score_loss(y, proba), reference.brier_score_loss(numbers, proba[:, 1])
    )
    assert_allclose(
        metrics.brier_score_loss(y, proba), metrics.brier_score_loss(numbers, proba[:, 1])
    )
    for strategy in ("uniform", "quantile"):
        options = {"pos_label": "b", "n_bins": 1 + 2 * seed, "strategy": strategy}
        assert_allclose(
            metrics.calibration_curve(y, column, **options), calibration_curve(y, column, **options)
        )


def test_calibration_weights_count_as_repeats():
    rng = np.random.default_rng(0)
    proba, repeats = rng.random(200), rng.integers(0, 4, 200)
    y = rng.random(200) < proba
    assert_allclose(
        metrics.calibration_curve(y, proba, sample_weight=repeats),
        calibration_curve(y.repeat(repeats), proba.repeat(repeats)),
    )
    _, means = metrics.calibration_curve(
        [0, 0, 1, 1],
        [0.1, 0.2, 0.3, 0.4],
        n_bins=2,
        strategy="quantile",
        sample_weight=[3, 1, 1, 1],
    )
    assert_allclose(means, [0.1, 0.3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_probabilities_of_a_matrix_of_marks(dtype):
    marks, proba = [[1, 0, 1], [0, 0, 0]], np.array([[0.5, 0.25, 0.25], [0, 0, 1]], dtype)
    assert_allclose(metrics.log_loss(marks, proba), np.log(8) / 2)
    assert_allclose(metrics.brier_score_loss(marks, proba), (0.25 + 0.0625 + 0.5625 + 1) / 2)


@pytest.mark.parametrize("measure", [metrics.log_loss, metrics.brier_score_loss])
def test_doubtful_probabilities_are_refused(measure):
    with pytest.raises(ValueError, match=r"do not sum to one \(row 1\)"):
        measure([0, 1], [[0.5, 0.5], [0.2, 0.7]])
    with pytest.raises(ValueError, match="not ordered"):
        measure([0, 1], np.eye(2), labels=[1, 0])
    thirds = np.full((3, 3), 1 / 3)
    assert_allclose(measure([0, 1, 2], thirds.round(3)), measure([0, 1, 2], thirds), 0.002)


@pytest.mark.parametrize(
    ("name", "y_true", "scores", "options", "message"),
    [
        ("roc_auc_score", [0, 1], [0.1, np.nan], {}, "y_score contains NaN in row 1"),
        ("roc_auc_score", [0, 1], pd.Series([1, None], dtype="Float64"), {}, "NaN|missing"),
        ("roc_auc_score", [0, 1], np.ma.array([1, 2], mask=[0, 1]), {}, "NaN in row 1"),
        ("roc_auc_score", [0, 1], [np.inf, 1], {}, "infinity in row 0"),
        ("roc_auc_score", [0, 1], ["a", "b"], {}, "must hold numbers"),
        ("roc_auc_score", [0, 1], [0.1], {}, "inconsistent numbers"),
        ("roc_auc_score", [0, 1], np.eye(2), {}, r"predict_proba\(X\)\[:, 1\]"),
        ("roc_auc_score", [0, 1, 2], np.eye(3), {}, "multi_class must be"),
        ("roc_auc_score", [0, 1, 2], [1, 2, 3], {"multi_class": "ovr"}, "number of classes"),
        (
            "roc_auc_score",
            [0, 1, 2],
            np.eye(3),
            {"multi_class": "ovr", "labels": [2, 1, 0]},
            "order",
        ),
        ("roc_auc_score", [0, 1], [0, 1], {"max_fpr": 0}, "'max_fpr' parameter"),
        ("roc_auc_score", np.eye(2), [0, 1], {}, "a column for each label"),
        ("roc_curve", ["a", "b"], [0, 1], {}, "pos_label is not specified"),
        ("roc_curve", ["a", "b"], [0, 1], {"pos_label": "c"}, "not a valid label"),
        ("log_loss", [0, 1], [0.5, 1.5], {}, "greater than 1"),
        ("log_loss", [1, 1], [0.5, 0.5], {}, "labels=model.classes_"),
        ("log_loss", [0, 2], np.eye(2), {"labels": [0, 1]}, "contains 2"),
        ("brier_score_loss", [0, 1, 2], [0, 0, 1], {}, "binary target"),
        ("calibration_curve", [0, 1], [-0.1, 1], {}, "less than 0"),
    ],
)
def test_bad_input_is_named(name, y_true, scores, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(metrics, name)(y_true, scores, **options)


@pytest.mark.parametrize("n_rows", [16, 35, 1000, 140_001])
@pytest.mark.parametrize("kind", ["normal", "any bits", "near ties", "few", "zeros", "integers"])
def test_sweep_sorts_any_spread_of_scores(kind, n_rows):
    rng = np.random.default_rng(0)
    bits = rng.integers(-(2**63), 2**63 - 1, n_rows)
    scores = {
        "normal": rng.normal(size=n_rows).astype(np.float32),
        "any bits": np.nan_to_num(bits.view(np.float64)),
        "near ties": rng.integers(-2, 3, n_rows) + rng.integers(0, 50, n_rows) * 2.0**-50,
        "few": rng.choice([-1e308, 0.25, 1e308], n_rows),
        "zeros": rng.choice([-0.0, 0.0, 5e-324, -5e-324], n_rows),
        "integers": bits >> rng.integers(0, 64, n_rows),
    }[kind]
    is_positive, weights = rng.random(n_rows) < 0.5, rng.integers(1, 9, n_rows).astype(float)
    distinct, ranks = np.unique(scores, return_inverse=True)
    curve = sweep(is_positive, scores, weights)
    assert_array_equal(curve.thresholds, distinct[::-1], strict=True)
    assert_array_equal(curve.tp[1:], np.bincount(ranks, weights * is_positive)[::-1].cumsum())
    assert_array_equal(curve.fp[1:], np.bincount(ranks, weights * ~is_positive)[::-1].cumsum())
