"""One linear problem under a series of ever weaker penalties, with each point proven.

The last points forecast the next ones, along their secant. Where values of C are close, and the
Hessian of their columns is affordable, a `Stretch` solves several at once. Any other point, and any
that a stretch leaves unproven, goes to `solve` with the best start there is.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ..recovery import repeated
from .certificate import rounding_in_products
from .curvature.costs import MAX_BLOCK_SIZE
from .gap import Gap
from .problem import LinearProblem
from .proximal.stretch import Lane, Stretch
from .solver import Solution, solve

# A sparse pass takes this many vectors for about the price of one.
MAX_LANES = 8
# A forecast, or a metric, holds until C has grown by this factor.
REACH = 3
# The forecast of a column's gradient may be off by this fraction of the penalty's change. The
# strong rule (Tibshirani and others, 2012), which has no forecast, allows for all of it.
FORECAST_ERROR = 1 / 3
# The gap to which the model of the free columns is solved, where a path begins.
REST_TOL = 1e-10


@dataclass
class _Anchor:
    """A solved point. Arrays have a row for each of this process's columns."""

    C: float
    point: np.ndarray
    products: np.ndarray | None = None  # the loss's gradient, once it is known


@dataclass
class Path:
    """`problem_at(C)` has the same rows for every C, and a penalty that goes with 1 / C."""

    problem_at: Callable[[float], LinearProblem]
    new_gap: Callable[[], Gap]
    max_iter: int
    anchors: list[_Anchor] = field(default_factory=list)  # the last, and one before it
    is_unbounded: bool = False  # whether the free columns have no finite optimum
    lane: Lane | None = None  # from which the next stretch may go on

    def through(self, Cs: Sequence[float]) -> Iterator[list[Solution]]:
        """Yield the solution for each C, of which none is less than the one before.

        Those that come in one list have the same `columns`.
        """
        done = 0
        while done < len(Cs):
            ahead = [C for C in Cs[done : done + MAX_LANES] if self._reaches(C)]
            solutions = repeated(partial(self._together, ahead)) if len(ahead) > 1 else []
            if not solutions:
                solutions = [self._alone(Cs[done])]
            if all(solution.columns is solutions[0].columns for solution in solutions):
                yield solutions
            else:
                yield from ([solution] for solution in solutions)
            done += len(solutions)

    def _reaches(self, C: float) -> bool:
        return bool(self.anchors) and C < REACH * self.anchors[-1].C

    def _alone(self, C: float) -> Solution:
        problem, start = self.problem_at(C), None
        if self.anchors:
            start = self.anchors[-1].point
            if self._reaches(C):
                start = self._point_at(C, keeps_signs=not problem.penalty.is_smooth)
            start = start.ravel()
        solution = solve(problem, start, self.new_gap(), self.max_iter)
        point = solution.own_point(problem.columns).reshape(-1, problem.n_outputs)
        self.anchors = [*self.anchors[-1:], _Anchor(C, point.copy())]
        self.is_unbounded, self.lane = solution.gap.unbounded, None
        return solution

    def _together(self, Cs: list[float]) -> list[Solution]:
        """Return no solutions if a stretch does not suit these values of C."""
        problems = [self.problem_at(C) for C in Cs]
        first = problems[0]
        is_wide = first.columns.size * first.n_outputs >= MAX_BLOCK_SIZE
        if first.directions != "auto" or (first.penalty.is_smooth and is_wide):
            return []
        if self.is_unbounded or not first.penalty.rests_at_zero:
            return []
        middle = self._point_at(Cs[len(Cs) // 2], keeps_signs=False)
        penalties = [problem.penalty for problem in problems]
        slack = FORECAST_ERROR * (Cs[-1] / self.anchors[-1].C - 1)
        last_products = self._products_at(Cs[-1], first) / (1 - slack)
        stretch = Stretch(first.hessian(), penalties, middle, last_products, self.lane)
        if not stretch.is_affordable:
            return []
        with np.errstate(all="ignore"):  # A lane that overflows ends unproven.
            lanes, products = stretch.solve([self.new_gap() for _ in Cs], self.max_iter)
        self.lane = stretch.last

        kept, rows = first.columns.kept, np.append(stretch.columns, -1)
        columns = stretch.columns if kept is None else kept[stretch.columns]
        solutions, anchors = [], []
        for index, (C, problem, lane) in enumerate(zip(Cs, problems, lanes, strict=True)):
            solution = Solution(
                lane.point, lane.value, lane.gap, lane.n_steps, stopped=False, columns=columns
            )
            is_anchor = index in (len(Cs) // 2 - 1, len(Cs) - 1)
            if not lane.gap.is_met(lane.value):
                start = solution.own_point(first.columns)
                solution = solve(problem, start, self.new_gap(), self.max_iter)
                if is_anchor:
                    point = solution.own_point(first.columns).reshape(middle.shape)
                    anchors.append(_Anchor(C, point.copy()))
            elif is_anchor:
                anchors.append(_Anchor(C, np.zeros_like(middle), products[index].copy()))
                anchors[-1].point[rows] = lane.point
            solutions.append(solution)
        self.anchors = anchors
        return solutions

    def _point_at(self, C: float, keeps_signs: bool) -> np.ndarray:
        """Forecast the point. Weights grow about evenly with the logarithm of C."""
        before, last = self.anchors[0], self.anchors[-1]
        if not last.C > before.C:
            return last.point
        ahead = min(np.log(C / last.C) / np.log(last.C / before.C), MAX_LANES)
        point = last.point + ahead * (last.point - before.point)
        if keeps_signs:
            point[:-1][point[:-1] * last.point[:-1] <= 0] = 0
        return point

    def _products_at(self, C: float, problem: LinearProblem) -> np.ndarray:
        """Forecast the loss's gradient, which changes about evenly with the penalty, 1 / C."""
        before, last = self.anchors[0], self.anchors[-1]
        products = _products_of(last, problem)
        if not last.C > before.C:
            return products
        ahead = min((1 / C - 1 / last.C) / (1 / last.C - 1 / before.C), MAX_LANES)
        return products + ahead * (products - _products_of(before, problem))


@np.errstate(all="ignore")
def first_pull(problem: LinearProblem, max_iter: int) -> float:
    """Return the factor on the L1 term below which a penalised weight leaves its place of rest."""
    penalty = problem.penalty
    point, _ = repeated(partial(problem.start, None))
    if penalty.has_free_columns or problem.blind.is_rough:
        rest = np.clip(0, penalty.lower, penalty.upper)
        held = replace(
            penalty,
            lower=np.where(penalty.is_free, penalty.lower, rest)[()],
            upper=np.where(penalty.is_free, penalty.upper, rest)[()],
        )
        solution = solve(replace(problem, penalty=held), None, Gap(REST_TOL), max_iter)
        point = solution.own_point(problem.columns)

    def pulls_beyond_rounding() -> np.ndarray:
        loss, products = _gradient_at(point.reshape(-1, problem.n_outputs), problem)
        noise = rounding_in_products(problem.hessian().moments(), loss)
        products[:-1][abs(products[:-1]) <= noise[:, np.newaxis]] = 0
        return penalty.shrinkage.pulls_from_zero(products)

    pulls = repeated(pulls_beyond_rounding)
    l1 = np.broadcast_to(np.ravel(penalty.l1), pulls.shape)
    return float((1 + pulls[l1 > 0] / l1[l1 > 0]).max(initial=0))


def _products_of(anchor: _Anchor, problem: LinearProblem) -> np.ndarray:
    if anchor.products is None:
        _, anchor.products = _gradient_at(anchor.point, problem)
    return anchor.products


def _gradient_at(point: np.ndarray, problem: LinearProblem) -> tuple[float, np.ndarray]:
    """Return the loss, and its gradient in all columns."""
    problem.objective.restrict(None)
    problem.objective.move_to(point.ravel())
    loss, gradient = problem.objective.gradient()
    return loss, gradient.reshape(point.shape).copy()
