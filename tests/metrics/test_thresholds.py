import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_classification
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB

from fastclf import metrics


def scored(seed):
    """Rows with tied scores and whole weights, and every threshold worth trying, descending."""
    rng = np.random.default_rng(seed)
    y = np.r_[0, 1, rng.integers(0, 2, 38)]
    scores = (rng.normal(size=40) + y * rng.normal(1)).round(1)
    weights = np.r_[1, 1, rng.integers(0, 4, 38)] if seed % 2 else None
    return y, scores, weights, np.r_[np.inf, np.unique(scores)[::-1]]


@pytest.mark.parametrize("seed", range(12))
def test_thresholds_equal_an_exhaustive_search(seed):
    y, scores, weights, candidates = scored(seed)
    reports = [
        metrics.metric_report(y, scores >= t, labels=[1], sample_weight=weights, zero_division=0)
        for t in candidates
    ]
    value = {key: np.array([report.macro[key] for report in reports]) for key in reports[0].macro}
    for rate in (0, 0.1, 0.5, 0.9, 1):
        chosen = metrics.threshold_for_tpr(y, scores, rate, sample_weight=weights)
        assert chosen == candidates[np.argmax(value["tpr"] >= rate)]
        chosen = metrics.threshold_for_fpr(y, scores, rate, sample_weight=weights)
        assert chosen == candidates[np.argmax(np.where(value["fpr"] <= rate, value["tpr"], -1))]
    for key in ("f1", "mcc", "accuracy"):
        chosen = metrics.threshold_for_best(y, scores, key, sample_weight=weights)
        assert chosen == candidates[value[key].argmax()]


@pytest.mark.parametrize("positive", ["bad", "good"])
@pytest.mark.parametrize("seed", range(8))
def test_least_cost_threshold_equals_an_exhaustive_search(seed, positive):
    y, scores, weights, candidates = scored(seed)
    negative = {"bad": "good", "good": "bad"}[positive]
    y, loans = np.where(y, positive, negative), np.random.default_rng(seed).integers(0, 50, 40)
    for costs in ([[0, 5], [1, 0]], [[0, loans], [7, -loans // 8]], np.zeros((2, 2))):
        options = {"costs": costs, "sample_weight": weights}
        totals = [
            metrics.total_cost(y, np.where(scores >= t, positive, negative), **options)
            for t in candidates
        ]
        chosen = metrics.threshold_for_cost(y, scores, pos_label=positive, **options)
        assert chosen == candidates[np.argmin(totals)]


def test_total_cost():
    pair = ["good", "bad", "bad", "good"], ["bad", "good", "bad", "good"]
    assert metrics.total_cost(*pair, costs=pd.DataFrame([[0, 50], [3, -1]])) == 52
    assert metrics.total_cost(*pair, costs=[[-1, 3], [50, 0]], labels=["good", "bad"]) == 52
    costs = [[0, [100, 200, 300, 400]], [10, 0]]
    assert metrics.total_cost(*pair, costs=costs) == 210
    assert metrics.total_cost(*pair, costs=costs, sample_weight=[2, 1, 1, 0], normalize=True) == 55


def test_least_cost_decision():
    rng = np.random.default_rng(0)
    proba, costs = rng.dirichlet(np.ones(3), 50), rng.random((3, 3, 50))
    assert_array_equal(metrics.least_cost_decision(proba, costs=1 - np.eye(3)), proba.argmax(1))
    expected = [np.argmin(proba[row] @ costs[:, :, row]) for row in range(50)]
    assert_array_equal(metrics.least_cost_decision(proba, costs=costs), expected)
    decisions = metrics.least_cost_decision(
        [0.1, 0.1], costs=[[0, 20], [[100, 1000], 0]], labels=["lend", "refuse"]
    )
    assert decisions.tolist() == ["lend", "refuse"]


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("rate", [0, 0.9])
def test_fixed_threshold_classifier_reaches_the_chosen_point(rate, dtype):
    X, y = make_classification(200, flip_y=0.2, random_state=0)
    X, y = X.astype(dtype), np.array(["ham", "spam"])[y]
    scores = GaussianNB().fit(X, y).predict_proba(X)[:, 1]
    threshold = metrics.threshold_for_tpr(y, scores, rate, pos_label="spam")
    model = FixedThresholdClassifier(GaussianNB(), threshold=threshold, pos_label="spam").fit(X, y)
    assert rate <= metrics.recall_score(y, model.predict(X), pos_label="spam") < rate + 0.02


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        (np.ones((3, 3)), "2 x 2"),
        ([1, 2], "2 x 2"),
        ([[0, [1, 2]], [1, 0]], r"costs\[0\]\[1\]"),
        ([[0, 1], [np.nan, 0]], r"costs\[1\]\[0\]"),
        ([[0, "dear"], [1, 0]], "finite numbers"),
        ([[0, 1e308], [1e308, 0]], "overflow"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_bad_costs_are_named(costs, message):
    with pytest.raises(ValueError, match=message):
        metrics.total_cost([0, 1, 1], [1, 0, 0], costs=costs)
    with pytest.raises(ValueError, match=message):
        metrics.threshold_for_cost([0, 1, 1], [1, 0, 0], costs=costs)


def test_a_threshold_needs_both_classes_and_a_valid_rate():
    with pytest.raises(ValueError, match="no positive rows"):
        metrics.threshold_for_best([0, 0], [0.1, 0.2])
    with pytest.raises(ValueError, match="least_cost_decision"):
        metrics.threshold_for_cost([0, 1, 2], [1, 2, 3], costs=np.ones((2, 2)))
    with pytest.raises(ValueError, match="'tpr' parameter"):
        metrics.threshold_for_tpr([0, 1], [0.1, 0.2], 95)


@pytest.mark.parametrize(
    "costs",
    [
        pd.DataFrame([[0, 5], [1, 0]], index=["spam", "ham"], columns=["spam", "ham"]),
        pd.DataFrame([[5, 0], [0, 1]], index=["spam", "ham"], columns=["ham", "spam"]),
        pd.DataFrame({"spam": [0, 1], "ham": [5, 0]}),
        pd.DataFrame([[0, 1], [5, 0]]),
    ],
)
def test_a_frame_of_costs_goes_by_its_names(costs):
    actual = ["ham", "spam", "spam"]
    assert metrics.total_cost(actual, ["spam", "ham", "ham"], costs=costs) == 11
    assert metrics.least_cost_decision([0.2], costs=costs, labels=["ham", "spam"]) == ["spam"]
    assert metrics.threshold_for_cost(actual, [2, 1, 3], costs=costs, pos_label="spam") == 1
