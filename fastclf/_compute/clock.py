"""A clock that stands still during compilation, for timings and time limits."""

import contextlib
import time
from collections.abc import Iterator


class _Pauses:
    # Seconds of finished pauses, and when the present one began: one tuple, so read at once.
    state: tuple[float, float | None] = (0.0, None)


def seconds() -> float:
    paused, since = _Pauses.state
    return (time.perf_counter() if since is None else since) - paused


@contextlib.contextmanager
def paused() -> Iterator[None]:
    """For the holder of the compiler lock."""
    before, since = _Pauses.state[0], time.perf_counter()
    _Pauses.state = before, since
    try:
        yield
    finally:
        _Pauses.state = before + time.perf_counter() - since, None
