"""One lazy pool of threads that run GIL-free kernels, with cancellation.

`map_rows` and `reduce_rows` divide rows by their rough cost in nanoseconds, never by the number of
threads, so results are the same bits on any. `run_tasks` is for work that is not a run of rows.
Numba's own `parallel=True` aborts under concurrent callers and kills forked children.
"""

import contextlib
import functools
import itertools
import math
import os
import queue
import threading
from collections.abc import Callable, Iterator
from typing import TypedDict, TypeVar, Unpack, cast

import joblib
import numpy as np
from numpy.typing import DTypeLike

from fastclf._compute import Array, clock

MAX_THREADS = 256
_TICK_SECONDS = 0.05
# Waking a thread costs about 30 µs; Ctrl-C waits for the chunk in hand.
_SHORTEST_CHUNK_NS = 60_000
_LONGEST_CHUNK_NS = 30_000_000
_USUAL_CHUNKS = 32
_SMALL_JOB_NS = 100_000  # less runs on the calling thread, in one call
_WATCHED_CHUNK_NS = 300_000_000
_MOST_PARTS = 32
_MOST_PART_CELLS = 2**24
_PART_NS_PER_CELL = 20  # a part's work must outweigh clearing and adding up its own sums

Task = Callable[[int, int], object]
Report = Callable[[int], object]
Result = TypeVar("Result")


class Cancelled(BaseException):
    """Unwinds a task whose job has been stopped; the job's caller never sees it."""


class OutOfTime(BaseException):
    """Ends the work inside `time_limit` as Ctrl-C would."""


class _Enclosing(threading.local):
    flag: Array | None = None
    deadline: float | None = None


_enclosing = _Enclosing()
_NEVER_SET = np.zeros(1, np.int64)


@functools.cache
def permitted_threads() -> int:
    """The cores this process may use; joblib limits its workers through the two variables."""
    count = joblib.cpu_count()  # the one count that respects affinity and cgroup quotas
    for variable in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        limit = os.environ.get(variable, "").partition(",")[0].strip()
        if limit.isdecimal() and int(limit) > 0:
            count = min(count, int(limit))
    return count


def thread_count(n_jobs: int | None) -> int:
    """Threads for `n_jobs`: None and -1 mean all permitted, -2 all but one. Tasks get one."""
    if _enclosing.flag is not None:
        return 1
    if n_jobs is None:
        return permitted_threads()
    if not isinstance(n_jobs, int | np.integer) or n_jobs == 0:
        raise ValueError(f"n_jobs must be None (all cores) or a non-zero integer, got {n_jobs!r}.")
    if n_jobs < 0:
        return max(1, permitted_threads() + 1 + int(n_jobs))
    return min(int(n_jobs), MAX_THREADS)


def cancel_flag() -> Array:
    """Inside a task, the flag for its kernel to poll with `atomics.is_cancelled`."""
    return _NEVER_SET if _enclosing.flag is None else _enclosing.flag


