"""Reports, agreement and ranking, against scikit-learn's."""

import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as reference
from sklearn.exceptions import UndefinedMetricWarning

from fastclf import metrics
from tests.versions import needs_current_sklearn

RANDOM = np.random.default_rng(0)
NAMES = np.array(["ash", "beech", "cedar", "a rather long name"])
Y, GUESS = NAMES[RANDOM.integers(3, size=200)], NAMES[RANDOM.integers(1, 4, size=200)]
BITS, FLAGS = RANDOM.integers(2, size=(2, 200))
MARKS, MARKED = RANDOM.integers(2, size=(2, 200, 4))
SCORES = RANDOM.integers(8, size=(200, 4)) / 8  # with ties
WEIGHTS = {"plain": None, "weighted": RANDOM.integers(1, 9, 200) / 4}
SOME = ["cedar", "ash", "yew"]

CASES = [
    *(
        (name, pair, {"average": average, **options})
        for name, options in [
            ("jaccard_score", {}),
            ("fbeta_score", {"beta": 0.5}),
            ("fbeta_score", {"beta": 0}),
            ("fbeta_score", {"beta": math.inf}),
            ("precision_recall_fscore_support", {"beta": 2}),
        ]
        for pair, average in [
            ((BITS, FLAGS), "binary"),
            ((Y, GUESS), None),
            ((Y, GUESS), "macro"),
            ((Y, GUESS), "weighted"),
            ((MARKS, MARKED), "micro"),
            ((MARKS, MARKED), "samples"),
        ]
    ),
    ("precision_recall_fscore_support", (Y, GUESS), {"labels": SOME, "zero_division": np.nan}),
    ("balanced_accuracy_score", (Y, GUESS), {}),
    ("balanced_accuracy_score", (BITS, FLAGS), {"adjusted": True}),
    *(
        ("cohen_kappa_score", (Y, GUESS), {"weights": weights, "labels": labels})
        for weights in (None, "linear", "quadratic")
        for labels in (None, ["cedar", "yew", "ash", "beech"])
    ),
    ("average_precision_score", (BITS, SCORES[:, 0]), {}),
    ("average_precision_score", (NAMES[BITS], SCORES[:, 0]), {"pos_label": "ash"}),
    ("average_precision_score", (Y, SCORES[:, :3]), {"average": "weighted"}),
    *(
        ("average_precision_score", (MARKS, SCORES), {"average": average})
        for average in (None, "macro", "micro", "samples")
    ),
    ("top_k_accuracy_score", (Y, SCORES[:, :3]), {}),
    ("top_k_accuracy_score", (Y, SCORES), {"k": 1, "labels": sorted(NAMES), "normalize": False}),
    ("top_k_accuracy_score", (BITS, SCORES[:, 0]), {"k": 1}),
    ("top_k_accuracy_score", (BITS, SCORES[:, 0] - 0.25), {"k": 1}),
]


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(("name", "data", "options"), CASES)
def test_values_equal_scikit_learns(name, data, options, weights):
    with warnings.catch_warnings(action="ignore"):
        ours, theirs = (
            getattr(module, name)(*data, sample_weight=WEIGHTS[weights], **options)
            for module in (metrics, reference)
        )
    assert_allclose(np.array(ours, float), np.array(theirs, float), 1e-12, 1e-14)


@needs_current_sklearn
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(
    ("data", "options"),
    [
        ((BITS, FLAGS), {"target_names": ["no", "yes"], "digits": 4}),
        ((Y, GUESS), {}),
        ((Y, GUESS), {"labels": SOME}),
        ((Y, GUESS), {"labels": [*NAMES, "yew"]}),
        ((MARKS, MARKED), {}),
    ],
)
def test_the_report_reads_as_scikit_learns(data, options, weights):
    def report(module, **more):
        more.update(options, sample_weight=WEIGHTS[weights], zero_division=0)
        return module.classification_report(*data, **more)

    assert report(metrics) == report(reference)
    ours, theirs = (report(module, output_dict=True) for module in (metrics, reference))
    assert list(ours) == list(theirs)
    for line, figures in theirs.items():
        assert ours[line] == pytest.approx(figures)


def test_the_area_under_a_curve_in_either_direction():
    assert metrics.auc([0, 1, 3], [0, 2, 2]) == metrics.auc([3, 1, 0], [2, 2, 0]) == 5
    for x, message in (([0, 2, 1], "neither increasing"), ([0, 1], "At least 2 points")):
        with pytest.raises(ValueError, match=message):
            metrics.auc(x, [0, 2, 2])


@pytest.mark.parametrize(
    ("call", "value"),
    [
        (lambda: metrics.cohen_kappa_score([1, 1], [1, 1]), np.nan),
        (lambda: metrics.cohen_kappa_score([1, 1], [1, 1], replace_undefined_by=0.5), 0.5),
        (lambda: metrics.balanced_accuracy_score([1], [1], adjusted=True), np.nan),
        (lambda: metrics.average_precision_score([0, 0], [0.1, 0.2]), 0),
        (lambda: metrics.top_k_accuracy_score([0, 1], [0.9, 0.2]), 1),
        (lambda: metrics.auc([0, np.nan], [0, 1]), np.nan),
    ],
)
def test_undefined_values_come_with_a_warning(call, value):
    with pytest.warns(UndefinedMetricWarning):
        assert_allclose(call(), value)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "measure",
    [
        lambda y, guess, _, **w: metrics.f1_score(y, guess, average="macro", **w),
        lambda y, guess, _, **w: metrics.true_negative_rate(y, guess, average="micro", **w),
        lambda y, guess, _, **w: metrics.metric_report(y, guess, **w).macro["tpr"],
        lambda y, guess, _, **w: metrics.balanced_accuracy_score(y, guess, **w),
        lambda y, _, p, **w: metrics.calibration_curve(y == "ash", p, strategy="quantile", **w),
    ],
)
def test_whole_weights_are_copies(measure):
    counts = np.arange(200) % 4 * (NAMES[3] != GUESS)
    columns = Y, GUESS, np.linspace(0, 1, 200) ** 2
    copies = (np.repeat(column, counts) for column in columns)
    assert_allclose(measure(*columns, sample_weight=counts), measure(*copies))


def test_weighted_average_precision_without_positives_is_zero():
    with pytest.warns(UserWarning, match="set to 0"):
        assert metrics.average_precision_score(np.zeros((2, 2)), np.eye(2), average="weighted") == 0
