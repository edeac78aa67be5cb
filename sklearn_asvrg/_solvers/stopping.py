"""When the stochastic methods and the networks stop. A linear model's proofs are in `linear/`."""

from dataclasses import dataclass, field

import numpy as np

# ASVRG needs some tens of epochs, unless no number will do. L-CommDir takes over after this many.
PATIENCE = 50
# One epoch shows little, so ASVRG's gain is judged over this many.
TREND = 4
# A network's progress is measured against the loss, or this fraction of a constant's
# once it is below that.
# Otherwise separable data would train on long after the predictions have settled.
BASELINE_FRACTION = 0.1


@dataclass
class Slowdown:
    """Tells when ASVRG's epochs on a convex objective have come to where a proof is worth a try."""

    tol: float
    patience: float  # the most epochs to wait for that
    objectives: list[float] = field(default_factory=list)

    def after(self, objective: float) -> bool:
        self.objectives.append(objective)
        if len(self.objectives) <= TREND:
            return False
        gain = self.objectives[-1 - TREND] - objective
        return gain <= self.tol * objective or len(self.objectives) >= self.patience


class Plateau:
    """Counts the steps in a row that change a loss by under `tol` of its size."""

    def __init__(self, tol: float, patience: float, baseline: float) -> None:
        self.tol, self.patience, self.baseline = tol, patience, baseline
        self.slow_steps, self.gain, self.reference = 0, np.inf, np.inf

    def record(self, loss: float, decrease: float) -> None:
        """A larger rise than `tol` is a failed step. It neither counts nor ends the run."""
        self.gain = decrease / max(loss, BASELINE_FRACTION * self.baseline, np.finfo(float).eps)
        self.slow_steps = 0 if self.gain >= self.tol else self.slow_steps + (self.gain > -self.tol)

    def record_validation(self, loss: float, decrease: float) -> None:
        """Small gains add up, until together they count as one. `decrease` is the objective's."""
        self.record(loss, max(self.reference - loss, 0) if decrease >= 0 else decrease)
        if self.gain >= self.tol:
            self.reference = loss

    @property
    def reached(self) -> bool:
        return self.slow_steps >= self.patience
