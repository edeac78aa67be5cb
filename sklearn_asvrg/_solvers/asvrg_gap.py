"""How far ASVRG still is from a convex objective's minimum."""

import numpy as np

from .asvrg import Epoch

# Single epochs are noisy, so the rate is measured over windows of this share of them.
WINDOW_SHARE, MIN_WINDOW = 0.25, 2
# A relative change that rounding alone can make.
ROUNDING = 1e-13


class GapForecast:
    """The objective converges linearly, so its decreases to come form a geometric series."""

    def __init__(self) -> None:
        self.objectives: list[float] = []

    def after(self, epoch: Epoch) -> float:
        """Return the relative gap. The last window's decrease counts as still to come."""
        objective = epoch.kept.objective
        if epoch.decrease >= -ROUNDING * objective:  # A failed epoch says nothing of the rate.
            self.objectives.append(objective)
        window = max(MIN_WINDOW, int(WINDOW_SHARE * len(self.objectives)))
        if len(self.objectives) <= 2 * window or not objective > 0:
            return np.inf
        earlier, recent = -np.diff(self.objectives[-1 - 2 * window :: window]) / objective
        if recent <= ROUNDING:
            return 0.0
        return recent * earlier / (earlier - recent) if recent < earlier else np.inf
