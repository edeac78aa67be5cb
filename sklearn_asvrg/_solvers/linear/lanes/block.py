"""The lanes' points, and the proof of each one's gap."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...._model.penalty import Penalty
from ...._objectives.lanes import LaneObjective
from ...progress import Progress
from ..certificate import balances
from ..gap import Gap
from ..solver import Solution

# A lane's solution, and its way there.
LaneEnd = tuple[Solution, list[Progress]]
# Each step takes the imbalance down by the fraction of the rows that it has misjudged.
MAX_BALANCING_STEPS = 6


@dataclass
class Block:
    """`points` has a column for each lane, and is improved in place."""

    objective: LaneObjective
    penalty: Penalty  # of one lane
    points: np.ndarray
    gaps: Sequence[Gap]
    dtype: np.dtype  # of the stored model

    def solutions(self) -> list[Solution]:
        """Round the points as they would be stored, and move the objective there."""
        points = self.points.astype(self.dtype, copy=False).astype(float, copy=False)
        self.objective.move_to(points)
        values = self.values(_by_lane(points[:-1], points[:-1]), points[-1]).tolist()
        return [
            Solution(point, value, gap, 0, False, columns=self.penalty.columns.kept)
            for point, value, gap in zip(points.T, values, self.gaps, strict=True)
        ]

    def values(self, squared_lengths: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """Return each lane's f, where the objective stands."""
        costs = self.penalty.l2 * squared_lengths + self.penalty.intercept_curvature * intercepts**2
        return self.objective.rows.losses + costs / 2

    def raise_bounds(self, at_points: bool) -> None:
        """Certify as `certify` does, by Newton's step on each intercept.

        The rows' margins are either those `at_points`, or their own from the dual stage. Under one
        ridge, min_w [R(w) + v'w] = -||v||^2 / (2 ridge).
        """
        objective, rows, penalty = self.objective, self.objective.rows, self.penalty
        divergences, is_balanced = self._balance()
        objective.products(products := np.empty_like(self.points))
        products[-1] = rows.residuals.sum(axis=1)
        along = _by_lane(products, self.points) if at_points else objective.along_margins()
        entropies = rows.losses - along - divergences
        bounds = entropies - _by_lane(products[:-1], products[:-1]) / (2 * penalty.l2)
        for lane in np.flatnonzero(is_balanced).tolist():
            of_intercept = penalty.intercept_bound(products[-1:, lane], self.points[-1:, lane])
            self.gaps[lane].raise_to(bounds[lane] + of_intercept)

    def _balance(self) -> tuple[np.ndarray, list[bool]]:
        """Move the residuals along their tangents. Return the divergences, and which lanes balance.

        One step misses if some residuals reach the end of their range, as at the hinge's kink.
        """
        rows, penalty = self.objective.rows, self.penalty
        sums, shifts = rows.residuals.sum(axis=1), np.zeros(len(self.gaps))
        for turn in range(MAX_BALANCING_STEPS):
            if turn:
                rows.update()
            slopes = sums + penalty.intercept_curvature * self.points[-1]
            shifts -= np.nan_to_num(slopes / (rows.totals + penalty.intercept_l2))
            divergences = rows.tangent_residuals(shifts)
            sums = rows.residuals.sum(axis=1)
            lanes = zip(sums.reshape(-1, 1, 1), rows.totals, rows.losses + divergences, strict=True)
            is_balanced = [balances(own, penalty, total, loss) for own, total, loss in lanes]
            if all(is_balanced):
                break
        return divergences, is_balanced


def _by_lane(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the inner products of like columns."""
    return np.einsum("jk,jk->k", first, second)


def concluded(solution: Solution, history: list[Progress]) -> LaneEnd:
    """Give the last iteration the values that the proof has found, with its two passes."""
    solution.n_iter, solution.passes = len(history), history[-1].passes + 2
    history[-1].objective = solution.objective
    history[-1].gap = solution.gap.at(solution.objective)
    return solution, history
