"""Two real worker processes on loopback."""

import os

import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_worker

import fastclf
from tests.models import make, sample

X, y = sample(300, 5)


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


def executed(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def compared():
    models = [make("GaussianNB"), make("RandomForestClassifier")]
    return [row["auc"] for row in fastclf.compare(X, y, estimators=models, verbose=0).rows]


def searched(scoring=None):
    grid = {"max_depth": [1, 2, 4], "criterion": ["gini", "entropy"]}
    search = fastclf.GridSearchCV(make("DecisionTreeClassifier"), grid, scoring=scoring)
    return search.fit(X, y).cv_results_["mean_test_score"]


JOBS = {
    "compare": compared,
    "search": searched,
    "forest": lambda: make("RandomForestClassifier", n_estimators=20).fit(X, y).predict_proba(X),
    "one-vs-rest": lambda: make("OneVsRestClassifier").fit(X, y).predict_proba(X),
    "one-vs-one": lambda: make("OneVsOneClassifier").fit(X, y).decision_function(X),
    "hierarchical": lambda: make("HierarchicalClassifier").fit(X, y).predict_proba(X),
}


@pytest.mark.parametrize("job", JOBS)
def test_the_workers_give_the_local_result(job, client):
    local, before = JOBS[job](), executed(client)
    with joblib.parallel_config(backend="dask"):
        np.testing.assert_array_equal(JOBS[job](), local)
    assert executed(client) > before + 1


def test_the_backends_options_reach_the_tasks(client):
    chosen = next(iter(client.ncores()))

    def scorer(model, X, y):
        return get_worker().address == chosen

    with joblib.parallel_config(backend="dask", workers=[chosen]):
        assert (searched(scorer) == 1).all()


def test_a_worker_that_dies_midway_changes_nothing(client, tmp_path):
    marker = tmp_path / "died"

    def scorer_that_dies_once(model, X, y):
        if model.criterion == "entropy" and not marker.exists():
            marker.touch()
            os._exit(1)
        return model.score(X, y)

    with joblib.parallel_config(backend="dask"):
        scores = searched(scorer_that_dies_once)
    assert marker.exists()
    np.testing.assert_array_equal(scores, searched())


def test_a_fit_from_files_survives_a_worker(client, tmp_path):
    marker, names, reads = tmp_path / "died", list("abcde"), tmp_path / "reads"
    table = pd.DataFrame(X, columns=names).assign(label=np.roll(y, 1) == y[0])
    dd.from_pandas(table, 5).to_parquet(tmp_path / "table")

    def die_in_the_third_pass(block):
        with reads.open("a") as log:
            log.write(".")
        if reads.stat().st_size > 12 and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    frame = dd.read_parquet(tmp_path / "table")
    calm = fastclf.LogisticRegression().fit(frame[names], frame.label)
    frame = frame.map_partitions(die_in_the_third_pass, meta=frame._meta)
    model = fastclf.LogisticRegression().fit(frame[names], frame.label)
    assert marker.exists()
    np.testing.assert_array_equal(model.coef_, calm.coef_)
    expected = fastclf.LogisticRegression().fit(table[names], table.label)
    found = model.predict_proba(frame[names]).compute()
    np.testing.assert_allclose(found, expected.predict_proba(table[names]), atol=1e-8)
