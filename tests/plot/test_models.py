import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fastclf
from fastclf import plot
from fastclf.model_selection import scaling_curve
from tests.models import sample

IRIS = load_iris(as_frame=True)
X, Y = IRIS.data, IRIS.target_names[IRIS.target]


def rows_of(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def boxes_of(ax):
    texts = (" ".join(text.get_text().split()) for text in ax.texts)
    return [text for text in texts if text not in ("yes", "no")]


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, fastclf.DecisionTreeClassifier])
def test_tree_says_what_each_node_asks_and_holds(kind):
    ax = plot.tree(kind().fit(X[["petal width (cm)"]], Y), max_depth=1)
    assert boxes_of(ax) == [
        "setosa 100% 50 rows",
        "versicolor 50% 100 rows …",
        "petal width (cm) ≤ 0.8 setosa 33% 150 rows",
    ]
    places = {text.get_text().split()[0]: text.get_position()[0] for text in ax.texts}
    assert places["setosa"] < places["yes"] < places["petal"] < places["no"]


def test_tree_names_categories():
    frame = pd.DataFrame({"pet": ["cat", "dog", "eel", "owl"] * 5})
    model = fastclf.DecisionTreeClassifier().fit(frame, ["fur", "fur", "none", "none"] * 5)
    left, _, root = boxes_of(plot.tree(model))
    assert root.startswith("pet in {cat, dog}" if left.startswith("fur") else "pet in {eel, owl}")


def test_tree_shows_where_missing_values_go():
    x = np.array([[1], [2], [3], [4], [np.nan], [np.nan]])
    for y, phrase in [
        ([0, 0, 1, 1, 0, 0], "yes, or missing"),
        ([0, 0, 1, 1, 1, 1], "no, or missing"),
        ([0, 0, 0, 0, 1, 1], "x0 is not missing 0 67% 6 rows"),
    ]:
        assert phrase in boxes_of(plot.tree(fastclf.DecisionTreeClassifier().fit(x, y)))


def test_tree_boxes_do_not_overlap():
    ax = plot.tree(DecisionTreeClassifier(random_state=0).fit(X, Y), max_depth=None)
    ax.figure.canvas.draw()
    frames = [text.get_bbox_patch().get_window_extent() for text in ax.texts]
    assert all(frame.count_overlaps(frames) == 1 for frame in frames)


def test_a_tree_too_large_to_read_is_refused():
    model = DecisionTreeClassifier().fit(np.arange(2000)[:, None], np.arange(2000) % 2)
    with pytest.raises(ValueError, match="lower max_depth"):
        plot.tree(model, max_depth=None)


def test_importances_are_ranked_under_the_names_a_pipeline_gives():
    pipeline = make_pipeline(PolynomialFeatures(), DecisionTreeClassifier(random_state=0))
    search = GridSearchCV(pipeline, {"polynomialfeatures__degree": [2]}, cv=2).fit(X, Y)
    ax, (expand, model) = plot.feature_importances(search, top=2), search.best_estimator_
    ranked = pd.Series(model.feature_importances_, expand.get_feature_names_out()).nlargest(2)
    assert rows_of(ax) == ranked.index.tolist() and ax.yaxis_inverted()
    assert_allclose([bar.get_width() for bar in ax.patches], ranked)
    assert ax.get_ylabel() == "feature (top 2 of 15)"


def test_given_importances_of_unnamed_columns():
    model = GaussianNB().fit(X.to_numpy(), Y)
    ax = plot.feature_importances(model, importances=[0, -1, 3, 2])
    assert rows_of(ax) == ["x2", "x3", "x0", "x1"]


def test_odds_ratios_of_iris_sepals():
    ax = plot.odds_ratios(fastclf.LogisticRegression().fit(X.iloc[:, :2], Y))
    expected = [[0.06661, 10.217], [1.8455, 0.20792], [8.135, 0.47074]]
    assert_allclose([line.get_xdata() for line in ax.lines[1:]], expected, rtol=1e-3)
    assert rows_of(ax) == X.columns[:2].tolist() and ax.get_xscale() == "log"


