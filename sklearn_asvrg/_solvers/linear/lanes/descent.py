"""L-CommDir on a block of lanes.

A lane takes its steps within its preconditioned gradient, its last step and its intercept. All
lanes share one preconditioner, from the covariance of X. A lane that is slow gives up.
"""

import numpy as np

from ...._kernels.linear import lanes as kernels
from ...commdir.solver import require_finite
from ...progress import Progress
from .. import route
from ..curvature.budget import CERTAIN_ITERATIONS, iterations_left
from ..curvature.hessian import Hessian
from .block import Block, LaneEnd, concluded

# So many more iterations in a block take about as long as a fit by itself.
MAX_ITERATIONS_LEFT = 100
# Progress is uneven, so a lane's rate is not judged before so many iterations.
PATIENCE = 12
# The lanes aim at this fraction of the allowed gap, so that the proof has some room.
AIM = 0.8
# To diagonalise a matrix costs as much as so many of its Cholesky factors.
EIGEN_COST = 20


class Covariance:
    """That of X's columns: whole among those of most variance, and else its diagonal.

    A lane's Hessian is taken to be that times its rows' total curvature, plus the ridge. The fewer
    rows hold the curvature, the less that holds, and the more the ridge counts.
    """

    @np.errstate(all="ignore")  # What is not finite is refused by name.
    def __init__(self, hessian: Hessian, n_problems: int) -> None:
        """The objective stands at the model that ignores X, where all rows weigh alike."""
        moments, costs = hessian.moments(), hessian.costs
        total = moments.totals[0]
        require_finite(moments.variances.sum())
        self.n_rows, self.means = costs.n_rows, moments.means[:-1, 0].copy()
        self.variances = np.maximum(moments.variances[:-1, 0] / total, 0)
        self.fits_float32 = route.fits_float32(hessian, moments, n_problems)
        self.columns = np.empty(0, np.int64)
        if costs.wide:
            return
        sizes = costs.block_sizes()
        largest = hessian.columns.largest(self.variances, len(sizes))
        stored = hessian.counts[largest].cumsum() / costs.n_rows
        n_sampled = costs.sample_size(sizes, stored, CERTAIN_ITERATIONS * n_problems)
        each = costs.per_class(sizes, stored, n_sampled) + EIGEN_COST * costs.factor(sizes)
        is_affordable = each <= CERTAIN_ITERATIONS * n_problems * costs.iteration
        # To apply it must cost less than a pass.
        if size := np.count_nonzero(is_affordable & (2 * sizes**2 <= costs.one_pass)):
            self.columns = np.sort(largest[:size])
            [matrix] = hessian.block(self.columns, moments, n_sampled[size - 1]).matrices
            sums, weight = matrix[-1, :-1], matrix[-1, -1]
            centred = (
                matrix[:-1, :-1] - np.outer(sums, sums) / weight * hessian.penalty.fit_intercept
            )
            # A sample misses rare columns.
            diagonal = np.maximum(centred.diagonal(), total * self.variances[self.columns] / 2)
            np.fill_diagonal(centred, diagonal)
            values, self.axes = np.linalg.eigh(centred / total)
            self.values = np.maximum(values, np.finfo(float).eps * values[-1])[:, np.newaxis]

    def solve(
        self, gradients: np.ndarray, totals: np.ndarray, ridges: np.ndarray, out: np.ndarray
    ) -> None:
        """The intercept's own step is left to the span."""
        kernels.scale_centred(gradients, self.means, self.variances, totals, ridges, out)
        if len(self.columns):
            centred = gradients[self.columns] - np.outer(self.means[self.columns], gradients[-1])
            out[self.columns] = self.axes @ (
                self.axes.T @ centred / (self.values * totals + ridges)
            )
        out[-1] = -self.means @ out[:-1]


