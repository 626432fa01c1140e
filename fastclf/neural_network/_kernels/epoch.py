"""A whole epoch, on any number of threads that come and go.

The epoch is a sequence of phases, each of the same number of tasks. The `board` counts the tasks
finished, which tells the phase, and for each seat the tasks claimed. A thread prefers its own
seat's tasks, whose data is in its cache, and then takes the others'. It only ever waits for a
task that is being worked on, so one thread alone finishes the epoch.
"""

from fastclf._compute import Array, atomics
from fastclf._compute.jit import helper, kernel
from fastclf.neural_network._kernels.backward import propagate
from fastclf.neural_network._kernels.denormals import restore_mode, start_flushing
from fastclf.neural_network._kernels.layout import Network, Rows
from fastclf.neural_network._kernels.step import Buffers, Optimiser, Plan, Samples
from fastclf.neural_network._kernels.update import update

COUNTER_SPACING = 16  # no two counters share a cache line
_SPINS = 200


@helper
def _claim(board: Array, seat: int, phase: int, n_seats: int, tasks_per_seat: int) -> int:
    """A task of this phase that is now the caller's, or -1 if none is left."""
    for offset in range(n_seats):
        owner = (seat + offset) % n_seats
        counter = (owner + 1) * COUNTER_SPACING
        for claimed in range(atomics.read(board, counter), (phase + 1) * tasks_per_seat):
            if atomics.compare_and_swap(board, counter, claimed, claimed + 1):
                return claimed + (owner - phase) * tasks_per_seat
    return -1


@helper
def _wait_for(board: Array, n_finished: int, cancel: Array) -> None:
    spins = 0
    while atomics.read(board, 0) < n_finished and not atomics.is_cancelled(cancel):
        spins += 1
        if spins < _SPINS:
            atomics.pause()
        else:
            atomics.yield_thread()


@kernel
def run_epoch(
    seat: int,
    board: Array,
    cancel: Array,
    network: Network,
    rows: Rows,
    samples: Samples,
    buffers: Buffers,
    plan: Plan,
    optimiser: Optimiser,
) -> None:
    """Work until the epoch is over; `board` starts as zeros."""
    n_tasks = plan.n_seats * plan.tasks_per_seat
    n_batches = (len(samples.order) + plan.batch_rows - 1) // plan.batch_rows
    mode = start_flushing()
    while not atomics.is_cancelled(cancel):
        phase = atomics.read(board, 0) // n_tasks
        if phase == 2 * n_batches * plan.passes_per_batch:
            break
        task = _claim(board, seat, phase, plan.n_seats, plan.tasks_per_seat)
        if task < 0:
            _wait_for(board, (phase + 1) * n_tasks, cancel)
            continue
        if phase & 1:
            update(phase >> 1, task, network, rows, samples, buffers, plan, optimiser)
        else:
            propagate(phase >> 1, task, network, rows, samples, buffers, plan)
        atomics.fetch_add(board, 0, 1)
    restore_mode(mode)
