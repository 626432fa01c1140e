import _thread
import multiprocessing
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from fastclf._compute import atomics, threads
from fastclf._compute.jit import kernel


@kernel
def count_up(counter, times):
    for _ in range(times):
        atomics.fetch_add(counter, 0, 1)
        while not atomics.compare_and_swap(counter, 1, 0, 1):
            atomics.yield_thread()
        counter[2] += 1
        atomics.write(counter, 1, 0)


@kernel
def spin_until_cancelled(flag):
    while not atomics.is_cancelled(flag):
        atomics.pause()


def count_in_parallel(n_threads=3, long=False):
    counter = np.zeros(3, np.int64)
    threads.run_tasks(lambda index, _: count_up(counter, 100 * index), 30, n_threads, long=long)
    return counter.tolist()


@pytest.mark.parametrize("long", [False, True])
@pytest.mark.parametrize("n_threads", [1, 2, 9])
def test_every_task_runs_once(n_threads, long):
    assert count_in_parallel(n_threads, long) == [43_500, 0, 43_500]


def test_concurrent_callers():
    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(count_in_parallel, [3] * 20)) == [[43_500, 0, 43_500]] * 20


def meet_on_two_threads():
    meeting = threading.Barrier(2, timeout=60)
    threads.run_tasks(lambda *_: meeting.wait(), 2, 2)
    return count_in_parallel()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_threads_of_its_own():
    expected = meet_on_two_threads()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(meet_on_two_threads).get(120) == expected


def test_an_error_cancels_the_other_tasks():
    def task(index, _):
        if index == 1:
            raise ZeroDivisionError
        spin_until_cancelled(threads.cancel_flag())

    with pytest.raises(ZeroDivisionError):
        threads.run_tasks(task, 50, 2)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_ctrl_c_reaches_nested_kernels(n_threads):
    started = []

    def inner(index, _):
        started.append(index)
        spin_until_cancelled(threads.cancel_flag())

    def interrupt_once_started():
        if started:
            _thread.interrupt_main()

    with pytest.raises(KeyboardInterrupt):
        threads.run_tasks(
            lambda *_: threads.run_tasks(inner, 5, 2),
            4,
            n_threads,
            long=True,
            on_tick=interrupt_once_started,
        )
    assert set(started) == {0}


def test_thread_count_follows_limits_and_nesting(monkeypatch):
    nested = []
    threads.run_tasks(lambda *_: nested.append(threads.thread_count(8)), 2, 2)
    assert nested == [1, 1]
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(threads, "permitted_threads", threads.permitted_threads.__wrapped__)
    assert [threads.thread_count(n) for n in (None, -1, -5, 3)] == [1, 1, 1, 3]
    with pytest.raises(ValueError, match="n_jobs"):
        threads.thread_count(0)


@pytest.mark.parametrize("long", [False, True])
def test_a_time_limit_ends_the_work(long):
    def task(*_):
        if long:
            spin_until_cancelled(threads.cancel_flag())

    with pytest.raises(threads.OutOfTime), threads.time_limit(0.01):
        threads.run_tasks(task, 10**12, 2, long=long)
    assert count_in_parallel() == [43_500, 0, 43_500]
