"""Solve a linear problem, by whichever stages its penalty and its matrix call for.

| penalty | module |
|---|---|
| none on some columns | `vanishing_ridge`, which solves a series of the problems below |
| with an L1 term or bounds | `proximal` |
| smooth | `smooth`: a first stage if `route` finds that one pays, and then L-CommDir |
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from ..._runtime.columns import Columns, spread
from ..progress import Progress
from ..recovery import repeated, resumed
from . import smooth
from .gap import Gap
from .problem import LinearProblem
from .proximal import solver as proximal
from .vanishing_ridge import vanishing_ridge


@dataclass
class Solution:
    point: np.ndarray  # with a row for each of `columns`, and the intercepts'
    objective: float  # computed afresh at the point
    gap: Gap
    n_iter: int
    stopped: bool  # at the observer's wish
    passes: int = 0
    gradient_norm: float = np.nan
    columns: np.ndarray | None = None  # all of X's, unless the others' weights are known to be 0

    def whole_point(self, n_features: int, n_threads: int = 1) -> np.ndarray:
        """Return the flat point with a row for each of X's columns."""
        return spread(self.point, self.columns, n_features, n_threads)

    def own_point(self, columns: Columns) -> np.ndarray:
        """Return the flat point with a row for each of a problem's `columns`."""
        if self.columns is columns.kept:
            return self.point.ravel()
        return columns.part(self.whole_point(columns.n_features))

    @property
    def is_solved(self) -> bool:
        return self.gap.is_met(self.objective) and not self.gap.unbounded


@np.errstate(all="ignore")  # What is not finite is refused by name.
def solve(
    problem: LinearProblem,
    start: np.ndarray | None,
    gap: Gap,
    max_iter: int,
    observe: Callable[[Progress], bool] = lambda progress: False,
) -> Solution:
    """Iterate until the gap is met, rounding allows no more, or `observe` says so.

    `start`, and the points that `observe` sees, have a row for each of the problem's own columns.
    """
    n_iter = 0
    for last in islice(resumed(partial(iterations, problem, gap), start), max_iter):
        n_iter += 1
        if stopped := observe(last):
            break
    point, objective = last.point(), last.objective
    if stopped or n_iter == max_iter:
        objective = repeated(partial(_conclude, problem, gap, point))
    kept = problem.columns.kept
    if problem.columns.n_workers > 1:  # Each may keep other columns.
        point, kept = problem.columns.whole(point), None
    return Solution(point, objective, gap, n_iter, stopped, last.passes, last.gradient_norm, kept)


def iterations(problem: LinearProblem, gap: Gap, start: np.ndarray | None) -> Iterator[Progress]:
    """Report each iteration, and raise the gap's bound. The last objective is a fresh one."""
    method = smooth if problem.penalty.is_smooth else proximal
    if problem.penalty.has_free_columns:
        return vanishing_ridge(problem, gap, start, method.iterations)
    return method.iterations(problem, gap, start)


def objective_at(problem: LinearProblem, point: np.ndarray) -> float:
    """Return f at a point that has a row for each of the problem's own columns."""
    if not problem.penalty.is_smooth:
        problem.objective.restrict(None)
    return repeated(partial(problem.value_at, point.astype(float, copy=False)))


def _conclude(problem: LinearProblem, gap: Gap, point: np.ndarray) -> float:
    """Return the objective where a fit was cut short, and make one attempt at a bound there."""
    value = objective_at(problem, point)
    if not (gap.is_met(value) or problem.penalty.has_free_columns):
        method = smooth if problem.penalty.is_smooth else proximal
        method.attempt_bound(problem, gap, point)
    return value
