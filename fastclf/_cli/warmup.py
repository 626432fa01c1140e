"""Compiling every declared kernel ahead."""

import itertools
import warnings

import joblib

from fastclf._compute import signatures
from fastclf._compute.threads import thread_count
from fastclf._estimator.progress import progress

_BATCH = 8


def _compile(lines: list[str]) -> int:
    for line in lines:
        kernel, arguments = signatures.read(line)
        kernel.precompile(arguments)
    return len(lines)


def _is_cached(line: str) -> bool:
    kernel, arguments = signatures.read(line)
    return kernel.is_cached(arguments)


def warmup(verbose: int = 1, n_jobs: int | None = None) -> None:
    """Compile the kernels now, so that later fits and predictions need not wait for them.

    This takes a few minutes once per processor and version, and seconds afterwards.

    Parameters
    ----------
    verbose : int, default=1
        Show a progress bar.
    n_jobs : int, default=None
        The number of compiling processes; None uses all permitted cores.
    """
    lines = signatures.declared()
    missing = list(itertools.filterfalse(_is_cached, lines))
    batches = [missing[start : start + _BATCH] for start in range(0, len(missing), _BATCH)]
    # LLVM works under one lock, so only processes compile side by side.
    n_workers = max(min(thread_count(n_jobs), len(batches) // 2), 1)
    run = joblib.Parallel(n_workers, backend="loky", return_as="generator_unordered")
    with progress(verbose, "warmup", len(missing), "kernel") as report, warnings.catch_warnings():
        # joblib replaces a worker that has grown, as one that holds much compiled code does.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        for done in itertools.accumulate(run(map(joblib.delayed(_compile), batches))):
            report(done)
    # If the cache cannot be written, this process at least is to have them.
    _compile(list(itertools.filterfalse(_is_cached, missing)))
