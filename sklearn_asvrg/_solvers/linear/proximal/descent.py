"""The proximal Newton direction of sparse columns that are too many for one block.

It minimises q(d) = g'd + d'Hd / 2 + l1 |w + d|, with the true Hessian H = X'DX + R, where D has the
rows' curvatures and R is the penalty's Hessian. H is never formed: the margins z = X d are kept, as
in newGLMNET (Yuan, Ho and Lin, 2012). A cycle has three parts.

1. The metric's block takes its step. It has the frequent columns, which are the most collinear.
2. Coordinate descent visits each other column.
3. Newton's step within the last cycles' moves speeds up the descent, as L-CommDir's subspace does.
   It moves only the weights that are free, and stops each at 0 or at its bound.
"""

import numpy as np

from ...._kernels.linalg.cholesky import solve_independent
from ...._kernels.linear.coordinates import Coordinates
from ...._objectives.column_copy import ColumnCopy
from ...._runtime.work import heed_cancellation
from .metric import Metric
from .steps import ProximalSteps

# How many cycles' moves span the subspace. A step within fewer gains less than a cycle does.
LEAST_MEMORY, MEMORY = 3, 5
# The cycles end once a move is this fraction of the first, in the diagonal's norm.
FORCING, MAX_CYCLES = 0.25, 40
# Weights that are 0 are visited in one cycle out of this many.
VISITS_OF_ZEROS = 2
# The subspace's step is tried at these lengths.
LENGTHS = 1, 1 / 3, 1 / 9, 1 / 27


class Descent:
    """It holds a copy of the columns on which `steps` work. `n_cycles` is the last direction's."""

    def __init__(self, steps: ProximalSteps) -> None:
        self.steps, self.X, self.n_cycles = steps, ColumnCopy(steps.objective), 0

    def direction(self, metric: Metric, active: np.ndarray) -> np.ndarray:
        """Only the `active` columns move."""
        block, is_other = metric.plan.columns, active.copy()
        is_other[block] = False
        columns = np.append(block, self.X.order[is_other[self.X.order]])
        model, first = self._model(columns, len(block)), 0.0
        for cycle in range(MAX_CYCLES):
            heed_cancellation()
            model.begin_cycle()
            if len(block):
                _step_in_block(model, metric, self.steps.point[block, 0])
            model.sweep(cycle == 0, cycle % VISITS_OF_ZEROS == 0)
            square = model.end_cycle()
            first = first or square
            if not square > FORCING**2 * first:
                break
            if cycle + 1 >= LEAST_MEMORY:
                _step_in_subspace(model)
        self.n_cycles = cycle + 1
        direction = np.zeros_like(self.steps.point)
        direction[np.append(columns, -1), 0] = model.step
        return direction

    def _model(self, columns: np.ndarray, n_block: int) -> Coordinates:
        steps, penalty = self.steps, self.steps.penalty
        terms, places = np.empty((6, len(columns) + 1)), np.append(columns, -1)
        terms[0], terms[1] = steps.point[places, 0], steps.gradient[places, 0]
        terms[2:, -1] = 0, penalty.intercept_curvature, -np.inf, np.inf
        of_weights = penalty.l1, penalty.l2, penalty.lower, penalty.upper
        for line, term in zip(terms[2:], of_weights, strict=True):
            line[:-1] = penalty.of_columns(term, columns)[:, 0]
        return self.X.model(columns, n_block, terms.T, penalty.fit_intercept, MEMORY)


def _step_in_block(model: Coordinates, metric: Metric, weights: np.ndarray) -> None:
    """The block comes from a sample of rows, and maybe from an earlier point. It may overshoot."""
    move = metric.block_step(model.block_slopes(), weights + model.step[: len(weights)])
    slope, curvature = model.try_in_block(move)
    if slope < 0:
        model.take_trial(1 if curvature < -1.5 * slope else -slope / curvature, False)


def _step_in_subspace(model: Coordinates) -> None:
    hessian, slopes = model.subspace()
    lengths = solve_independent(hessian, -slopes)
    for fraction in LENGTHS:
        slope, curvature = model.try_in_subspace(fraction * lengths)
        if slope + curvature / 2 < 0:
            model.take_trial(1, True)
            return
