"""A whole epoch, on any number of threads that come and go.

The epoch is a sequence of phases, each of the same number of tasks. The `counters` hold the tasks
finished, which tells the phase, and for each worker the tasks claimed. A worker prefers its
own tasks, whose data is in its cache, and then takes the others'. It only ever waits for a
task that is being worked on, so one thread alone finishes the epoch.
"""

from fastclf._compute import Array, atomics
from fastclf._compute.jit import helper, kernel
from fastclf.neural_network._kernels.backward import propagate
from fastclf.neural_network._kernels.denormals import restore_mode, start_flushing
from fastclf.neural_network._kernels.step import Epoch, Optimiser
from fastclf.neural_network._kernels.update import update

COUNTER_SPACING = 16  # no two counters share a cache line
_SPINS = 200


@helper
def _claim(counters: Array, worker: int, phase: int, n_workers: int, tasks_per_worker: int) -> int:
    """A task of this phase that is now the caller's, or -1 if none is left."""
    for offset in range(n_workers):
        owner = (worker + offset) % n_workers
        counter = (owner + 1) * COUNTER_SPACING
        for claimed in range(atomics.read(counters, counter), (phase + 1) * tasks_per_worker):
            if atomics.compare_and_swap(counters, counter, claimed, claimed + 1):
                return claimed + (owner - phase) * tasks_per_worker
    return -1


@helper
def _wait_for(counters: Array, n_finished: int, cancel: Array) -> None:
    spins = 0
    while atomics.read(counters, 0) < n_finished and not atomics.is_cancelled(cancel):
        spins += 1
        if spins < _SPINS:
            atomics.pause()
        else:
            atomics.yield_thread()


@kernel
def run_epoch(
    worker: int, counters: Array, cancel: Array, epoch: Epoch, optimiser: Optimiser
) -> None:
    """Work until the epoch is over; `counters` start as zeros."""
    schedule = epoch.schedule
    n_tasks = schedule.n_workers * schedule.tasks_per_worker
    n_batches = (len(epoch.samples.order) + schedule.batch_rows - 1) // schedule.batch_rows
    mode = start_flushing()
    while not atomics.is_cancelled(cancel):
        phase = atomics.read(counters, 0) // n_tasks
        if phase == 2 * n_batches * schedule.passes_per_batch:
            break
        task = _claim(counters, worker, phase, schedule.n_workers, schedule.tasks_per_worker)
        if task < 0:
            _wait_for(counters, (phase + 1) * n_tasks, cancel)
            continue
        if phase & 1:
            update(phase >> 1, task, epoch, optimiser)
        else:
            propagate(phase >> 1, task, epoch)
        atomics.fetch_add(counters, 0, 1)
    restore_mode(mode)
