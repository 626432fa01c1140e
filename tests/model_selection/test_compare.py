import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.utils import get_tags

import fastclf
from fastclf._estimator.progress import ignore
from fastclf.model_selection import scaling_curve
from fastclf.model_selection._comparison import METRICS, FoldOutcome
from fastclf.model_selection._folds import Fold
from fastclf.model_selection._lineup import every_family
from fastclf.model_selection._scaling import growth_exponent
from fastclf.model_selection._schedule import run_in_turn

X, y = load_iris(return_X_y=True)


def untidy_table():
    table = pd.DataFrame(X, columns=list("abcd"))
    table["kind"] = np.where(X[:, 2] > 3, "long", "short")
    return table.mask(np.random.default_rng(0).random(table.shape) < 0.05)


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_pandas])
def test_every_family_learns_an_untidy_table(convert, capsys):
    table = convert(untidy_table())
    result = fastclf.compare(table, y, cv=3)
    *accuracies, baseline = [row["accuracy"] for row in result.rows]
    assert baseline < 0.34 and min(accuracies) > 0.65
    assert accuracies == sorted(accuracies, reverse=True)
    assert result.best_estimator_.score(table, y) > 0.9
    assert f"{3 * len(accuracies)}/{3 * len(accuracies)}" in capsys.readouterr().err


def test_scores_equal_cross_validates():
    folds = StratifiedKFold(4, shuffle=True, random_state=1)
    result = fastclf.compare(X, y, estimators=[fastclf.LogisticRegression()], cv=folds, verbose=0)
    names = {"accuracy": "accuracy", "f1_macro": "f1_macro"}
    names |= {
        "mcc": "matthews_corrcoef",
        "auc": "roc_auc_ovr",
        "average_precision": "average_precision",
    }
    expected = cross_validate(result.best_estimator_, X, y, cv=folds, scoring=names)
    for name in names:
        assert result.rows[0][name] == pytest.approx(expected[f"test_{name}"].mean())
        assert result.rows[0][f"{name}_std"] == pytest.approx(expected[f"test_{name}"].std())


def test_failures_and_timeouts_stay_in_the_table():
    endless = fastclf.MLPClassifier(max_iter=10**7, n_iter_no_change=10**7)
    models = {"<b>bad": fastclf.SVC(C=-1), "endless": endless, "dummy": DummyClassifier()}
    result = fastclf.compare(X, y, estimators=models, time_budget=3, verbose=0)
    statuses = {row["model"]: row["status"] for row in result.rows}
    assert statuses == {
        "dummy": "ok",
        "baseline": "ok",
        "<b>bad": "failed",
        "endless": "out of time",
    }
    assert result.best_name_ == "dummy"
    assert "'C' parameter" in repr(result)
    assert "&lt;b&gt;bad" in result._repr_html_() and "<b>" not in result._repr_html_()
    assert result.to_frame()["model"].tolist() == list(statuses)
    assert result.plot(Figure().subplots()).has_data()


def test_another_scorer_ranks():
    models = [DummyClassifier(), fastclf.GaussianNB()]
    result = fastclf.compare(X, y, estimators=models, scoring="neg_log_loss", verbose=0)
    assert result.best_name_ == "GaussianNB"
    assert result.rows[1]["neg_log_loss"] == pytest.approx(-np.log(3))
    assert result.rows[0]["score"] == pytest.approx(-result.rows[0]["log_loss"])
    assert repr(result).split()[1] == result.ranked_by == "neg_log_loss"


def rows_by_name(*data, **options):
    return {row["model"]: row for row in fastclf.compare(*data, verbose=0, **options).rows}


def test_the_baseline_is_never_the_best_estimator():
    worse = DummyClassifier(strategy="constant", constant=True)
    result = fastclf.compare(X, y == 0, estimators={"worse": worse}, verbose=0)
    assert [row["model"] for row in result.rows] == ["baseline", "worse"]
    assert result.rows[0]["accuracy"] == pytest.approx(2 / 3)
    assert result.best_name_ == "worse" and "No model does better" in repr(result)


def test_whole_weights_are_copies():
    counts, table = np.arange(150) % 3, untidy_table()
    copies, is_test = np.repeat(np.arange(150), counts), np.arange(150) % 4 == 0
    models = [fastclf.LogisticRegression(tol=1e-9)]
    options = {"estimators": models, "scoring": "neg_brier_score"}
    weighted = rows_by_name(
        table, y == 1, sample_weight=counts, cv=[(~is_test, is_test)], **options
    )
    folds = [(~is_test[copies], is_test[copies])]
    for name, row in rows_by_name(table.iloc[copies], y[copies] == 1, cv=folds, **options).items():
        for key in ("score", *METRICS):
            assert weighted[name][key] == pytest.approx(row[key], 1e-6)


@pytest.mark.filterwarnings("ignore")
def test_every_warning_is_noted():
    table = untidy_table().assign(digits=np.arange(150).astype(str))
    rows = rows_by_name(table, y, estimators=[fastclf.MLPClassifier(max_iter=1)])
    note = rows["MLPClassifier"]["note"]
    assert note.count("column 'digits'") == note.count("ConvergenceWarning") == 1


def test_free_text_is_learnt():
    random = np.random.default_rng(0)
    filler = random.choice([f"word{n}" for n in range(30)], (150, 3))
    texts = [" ".join([*words, f"topic{k}"]) for words, k in zip(filler, y, strict=True)]
    dense_only = fastclf.LinearDiscriminantAnalysis()
    models = [fastclf.DecisionTreeClassifier(), fastclf.LogisticRegression(), dense_only]
    rows = rows_by_name(pd.DataFrame({"review": texts}), y, estimators=models, cv=2)
    assert min(rows[type(model).__name__]["auc"] for model in models) > 0.95


@pytest.mark.parametrize("shift", [0, 3])
def test_sparse_rows_get_the_models_that_take_them(shift):
    matrix = sparse.csr_array(X - shift)
    for model in every_family(matrix, 0, None):
        needs = get_tags(model).input_tags
        assert needs.sparse and not (shift and needs.positive_only)


def test_a_budget_goes_to_quick_models_and_starts_no_hopeless_one(monkeypatch):
    costs, now, started = {"quadratic": 1e-6, "slow": 1e-3, "quick": 1e-5}, [0.0], []
    monkeypatch.setattr("fastclf._compute.clock.seconds", lambda: now[0])

    def run(task):
        name, n_rows = task.pipeline[-1], len(task.fold.train)
        now[0] += costs[name] * n_rows ** (1 + (name == "quadratic"))
        started.extend([name] * (n_rows == 16_000))
        return FoldOutcome("ok", {}, [])

    folds = [Fold(np.arange(16_000), np.arange(4000))] * 5
    outcomes = run_in_turn(run, [[name] for name in costs], folds, 120, 0, ignore)
    assert started == ["quick"] * 5 + ["slow"] * 5
    assert [own[-1].status for own in outcomes] == ["out of time", "ok", "ok"]
    assert now[0] < 120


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