@np.errstate(all="ignore")  # A lane that overflows ends unproven.
def descend(block: Block, covariance: Covariance, max_iter: int) -> list[LaneEnd]:
    """Iterate until each lane is near enough or has given up, and then try to prove them."""
    is_loose = block.gaps[0].tol >= route.FLOAT32_EPS
    block.objective.allow_float32(covariance.fits_float32 and is_loose)
    histories = _iterate(block, covariance, max_iter)
    block.objective.allow_float32(False)
    block.points[:] = block.points.astype(block.dtype, copy=False)
    block.points[:, ~np.isfinite(block.points).all(axis=0)] = 0
    solutions = block.solutions()
    block.raise_bounds(at_points=True)
    return list(map(concluded, solutions, histories))


def _iterate(block: Block, covariance: Covariance, max_iter: int) -> list[list[Progress]]:
    objective, points, l2 = block.objective, block.points, block.penalty.l2
    rows = objective.rows
    gradients, new, last = np.empty_like(points), np.empty_like(points), np.zeros_like(points)
    moving = np.ones(len(block.gaps), bool)
    histories: list[list[Progress]] = [[] for _ in block.gaps]
    paces = [_Pace(gap.tol) for gap in block.gaps]
    objective.move_to(points)
    objective.products(gradients)
    _add_penalty(block, gradients)
    while moving.any():
        unevenness = covariance.n_rows * rows.squares / rows.totals**2
        ridges = l2 * np.sqrt(np.where(unevenness < np.inf, unevenness, 1))
        covariance.solve(gradients, rows.totals, ridges, new)
        objective.add_directions(new)
        steps = rows.descend(moving.view(np.uint8), _penalty_in_spans(block, new, last))
        kernels.advance(new, last, points, steps.T.copy())
        objective.products(gradients)
        values, squared_norms = _add_penalty(block, gradients)
        for lane in np.flatnonzero(moving).tolist():
            history, gap, value = histories[lane], block.gaps[lane], values[lane]
            estimate = gap.scaled(squared_norms[lane] / (2 * l2), value)
            norm, passes = squared_norms[lane] ** 0.5, 2 * len(history) + 3
            history.append(Progress("block", value, norm, estimate, passes, points.copy))
            goes_on = estimate > AIM * gap.tol and len(history) < max_iter
            moving[lane] = goes_on and not paces[lane].is_slow_after(value, estimate)
    return histories


def _add_penalty(block: Block, gradients: np.ndarray) -> tuple[list[float], list[float]]:
    """Return each lane's objective, and the squared norm of its gradient in the weights."""
    penalty, intercepts = block.penalty, block.points[-1]
    squared_norms, lengths = kernels.add_ridge(gradients, block.points, penalty.l2)
    gradients[-1] += penalty.intercept_curvature * intercepts
    return block.values(lengths, intercepts).tolist(), squared_norms.tolist()


def _penalty_in_spans(block: Block, new: np.ndarray, last: np.ndarray) -> np.ndarray:
    """Return each lane's Hessian of the penalty within its directions, above its slopes."""
    in_intercept = np.stack([new[-1], last[-1], np.ones_like(new[-1]), block.points[-1]], axis=1)
    terms = in_intercept[:, :, np.newaxis] * in_intercept[:, np.newaxis, :-1]
    terms *= block.penalty.intercept_curvature
    in_weights = block.penalty.l2 * kernels.overlaps(new, last, block.points)
    terms[:, [0, 1, 1, 3, 3], [0, 0, 1, 0, 1]] += in_weights.T
    return terms


class _Pace:
    """Judges a lane by its steps' reductions, and once those are within `tol`, by its estimates.

    Those go with the gradient, which may grow for a while. Each series is the least so far.
    """

    def __init__(self, tol: float) -> None:
        self.tol, self.value = tol, np.inf
        self.reductions, self.estimates = [np.inf], [np.inf]

    def is_slow_after(self, value: float, estimate: float) -> bool:
        reduction, self.value = self.value / np.float64(value) - 1, value
        self.reductions.append(min(reduction, self.reductions[-1]))
        self.estimates.append(min(estimate, self.estimates[-1]))
        if (n_iter := len(self.estimates) - 1) < PATIENCE:
            return False
        series = self.estimates if self.reductions[-1] <= self.tol else self.reductions
        return not iterations_left(series, self.tol, n_iter // 2) <= MAX_ITERATIONS_LEFT
