import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from fastclf import plot

RANDOM = np.random.default_rng(0)
SCORES = RANDOM.random(400).round(2)
Y = np.where(RANDOM.random(400) < SCORES, "spam", "wanted")
IS_SPAM, WEIGHTS = Y == "spam", RANDOM.random(400)
OPTIONS = {"pos_label": "spam", "sample_weight": WEIGHTS}


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("threshold", [-1, 0.5, 0.505, np.inf])
def test_roc_marks_the_rates_of_the_threshold(threshold):
    ax = plot.roc(Y, SCORES, threshold=threshold, label="filter", **OPTIONS)
    _, curve, point = ax.lines
    expected = reference.roc_curve(Y, SCORES, drop_intermediate=False, **OPTIONS)[:2]
    assert_allclose(curve.get_data(), expected)
    rates = [np.average(SCORES[r] >= threshold, weights=WEIGHTS[r]) for r in (~IS_SPAM, IS_SPAM)]
    assert_allclose(point.get_xydata(), [rates])
    area = reference.roc_auc_score(IS_SPAM, SCORES, sample_weight=WEIGHTS)
    assert legend_of(ax)[0] == f"filter: AUC {area:.3f} (good)"


def test_precision_recall():
    ax = plot.precision_recall(Y, SCORES, threshold=0.5, **OPTIONS)
    _, curve, point = ax.lines
    precision, recall, _ = reference.precision_recall_curve(Y, SCORES, **OPTIONS)
    assert_allclose(curve.get_data(), (recall[::-1], precision[::-1]))
    at_half = reference.precision_recall_fscore_support(
        IS_SPAM, SCORES >= 0.5, sample_weight=WEIGHTS, average="binary"
    )
    assert_allclose(point.get_xydata(), [at_half[1::-1]])
    average = reference.average_precision_score(Y, SCORES, **OPTIONS)
    assert legend_of(ax)[0] == f"average precision {average:.3f}"


@pytest.mark.parametrize("draw", [plot.roc, plot.precision_recall, plot.calibration])
def test_curves_on_one_axes_differ_and_share_the_legend(draw):
    ax = draw(IS_SPAM, SCORES, label="first")
    assert draw(IS_SPAM, SCORES**2, label="second", ax=ax) is ax
    assert [text.split(":")[0] for text in legend_of(ax)] == ["first", "second"]
    assert len({line.get_color() for line in ax.get_legend().get_lines()}) == 2


def test_histogram_counts_each_class_under_its_name():
    ax = plot.score_histogram(Y, SCORES, threshold=0.3, n_bins=5, **OPTIONS)
    assert legend_of(ax) == ["wanted", "spam", "threshold 0.3"]
    for steps, rows in zip(ax.patches, (~IS_SPAM, IS_SPAM), strict=True):
        counts, edges, _ = steps.get_data()
        assert_allclose(counts, np.histogram(SCORES[rows], edges, weights=WEIGHTS[rows])[0])
    assert ax.lines[0].get_xdata()[0] == 0.3


@pytest.mark.parametrize("scores", [[0, 0, 0], [1, 1, 1 + 2e-16], [1e300, 1e300, 1e300]])
def test_histogram_of_equal_scores(scores):
    ax = plot.score_histogram([0, 1, 2], scores, pos_label=1)
    assert [steps.get_data().values.sum() for steps in ax.patches] == [2, 1]
    assert legend_of(ax) == ["other classes", "1"]


def test_calibration():
    ax = plot.calibration(Y, SCORES, pos_label="spam", n_bins=4)
    assert_allclose(ax.lines[1].get_data()[::-1], calibration_curve(IS_SPAM, SCORES, n_bins=4))
    counts = np.bincount(np.searchsorted([0.25, 0.5, 0.75], SCORES))
    assert [text.get_text() for text in ax.texts] == list(map(str, counts))


def test_confusion_matrix_has_actual_classes_in_rows():
    counts, names = [[29, 2, 4], [1, 22, 11], [3, 13, 51]], ["whale", "bear", "other"]
    actual, predicted = (np.repeat(f(names, 3), np.ravel(counts)) for f in (np.repeat, np.tile))
    ax = plot.confusion_matrix(actual, predicted, labels=names)
    assert_array_equal(ax.images[0].get_array(), counts)
    assert {text.get_position(): text.get_text() for text in ax.texts}[2, 1] == "11"
    assert [label.get_text() for label in ax.get_yticklabels()] == names
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("predicted class", "actual class")
    ax = plot.confusion_matrix(actual, predicted, labels=names, normalize="true")
    assert ax.texts[0].get_text() == "0.83"


def test_confusion_matrix_of_hundreds_of_classes_stays_legible():
    ax = plot.confusion_matrix(np.arange(300), np.arange(300))
    assert not ax.texts and len(ax.get_xticks()) == 50


@pytest.mark.parametrize(
    ("y", "scores", "options", "message"),
    [
        ([1, 1], [0.1, 0.2], {}, "no negative rows"),
        ([0, 1], [0.1, np.nan], {}, "NaN"),
        ([0, 1], [0.1, 0.2], {"threshold": np.nan}, "threshold"),
        (["a", "b"], [0.1, 0.2], {}, "pos_label"),
    ],
)
def test_bad_input_is_named(y, scores, options, message):
    with pytest.raises(ValueError, match=message):
        plot.roc(y, scores, **options)
