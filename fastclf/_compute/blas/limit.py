"""Holding BLAS to one thread: its sums depend on its thread count, and its pool fights ours."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterator
from typing import Any

import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController


@functools.cache
def native_pools(user_api: str) -> Any:
    """The loaded "blas" or "openmp" libraries; finding them takes over a millisecond."""
    return ThreadpoolController().select(user_api=user_api)


class _Limit:
    """The limit is process-wide, so the first thread in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limiter: Any = None

    def renew_lock(self) -> None:
        self.lock = threading.Lock()


_limit = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.renew_lock)


@contextlib.contextmanager
def single_blas_thread() -> Iterator[None]:
    with _limit.lock:
        if _limit.holders == 0:
            _limit.limiter = native_pools("blas").limit(limits=1)
        _limit.holders += 1
    try:
        yield
    finally:
        with _limit.lock:
            _limit.holders -= 1
            if _limit.holders == 0:
                _limit.limiter.restore_original_limits()
