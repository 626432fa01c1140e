"""The general solver: SMO on working sets, and the final check of every row.

Large problems are decomposed as in Joachims (Advances in Kernel Methods, 1999): rows that cannot
violate are set aside, blocks of violators are optimised among themselves, and one threaded
product carries the change to the rest. Kernel values may be float32; each residual then carries
a bound on its error, and is recomputed in float64 if that could hide a violation.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastclf._compute import Array
from fastclf._compute.simd import aligned_empty, round_up
from fastclf._compute.threads import raise_if_cancelled
from fastclf.svm._function import RESCALE, KernelRows
from fastclf.svm._gram import Gram
from fastclf.svm._kernels import smo
from fastclf.svm._kernels.smo import Dual, Workspace

WHOLE_ROWS = 3000  # up to here, steps look at every row
_BLOCK_SHARE = 256
_BATCH_ROWS = 24
_FEW_ROWS = 200  # too few to gain from shrinking or from float32
_FEW_ROWS_ON_PATH = 1000  # kernel rows then serve many fits, and float32 needs a check in each
_SLICE_CELLS = 20_000_000  # about 30 ms of steps
_LEAST_TOL = 1e-14  # residuals are of order one, and steps below this only trade roundings
_NO_ERRORS = np.empty(0)


class SolverOptions(NamedTuple):
    tol: float
    max_iter: int
    shrinking: bool
    cache_bytes: float
    smo_only: bool
    is_path: bool
    fold_seed: int | None  # if the pairs are to be calibrated


class DualOutcome(NamedTuple):
    intercept: float
    violation: float
    n_iter: int


class KernelProblem:
    """A dual problem on some rows of the kernel matrix, with any kernel rows cached for it."""

    def __init__(self, rows: Array, dual: Dual) -> None:
        self.rows, self.dual = rows, dual
        self.errors = _NO_ERRORS  # bounds on the residuals' errors, where there are any
        self.cached: tuple[bool, KernelRows, Workspace] | None = None

    @classmethod
    def at_zero(cls, rows: Array, signs: Array) -> "KernelProblem":
        """With bounds yet to be set."""
        beta, lower, upper = np.zeros((3, len(rows)))
        return cls(rows, Dual(beta, lower, upper, signs.copy()))

    def part(self, positions: Array) -> "KernelProblem":
        return KernelProblem(self.rows[positions], Dual(*(array[positions] for array in self.dual)))

    def add_error(self, error: float) -> None:
        if error:
            self.errors = (
                self.errors + error if len(self.errors) else np.full(len(self.rows), error)
            )


def balance(beta: Array, residual: Array) -> Array:
    """`beta` with a zero sum, by releasing the rows of the heavier class nearest the margin."""
    excess = beta.sum()
    if abs(excess) <= 1e-13 * np.abs(beta).sum():
        return beta
    sign = math.copysign(1, excess)
    heavier = np.flatnonzero(beta * sign > 0)
    heavier = heavier[np.argsort(residual[heavier] * sign, kind="stable")]
    sizes, balanced = np.abs(beta[heavier]), beta.copy()
    balanced[heavier] = sign * np.clip(np.cumsum(sizes) - abs(excess), 0, sizes)
    return balanced


class DualSolver:
    """Solves one problem, from any feasible point whose residuals are known."""

    def __init__(
        self, gram: Gram, options: SolverOptions, n_threads: int, report: Callable[[float], None]
    ) -> None:
        self.gram, self.options, self.n_threads, self.report = gram, options, n_threads, report
        self.n_iter = self.most_steps = 0
        self.rough = False

    def prepare(self, n_rows: int, largest_cost: float) -> None:
        """Start counting steps, and choose the precision."""
        tol, max_iter = self.options[:2]
        self.n_iter = 0
        self.most_steps = max_iter if max_iter >= 0 else 10_000_000 + 2000 * n_rows
        few_rows = _FEW_ROWS_ON_PATH if self.options.is_path else _FEW_ROWS
        is_benign = n_rows > few_rows and tol >= 1e-6 * max(largest_cost, 10)
        self.rough = bool(is_benign and self.gram.rough is not None)

    def move_to(self, problem: KernelProblem, beta: Array) -> None:
        """Jump to other coefficients, keeping the residuals true."""
        change = beta - problem.dual.beta
        moved = np.flatnonzero(change)
        shift, error = self.gram.times(
            problem.rows, problem.rows[moved], change[moved], self.rough, self.n_threads
        )
        problem.dual = problem.dual._replace(beta=beta, residual=problem.dual.residual - shift)
        problem.add_error(error)

    def restart(self, problem: KernelProblem, signs: Array, beta: Array) -> None:
        """Take other coefficients, and compute their residuals anew in float64."""
        problem.dual, problem.errors = problem.dual._replace(beta=beta), _NO_ERRORS
        np.subtract(signs, self._values(problem, problem.rows), out=problem.dual.residual)

    def _values(self, problem: KernelProblem, rows: Array) -> Array:
        support = np.flatnonzero(problem.dual.beta != 0)
        sources, beta = problem.rows[support], problem.dual.beta[support]
        return self.gram.times(rows, sources, beta, False, self.n_threads)[0]

    def solve(self, problem: KernelProblem, signs: Array) -> DualOutcome:
        """Step until the optimality conditions provably hold on every row, or steps run out."""
        tol, descents = max(self.options.tol, _LEAST_TOL), 0
        while True:
            high, low, intercept, n_free = smo.extremes(problem.dual, problem.errors)
            if math.isnan(intercept):
                raise ValueError(f"The kernel or the dual coefficients overflow; {RESCALE}.")
            if high - low <= tol or self.n_iter >= self.most_steps:
                break
            if len(problem.errors) and self._settle_doubts(problem, signs):
                continue
            # Refinement in float32 converges in a round or two, or not at all.
            self.rough &= descents < 3
            descents += 1
            before = self.n_iter
            problem.add_error(self._descend(problem, tol / 2 if self.rough else tol))
            if self.n_iter == before:
                raise ValueError(f"The kernel or the dual coefficients overflow; {RESCALE}.")
        if self._snap(problem, max(tol, high - low)):
            high, low, intercept, n_free = smo.extremes(problem.dual, problem.errors)
        if not n_free:  # the extremes themselves place the intercept, so they must be exact
            if len(problem.errors):
                self._recompute(problem, signs, self._contenders(problem, high, low))
            intercept = smo.extremes(problem.dual, _NO_ERRORS)[2]
        return DualOutcome(intercept, max(high - low, 0), self.n_iter)

    def _snap(self, problem: KernelProblem, allowed: float) -> bool:
        """Put on their bounds the rows that only rounding keeps off; return whether any moved.

        They would pin the intercept, or be stored as support vectors. Under a huge kernel a tiny
        coefficient is real, and so the move is undone if it takes the violation past `allowed`.
        """
        before, beta = (problem.dual, problem.errors), np.empty(len(problem.rows))
        if not smo.snap(problem.dual, beta):
            return False
        self.move_to(problem, beta)
        high, low = smo.extremes(problem.dual, problem.errors)[:2]
        if high - low > allowed:
            problem.dual, problem.errors = before
        return high - low <= allowed

    def _contenders(self, problem: KernelProblem, high: float, low: float) -> Array:
        """Rows whose errors allow them to be an extreme."""
        (beta, lower, upper, residual), errors = problem.dual, problem.errors
        rising = (beta < upper) & (residual + errors >= high - 2 * errors.max())
        falling = (beta > lower) & (residual - errors <= low + 2 * errors.max())
        return np.flatnonzero(rising | falling)

    def _settle_doubts(self, problem: KernelProblem, signs: Array) -> bool:
        """If only errors stand in the way of a proof, remove those; return whether any were."""
        (beta, lower, upper, residual), errors = problem.dual, problem.errors
        high, low = smo.extremes(problem.dual, _NO_ERRORS)[:2]
        if high - low > self.options.tol:
            return False
        offset, allowed = residual - (high + low) / 2, self.options.tol * 0.499 - errors
        beyond = ((beta < upper) & (offset > allowed)) | ((beta > lower) & (-offset > allowed))
        doubtful = np.flatnonzero(beyond & (errors > 0))
        self._recompute(problem, signs, doubtful)
        return len(doubtful) > 0

    def _recompute(self, problem: KernelProblem, signs: Array, positions: Array) -> None:
        values = self._values(problem, problem.rows[positions])
        problem.dual.residual[positions], problem.errors[positions] = signs[positions] - values, 0

    def _descend(self, problem: KernelProblem, target: float) -> float:
        """Bring the violation down to `target`; return a bound on the error this adds."""
        n_rows, (beta, lower, upper, residual) = len(problem.rows), problem.dual
        # Along a path, rows that all stay cached serve every C; blocks would compute them anew.
        is_kept = self.options.is_path and 4 * n_rows**2 <= self.options.cache_bytes
        in_blocks = n_rows > WHOLE_ROWS and self.gram.prefers_blocks and not is_kept
        error = 0.0
        if not in_blocks:
            error, violation = self._step(problem, target)
            if violation <= target:
                return error
        while self.n_iter < self.most_steps:
            high, low, intercept, _ = smo.extremes(problem.dual, _NO_ERRORS)
            violation, before = high - low, self.n_iter
            if violation <= target or math.isnan(intercept):
                break
            self.report(violation)
            active = ((beta < upper) & (residual >= low)) | ((beta > lower) & (residual <= high))
            may_shrink = self.options.shrinking and n_rows > _FEW_ROWS
            if may_shrink and np.count_nonzero(active) <= n_rows // 2:
                part = np.flatnonzero(active)
                error += self._descend_part(problem, part, max(target, violation / 30))
            elif in_blocks:
                block = np.empty(4 * _BLOCK_SHARE, np.int64)
                count = smo.draw_block(problem.dual, low, intercept, high, _BLOCK_SHARE, block)
                error += self._descend_part(problem, block[:count], max(target, violation / 8))
            else:
                error += self._step(problem, target)[0]
            if self.n_iter == before:
                break
        return error

    def _descend_part(self, problem: KernelProblem, positions: Array, target: float) -> float:
        part, dual = problem.part(positions), problem.dual
        error = self._descend(part, target)
        change = part.dual.beta - dual.beta[positions]
        moved = np.flatnonzero(change)
        others: Array | slice = slice(None)  # a small part is not worth leaving out
        if 8 * len(positions) > len(problem.rows):
            others = np.delete(np.arange(len(problem.rows)), positions)
        shift, shift_error = self.gram.times(
            problem.rows[others], part.rows[moved], change[moved], self.rough, self.n_threads
        )
        dual.residual[others] -= shift
        dual.beta[positions], dual.residual[positions] = part.dual.beta, part.dual.residual
        return max(error, shift_error)

    def _workspace(self, problem: KernelProblem) -> tuple[KernelRows, Workspace]:
        if problem.cached is None or problem.cached[0] != self.rough:
            source, n_rows = self.gram.among(problem.rows, self.rough), len(problem.rows)
            dtype, width = source.panels.dtype, source.panels.shape[2]
            length = round_up(n_rows, width)
            affordable = self.options.cache_bytes / (length * dtype.itemsize)
            n_slots = int(min(max(affordable, 8 * _BATCH_ROWS), n_rows))
            lines = aligned_empty((smo.N_LINES + n_slots, length), dtype)
            lines[smo.DIAGONAL, n_rows:] = 0
            lines[smo.DIAGONAL, :n_rows] = source.diagonal
            lines[smo.ROUNDING, :n_rows] = source.rounding
            places = np.full(length + n_slots + 1, -1)
            places[-1] = 0
            space = Workspace(
                lines[: smo.N_LINES], lines[smo.N_LINES :], places[:length], places[length:]
            )
            problem.cached = self.rough, source, space
        return problem.cached[1:]

    def _step(self, problem: KernelProblem, target: float) -> tuple[float, float]:
        """Step on all rows until shrinking would repay a new cache; the error and violation."""
        (source, space), dual, n_rows = self._workspace(problem), problem.dual, len(problem.rows)
        patience = max(int(n_rows * self.gram.value_cost / 2), 2000)
        stop = min(self.n_iter + (patience if n_rows > _FEW_ROWS else 100_000), self.most_steps)
        total_error, violation = 0.0, math.inf
        while self.n_iter < stop and violation > target:
            raise_if_cancelled()
            goal = target
            if source.function is None:
                high, low = smo.extremes(dual, _NO_ERRORS)[:2]
                if (violation := high - low) <= target:
                    break
                self.report(violation)
                keys, wanted = np.empty(_BATCH_ROWS), np.empty(_BATCH_ROWS, np.int64)
                count = smo.admit_violators(dual, space, low + target, high - target, keys, wanted)
                if count:
                    wanted = wanted[:count]
                    source.fill(wanted, space.slot_of[wanted], space.cache, self.n_threads)
                    goal = max(target, violation / 2)
            allowance = min(stop - self.n_iter, _SLICE_CELLS // n_rows + 1)
            steps, reached, error = smo.take_steps(
                source.function, source.panels, dual, space, goal, allowance
            )
            self.n_iter += steps
            total_error += error
            if source.function is not None:
                violation = reached
            if not steps and (goal == target or not reached <= goal):
                break
        return total_error if self.rough else 0.0, violation
