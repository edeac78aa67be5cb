"""An approximate Hessian M, and the proximal steps that it gives.

As in L-CommDir's preconditioner, some columns form a block, and the others have only their
diagonal. Columns are centred by a change of the intercept, which the L1 term does not see.
"""

from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np

from ...._kernels.linalg.lasso import Lasso
from ...._model.penalty import Penalty, PerColumn
from ...._runtime.columns import top
from ..certificate import ROUNDING
from ..curvature.blocks import ROWS_PER_COLUMN
from ..curvature.costs import ENTRY, MAX_BLOCK_SIZE, Costs
from ..curvature.hessian import Hessian

# A sample shows columns as collinear that are not. Each gets this much of a row of its own.
DAMPING = 0.1
# It keeps a column that no row uses from dividing by 0.
LEAST_CURVATURE = 1e-300


class Plan(NamedTuple):
    columns: np.ndarray
    n_sampled: float
    whole: bool  # whether the block has all the active columns, and couples the classes
    cost: float


def lasso_cost(size: Any, n_unsettled: float = np.inf) -> Any:
    """Of a block's first lassos, in which a part of the unsettled unknowns leave one by one."""
    return ENTRY * size**2 * (5 + np.minimum(size, n_unsettled) / 128)


def plan_block(
    costs: Costs,
    variances: np.ndarray,
    active: np.ndarray,
    allowance: float,
    n_unsettled: float = np.inf,
) -> Plan:
    """Take all the `active` columns if `allowance` pays for that, at best with coupled classes.

    Short of that, a large block saves no more steps than a small one, so it costs two iterations.
    It is no larger than the number of frequent columns, any two of which should share a row.
    """
    rough_allowance = 2 * costs.iteration
    largest_size = int((max(allowance, rough_allowance) / lasso_cost(1, 0)) ** 0.5)
    order = top(np.where(active, 1 + variances, 0), min(1 + largest_size, MAX_BLOCK_SIZE - 1))
    sizes, k, n_active = 1 + np.arange(len(order)), costs.n_outputs, np.count_nonzero(active)
    stored = costs.columns.counts[order].cumsum() / costs.n_rows

    def largest(coupled: bool, amount: float, most: int) -> Plan:
        """Half of the amount goes on the sample of rows."""
        n_matrices = max(k * (k - 1) / 2, k) if coupled else k
        n_sampled = amount / 2 / n_matrices / costs.row(sizes, stored)
        n_sampled = np.minimum(np.maximum(n_sampled, ROWS_PER_COLUMN * sizes), costs.n_rows)
        each = (costs.coupled if coupled else costs.per_class)(sizes, stored, n_sampled)
        n_lassos = 1 if coupled else k
        each += n_lassos * lasso_cost(k // n_lassos * sizes, n_unsettled)
        last = max(int(np.count_nonzero(each[:most] <= amount)) - 1, 0)
        whole = coupled and each[last] <= amount
        return Plan(np.sort(order[: last + 1]), n_sampled[last], bool(whole), each[last])

    for coupled in (True, False) if k > 1 else (True,):
        plan = largest(coupled, allowance, int(n_active) or 1)
        if len(plan.columns) >= n_active and plan.whole == coupled:
            return plan
    n_frequent = np.count_nonzero(costs.columns.counts[order] ** 2 >= costs.n_rows)
    if n_frequent < 2:
        return Plan(order[:0], costs.n_rows, False, 0)
    return largest(False, rough_allowance, int(n_frequent))


class Metric:
    """Vectors have a column for each output, and end with the intercepts' row."""

    def __init__(
        self, hessian: Hessian, active: np.ndarray, allowance: float, n_unsettled: float = np.inf
    ) -> None:
        self.penalty = penalty = hessian.penalty
        self.moments = moments = hessian.moments()
        variances = moments.variances[:-1].sum(axis=1)
        self.plan = plan = plan_block(hessian.costs, variances, active, allowance, n_unsettled)
        self.rows = np.append(plan.columns, -1)
        self.centres = moments.means[:-1].copy()
        self.centres[plan.columns] = moments.origin[plan.columns, np.newaxis]
        self.diagonal = moments.variances[:-1] + penalty.l2 + LEAST_CURVATURE
        self.thresholds = self._in_block(penalty.l1, 0)
        self.lower = self._in_block(penalty.lower, -np.inf)
        self.upper = self._in_block(penalty.upper, np.inf)
        if not penalty.fit_intercept:
            self.lower[:, -1] = self.upper[:, -1] = 0
        elif plan.whole and hessian.n_outputs > 1 and penalty.intercept_l2 == 0:
            fixed = moments.totals.argmax()  # A shift of all intercepts does nothing.
            self.lower[fixed, -1] = self.upper[fixed, -1] = 0
        self.blocks = list(map(Lasso, self._measure(hessian)))

    def under(self, penalty: Penalty) -> Self:
        """Return the same M for another L1 term, with its own copy of the lassos' factors."""
        twin = copy(self)
        twin.penalty, twin.thresholds = penalty, self._in_block(penalty.l1, 0)
        twin.blocks = [block.copy() for block in self.blocks]
        return twin

    def step(
        self,
        gradient: np.ndarray,
        point: np.ndarray,
        length: float = 1.0,
        guess: np.ndarray | None = None,
        block_only: bool = False,
    ) -> np.ndarray:
        """Return the d that minimises gradient'd + l1 |point + d| + d'Md / (2 length)."""
        slopes = length * gradient
        slopes[:-1] -= self.centres * slopes[-1]
        step = np.zeros_like(point)
        if not block_only and len(self.rows) < len(point):
            self.penalty.shrinkage.diagonal_step(slopes, point, self.diagonal, length, step)

        moves, start = np.zeros_like(self.thresholds), point[self.rows].T.copy()
        start[:, -1] = 0
        if guess is not None:
            moves[:] = guess[self.rows].T
            moves[:, -1] += (self.centres * guess[:-1]).sum(axis=0)
        least, most = self.lower - start, self.upper - start
        np.minimum(np.maximum(moves, least, out=moves), most, out=moves)
        arrays = moves, slopes[self.rows].T.copy(), length * self.thresholds, start, least, most
        parts = (array.reshape(len(self.blocks), -1) for array in arrays)
        for block, *own in zip(self.blocks, *parts, strict=True):
            block.improve(*own)
        step[self.rows] = moves.T
        step[-1] -= (self.centres * step[:-1]).sum(axis=0)
        return step

    def block_step(self, gradient: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return `step` for one output, from flat vectors of the block's own rows."""
        centres, start = self.centres[self.plan.columns, 0], np.append(weights, 0)
        slopes = gradient - np.append(centres, 0) * gradient[-1]
        least, most = self.lower[0] - start, self.upper[0] - start
        step = np.clip(0, least, most)
        self.blocks[0].improve(step, slopes, self.thresholds[0], start, least, most)
        step[-1] -= centres @ step[:-1]
        return step

    def _in_block(self, term: PerColumn, of_intercept: float) -> np.ndarray:
        """Return a term of the penalty, with a row for each output and a column for each row."""
        values = np.append(self.penalty.of_columns(term, self.plan.columns), of_intercept)
        return np.tile(values, (self.penalty.n_outputs, 1))

    def _measure(self, hessian: Hessian) -> np.ndarray:
        """Return the blocks: one, or one for each class."""
        columns, n_sampled, whole, _ = self.plan
        block = hessian.block(columns, self.moments, n_sampled, coupled=whole)
        n_seen = hessian.counts[columns] * n_sampled / hessian.n_rows
        # Unlike a preconditioner's, a step that is too long here makes the wrong zeros.
        diagonal = block.diagonal + LEAST_CURVATURE
        np.maximum(diagonal[:, :-1], block.exact, out=diagonal[:, :-1])
        diagonal[:, :-1] += DAMPING * block.exact / (1 + n_seen)
        diagonal *= 1 + ROUNDING  # so that the sums' rounding leaves it positive definite
        np.einsum("bii->bi", block.matrices)[:] = diagonal.reshape(len(block.matrices), -1)
        return block.matrices
