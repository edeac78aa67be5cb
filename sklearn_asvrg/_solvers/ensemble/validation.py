"""What rows that a network does not train on say: which step to keep, and how far to trust it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._model.outputs import Output
from ..._objectives.protocols import Candidate, ValidationLoss
from ..recovery import repeated

# The priors on the linear models' part of the blend, and on the logarithm of the outputs' scale,
# are normal about 0. Held-out rows score each network alone, and so miss what their mean gains.
# Without the blend and the scale, a table's error is about 1% higher.
PRIOR_DEVIATION = 0.25
BLENDS = np.linspace(0, 1, 6)
# Newton's method finds the scale's logarithm, from differences of the loss this far apart. It takes
# steps of at most MAX_STEP, and ends after one under SMALL_STEP.
SPACING, MAX_STEP, SMALL_STEP, MAX_STEPS = 0.01, 0.5, 0.1, 4


class Verdict(NamedTuple):
    loss: float
    score: float  # as the estimator's `score` gives it


class Validation:
    def __init__(self, objective: ValidationLoss, output: Output, calibrates: bool) -> None:
        self.objective, self.output, self.calibrates = objective, output, calibrates
        self.weight, squares = repeated(objective.weight_sums)
        self.n_rows = self.weight**2 / squares  # Kish's effective count

    def judge(self, *parts: Candidate) -> Verdict:
        """Measure the parts as they would be returned, or a fit would go on only to grow surer."""
        return self.measure(parts, self.stack(*parts))

    def measure(self, parts: Sequence[Candidate], factors: np.ndarray) -> Verdict:
        loss, tally = self.objective.measure(parts, factors)
        score = self.output.score(tally / self.weight)
        return Verdict(np.inf if np.isnan(loss) else loss / self.weight, score)

    def evidence(self, loss: float, other: float) -> float:
        """Return by how much the rows' log-likelihood is higher at `loss` than at `other`."""
        return (
            self.n_rows * (other - loss) / max(self.output.dispersion(loss), np.finfo(float).tiny)
        )

    def stack(self, networks: Candidate, linear: Candidate | None = None) -> np.ndarray:
        """Return the parts' factors: stacking (Wolpert, 1992), then temperature scaling.

        Each has a prior, so few rows leave the networks much as they are.
        """
        factors = self._calibrated([networks], np.ones(1))
        if not linear:
            return factors
        # Each part is calibrated first, or the blend would favour the surer one.
        alone = np.r_[factors, self._calibrated([linear], np.ones(1))]
        parts, grid = [networks, linear], alone * np.c_[1 - BLENDS, BLENDS]
        costs = self._costs(parts, grid, BLENDS)
        return np.average(grid, axis=0, weights=np.exp(costs.min() - costs))

    def _calibrated(self, parts: list[Candidate], factors: np.ndarray) -> np.ndarray:
        """Return the factors times their likeliest scale."""
        if not self.calibrates:
            return factors
        logarithm = 0.0
        for _ in range(MAX_STEPS):
            points = logarithm + SPACING * np.array([-1, 0, 1])
            below, middle, above = self._costs(parts, np.outer(np.exp(points), factors), points)
            slope = (above - below) / (2 * SPACING)
            curvature = max((above - 2 * middle + below) / SPACING**2, PRIOR_DEVIATION**-2)
            step = np.clip(-slope / curvature, -MAX_STEP, MAX_STEP)
            logarithm += step
            if abs(step) < SMALL_STEP:
                break
        return factors * np.exp(logarithm)

    def _costs(self, parts: list[Candidate], grid: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return the negative log-posterior at each row of factors, where the prior's variable has
        these `values`. A loss of 0, or one that overflows, leaves the prior."""
        costs = (values / PRIOR_DEVIATION) ** 2 / 2
        losses = self.objective.losses(parts, grid) / self.weight
        if not (np.isfinite(losses).all() and (least := losses.min()) > 0):
            return costs
        return costs + self.n_rows * (losses - least) / self.output.dispersion(least)
