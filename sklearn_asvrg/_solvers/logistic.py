"""Logistic regression by L-CommDir: the start, the route, and the case of no optimum.

The solvers minimise loss + ||W||^2 / (2 C), which is defined for an infinite C too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from .._engines.local import Engine, LocalEngine
from .._kernels.threads import thread_count
from .._objectives.dual import BinaryDual, Dual, SoftmaxDual, first_stiffness
from .._objectives.matrices import SparseMatrix
from .block_costs import MAX_BLOCK
from .commdir import Directions, commdir
from .directions import PlainGradient, kept_directions
from .dual_stage import dual_stage
from .preconditioner import TALL_ROWS_PER_COLUMN, Preconditioner
from .progress import Progress, Stopping
from .subspace import Subspace

# Leaving out unused columns adds a gather to every pass, so it has to save this share of them.
MIN_UNUSED_SHARE = 0.25
# Stiffer rows than this come from unscaled columns, which only the preconditioner mends.
MAX_STIFFNESS = 1e6
# The dual stage is serial. L-CommDir needs more passes, the more so on stiff rows, and is expected
# to win from this many threads times the fourth root of the stiffness.
BREAK_EVEN_THREADS = 10
# Tall data is kinder to L-CommDir. With more values than any cache holds, it also streams the rows
# that the dual stage must fetch one by one.
TALL_BREAK_EVEN_THREADS, UNCACHED_VALUES = 1.5, 2**26
# Without a penalty, a step that gains nothing but moves some margins this far the right way,
# and none a tenth as far the wrong way, can be repeated for ever.
RECEDING_STEP = 0.2
# A fit to separable classes ends at this loss, over the weight of the lightest class.
SEPARATED_LOSS = 1e-6


@dataclass
class LogisticSolver:
    """Solves for the rows behind `engine`. `class_totals` is each class's positive weight."""

    engine: Engine
    n_features: int
    class_totals: np.ndarray
    n_outputs: int
    fit_intercept: bool
    directions: str
    memory: int | None
    tol: float
    n_jobs: int | None
    unbounded: bool = False  # the last solve showed that no finite optimum exists

    def solve(self, C: float, start: np.ndarray | None) -> Iterator[Progress]:
        """Report each iteration. Points are flat (n_features + 1, n_outputs) arrays."""
        self.engine.tell("keep_columns", None)
        self.unbounded, stopping, passes = False, Stopping(self.tol), 0
        point, loss, warm = self._start(C, start)
        if dual := self._dual(C):
            if (yield from dual_stage(dual, point, warm, stopping)):
                return
            # What was slow for the dual hides behind L-CommDir's quick first gains.
            passes, stopping.shortest_window = dual.passes, dual.n_epochs
            del dual  # Its memory is better spent on the directions.
            point, loss, _ = self._start(C, point)
        for progress in self._primal(1 / C, point, loss, stopping):
            progress.passes += passes
            yield progress

    def _start(self, C: float, start: np.ndarray | None) -> tuple[np.ndarray, float, bool]:
        """Move the workers to the better of `start` and the model that ignores X."""
        logits = np.log(self.class_totals) * self.fit_intercept
        intercepts = np.diff(logits) if self.n_outputs == 1 else logits - logits.mean()
        if start is not None:
            point = start.reshape(-1, self.n_outputs).astype(float)
            point[-1] *= self.fit_intercept
            if self.n_outputs > 1:  # Softmax ignores what the classes share; the penalty does not.
                point -= point.mean(axis=1, keepdims=True)
            loss = self.engine.sum("move_to", point.ravel())
            blind_loss = self.class_totals @ (np.logaddexp.reduce(logits) - logits)
            if loss + np.vdot(point[:-1], point[:-1]) / (2 * C) < blind_loss:
                return point.ravel(), loss, True
        point = np.zeros((self.n_features + 1, self.n_outputs))
        point[-1] = intercepts
        return point.ravel(), self.engine.sum("move_to_intercepts", intercepts), False

    def _dual(self, C: float) -> Dual | None:
        """Return the dual if it is the quicker route. This counts operations, never seconds."""
        if not isinstance(self.engine, LocalEngine) or self.directions != "auto":
            return None
        objective = self.engine.objective
        matrix = objective.matrix
        wide = isinstance(matrix, SparseMatrix) and self.n_features > MAX_BLOCK
        if not wide or np.isinf(C) or matrix.rows.shape[0] >= 2**31:
            return None
        if self._streaming_wins(matrix, C):
            return None
        kind = BinaryDual if self.n_outputs == 1 else SoftmaxDual
        dual = kind(objective, matrix, C, self.fit_intercept)
        stiffness = dual.first_stiffness
        outrun = matrix.n_tasks >= BREAK_EVEN_THREADS * max(stiffness, 1) ** 0.25
        return dual if stiffness <= MAX_STIFFNESS and not outrun else None

    def _streaming_wins(self, matrix: SparseMatrix, C: float) -> bool:
        """Decide from a sample, as the dual's records for so many rows would take gigabytes."""
        n_rows = matrix.rows.shape[0]
        if n_rows < TALL_ROWS_PER_COLUMN * self.n_features or matrix.n_stored <= UNCACHED_VALUES:
            return False
        stiffness = first_stiffness(C * self.class_totals.sum() / n_rows, matrix.sampled_norm())
        return matrix.n_tasks >= TALL_BREAK_EVEN_THREADS * max(stiffness, 1) ** 0.25

    @cached_property
    def _columns(self) -> tuple[np.ndarray | None, np.ndarray]:
        """The columns worth keeping, or None for all, and their counts with the rows' last."""
        counts = self.engine.sum("column_counts")
        if not 1 < np.count_nonzero(counts) <= (1 - MIN_UNUSED_SHARE) * len(counts):
            return None, counts
        used = np.flatnonzero(counts)
        return used[:-1], counts[used]

    def _primal(
        self, ridge: float, point: np.ndarray, loss: float, stopping: Stopping
    ) -> Iterator[Progress]:
        kept, counts = self._columns
        if kept is not None:
            self.engine.tell("keep_columns", kept)
            point = point.reshape(-1, self.n_outputs)[np.append(kept, -1)].ravel()
        n_threads, n_weights = (
            thread_count(self.n_jobs, 4 * len(point)),
            len(point) - self.n_outputs,
        )
        memory = kept_directions(self.directions, self.memory)
        space = Subspace(point, n_weights, ridge, *memory, n_threads)
        directions = self._directions(counts, space)
        for progress in commdir(self.engine, space, loss, directions, stopping):
            yield (
                progress
                if kept is None
                else replace(progress, point=partial(self._expand, point, kept))
            )
            if not ridge and self._separated(progress.objective, space, stopping):
                return

    def _separated(self, loss: float, space: Subspace, stopping: Stopping) -> bool:
        """Update `unbounded`, and return whether every row is on its own side and sure of it."""
        if loss <= SEPARATED_LOSS * self.class_totals.min() and not self.engine.sum(
            "rows_lighter_than", loss / np.log(2)
        ):
            self.unbounded = True
            return True
        if stopping.falls and stopping.falls[-1] > max(self.tol, SEPARATED_LOSS) * loss:
            self.unbounded = False
        elif space.steps and not self.unbounded:
            far, near = RECEDING_STEP, RECEDING_STEP / 10
            helped, harmed = self.engine.sum("moved_rows", space.steps[0], far, near)
            self.unbounded = helped > 0 and harmed == 0
        return False

    def _directions(self, counts: np.ndarray, space: Subspace) -> Directions:
        n_threads = thread_count(self.n_jobs, counts.sum() * self.n_outputs)
        settings = self.n_outputs, space.ridge, self.fit_intercept, n_threads
        preconditioner = partial(Preconditioner, self.engine, counts, *settings)
        if self.directions == "auto":
            return preconditioner()
        if self.fit_intercept:
            return PlainGradient(preconditioner, len(space.point), 0, space.n_threads)
        return PlainGradient(preconditioner, space.n_penalised, space.ridge, space.n_threads)

    def _expand(self, point: np.ndarray, kept: np.ndarray) -> np.ndarray:
        whole = np.zeros((self.n_features + 1, self.n_outputs))
        whole[np.append(kept, -1)] = point.reshape(-1, self.n_outputs)
        return whole.ravel()
