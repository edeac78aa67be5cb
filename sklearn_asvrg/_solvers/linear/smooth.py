"""A smooth penalty: a first stage where one pays, and then L-CommDir until the gap is proven."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ..._objectives.dual import has_dual
from ..._objectives.row_space import RowSpace
from ..._objectives.support_vectors import SupportVectors
from ..._runtime.columns import Columns
from ..commdir.directions import PlainGradient
from ..commdir.solver import Directions, Iterate, commdir, fresh_value, restarted
from ..commdir.subspace import Subspace
from ..progress import Progress
from . import route
from .curvature.budget import Budget
from .curvature.hessian import Hessian
from .curvature.preconditioner import Preconditioner
from .dual.capping import Caps
from .dual.solver import Catalyst
from .dual.stopping import DualStopping, End, prove_one
from .gap import Gap
from .problem import LinearProblem
from .stopping import PrimalStopping

# To form the rows' span, to lift the point out of it, and to move there.
ROW_SPACE_PASSES = 3
# To judge the support vectors' point, and to move there.
SUPPORT_PASSES = 2


def iterations(problem: LinearProblem, gap: Gap, start: np.ndarray | None) -> Iterator[Progress]:
    point, warm = problem.start(start)
    hessian = problem.hessian()
    if span := route.row_space(problem, warm):
        found = yield from _in_row_space(problem, span, gap, point if warm else None)
        point, warm = problem.start(found)
        hessian.passes += ROW_SPACE_PASSES
    if caps := route.dual_caps(problem):
        end = yield from _in_dual(problem, hessian, caps, gap, point, warm)
        if end is End.DIVERGED:
            point, warm = problem.start(start)
            end = yield from _in_dual(problem, hessian, caps.calmer(), gap, point, warm)
        if end is End.PROVEN:
            return
        point, warm = problem.start(point)
    if support := route.support_vectors(problem):
        last = yield from _until_support_pays(
            support, *_prepare(problem, hessian, gap, point, warm)
        )
        if last is None:
            return
        found = support.solve(point)
        point, warm = problem.start(found if problem.value_at(found) < last.objective else point)
        hessian.passes = last.passes + support.passes + SUPPORT_PASSES
    yield from _in_primal(*_prepare(problem, hessian, gap, point, warm))


def attempt_bound(problem: LinearProblem, gap: Gap, point: np.ndarray) -> None:
    """The workers stand at `point`."""
    stopping, directions = _prepare(problem, problem.hessian(), gap, point, warm=True)
    stopping.conclude(next(commdir(problem.objective, stopping.space, directions)))


def _in_row_space(
    problem: LinearProblem, span: RowSpace, gap: Gap, start: np.ndarray | None
) -> Generator[Progress, None, np.ndarray]:
    """Solve the smaller problem, and return its solution in X's columns."""

    def lifted(progress: Progress) -> np.ndarray:
        return span.lift(progress.point().reshape(-1, problem.n_outputs)).ravel()

    columns = Columns(span.objective.held_counts().counts)
    penalty = replace(problem.penalty, columns=columns, n_threads=1)
    smaller = replace(problem, objective=span.objective, penalty=penalty)
    if start is not None:
        start = span.project(start.reshape(-1, problem.n_outputs)).ravel()
    for last in iterations(smaller, replace(gap, bound=0.0), start):
        yield replace(last, stage="rows", passes=1, point=partial(lifted, last))
    return lifted(last)


def _in_dual(
    problem: LinearProblem, hessian: Hessian, caps: Caps, gap: Gap, point: np.ndarray, warm: bool
) -> Generator[Progress, None, End]:
    """Improve `point` in place."""
    assert has_dual(problem.objective)
    stage = Catalyst(problem.objective, hessian, caps, point, warm)
    stopping = DualStopping(gap, partial(prove_one, stage, hessian, gap))
    end = None
    while not end:
        value, estimate, end = stopping.after(*stage.epoch())
        hessian.passes += 2
        if end is End.DIVERGED:  # The fit may be cut short here.
            point[:], _ = problem.start(point)
        yield Progress("dual", value, np.nan, estimate, hessian.passes, point.view)
    return end


def _until_support_pays(
    support: SupportVectors, stopping: PrimalStopping, directions: Directions
) -> Generator[Progress, None, Progress | None]:
    """Run L-CommDir. Return its last iteration, or None if it has ended the fit."""
    newton = stopping.newton
    for progress in _in_primal(stopping, directions):
        yield progress
        is_proven = stopping.gap.is_met(progress.objective)
        if not is_proven and route.support_pays(support, newton.budget, newton.costs):
            return progress
    return None


def _prepare(
    problem: LinearProblem, hessian: Hessian, gap: Gap, point: np.ndarray, warm: bool
) -> tuple[PrimalStopping, Directions]:
    """The proofs need the preconditioner's parts even where the directions are the paper's."""
    automatic = problem.directions == "auto"
    budget = Budget(gap, problem.penalty.usual_l2)
    newton = Preconditioner(hessian, budget, problem.row_weight, warm)
    space = Subspace(point, problem.penalty, *route.directions_to_keep(problem, hessian))
    stopping = PrimalStopping(gap, space, newton, automatic, chooses_memory=not problem.memory)
    return stopping, newton if automatic else PlainGradient()


def _in_primal(stopping: PrimalStopping, directions: Directions) -> Iterator[Progress]:
    space, gap, newton = stopping.space, stopping.gap, stopping.newton
    objective, automatic = newton.hessian.objective, directions is newton
    for iterate in restarted(objective, space, directions):
        if automatic and newton.warm and not space.gradients:
            # After a change of C, much of the way lies along the point itself.
            objective.add_direction(space.add_step(space.point), space.point)
            space.renew_gram()
            newton.hessian.passes += 1
        if automatic and newton.deferred and newton.is_built and stopping.chooses_memory:
            # With a preconditioner, half of the paper's directions need as few iterations.
            space.depth = space.n_gradients // 2
        if stopping.converged(iterate):
            value = fresh_value(objective, space)
            if gap.is_met(value):
                break
        if iterate.stepped:
            yield _progress(stopping, iterate)
    else:
        value = fresh_value(objective, space)
    last = _progress(stopping, iterate)
    yield replace(last, objective=value, gap=gap.at(value), passes=last.passes + 1)


def _progress(stopping: PrimalStopping, iterate: Iterate) -> Progress:
    gap, newton = stopping.gap, stopping.newton
    estimate = min(gap.at(iterate.value), gap.scaled(iterate.reduction, iterate.value))
    passes = 2 * newton.budget.spent + 1 + newton.hessian.passes
    point = stopping.space.point.view
    return Progress("commdir", iterate.value, iterate.gradient_norm, estimate, passes, point)
