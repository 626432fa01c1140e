"""Threads that share jobs of a few microseconds each, inside one kernel call.

The leader posts a notice of (job number << 32 | tasks) on the board. Whoever is there claims tasks
by stamping them with the job's number, starting with its own, whose data is in its cache. The
leader waits only for tasks that are being worked on, so it can do everything alone.
"""

from fastclf._compute import Array, atomics
from fastclf._compute.jit import helper

_LINE = 8  # words in a cache line, which no two counters share
_NOTICE, _FINISHED, _STAMPS = 0, _LINE, 2 * _LINE
DISMISSED = -1
TASKS_PER_WORKER = 4
_SPINS = 200


def board_size(n_workers: int) -> int:
    """A board is all zeros at the start of a kernel call."""
    return _STAMPS + _LINE * TASKS_PER_WORKER * n_workers


@helper(inline=True)
def _rest(n_spins: int) -> int:
    if n_spins < _SPINS:
        atomics.pause()
    else:
        atomics.yield_thread()
    return n_spins + 1


@helper(inline=True)
def post(board: Array, n_tasks: int) -> int:
    board[_FINISHED] = 0
    notice = ((board[_NOTICE] >> 32) + 1) << 32 | n_tasks
    atomics.write(board, _NOTICE, notice)
    return notice


@helper(inline=True)
def dismiss(board: Array) -> None:
    atomics.write(board, _NOTICE, DISMISSED)


@helper(inline=True)
def next_notice(board: Array, last: int, cancel: Array) -> int:
    n_spins = 0
    while atomics.read(board, _NOTICE) == last:
        if atomics.is_cancelled(cancel):
            return DISMISSED
        n_spins = _rest(n_spins)
    return atomics.read(board, _NOTICE)


@helper(inline=True)
def claim(board: Array, notice: int, task: int) -> bool:
    """Fails for every task of a job that is over."""
    at = _STAMPS + _LINE * task
    stamp = atomics.read(board, at)
    return stamp < notice >> 32 and atomics.compare_and_swap(board, at, stamp, notice >> 32)


@helper(inline=True)
def finish(board: Array) -> None:
    atomics.fetch_add(board, _FINISHED, 1)


@helper(inline=True)
def wait(board: Array, n_tasks: int) -> None:
    n_spins = 0
    while atomics.read(board, _FINISHED) < n_tasks:
        n_spins = _rest(n_spins)
