import io
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import tree as reference
from sklearn.exceptions import NotFittedError

from fastclf.tree import DecisionTreeClassifier, export_graphviz, export_rules, export_text
from tests.tree import twin


@pytest.fixture(scope="module")
def rivals():
    X, y = twin.make_data(600, 2)
    kinds = DecisionTreeClassifier, reference.DecisionTreeClassifier
    return [kind(max_depth=4, min_samples_leaf=30, random_state=0).fit(X, y) for kind in kinds]


@pytest.fixture(scope="module")
def weather():
    rows = [("sun", 20, "go")] * 4 + [("sun", 40, "stay"), ("sun", 0, "stay"), ("fog", None, "go")]
    rows += [("rain", 20, "stay")] * 9 + [(None, 20, "stay"), ("sun", 0, "stay")]
    frame = pd.DataFrame(rows, columns=["sky", "heat", "plan"])
    return DecisionTreeClassifier(random_state=0).fit(frame[["sky", "heat"]], frame["plan"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 1, "spacing": 2},
        {"show_weights": True, "decimals": 3, "class_names": ["a", "b"]},
        {"feature_names": list("uvwxyz")},
    ],
    ids=str,
)
def test_text_is_scikit_learns(rivals, options):
    assert export_text(rivals[0], **options) == reference.export_text(rivals[1], **options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_depth": 1, "rotate": True, "node_ids": True, "label": "root", "rounded": True},
        {"proportion": True, "impurity": False, "class_names": ["a", "b"], "precision": 2},
    ],
    ids=str,
)
def test_graph_is_scikit_learns(rivals, options):
    ours = export_graphviz(rivals[0], **options)
    theirs = reference.export_graphviz(rivals[1], **options)
    assert re.sub(r"\.0\b", "", ours) == re.sub(r"\.0\b", "", theirs)


def test_rules_merge_conditions_and_name_everything(weather):
    assert export_rules(weather).splitlines() == [
        "if (sky in {rain} or missing) then stay [10 rows, 100.0%]",
        "if sky in {fog, sun} and heat <= 10 then stay [2 rows, 100.0%]",
        "if sky in {fog, sun} and (10 < heat <= 30 or missing) then go [5 rows, 100.0%]",
        "if sky in {fog, sun} and heat > 30 then stay [1 row, 100.0%]",
    ]
    assert export_rules(weather, max_depth=0) == "if true then stay [18 rows, 72.2%]\n"
    assert "|--- sky in {fog, sun}\n|   |--- heat <= 10.00\n" in export_text(weather)


def test_a_split_on_missingness_says_so():
    model = DecisionTreeClassifier().fit([[1], [np.nan]], ["here", "gone"])
    assert export_rules(model, feature_names=["x"]).splitlines() == [
        "if x is not missing then here [1 row, 100.0%]",
        "if x is missing then gone [1 row, 100.0%]",
    ]


def test_names_stay_text_in_a_graph(weather):
    names = ['a"] ; b\\', "<b>&lt;"]
    plain = export_graphviz(weather, feature_names=names)
    assert r'label="a\"] ; b\\ in' in plain
    assert "<b>&amp;lt; <= 10.0" in plain
    marked = export_graphviz(weather, feature_names=names, special_characters=True)
    assert "&lt;b&gt;&amp;lt; &le; 10.0" in marked


def test_graph_destinations_and_colours(weather, tmp_path):
    options = {"filled": True, "leaves_parallel": True, "class_names": True}
    source, stream = export_graphviz(weather, **options), io.StringIO()
    export_graphviz(weather, stream, **options)
    export_graphviz(weather, tmp_path / "tree.dot", **options)
    assert source == stream.getvalue() == (tmp_path / "tree.dot").read_text()
    assert 'class = go", fillcolor="#e68139"' in source
    assert "{rank=same ; 1; 3; 5; 6}" in source


@pytest.mark.parametrize("export", [export_text, export_rules, export_graphviz])
def test_bad_arguments(weather, export):
    with pytest.raises(ValueError, match="feature_names must contain 2"):
        export(weather, feature_names=["sky"])
    with pytest.raises(ValueError, match="max_depth"):
        export(weather, max_depth=-1)
    with pytest.raises(NotFittedError):
        export(DecisionTreeClassifier())
    with pytest.raises(TypeError, match="estimators_"):
        export([weather])
