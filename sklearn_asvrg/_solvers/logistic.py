"""Logistic regression by L-CommDir: from a start, through a first stage if one pays.

The solvers minimise loss + ||W||^2 / (2 C), and take an infinite C as a limit. Points are flat
(n_features + 1, n_outputs) arrays. Within a fit each process has its `Columns.part` of them.
"""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from .._model.penalties import L2, ElasticNet
from .._objectives.protocols import LinearLoss
from .._objectives.row_space import RowSpace, row_space
from .._runtime.columns import Columns
from .._runtime.memory import aligned_zeros
from .._runtime.threads import thread_count
from .._runtime.work import DENSE_VALUE
from .commdir.directions import PlainGradient, kept_directions
from .commdir.hessian.blocks import Hessian
from .commdir.hessian.budget import Budget
from .commdir.hessian.preconditioner import Preconditioner
from .commdir.solver import Directions, Iterate, commdir, fresh_value, restarted
from .commdir.subspace import Subspace
from .progress import Progress
from .recovery import repeated, resumed
from .sdca.route import quicker_dual
from .stopping import DualityGap, DualStageGap, Gap
from .vanishing_ridge import vanishing_ridge


@dataclass
class Solution:
    point: np.ndarray
    objective: float  # computed afresh at the point
    gap: Gap
    last: Progress
    n_iter: int
    stopped: bool  # at the observer's wish