@pytest.mark.filterwarnings("error")
def test_odds_of_the_second_class_stay_drawable_when_huge():
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X[50:], Y[50:])
    model[-1].coef_[0, 0] = 5000
    ax = plot.odds_ratios(model)
    ax.figure.canvas.draw()
    assert "of virginica" in ax.get_xlabel() and rows_of(ax)[0] == X.columns[0]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_loss_curves():
    model = fastclf.MLPClassifier(max_iter=5, early_stopping=True, random_state=0).fit(X, Y)
    training, validation = plot.loss_curves({"net": model}).lines
    assert_array_equal(training.get_data(), (range(1, 6), model.loss_curve_))
    assert_array_equal(validation.get_ydata(), model.validation_loss_curve_)
    assert validation.get_label() == "net, validation"
    assert plot.loss_curves([model, model]).lines[2].get_label() == "model 2"


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (plot.tree, "no tree_"),
        (plot.feature_importances, "no feature_importances_; pass importances"),
        (plot.odds_ratios, "need a LogisticRegression"),
        (plot.loss_curves, "no loss_curve_"),
    ],
)
def test_the_wrong_model_is_named(draw, message):
    with pytest.raises(ValueError, match=message):
        draw(GaussianNB().fit(X, Y))


def test_comparison_shows_scores_times_and_failures():
    models = {"bayes": GaussianNB(), "broken": GaussianNB(priors=[1])}
    result = fastclf.compare(X, Y, estimators=models)
    ax = result.plot()
    assert rows_of(ax) == ["bayes", "baseline", "broken"]
    assert ax.lines[0].get_xdata()[0] == result.rows[0][result.ranked_by]
    seconds, _, status = rows_of(ax.child_axes[0])
    assert seconds.endswith("s") and status == "failed"


def test_growth_is_drawn_on_logarithmic_axes():
    curve = scaling_curve(GaussianNB(), X, Y, [30, 100])
    ax = curve.plot()
    assert_array_equal(ax.lines[1].get_data(), (curve.sizes, curve.predict_seconds))
    assert ax.get_xscale() == ax.get_yscale() == "log"


@pytest.mark.parametrize("name", [r"$\nonsense{$", "_hidden"])
def test_names_stay_text(name):
    frame, y = X.iloc[:, :2].set_axis([name, "other"], axis=1), np.where(Y == "setosa", name, Y)
    linear, scores = LogisticRegression().fit(frame, y), np.linspace(0, 1, 150)
    tree = DecisionTreeClassifier(max_depth=1).fit(frame, y)
    with_legend = [
        plot.decision_surface(linear, frame, y, resolution=10),
        plot.odds_ratios(linear),
        plot.roc(y, scores, pos_label=name, label=name),
        plot.score_histogram(y, scores, pos_label=name),
    ]
    others = [
        plot.decision_surfaces({name: linear}, frame, y, resolution=10)[0],
        plot.confusion_matrix(y, y),
        plot.tree(tree),
        plot.feature_importances(tree),
    ]
    for ax in with_legend + others:
        ax.figure.draw_without_rendering()
        texts = (ax.get_legend() if ax in with_legend else ax).findobj(Text)
        assert any(name in text.get_text() for text in texts)


def test_without_matplotlib_the_error_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import fastclf.plot"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "pip install 'fastclf[plot]'" in done.stderr


def test_a_tree_in_a_subplot_can_be_read():
    X, y = load_breast_cancer(return_X_y=True, as_frame=True)
    model = fastclf.DecisionTreeClassifier(random_state=0).fit(X, y)
    ax = plot.tree(model, ax=pyplot.subplots(2, 2, figsize=(10, 8))[1][0, 0])
    assert len(ax.texts) >= 13 and min(text.get_fontsize() for text in ax.texts) >= 7
    boxes = [text.get_window_extent() for text in ax.texts]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)


@pytest.mark.parametrize(
    ("step", "unit"),
    [
        (fastclf.TablePreparer(), "per standard deviation"),
        (fastclf.TablePreparer(scale=False), "per unit"),
        (fastclf.TablePreparer(categorical_features=[0]), "per standard deviation or category"),
        (StandardScaler(), "per standard deviation"),
        (StandardScaler(with_std=False), "per unit of the transformed feature"),
    ],
)
def test_odds_ratios_name_their_unit(step, unit):
    model = make_pipeline(step, fastclf.LogisticRegression()).fit(*sample())
    assert plot.odds_ratios(model).get_xlabel() == f"odds ratio, {unit}"
