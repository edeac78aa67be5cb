"""How much a proximal fit may spend on its metric.

As for L-CommDir, the metric may cost more the longer the fit has taken, but no more than the rounds
that seem to be left without it.
"""

from dataclasses import dataclass, field

import numpy as np

from ..curvature.budget import CERTAIN_ITERATIONS, STALL, iterations_left
from ..curvature.costs import Costs
from ..gap import Gap
from .metric import lasso_cost
from .working_set import LEAST_SIZE

# The gap's rate of fall is that of the last so many rounds.
WINDOW = 2


@dataclass
class RoundBudget:
    """All amounts are in the units of `Costs`."""

    gap: Gap
    spent: float = 0
    left: float = np.inf
    estimates: list[float] = field(default_factory=list)  # of each round's gap

    def allowance(self, costs: Costs, n_stalls: int) -> float:
        certain = (CERTAIN_ITERATIONS + STALL * n_stalls) * costs.iteration
        return certain + 2 * lasso_cost(LEAST_SIZE) + min(self.spent / 2, self.left)

    def record(self, cost: float, estimate: float, is_whole: bool) -> None:
        """Take in a round. One whose metric `is_whole` does not show how slow a rough one is."""
        self.spent += cost
        self.estimates.append(estimate)
        n_left = iterations_left(self.estimates, self.gap.tol, WINDOW)
        self.left = np.inf if is_whole else cost * n_left
