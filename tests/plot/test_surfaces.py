import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris, make_blobs
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastclf
from fastclf import plot

IRIS = load_iris()
X, Y = IRIS.data[:, :2], IRIS.target_names[IRIS.target]
MODEL = LogisticRegression().fit(X, Y)


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def paint_at(ax, point):
    """How far the image is from white at a point, in red, green and blue."""
    image = ax.images[0]
    left, right, bottom, top = image.get_extent()
    shares = (point[1] - bottom) / (top - bottom), (point[0] - left) / (right - left)
    assert image.origin == "lower"
    return 1 - image.get_array()[tuple(int(s * image.get_size()[0]) for s in shares)]


def test_regions_have_the_colour_of_the_points_predicted_there():
    ax = plot.decision_surface(MODEL, X, Y)
    assert legend_of(ax) == ["setosa", "versicolor", "virginica"]
    for label, dots in zip(MODEL.classes_, ax.collections, strict=True):
        assert_array_equal(dots.get_offsets(), X[label == Y])
        surest = X[MODEL.predict_proba(X)[:, MODEL.classes_ == label].argmax()]
        assert_allclose(paint_at(ax, surest), 0.3 * (1 - dots.get_facecolor()[0, :3]))


def test_shade_is_deeper_where_the_model_is_surer():
    ax, sureness = plot.decision_surface(MODEL, X, Y, shade=True), MODEL.predict_proba(X)[:50, 0]
    assert paint_at(ax, X[sureness.argmax()]).sum() > paint_at(ax, (5.4, 3.3)).sum()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_frames_name_the_axes_and_reach_the_model_as_frames(kind):
    frame = kind({"length": X[:, 0], "width": (10 * X[:, 1]).astype(int)})
    ax = pyplot.subplots()[1]
    assert plot.decision_surface(GaussianNB().fit(frame, Y), frame, Y, ax=ax) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("length", "width")


def test_classes_that_only_the_model_or_only_the_points_have():
    model = GaussianNB().fit(X[:100], Y[:100])
    ax = plot.decision_surface(model, X[50:], Y[50:], resolution=20)
    assert [len(dots.get_offsets()) for dots in ax.collections] == [0, 50, 50]


def test_many_points_are_sampled_but_a_rare_class_stays():
    points, y = make_blobs(100_000, centers=2, random_state=0)
    y[77] = 2
    ax = plot.decision_surface(GaussianNB().fit(points, y), points, y, resolution=20)
    sizes = [len(dots.get_offsets()) for dots in ax.collections]
    assert 2000 <= sum(sizes) <= 2003 and sizes[2] == 1


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_constant_columns_and_any_scale_leave_room_around_the_points(scale):
    points = np.array([[0.0, 3], [1, 3], [2, 3], [np.nan, 3]]) * scale
    model = fastclf.DecisionTreeClassifier().fit(points, [0, 1, 1, 0])
    left, right, bottom, top = (
        plot.decision_surface(model, points, [0, 1, 1, 0]).images[0].get_extent()
    )
    assert left < 0 < 2 * scale < right and bottom < 3 * scale < top


def test_grid_fits_copies_and_keeps_fitted_models():
    unfitted, partial = GaussianNB(), GaussianNB().fit(X[:50], Y[:50])
    panels = plot.decision_surfaces([unfitted, partial, MODEL], X, Y, n_columns=2, resolution=20)
    assert not hasattr(unfitted, "classes_")
    assert [panel.get_title() for panel in panels] == [
        f"GaussianNB\naccuracy {GaussianNB().fit(X, Y).score(X, Y):.3f}",
        "GaussianNB\naccuracy 0.333",
        f"LogisticRegression\naccuracy {MODEL.score(X, Y):.3f}",
    ]
    assert not panels[0].figure.axes[3].axison
    given = pyplot.subplots(1, 2)[1]
    assert list(plot.decision_surfaces({"a": MODEL, "b": MODEL}, X, Y, ax=given)) == list(given)
    with pytest.raises(ValueError, match="2 axes for 3 models"):
        plot.decision_surfaces([MODEL] * 3, X, Y, ax=given)


@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_margin_lines_and_support_vectors(steps):
    points, y = X[:100], Y[:100]
    model = make_pipeline(*steps, fastclf.SVC(kernel="linear")).fit(points, y)
    ax = plot.svm_margin(model, points, y, resolution=30)
    contours, rings = ax.collections[-2:]
    for level, path in zip((-1, 0, 1), contours.get_paths(), strict=True):
        assert_allclose(model.decision_function(path.vertices), level, atol=1e-9)
    assert_array_equal(rings.get_offsets(), points[model[-1].support_])
    with pytest.raises(ValueError, match="rows that the model was fitted on"):
        plot.svm_margin(model, points[::-1], y[::-1])
    with pytest.raises(ValueError, match="between two classes"):
        plot.svm_margin(model.fit(X, Y), X, Y)


@pytest.mark.parametrize(
    ("model", "points", "y", "options", "message"),
    [
        (MODEL, IRIS.data, Y, {}, "two numeric columns"),
        (MODEL, pd.DataFrame({"size": X[:, 0], "kind": Y}), Y, {}, "text in column 'kind'"),
        (MODEL, X * np.inf, Y, {}, "infinity"),
        (MODEL, X * np.nan, Y, {}, "nothing to draw"),
        (MODEL, X, Y[1:], {}, "150 rows but y 149"),
        (MODEL, X, IRIS.target, {}, "only numbers or only strings"),
        (MODEL, X, Y, {"feature_names": "ab"}, "list of 2 names"),
        (MODEL, X, Y, {"resolution": 10**6}, "resolution"),
        (MODEL, X, Y, {"ax": [1, 2]}, "one matplotlib Axes"),
        (RidgeClassifier().fit(X, Y), X, Y, {"shade": True}, "predict_proba"),
    ],
)
def test_bad_input_is_named_and_leaves_no_figure(model, points, y, options, message):
    with pytest.raises(ValueError, match=message):
        plot.decision_surface(model, points, y, **options)
    assert not pyplot.get_fignums()


def test_unfitted_and_categorical_models_are_refused():
    with pytest.raises(NotFittedError):
        plot.decision_surface(fastclf.GaussianNB(), X, Y)
    for model in fastclf.DecisionTreeClassifier(categorical_features=[0]), fastclf.CategoricalNB():
        with pytest.raises(ValueError, match="as categories"):
            plot.decision_surface(model.fit(X.round(), Y), X.round(), Y)
