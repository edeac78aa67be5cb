"""What ASVRG learns from each epoch for the next: how long a step, and from where."""

from dataclasses import dataclass

import numpy as np

# A fresh network is flatter than it will be a few steps on, and too long a step kills its units.
FIRST_CURVATURE = 1.0
# Saturated rows show no curvature at all, and would ask for an infinite step.
MIN_CURVATURE = 1e-7
# A roll-back multiplies the step by this, and two epochs that are kept undo that.
BACKOFF = 0.5


@dataclass
class StepControl:
    """The automatic step goes as safety / curvature. A fit that continues another may set both."""

    safety: float = 1.0
    curvature: float = 0.0
    rolled_back: bool = False

    def measure(self, curvature: float, weight: float, floored: bool) -> None:
        """Average in a sample's curvature with this weight. Saturated rows have none.

        `floored` is for a network on standardised inputs, whose scale FIRST_CURVATURE assumes.
        """
        if self.curvature:
            curvature = weight * curvature + (1 - weight) * self.curvature
        elif floored:
            curvature = max(curvature, FIRST_CURVATURE)
        # A roll-back shows that samples miss the rows of high curvature.
        least = self.curvature if self.rolled_back else MIN_CURVATURE
        self.curvature = max(curvature, least)

    def record(self, kept: bool) -> None:
        self.rolled_back = not kept
        self.safety = min(1.0, self.safety / BACKOFF**0.5) if kept else BACKOFF * self.safety


class Momentum:
    """Extrapolates from one snapshot through the next, to where an epoch starts.

    That is x = x~ + (t - 1) / t' (x~ - the previous x~), with t' = (1 + sqrt(1 + 4 t^2)) / 2
    (Nesterov, 1983). When the objective rises t restarts at 1 (O'Donoghue and Candès, 2015).
    """

    def __init__(self) -> None:
        self.t, self.weight = 1.0, 0.0
        self.previous: np.ndarray | None = None

    def record(self, snapshot: np.ndarray, descended: bool) -> None:
        """Note the snapshot that an epoch began with."""
        t = (1 + (1 + 4 * self.t**2) ** 0.5) / 2
        if descended:
            self.t, self.weight = t, (self.t - 1) / t
        else:
            self.t, self.weight = 1.0, 0.0
        self.previous = snapshot if self.weight else None

    def start(self, snapshot: np.ndarray) -> np.ndarray:
        if self.previous is None:
            return snapshot.copy()
        x = snapshot - self.previous
        x *= self.weight
        x += snapshot
        return x
