"""When a proximal fit ends a round, and how it proves its gap.

With an L1 term the duality gap goes with the gradient, and so with the root of a step's reduction.
"""

from dataclasses import dataclass

import numpy as np

from ...._model.penalty import Penalty
from ...._objectives.protocols import DualPoint
from ..certificate import certify, rounding_in_products
from ..gap import Gap
from .metric import Metric
from .steps import LEAST_REDUCTION, differences
from .working_set import WorkingSet

# A fit gives up after more rounds than this in a row have found no step.
MAX_STALLS = 2


def estimated_bound(
    penalty: Penalty, metric: Metric, point: np.ndarray, loss: float, products: np.ndarray
) -> float:
    """Return about what a proof would find on the working set, from the loss's gradient alone."""
    products = products.copy()
    if penalty.intercept_l2 == 0:  # As if its step had balanced the residuals.
        products -= metric.moments.means * products[-1]
    if penalty.has_free_columns:  # And likewise for theirs.
        products[penalty.free_columns(point)] = 0
    entropy = loss - np.vdot(products, point)
    return max(penalty.dual_bound(entropy, products, point, None).bound, 0)


@dataclass
class ProximalStopping:
    gap: Gap
    working: WorkingSet
    reduction: float = np.inf  # by the last step, over f
    estimate: float = np.inf  # of the gap within the working set
    stalls: int = 0  # rounds in a row that found no step
    ended: bool = False

    @property
    def is_due(self) -> bool:
        """Whether to attempt a proof. That pass also renews a working set that lacks columns."""
        return not self.working.has_all or self.estimate <= self.gap.tol or self._is_settled

    @property
    def _is_settled(self) -> bool:
        return self.reduction <= self.gap.tol**2

    def ends_round(self, reduction: float, metric: Metric, fresh: bool) -> bool:
        """Take note of a step. It is `fresh` if the metric was measured where it began."""
        steps = self.working.steps
        self.reduction = reduction / steps.value if steps.value else 0.0
        if self.reduction > LEAST_REDUCTION:
            self.stalls = 0
        elif fresh:
            self.stalls += 1
        bound = estimated_bound(steps.penalty, metric, steps.point, steps.loss, steps.products)
        self.estimate = self.gap.scaled(steps.value - bound, steps.value)
        return not reduction or steps.blocked or self.estimate <= self.gap.tol / 2

    def attempt(self, metric: Metric) -> np.ndarray:
        """Try for a proof, and return the loss's gradient in all columns."""
        working, steps = self.working, self.working.steps
        products = self._certify(metric)
        if self.gap.is_met(steps.value) or self.stalls:
            products = products.copy()
            steps.loss = working.objective.move_to(working.point.ravel())
            steps.value = steps.loss + working.whole.penalty.value(working.point)
            self.ended = self.gap.is_met(steps.value) or self.stalls > MAX_STALLS
            if not self.ended:
                working.objective.restrict(working.columns)
                steps.evaluate()
        return products

    def _certify(self, metric: Metric) -> np.ndarray:
        """Raise the bound, and return X'u for all columns. The objective is left unrestricted."""
        working, steps, whole = self.working, self.working.steps, self.working.whole
        polishes = self._is_settled and self.estimate > self.gap.tol
        products = self._polish(metric).products if polishes else steps.products
        free = steps.penalty.free_columns(steps.point)
        block = working.hessian.newton(free, working.hessian.moments() if len(free) else None)
        slopes = products[block.rows] + steps.penalty.gradient(steps.point)[block.rows]
        block.rows = working.rows[block.rows]  # From here on, vectors have all the columns.
        working.objective.restrict(None)
        noise = np.zeros(whole.columns.size)
        noise[working.columns] = rounding_in_products(metric.moments, steps.loss)
        found = certify(whole, working.point, steps.loss, block, slopes, noise, 0, polishes)
        self.gap.raise_to(found.bound)
        return found.products

    def _polish(self, metric: Metric) -> DualPoint:
        """Move u along its tangent by the block's proximal steps, while each halves the error.

        On unscaled columns no float64 point has a gradient near enough to the L1 term's. The
        tangent has no such limit.
        """
        working, penalty = self.working, self.working.steps.penalty
        point, gradient, error = working.steps.point, working.steps.gradient, np.inf
        while True:
            step = metric.step(gradient, point, block_only=True)
            shift, continues = differences(step[metric.rows]), error < np.inf
            dual = working.objective.dual_point(metric.plan.columns, shift, continues)
            working.hessian.passes += 2
            point = point + step
            penalty.project(point)
            gradient = dual.products + penalty.gradient(point)
            error_before = error
            error = abs(gradient + penalty.subgradient(point, gradient))[metric.rows].max()
            if not error < error_before / 2:
                return dual
