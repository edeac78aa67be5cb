"""The published direction for a network: damped Gauss-Newton, on a sample of the rows.

L-CommDir's supplement takes it from Wang, Huang and Lin (Neural Computation, 2015). With G_S the
sample's Gauss-Newton matrix and R the penalty's Hessian, conjugate gradients solve

    (G_S + R + lambda I) d = g

`ridges` is R's diagonal, `damping` is lambda, and `out` is d. Lambda follows Levenberg and
Marquardt's rule, on the ratio of the last step's actual reduction to the predicted one.
"""

import numpy as np

from ..._objectives.protocols import SampledLoss
from .solver import Iterate

# The sample is this fraction of the rows, and at least so many.
SAMPLE_FRACTION, MIN_SAMPLE = 0.05, 500
# Conjugate gradients end at this fraction of the first residual, or after this many products.
CG_TOLERANCE, MAX_PRODUCTS = 1e-2, 50
# L-CommDir's guarantee needs the damping bounded on both sides.
FIRST_DAMPING, MIN_DAMPING, MAX_DAMPING = 1.0, 1e-12, 1e6
# The damping rises by the factor after a ratio this near to 0, and falls after one as near to 1.
DAMPING_FACTOR, RATIO_MARGIN = 2.0, 0.25


class GaussNewton:
    """`ridges` has each parameter's penalty."""

    extrapolates = False

    def __init__(self, objective: SampledLoss, ridges: np.ndarray, n_rows: int) -> None:
        self.objective, self.ridges = objective, ridges
        self.fraction = min(1, max(SAMPLE_FRACTION, MIN_SAMPLE / n_rows))
        self.least = 0.0 if self.fraction == 1 else 1 / (self.fraction * n_rows)
        self.damping, self.predicted, self.n_products = FIRST_DAMPING, 0.0, 0
        self.passes = 0

    def propose(self, iterate: Iterate, out: np.ndarray) -> None:
        gradient = iterate.gradient
        if (actual := iterate.reduction) < np.inf:
            margin = RATIO_MARGIN * self.predicted
            if actual < margin:
                self.damping = min(self.damping * DAMPING_FACTOR, MAX_DAMPING)
            elif actual > self.predicted - margin:
                self.damping = max(self.damping / DAMPING_FACTOR, MIN_DAMPING)
        self.objective.take_sample(self.least, False)
        self._solve(gradient, out)
        self.passes = round(2 * self.fraction * self.n_products)
        self.predicted = (gradient @ out + self.damping * (out @ out)) / 2

    def _solve(self, gradient: np.ndarray, out: np.ndarray) -> None:
        """Solve (G + ridges + damping) out = gradient by conjugate gradients."""
        out[:], residual, search = 0, gradient.copy(), gradient.copy()
        square = residual @ residual
        target, diagonal = CG_TOLERANCE**2 * square, self.ridges + self.damping
        for _ in range(MAX_PRODUCTS):
            if square <= target:
                return
            product = self.objective.gauss_newton_times(search) + diagonal * search
            self.n_products += 1
            if not 0 < (curvature := search @ product) < np.inf:  # by rounding, or overflow
                return
            out += square / curvature * search
            residual -= square / curvature * product
            square, before = residual @ residual, square
            search = residual + square / before * search
