import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastclf
from fastclf.model_selection import scaling_curve
from fastclf.model_selection._scaling import growth_exponent

X, y = load_iris(return_X_y=True)


def untidy_table():
    table = pd.DataFrame(X, columns=list("abcd"))
    table["kind"] = np.where(X[:, 2] > 3, "long", "short")
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.05)


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_pandas])
def test_every_family_learns_an_untidy_table(convert, capsys):
    table = convert(untidy_table())
    result = fastclf.compare(table, y, cv=3)
    accuracies = [row["accuracy"] for row in result.rows]
    assert len(accuracies) == 9 and min(accuracies) > 0.65
    assert accuracies == sorted(accuracies, reverse=True)
    assert result.best_estimator_.score(table, y) > 0.9
    assert "27/27" in capsys.readouterr().err


def test_scores_equal_cross_validates():
    folds = StratifiedKFold(4, shuffle=True, random_state=1)
    result = fastclf.compare(X, y, estimators=[fastclf.LogisticRegression()], cv=folds, verbose=0)
    names = {"accuracy": "accuracy", "f1_macro": "f1_macro"}
    names |= {"mcc": "matthews_corrcoef", "auc": "roc_auc_ovr"}
    expected = cross_validate(result.best_estimator_, X, y, cv=folds, scoring=names)
    for name in names:
        assert result.rows[0][name] == pytest.approx(expected[f"test_{name}"].mean())
        assert result.rows[0][f"{name}_std"] == pytest.approx(expected[f"test_{name}"].std())


def test_failures_and_timeouts_stay_in_the_table():
    endless = fastclf.MLPClassifier(max_iter=10**7, n_iter_no_change=10**7)
    models = {"<b>bad": fastclf.SVC(C=-1), "endless": endless, "dummy": DummyClassifier()}
    result = fastclf.compare(X, y, estimators=models, time_budget=3, verbose=0)
    statuses = {row["model"]: row["status"] for row in result.rows}
    assert statuses == {"dummy": "ok", "<b>bad": "failed", "endless": "out of time"}
    assert result.best_name_ == "dummy"
    assert "'C' parameter" in repr(result)
    assert "&lt;b&gt;bad" in result._repr_html_() and "<b>" not in result._repr_html_()
    assert result.to_frame()["model"].tolist() == list(statuses)
    assert result.plot(Figure().subplots()).has_data()


def test_another_scorer_ranks():
    models = [DummyClassifier(), fastclf.GaussianNB()]
    result = fastclf.compare(X, y, estimators=models, scoring="neg_log_loss", verbose=0)
    assert result.best_name_ == "GaussianNB"
    assert result.rows[1]["score"] == pytest.approx(-np.log(3))


def test_the_preparer_fills_scales_and_encodes():
    table = pd.DataFrame({"n": [1.0, None, 3.0, 8.0], "c": ["b", "a", None, "b"]})
    preparer = fastclf.TablePreparer().fit(table)
    filled = np.array([1, 3, 3, 8])
    expected = np.c_[(filled - filled.mean()) / filled.std(), np.eye(3)[[2, 1, 0, 2]]]
    np.testing.assert_allclose(preparer.transform(table), expected)
    assert preparer.get_feature_names_out().tolist() == ["n", "c=missing", "c=a", "c=b"]
    counts = fastclf.TablePreparer().fit_transform(sparse.csr_array([[0.0, 2], [4, 1]]))
    np.testing.assert_array_equal(counts.toarray(), [[0, 1], [1, 0.5]])


@parametrize_with_checks([fastclf.TablePreparer()])
def test_the_preparer_passes_the_estimator_checks(estimator, check):
    check(estimator)


def test_a_scaling_curve_fits_each_size():
    seen = set()

    class Counting(fastclf.GaussianNB):
        def fit(self, X, y):
            seen.add(len(X))
            return super().fit(X, y)

    curve = scaling_curve(Counting(), X, y, [0.6, 30])
    assert seen == set(curve.sizes) == {30, 90}
    assert curve.scores.min() > 0.8
    assert "exponent" in repr(curve) and curve.plot(Figure().subplots()).get_xscale() == "log"
    with pytest.raises(ValueError, match="between 1 and the 150 rows"):
        scaling_curve(Counting(), X, y, [1000])


def test_the_exponent_of_a_power_law():
    assert growth_exponent([10, 100, 1000, 1e4], [1, 100, 1e4, np.nan]) == pytest.approx(2)
