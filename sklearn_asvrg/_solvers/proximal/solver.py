"""Logistic regression with an L1 term. It minimises loss + (r |W| + (1 - r) ||W||^2 / 2) / C.

Each round renews the working set and the metric, takes some steps, and looks at all columns.
Every process has the whole model, and a step's messages are as long as the working set.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._model.penalties import ElasticNet
from ..commdir.hessian.budget import CERTAIN_ITERATIONS, STALL
from ..commdir.hessian.costs import ENTRY
from ..logistic import LogisticSolver
from ..progress import Progress
from ..stopping import Gap, ProximalGap
from .metric import Metric, lasso_cost
from .steps import SLOTS
from .working_set import LEAST_SIZE, WorkingSet


@dataclass
class ProximalSolver(LogisticSolver):
    """C is finite."""

    l1_ratio: float

    def iterations(self, C: float, gap: Gap, start: np.ndarray | None) -> Iterator[Progress]:
        point, _ = self.start(
            self._penalty(C), start if start is None else self.columns.part(start)
        )
        working, stopping = self._open(C, gap, point)
        products, spent, n_steps = self._gradient(), 0.0, 0
        while not stopping.ended:
            growing, steps, costs = working.renew(products), working.steps, working.hessian.costs
            # As for L-CommDir, the metric may cost more the longer the fit has taken.
            certain = (CERTAIN_ITERATIONS + STALL * stopping.stalls) * costs.iteration
            metric = Metric(working, certain + 2 * lasso_cost(LEAST_SIZE) + spent / 2)
            each, setup = _round_costs(working, metric)
            count = CERTAIN_ITERATIONS + (0 if growing else n_steps // 3)
            for age in range(min(count, math.ceil(setup / each)) if metric.plan.whole else count):
                if age:
                    yield self._report(stopping)
                reduction = steps.advance(metric, newton=metric.plan.whole and not age)
                working.publish()
                spent, n_steps = spent + each, n_steps + 1
                if stopping.ends_round(reduction, metric, fresh=not age):
                    break
            spent += setup
            if stopping.is_due:
                products = stopping.attempt(metric)
            yield self._report(stopping)

    def objective_at(self, C: float, point: np.ndarray) -> float:
        self.objective.restrict(None)
        return super().objective_at(C, point)

    def _penalty(self, C: float) -> ElasticNet:
        return ElasticNet(self.l1_ratio / C, (1 - self.l1_ratio) / C, self.n_outputs)

    def _open(self, C: float, gap: Gap, point: np.ndarray) -> tuple[WorkingSet, ProximalGap]:
        self.objective.reserve_directions(len(SLOTS))
        whole = self.hessian(self.ridge(C))
        working = WorkingSet(whole, self._penalty(C), point.reshape(-1, self.n_outputs))
        return working, ProximalGap(gap, working)

    def _gradient(self) -> np.ndarray:
        return self.objective.gradient().gradient.reshape(-1, self.n_outputs).copy()

    def _report(self, stopping: ProximalGap) -> Progress:
        working, value = stopping.working, stopping.working.steps.value
        gap, point = stopping.gap.at(value), partial(self._centred, working.point)
        return Progress("proximal", value, np.nan, gap, working.passes, point)

    def _centred(self, point: np.ndarray) -> np.ndarray:
        point = point.copy()
        point[-1] -= point[-1].mean() * (self.n_outputs > 1)
        return self.columns.whole(point.ravel())

    def _conclude(self, C: float, gap: Gap, point: np.ndarray) -> float:
        if not gap.is_met(value := self.objective_at(C, point)):
            working, stopping = self._open(C, gap, self.columns.part(point))
            working.renew(self._gradient())
            stopping.attempt(Metric(working, 0))
        return value


def _round_costs(working: WorkingSet, metric: Metric) -> tuple[float, float]:
    """Return those of a step, which has three passes, and of the rest of a round."""
    costs = working.hessian.costs
    each = 1.5 * costs.iteration + ENTRY * costs.n_outputs * len(metric.rows) ** 2
    renewal = 2 * working.whole.costs.iteration * (not working.has_all)
    return each, metric.plan.cost + costs.iteration + renewal