@dataclass
class LogisticSolver:
    """Solves for the rows behind `objective`. `class_totals` is each class's positive weight."""

    objective: LinearLoss
    columns: Columns
    class_totals: np.ndarray
    n_outputs: int
    fit_intercept: bool
    directions: str
    memory: int | None
    n_jobs: int | None
    dtype: np.dtype  # X's

    @np.errstate(all="ignore")  # What is not finite is refused by name.
    def solve(
        self,
        C: float,
        start: np.ndarray | None,
        gap: Gap,
        max_iter: int,
        observe: Callable[[Progress], bool] = lambda progress: False,
    ) -> Solution:
        """Iterate until the gap is within `tol`, rounding allows no more, or `observe` says so."""
        n_iter = 0
        for last in islice(resumed(partial(self.iterations, C, gap), start), max_iter):
            n_iter += 1
            if stopped := observe(last):
                break
        point, objective = last.point(), last.objective
        if stopped or n_iter == max_iter:
            objective = repeated(partial(self._conclude, C, gap, point))
        return Solution(point, objective, gap, last, n_iter, stopped)

    def iterations(self, C: float, gap: Gap, start: np.ndarray | None) -> Iterator[Progress]:
        """Report each iteration, and raise the gap's bound. The last objective is a fresh one."""
        start = start if start is None else self.columns.part(start)
        if np.isinf(C):
            return vanishing_ridge(self, gap, start)
        return self.penalised(self.ridge(C), gap, start)

    def penalised(self, penalty: L2, gap: Gap, start: np.ndarray | None) -> Iterator[Progress]:
        point, warm = self.start(penalty, start)
        hessian = self.hessian(penalty)
        automatic, ridge = self.directions == "auto", hessian.ridge
        if (
            automatic
            and penalty.factors is None
            and (rows := row_space(self.objective, ridge, warm))
        ):
            found = yield from self._in_row_space(rows, 1 / ridge, gap, point if warm else None)
            (point, warm), hessian.passes = self.start(penalty, found), hessian.passes + 3
        if automatic and (stage := quicker_dual(hessian, point, warm)):
            stopping = DualStageGap(gap, stage, hessian)
            for estimates in stage.epochs():
                value, estimate = stopping.after(*estimates)
                hessian.passes += 2
                yield Progress(
                    "dual",
                    value,
                    np.nan,
                    estimate,
                    hessian.passes,
                    partial(self.columns.whole, point),
                )
                if gap.is_met(value):
                    return
                if stopping.stalled:
                    break
            del stage, stopping  # Their memory is better spent on the directions.
            point, warm = self.start(penalty, point)
        yield from self._primal(*self._prepare(hessian, gap, point, warm))

    def objective_at(self, C: float, point: np.ndarray) -> float:
        point = self.columns.part(point)
        loss = repeated(partial(self.objective.move_to, point))
        return loss + self._penalty(C).value(point)

    @property
    def blind_loss(self) -> float:
        """That of the best model that ignores X."""
        logits = np.log(self.class_totals) * self.fit_intercept
        return self.class_totals @ (np.logaddexp.reduce(logits) - logits)

    def _penalty(self, C: float) -> L2 | ElasticNet:
        return self.ridge(C)

    def ridge(self, C: float) -> L2:
        size = len(self.columns.counts) * self.n_outputs
        n_threads = thread_count(self.n_jobs, DENSE_VALUE * size)
        return L2(1 / C, self.n_outputs, self.columns, n_threads, self.fit_intercept)

    def hessian(self, penalty: L2) -> Hessian:
        counts = self.columns.counts
        work = len(counts) * self.n_outputs * min(len(counts), counts[-1])
        n_threads = thread_count(self.n_jobs, work)
        return Hessian(self.objective, self.n_outputs, penalty, self.fit_intercept, n_threads)

    def start(self, penalty: L2 | ElasticNet, start: np.ndarray | None) -> tuple[np.ndarray, bool]:
        """Move the workers to the better of `start` and the model that ignores X."""
        logits = np.log(self.class_totals) * self.fit_intercept
        intercepts = np.diff(logits) if self.n_outputs == 1 else logits - logits.mean()
        if start is not None:
            point = start.reshape(-1, self.n_outputs).astype(float)
            point[-1] *= self.fit_intercept
            penalty.centre(point)
            loss = self.objective.move_to(point.ravel())
            if loss + penalty.value(point.ravel()) < self.blind_loss:
                return point.ravel(), True
        shape = len(self.columns.counts), self.n_outputs
        point = aligned_zeros(shape, thread_count(self.n_jobs, math.prod(shape)))
        point[-1] = intercepts
        self.objective.move_to_intercepts(intercepts)
        return point.ravel(), False

    def _in_row_space(
        self, rows: RowSpace, C: float, gap: Gap, start: np.ndarray | None
    ) -> Generator[Progress, None, np.ndarray]:
        def lifted(progress: Progress) -> np.ndarray:
            return rows.lift(progress.point().reshape(-1, self.n_outputs)).ravel()

        columns = Columns(rows.objective.column_counts())
        solver = replace(self, objective=rows.objective, columns=columns)
        if start is not None:
            start = rows.project(start.reshape(-1, self.n_outputs)).ravel()
        for last in solver.iterations(C, Gap(gap.tol, gap.unit), start):
            yield replace(last, stage="rows", passes=1, point=partial(lifted, last))
        return lifted(last)

    def _primal(self, stopping: DualityGap, directions: Directions) -> Iterator[Progress]:
        space, gap, newton = stopping.space, stopping.gap, stopping.newton
        stretches = directions is newton and newton.warm
        for iterate in restarted(self.objective, space, directions):
            if stretches and not space.gradients:
                # After a change of C, much of the way lies along the point itself.
                self.objective.add_direction(slot := space.add_step(space.point), space.point)
                space.gram[slot, slot] = 2 * space.penalty.value(space.point)
                newton.hessian.passes += 1
            if directions is newton and newton.deferred and newton.born >= 0 and not self.memory:
                # With a preconditioner, half of the paper's directions need as few iterations.
                space.depth = space.n_gradients // 2
            if stopping.converged(iterate):
                value = fresh_value(self.objective, space)
                if gap.is_met(value):
                    break
            if iterate.stepped:
                yield self._progress(stopping, iterate)
        else:
            value = fresh_value(self.objective, space)
        last = self._progress(stopping, iterate)
        yield replace(last, objective=value, gap=gap.at(value), passes=last.passes + 1)

    def _progress(self, stopping: DualityGap, iterate: Iterate) -> Progress:
        estimate = min(
            stopping.gap.at(iterate.value),
            iterate.reduction / (stopping.gap.unit or iterate.value or 1),
        )
        passes = 2 * stopping.budget.spent + 1 + stopping.newton.hessian.passes
        point = partial(self.columns.whole, stopping.space.point)
        return Progress("commdir", iterate.value, iterate.gradient_norm, estimate, passes, point)

    def _conclude(self, C: float, gap: Gap, point: np.ndarray) -> float:
        """Return the objective where a fit was cut short, and make one attempt at a bound there."""
        if not gap.is_met(value := self.objective_at(C, point)) and np.isfinite(C):
            point = self.columns.part(point)
            stopping, directions = self._prepare(self.hessian(self.ridge(C)), gap, point, True)
            stopping.conclude(next(commdir(self.objective, stopping.space, directions)))
        return value

    def _prepare(
        self, hessian: Hessian, gap: Gap, point: np.ndarray, warm: bool
    ) -> tuple[DualityGap, Directions]:
        row_weight = self.class_totals.sum() / hessian.n_rows
        newton = Preconditioner(hessian, Budget(gap.tol, hessian.ridge, gap.unit), row_weight, warm)
        automatic = self.directions == "auto"
        kind, memory = "bfgs" if automatic and newton.deferred else self.directions, self.memory
        if (
            kind == "auto"
            and hessian.costs.dense
            and 4 * (self.n_outputs - 1) > hessian.costs.per_row
        ):
            memory = memory or 1  # Four directions' margins would take longer to read than X.
        kept = kept_directions(kind, memory)
        space = Subspace(point, hessian.penalty, *kept)
        directions = newton if automatic else PlainGradient()
        return DualityGap(gap, space, newton, settles=automatic), directions
