"""Every classifier under threads, processes, interruption and long use."""

import _thread
import gc
import multiprocessing
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

from fastclf._compute import threads
from tests.models import CLASSIFIERS, answers, assert_same_answers, make, sample

pytestmark = pytest.mark.filterwarnings("ignore")
X, y = sample()


def large(name):
    """Enough rows for the work to be split between threads."""
    X, y = sample(3_000 if name in ("SVC", "MLPClassifier") else 40_000, 30 if "NB" in name else 8)
    return (X if name == "CategoricalNB" else X + np.random.default_rng(0).random(X.shape)), y


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_any_thread_count_gives_the_same_bits(name):
    X, y = large(name)
    one, *others = (answers(make(name, n_jobs=n).fit(X, y), X[:9000]) for n in (1, 2, 17))
    for other in others:
        assert_same_answers(other, one)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_threads_share_a_model_that_has_never_predicted(name):
    X, y = large(name)
    model, parts = make(name).fit(X, y), [X[start : start + 2000] for start in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda part: answers(model, part), parts))
    for part, answer in zip(parts, together, strict=True):
        assert_same_answers(answer, answers(model, part))


@pytest.mark.parametrize(
    "method", sorted({*multiprocessing.get_all_start_methods()} - {"forkserver"})
)
def test_a_child_process_fits_and_predicts(method):
    data = {name: large(name) for name in CLASSIFIERS}
    models = {name: make(name).fit(*data[name]) for name in CLASSIFIERS}
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        for name, model in models.items():
            rows = data[name][0][:3000]
            refitted = pool.submit(make(name).fit, *data[name]).result(300)
            theirs = pool.submit(refitted.predict, rows).result(300)
            np.testing.assert_array_equal(theirs, model.predict(rows))


def test_nested_n_jobs():
    for name in CLASSIFIERS:
        nested = cross_val_score(make(name, n_jobs=-1), X, y, cv=2, n_jobs=2)
        np.testing.assert_array_equal(nested, cross_val_score(make(name, n_jobs=1), X, y, cv=2))


def test_four_cold_processes_share_a_cache(tmp_path):
    program = (
        "import sys, numpy as np, fastclf;"
        "X = np.eye(2, dtype=sys.argv[1]);"
        "print(*fastclf.MultinomialNB().fit(X, [3, 4]).predict(X))"
    )
    environment = os.environ | {"FASTCLF_CACHE_DIR": str(tmp_path), "FASTCLF_NO_COMPILE": "0"}
    children = [
        subprocess.Popen(
            [sys.executable, "-c", program, dtype], env=environment, stdout=subprocess.PIPE
        )
        for dtype in ("f4", "f8", "f4", "f8")
    ]
    assert [child.communicate()[0].split() for child in children] == [[b"3", b"4"]] * 4
    assert list(tmp_path.iterdir()) and not list(tmp_path.glob("*.tmp"))


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_ctrl_c_keeps_the_earlier_fit(name, monkeypatch):
    wide_enough_for_threads = {"MLPClassifier": {"hidden_layer_sizes": (100, 100)}}.get(name, {})
    model = make(name, **wide_enough_for_threads).fit(X, y)
    expected, data, once = answers(model, X), large(name), threading.Lock()
    enlist = threads._Pool.enlist

    def enlist_and_interrupt(pool, job, workers):
        enlist(pool, job, workers)
        if once.acquire(blocking=False):
            _thread.interrupt_main()

    monkeypatch.setattr(threads._Pool, "enlist", enlist_and_interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_jobs=2).fit(*data)
    assert_same_answers(answers(model, X), expected)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_thousand_refits_hold_no_memory(name):
    """Kernels cannot allocate, so Python's and NumPy's tracing sees everything."""
    quick = {"MLPClassifier": {"max_iter": 1}, "SVC": {"probability": False}}.get(name, {})
    model, rows = make(name, **quick), (X[:12], y[:12])

    def held_after(refits):
        for _ in range(refits):
            model.fit(*rows).predict(rows[0])
        gc.collect()
        # The interpreter keeps some thousand attribute names that NumPy has looked up.
        (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()
        return tracemalloc.get_traced_memory()[0]

    held_after(1)
    tracemalloc.start()
    try:
        settled = held_after(100)
        assert held_after(900) - settled < 50_000
    finally:
        tracemalloc.stop()
