"""Independent fits, run on our threads or on the joblib backend that the user has chosen."""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterable
from typing import TypeVar

import joblib
import sklearn
from joblib.parallel import ParallelBackendBase, SequentialBackend, get_active_backend
from sklearn.base import BaseEstimator
from threadpoolctl import ThreadpoolController

from fastclf._compute.threads import raise_if_cancelled, run_tasks, thread_count
from fastclf._estimator.progress import Report, ignore

Item = TypeVar("Item")
Result = TypeVar("Result")


def _process_backend() -> ParallelBackendBase | None:
    # Preferring threads yields a backend of processes only if the user asked for one.
    backend, _ = get_active_backend(prefer="threads")
    if getattr(backend, "uses_threads", False):
        return None
    if hasattr(backend, "client"):
        from distributed import get_worker

        try:
            get_worker()
        except ValueError:
            return backend
        return None  # a Dask task that waited for others could leave no worker to run them
    return backend


def on_cluster() -> bool:
    """Whether `joblib.parallel_config` has chosen other processes, such as Dask's."""
    return _process_backend() is not None


def is_thread_safe(estimator: BaseEstimator) -> bool:
    """Whether copies fit side by side reproducibly. LIBSVM and LIBLINEAR share one generator."""
    values = [estimator, *estimator.get_params().values()]
    modules = [type(value).__module__ for value in values if hasattr(value, "fit")]
    has_liblinear = any(isinstance(value, str) and value == "liblinear" for value in values)
    return all(
        module.startswith("fastclf.")
        or (module.startswith("sklearn.") and ".svm." not in module and not has_liblinear)
        for module in modules
    )


def _call(config: dict[str, object], function: Callable[..., Result], *arguments: object) -> Result:
    with sklearn.config_context(**config):  # it is thread-local, and does not travel by itself
        return function(*arguments)


def _same(work: Item) -> Item:
    return work


def _apply(item: Item, work: Callable[[Item], Result]) -> Result:
    return work(item)


def _on_dask(
    backend: ParallelBackendBase, work: Callable[[Item], Result], items: list[Item], report: Report
) -> list[Result]:
    from distributed import as_completed

    backend.effective_n_jobs(-1)  # waits for workers, as long as the user allows
    client, options = backend.client, {**backend.submit_kwargs, "pure": False}
    # The data goes as a task, which the scheduler can repeat. joblib would scatter it to one
    # worker, whose death would lose it.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(functools.partial(_same, work), **options)
    futures = [client.submit(functools.partial(_apply, item), shared, **options) for item in items]
    try:
        for done, future in enumerate(as_completed(futures, loop=client.loop), 1):
            if future.status == "error":
                future.result()
            report(done)
        return client.gather(futures)
    finally:
        client.cancel([shared, *futures])


@functools.cache
def _openmp_pools() -> ThreadpoolController:
    """Their limit holds for one thread only, unlike BLAS's, which we therefore leave alone."""
    return ThreadpoolController().select(user_api="openmp")


def _on_threads(
    work: Callable[[Item], Result], items: list[Item], n_threads: int, report: Report
) -> list[Result]:
    results: dict[int, Result] = {}
    finished = itertools.count(1)

    def task(index: int, _: int) -> None:
        with _openmp_pools().limit(limits=1):
            results[index] = work(items[index])
        report(next(finished))

    run_tasks(task, len(items), n_threads, long=True)
    return [results[index] for index in range(len(items))]


def count_jobs(n_jobs: int | None, threads: bool = True) -> int:
    """`n_jobs`, or else that of `joblib.parallel_config`, or else all cores for `threads`."""
    backend, configured = get_active_backend()
    if isinstance(backend, SequentialBackend):
        return 1
    n_jobs = n_jobs or configured
    return thread_count(n_jobs) if threads or n_jobs else 1


def spread(
    function: Callable[..., Result],
    shared_args: tuple[object, ...],
    items: Iterable[object],
    n_jobs: int | None = None,
    report: Report | None = None,
    *,
    threads: bool = True,
) -> list[Result]:
    """`[function(*shared_args, item) for item in items]`, in parallel; `report` gets the count.

    Without `threads`, items run one at a time, or in processes if `n_jobs` asks for several.
    """
    items, report = list(items), report or ignore
    work = functools.partial(_call, sklearn.get_config(), function, *shared_args)
    backend = _process_backend()
    if hasattr(backend, "client"):
        return _on_dask(backend, work, items, report)
    n_threads = count_jobs(n_jobs, threads)
    if backend is not None or (n_threads > 1 and not threads):
        n_workers = n_jobs or get_active_backend()[1] or -1  # a backend may have other machines
        results = joblib.Parallel(n_workers)(joblib.delayed(work)(item) for item in items)
        report(len(items))
        return results
    if 1 < n_threads <= len(items):
        return _on_threads(work, items, n_threads, report)
    # Too few items for the cores: one at a time, each free to use them all.
    results = []
    for item in items:
        raise_if_cancelled()
        results.append(function(*shared_args, item))
        report(len(results))
    return results