def raise_if_cancelled() -> None:
    """For Python loops that may run inside a task, where Ctrl-C does not arrive."""
    flag = _enclosing.flag
    if flag is not None and flag[0]:
        raise Cancelled
    if _enclosing.deadline is not None and clock.seconds() > _enclosing.deadline:
        raise OutOfTime


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `OutOfTime` in this thread, at the first point of cancellation after `seconds`."""
    outer, _enclosing.deadline = _enclosing.deadline, clock.seconds() + seconds
    try:
        yield
    finally:
        _enclosing.deadline = outer


class _Job:
    def __init__(self, task: Task, n_tasks: int, n_threads: int) -> None:
        self.task: Task | None = task
        self.n_tasks = n_tasks
        self.tickets = itertools.count()
        self.flag = np.zeros(1, np.int64)
        self.errors: list[BaseException] = []
        self.working = [threading.Lock() for _ in range(n_threads)]
        self.departures: queue.SimpleQueue[None] = queue.SimpleQueue()

    def work(self, worker: int) -> None:
        with self.working[worker]:
            try:
                _enclosing.flag = self.flag
                for index in self.tickets:
                    task = self.task
                    if task is None or index >= self.n_tasks:
                        break
                    task(index, worker)
                    raise_if_cancelled()
            except BaseException as error:
                self.stop(error)
            finally:
                _enclosing.flag = None
        self.departures.put(None)

    def stop(self, error: BaseException) -> None:
        self.errors.append(error)
        self.task = None
        self.flag[0] = 1

    def watch(self, on_tick: Callable[[], object]) -> None:
        """Wait until every ticket is taken, staying responsive to Ctrl-C."""
        while True:
            try:
                return self.departures.get(timeout=_TICK_SECONDS)
            except queue.Empty:
                on_tick()

    def join(self, on_tick: Callable[[], object] | None = None) -> None:
        """Wait for the tasks in hand, but not for a worker that has yet to start."""
        for lock in self.working:
            while lock.locked():
                if lock.acquire(timeout=_TICK_SECONDS):
                    lock.release()
                elif on_tick:
                    on_tick()


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._calls: queue.SimpleQueue[tuple[_Job, int]] = queue.SimpleQueue()
        self._size = 0
        self._growing = threading.Lock()

    def enlist(self, job: _Job, workers: range) -> None:
        if self._size < len(workers):
            with self._growing:
                while self._size < len(workers):
                    threading.Thread(target=self._serve, name="fastclf", daemon=True).start()
                    self._size += 1
        for worker in workers:
            self._calls.put((job, worker))

    def _serve(self) -> None:
        while True:
            _Job.work(*self._calls.get())


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)
    os.register_at_fork(after_in_child=permitted_threads.cache_clear)


def run_tasks(
    task: Task,
    n_tasks: int,
    n_threads: int,
    *,
    long: bool = False,
    on_tick: Callable[[], object] | None = None,
) -> None:
    """Call `task(index, worker)` for each index, started in order; raise the first error.

    `worker` is below `n_threads` and belongs to one thread, so it can index scratch space.
    Tasks may run one after another, so none may wait for a later one to start.

    A task that may take over 50 ms needs `long=True` and must poll `cancel_flag()`: the calling
    thread then only watches for Ctrl-C, calling `on_tick` twenty times a second.
    """
    n_threads = min(n_threads, n_tasks)
    if _enclosing.flag is not None or n_tasks == 0 or (n_threads == 1 and not long):
        for index in range(n_tasks):
            task(index, 0)
            raise_if_cancelled()
        return
    job = _Job(task, n_tasks, n_threads)

    def tick() -> None:
        raise_if_cancelled()
        if on_tick:
            on_tick()

    try:
        _pool.enlist(job, range(0 if long else 1, n_threads))
        if long:
            job.watch(tick)
        else:
            job.work(0)
        job.join(tick)
    except BaseException as error:
        job.stop(error)
        job.join()
    job.task = None  # a late worker must not keep the task's arrays alive
    if job.errors:
        try:
            raise job.errors[0]
        finally:
            job.errors.clear()


def _chunk_size(n_items: int, item_ns: float, multiple: int) -> int:
    """Items per chunk, given a rough cost. No thread count enters, so sums are reproducible."""
    chunk_ns = min(max(n_items * item_ns / _USUAL_CHUNKS, _SHORTEST_CHUNK_NS), _LONGEST_CHUNK_NS)
    return (int(chunk_ns / max(item_ns, 1e-3)) // multiple + 1) * multiple


def _equipped(
    task: Callable[..., Result], scratch: Callable[[], object] | None, report: Report | None
) -> Callable[..., Result]:
    """The task with its thread's scratch space as a last argument, counting the rows done.

    A task that needs neither stays bare: Python that runs before a kernel holds up the other
    threads, which wait for the GIL.
    """
    if not (scratch or report):
        return task
    spaces: dict[int, object] = {}
    done, reporting = 0, threading.Lock()

    def call(start: int, stop: int, *arguments: object) -> Result:
        nonlocal done
        if scratch:
            if (thread := threading.get_ident()) not in spaces:
                spaces[thread] = scratch()
            arguments += (spaces[thread],)
        result = task(start, stop, *arguments)
        if report:
            with reporting:
                done += stop - start
                report(done)
        return result

    return call


def map_rows(
    task: Callable[..., Result],
    n_rows: int,
    row_ns: float,
    n_jobs: int | None,
    *,
    multiple: int = 1,
    least: int = 1,
    most: int | None = None,
    scratch: Callable[[], object] | None = None,
    worst_row_ns: float = 0,
    report: Report | None = None,
) -> list[Result]:
    """The results of `task(start, stop)` on consecutive chunks of rows, in order.

    A chunk has a `multiple` of rows, and between `least` and `most`. With `scratch`, each thread
    calls that once, and hands the result to its tasks as a third argument. Kernels that may take
    `worst_row_ns` on unlucky rows must poll `cancel_flag()`. `report` is told the rows done.
    """
    is_small = n_rows * row_ns < _SMALL_JOB_NS
    size = n_rows if is_small else max(_chunk_size(n_rows, row_ns, multiple), least)
    if most is not None and most < size:
        size = most // multiple * multiple or max(most, 1)
    elif size < n_rows:
        size = -(-size // multiple) * multiple
    is_watched = min(size, n_rows) * worst_row_ns > _WATCHED_CHUNK_NS
    if 0 < n_rows <= size and not (is_watched or report):
        only = task(0, n_rows, scratch()) if scratch else task(0, n_rows)
        raise_if_cancelled()
        return [only]
    bounds, call = [*range(0, n_rows, size or 1), n_rows], _equipped(task, scratch, report)
    results = cast("list[Result]", [None] * (len(bounds) - 1))

    def run_chunk(index: int, _: int) -> None:
        results[index] = call(bounds[index], bounds[index + 1])

    run_tasks(run_chunk, len(results), 1 if is_small else thread_count(n_jobs), long=is_watched)
    return results


def row_parts(
    add: Callable[..., object],
    n_rows: int,
    row_ns: float,
    shape: tuple[int, ...],
    n_jobs: int | None,
    *,
    dtype: DTypeLike = np.float64,
    multiple: int = 1,
    scratch: Callable[[], object] | None = None,
    report: Report | None = None,
) -> list[Array]:
    """Arrays of zeros, one for each run of rows, after `add(start, stop, part)` has seen all rows.

    `add` accumulates: it gets a long run in several calls. The rest is as in `map_rows`.
    """
    cells = math.prod(shape)
    affordable = int(n_rows * row_ns / (_SMALL_JOB_NS + _PART_NS_PER_CELL * cells))
    call_rows = (int(_LONGEST_CHUNK_NS / max(row_ns, 1e-3)) // multiple + 1) * multiple
    if affordable < 2 and 0 < n_rows <= call_rows and not report:
        only = np.zeros(shape, dtype)
        add(0, n_rows, only, scratch()) if scratch else add(0, n_rows, only)
        raise_if_cancelled()
        return [only]
    # Few and long parts cost the least; an even number divides better between threads.
    wanted = 1 << (affordable.bit_length() + 1) // 2
    n_parts = min(wanted, affordable, _MOST_PARTS, max(_MOST_PART_CELLS // (cells or 1), 2))
    n_parts = max(n_parts & ~1, 1)
    part_rows = -(-n_rows // (n_parts * multiple)) * multiple
    parts: dict[int, Array] = {}
    call = _equipped(add, scratch, report)

    def fill_part(index: int, _: int) -> None:
        parts[index] = np.zeros(shape, dtype)
        end = min((index + 1) * part_rows, n_rows)
        for start in range(index * part_rows, end, call_rows):
            raise_if_cancelled()
            call(start, min(start + call_rows, end), parts[index])

    run_tasks(fill_part, n_parts, thread_count(n_jobs))
    return [parts[index] for index in range(n_parts)]


class _PartOptions(TypedDict, total=False):
    dtype: DTypeLike
    multiple: int
    scratch: Callable[[], object] | None
    report: Report | None


def reduce_rows(
    add: Callable[..., object],
    n_rows: int,
    row_ns: float,
    shape: tuple[int, ...],
    n_jobs: int | None,
    **options: Unpack[_PartOptions],
) -> Array:
    """The sum of `row_parts`, in order. It may overflow without a warning."""
    total, *others = row_parts(add, n_rows, row_ns, shape, n_jobs, **options)
    for part in others:
        with np.errstate(over="ignore", invalid="ignore"):
            total += part
    return total
