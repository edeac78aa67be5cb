"""A linear problem whose penalty has an L1 term or bounds.

Each round renews the working set and the metric, takes some steps, and looks at all columns.
Every process has the whole model, and a step's messages are as long as the working set.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from ...._objectives.column_copy import can_copy_columns
from ...progress import Progress
from ..curvature.budget import CERTAIN_ITERATIONS
from ..curvature.costs import ENTRY
from ..gap import Gap
from ..problem import LinearProblem
from .budget import RoundBudget
from .continuation import l1_factors
from .metric import Metric
from .steps import SLOTS
from .stopping import ProximalStopping
from .working_set import WorkingSet

# A round has so many descents, and each cycle costs this fraction of a proximal step.
DESCENTS, CYCLE = 2, 0.5
# A stage of the continuation ends at this relative gap, or after so many steps.
STAGE_GAP, STAGE_STEPS = 0.3, 30


def iterations(problem: LinearProblem, gap: Gap, start: np.ndarray | None) -> Iterator[Progress]:
    point, is_warm = problem.start(start)
    working, products = _open(problem, point)
    for factor in () if is_warm else l1_factors(problem, products):
        stage = replace(problem, penalty=replace(problem.penalty, l1=factor * problem.penalty.l1))
        rough, rough_products = _open(stage, point)
        *_, last = islice(_rounds(stage, Gap(STAGE_GAP), rough, rough_products), STAGE_STEPS)
        problem.objective.restrict(None)
        point, passes = rough.point.ravel(), working.earlier_passes + last.passes
        value = problem.value_at(point)
        yield replace(last, objective=value, gap=gap.at(value), passes=passes)
        working, products = _open(problem, point)
        working.earlier_passes = passes
    yield from _rounds(problem, gap, working, products)


def _rounds(
    problem: LinearProblem, gap: Gap, working: WorkingSet, products: np.ndarray
) -> Iterator[Progress]:
    stopping, budget, n_steps = ProximalStopping(gap, working), RoundBudget(gap), 0
    while not stopping.ended:
        is_growing = working.renew(products)
        costs = working.hessian.costs
        allowance = budget.allowance(costs, stopping.stalls)
        metric = Metric(working.hessian, working.active(), allowance, working.n_unsettled())
        step_cost, round_cost = _costs(working, metric)
        round_length = CERTAIN_ITERATIONS + (0 if is_growing else n_steps // 3)
        is_partial = not (metric.plan.whole or stopping.stalls)
        descends = is_partial and can_copy_columns(problem.objective, costs.n_stored)
        if descends:
            round_length = DESCENTS
        elif metric.plan.whole:  # A fresh Hessian pays once the steps have cost as much.
            round_length = min(round_length, math.ceil(round_cost / step_cost))
        for age in range(round_length):
            if age:
                yield _progress(stopping)
            if descends:
                direction = working.descent.direction(metric, working.active())
                reduction = working.steps.follow(direction)
                round_cost += CYCLE * step_cost * working.descent.n_cycles
            else:
                reduction = working.steps.advance(metric, newton=metric.plan.whole and not age)
            working.publish()
            round_cost, n_steps = round_cost + step_cost, n_steps + 1
            if stopping.ends_round(reduction, metric, fresh=not age):
                break
        budget.record(round_cost, stopping.estimate, metric.plan.whole)
        if stopping.is_due:
            products = stopping.attempt(metric)
        yield _progress(stopping)


def attempt_bound(problem: LinearProblem, gap: Gap, point: np.ndarray) -> None:
    """The workers stand at `point`."""
    working, products = _open(problem, point)
    working.renew(products)
    ProximalStopping(gap, working).attempt(Metric(working.hessian, working.active(), 0))


def _open(problem: LinearProblem, point: np.ndarray) -> tuple[WorkingSet, np.ndarray]:
    """Return an empty working set, and the loss's gradient in all columns."""
    problem.objective.reserve_directions(len(SLOTS))
    products = problem.objective.gradient().gradient.reshape(-1, problem.n_outputs).copy()
    return WorkingSet(problem.hessian(), point.reshape(products.shape)), products


def _costs(working: WorkingSet, metric: Metric) -> tuple[float, float]:
    """Return those of a step, which has three passes and two lassos, and of the rest of a round."""
    costs = working.hessian.costs
    step_cost = 1.5 * costs.iteration + 2 * ENTRY * costs.n_outputs * len(metric.rows) ** 2
    round_cost = metric.plan.cost + costs.iteration
    if not working.has_all:
        round_cost += 2 * working.whole.costs.iteration
    return step_cost, round_cost


def _progress(stopping: ProximalStopping) -> Progress:
    working, value = stopping.working, stopping.working.steps.value
    point = partial(_point_of, working)
    return Progress("proximal", value, np.nan, stopping.gap.at(value), working.passes, point)


def _point_of(working: WorkingSet) -> np.ndarray:
    point = working.point.copy()
    if working.whole.n_outputs > 1:
        point[-1] -= point[-1].mean()
    return point.ravel()
