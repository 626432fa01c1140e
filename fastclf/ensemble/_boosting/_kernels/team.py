"""Threads that share jobs of a few microseconds each, inside one kernel call.

The leader posts a notice of (job number << 32 | tasks) on the board. Whoever is there claims tasks
by stamping them with the job's number, starting with its own, whose data is in its cache. The
leader waits only for tasks that are being worked on, so it can do everything alone.
"""

from collections.abc import Callable, Iterator

from fastclf._compute import atomics, simd
from fastclf._compute.tracing import Variable, loop, repeat_while, when
from fastclf._compute.values import Memory, Value

_LINE = 8  # words in a cache line, which no two counters share
_NOTICE, _FINISHED, _STAMPS = 0, _LINE, 2 * _LINE
DISMISSED = -1
_TASKS_PER_WORKER = 4
_SPINS = 200
_LEAST_SHARED_NS, _LEAST_BALANCED_NS = 2_500, 200_000


def board_size(n_workers: int) -> int:
    """A board is all zeros at the start of a kernel call."""
    return _STAMPS + _LINE * _TASKS_PER_WORKER * n_workers


def wait_while(condition: Callable[[], Value], cancel: Memory | None = None) -> None:
    n_spins = Variable(0)
    with repeat_while(lambda: condition() & (cancel is None or ~atomics.is_cancelled(cancel))):
        atomics.pause()
        n_spins.value += 1
        with when(n_spins.value > _SPINS):
            atomics.yield_thread()


class Team:
    """One worker's view. A job of one task is the leader's, and is never posted."""

    def __init__(self, board: Memory, worker: Value, n_workers: Value) -> None:
        self._board, self._worker, self._n_workers = board, worker, n_workers
        self.notice = Variable(0)

    @property
    def _n_tasks(self) -> Value:
        return self.notice.value & 0xFFFFFFFF

    def post(self, n_items: Value, cost_ns: Value) -> None:
        n_tasks = self._n_workers * simd.select(cost_ns > _LEAST_BALANCED_NS, _TASKS_PER_WORKER, 1)
        self.notice.value = 1
        with when((self._n_workers > 1) & (n_items > 1) & (cost_ns >= _LEAST_SHARED_NS)):
            number, self._board[_FINISHED] = (self._board[_NOTICE] >> 32) + 1, 0
            self.notice.value = number << 32 | simd.minimum(n_tasks, n_items)
            atomics.write(self._board, _NOTICE, self.notice.value)

    def dismiss(self) -> None:
        self.notice.value = DISMISSED
        atomics.write(self._board, _NOTICE, DISMISSED)

    def await_notice(self, cancel: Memory) -> None:
        last = self.notice.value
        wait_while(lambda: atomics.read(self._board, _NOTICE) == last, cancel)
        notice = atomics.read(self._board, _NOTICE)
        self.notice.value = simd.select(notice == last, DISMISSED, notice)

    def claim_tasks(self) -> Iterator[tuple[Value, Value]]:
        """A run-time loop over (task, of how many). A job that is over has none to claim."""
        n_tasks = simd.select(self.notice.value == DISMISSED, 0, self._n_tasks)
        first, number = self._worker * n_tasks // self._n_workers, self.notice.value >> 32
        for turn in loop(first, first + n_tasks):
            task, is_mine = simd.select(turn < n_tasks, turn, turn - n_tasks), Variable(number == 0)
            stamp = atomics.read(self._board, _STAMPS + _LINE * task)
            with when(stamp < number):
                at = _STAMPS + _LINE * task
                is_mine.value = atomics.compare_and_swap(self._board, at, stamp, number)
            with when(is_mine.value):
                yield task, n_tasks
                with when(number != 0):
                    atomics.fetch_add(self._board, _FINISHED, 1)

    def await_tasks(self) -> None:
        with when(self.notice.value > 1):
            wait_while(lambda: atomics.read(self._board, _FINISHED) < self._n_tasks)
