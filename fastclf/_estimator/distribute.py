"""Independent fits, run on our threads or on the joblib backend that the user has chosen."""

import functools
import itertools
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import joblib
import sklearn

from fastclf._compute.blas import native_pools, single_blas_thread
from fastclf._compute.threads import raise_if_cancelled, run_tasks, thread_count
from fastclf._estimator.progress import Report, ignore


def _process_backend() -> Any:
    # Preferring threads yields a backend of processes only if the user asked for one.
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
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


def is_thread_safe(estimator: Any) -> bool:
    """Whether copies fit side by side reproducibly. LIBSVM and LIBLINEAR share one generator."""
    values = [estimator, *estimator.get_params().values()]
    modules = [type(value).__module__ for value in values if hasattr(value, "fit")]
    has_liblinear = any(isinstance(value, str) and value == "liblinear" for value in values)
    return all(
        module.startswith("fastclf.")
        or (module.startswith("sklearn.") and ".svm." not in module and not has_liblinear)
        for module in modules
    )


def _call(config: dict[str, Any], function: Callable[..., Any], *arguments: Any) -> Any:
    with sklearn.config_context(**config):  # it is thread-local, and does not travel by itself
        return function(*arguments)


def _same(work: Any) -> Any:
    return work


def _apply(item: Any, work: Callable[[Any], Any]) -> Any:
    return work(item)


def _on_dask(client: Any, work: Any, items: list[Any], report: Report) -> list[Any]:
    from distributed import as_completed

    # The data goes as a task, which the scheduler can repeat. joblib would scatter it to one
    # worker, whose death would lose it.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        shared = client.submit(functools.partial(_same, work), pure=False)
    futures = [client.submit(functools.partial(_apply, item), shared, pure=False) for item in items]
    try:
        for done, future in enumerate(as_completed(futures, loop=client.loop), 1):
            if future.status == "error":
                future.result()
            report(done)
        return client.gather(futures)
    finally:
        client.cancel([shared, *futures])


def _on_threads(work: Any, items: list[Any], n_threads: int, report: Report) -> list[Any]:
    results: list[Any] = [None] * len(items)
    finished = itertools.count(1)

    def task(index: int, _: int) -> None:
        with native_pools("openmp").limit(limits=1):
            results[index] = work(items[index])
        report(next(finished))

    with single_blas_thread():
        run_tasks(task, len(items), n_threads, long=True)
    return results


def spread(
    function: Callable[..., Any],
    shared_args: tuple[Any, ...],
    items: Iterable[Any],
    n_jobs: int | None = None,
    report: Report | None = None,
    *,
    threads: bool = True,
) -> list[Any]:
    """`[function(*shared_args, item) for item in items]`, in parallel; `report` gets the count.

    Without `threads`, items run one at a time, or in processes if `n_jobs` asks for several.
    """
    items, report = list(items), report or ignore
    work = functools.partial(_call, sklearn.get_config(), function, *shared_args)
    backend = _process_backend()
    if hasattr(backend, "client"):
        return _on_dask(backend.client, work, items, report)
    n_threads = thread_count(n_jobs) if threads or n_jobs else 1
    if backend is not None or (n_threads > 1 and not threads):
        results = joblib.Parallel(n_jobs or -1)(joblib.delayed(work)(item) for item in items)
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
