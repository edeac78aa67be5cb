"""Logistic regression by L-CommDir: from a start, through the dual stage if that pays.

The solvers minimise loss + ||W||^2 / (2 C), which is defined for an infinite C too.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .._engines.interface import Engine
from .._kernels.threads import thread_count
from .commdir import Directions, commdir
from .directions import PlainGradient, kept_directions
from .dual_stage import dual_stage
from .preconditioner import Preconditioner
from .progress import Progress, Stopping
from .route import quicker_dual
from .separation import Separation
from .subspace import Subspace

# Leaving out unused columns adds a gather to every pass, so it has to save this share of them.
MIN_UNUSED_SHARE = 0.25
# The subspace's kernels read at least so many vectors of weights.
VECTORS_PER_CALL = 4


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
        point, warm = self._start(C, start)
        if self.directions == "auto" and (dual := quicker_dual(self.engine, C, self.fit_intercept)):
            if (yield from dual_stage(dual, point, warm, stopping)):
                return
            # What was slow for the dual hides behind L-CommDir's quick first gains.
            passes, stopping.shortest_window = dual.passes, dual.n_epochs
            del dual  # Its memory is better spent on the directions.
            point, warm = self._start(C, point)
        for progress in self._primal(1 / C, point, warm, stopping):
            progress.passes += passes
            yield progress

    def _start(self, C: float, start: np.ndarray | None) -> tuple[np.ndarray, bool]:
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
                return point.ravel(), True
        point = np.zeros((self.n_features + 1, self.n_outputs))
        point[-1] = intercepts
        self.engine.tell("move_to_intercepts", intercepts)
        return point.ravel(), False

    @cached_property
    def _columns(self) -> tuple[np.ndarray | None, np.ndarray]:
        """The columns worth keeping, or None for all, and their counts with the rows' last."""
        counts = self.engine.sum("column_counts")
        if not 1 < np.count_nonzero(counts) <= (1 - MIN_UNUSED_SHARE) * len(counts):
            return None, counts
        used = np.flatnonzero(counts)
        return used[:-1], counts[used]

    def _primal(
        self, ridge: float, point: np.ndarray, warm: bool, stopping: Stopping
    ) -> Iterator[Progress]:
        kept, counts = self._columns
        if kept is not None:
            self.engine.tell("keep_columns", kept)
            point = point.reshape(-1, self.n_outputs)[np.append(kept, -1)].ravel()
        n_threads = thread_count(self.n_jobs, VECTORS_PER_CALL * len(point))
        memory = kept_directions(self.directions, self.memory)
        space = Subspace(point, len(point) - self.n_outputs, ridge, *memory, n_threads)
        separation = Separation(self.engine, self.class_totals.min())
        for progress in commdir(
            self.engine, space, self._directions(counts, space, warm), stopping
        ):
            if kept is not None:
                progress.point = partial(self._expand, point, kept)
            separated = not ridge and separation.is_complete(progress.objective, space, stopping)
            self.unbounded = separation.found
            yield progress
            if separated:
                return

    def _directions(self, counts: np.ndarray, space: Subspace, warm: bool) -> Directions:
        n_threads = thread_count(self.n_jobs, counts.sum() * self.n_outputs)
        settings = self.n_outputs, space.ridge, self.fit_intercept, n_threads
        total_weight = self.class_totals.sum()
        preconditioner = partial(Preconditioner, self.engine, counts, total_weight, *settings)
        if self.directions == "auto":
            return preconditioner(cold=not warm)
        if self.fit_intercept:
            return PlainGradient(preconditioner, len(space.point), 0, space.n_threads)
        return PlainGradient(preconditioner, space.n_penalised, space.ridge, space.n_threads)

    def _expand(self, point: np.ndarray, kept: np.ndarray) -> np.ndarray:
        whole = np.zeros((self.n_features + 1, self.n_outputs))
        whole[np.append(kept, -1)] = point.reshape(-1, self.n_outputs)
        return whole.ravel()
