"""Several close penalties of a path, solved side by side.

They share a working set, a metric from the middle of the stretch, and every pass over X, which
costs little more for eight vectors than for one. Each point takes whole proximal steps until its
own gap seems to be met. One pass over all columns then gives each point its own proof.

Nothing here searches along a line or renews the metric. A point that would need either ends
unproven, and is the caller's to finish.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...._model.penalty import Penalty
from ...._objectives.protocols import Tangent
from ..certificate import balances, rounding_in_products
from ..curvature.blocks import BlockNewton
from ..curvature.hessian import Hessian
from ..gap import Gap
from ..route import EXACT_HESSIAN_ITERATIONS
from .metric import Metric, plan_block
from .steps import differences
from .stopping import estimated_bound

# About how many iterations a point takes without a whole metric. The metric may cost as much.
ITERATIONS_PER_POINT = 32
# Steps that converge at all do so long before this.
MAX_STEPS = 30
# The steps aim at this fraction of the allowed gap, so that the proof has some room.
AIM = 0.8


class _Step(NamedTuple):
    gradient: np.ndarray  # where it began
    move: np.ndarray
    end: np.ndarray


@dataclass
class Lane:
    """One penalty's point, on the working set."""

    penalty: Penalty
    gap: Gap
    metric: Metric
    point: np.ndarray
    products: np.ndarray  # the loss's gradient
    loss: float = np.inf
    value: float = np.inf
    estimate: float = np.inf  # of f - f*
    n_steps: int = 0
    last: _Step | None = None

    def step(self, guess: np.ndarray | None = None) -> None:
        gradient = self.products + self.penalty.gradient(self.point)
        move = self.metric.step(gradient, self.point, guess=guess)
        step = _Step(gradient, move, self.point + move)
        self.point = _by_secant(self.last, step) if self.last else step.end
        self.penalty.project(self.point)
        self.penalty.level_classes(self.point)
        if self.penalty.intercept_l2 == 0:
            self.point[-1:] = differences(self.point[-1:])
        self.n_steps, self.last = self.n_steps + 1, step

    def arrive(self, loss: float, products: np.ndarray) -> bool:
        """Take in the loss at the new point, and return whether to go on."""
        before, self.value = self.value, loss + self.penalty.value(self.point)
        self.loss, self.products = loss, products
        allowed, reduction = self.gap.allowed(self.value), before - self.value
        if not reduction > -allowed:
            return False
        if allowed < reduction < np.inf:  # It is too early for an estimate to be worth its time.
            return True
        bound = estimated_bound(self.penalty, self.metric, self.point, loss, products)
        estimate_before, self.estimate = self.estimate, self.value - bound
        is_stuck = self.estimate >= estimate_before and reduction <= 0
        return self.estimate > AIM * allowed and not is_stuck


def _by_secant(first: _Step, second: _Step) -> np.ndarray:
    """Mix the ends of two steps so that their moves cancel best, by the metric (Anderson, 1965).

    That makes up for a metric that is a little off. It holds only among points of the same signs.
    """
    change = second.gradient - first.gradient
    curvature = np.vdot(change, first.move - second.move)
    signs = np.sign(second.end[:-1])
    if curvature > 0 and (np.sign(first.end[:-1]) == signs).all():
        mixed = second.end + np.vdot(change, second.move) / curvature * (second.end - first.end)
        if (np.sign(mixed[:-1]) == signs).all():
            return mixed
    return second.end.copy()


class Stretch:
    """Arguments have all the columns, and `whole` is their Hessian. The `penalties` grow weaker.

    `middle` is a forecast of the point halfway. The working set has its nonzero columns, and those
    that a gradient of `last_products` would move under the last penalty. But a constant Hessian
    that is cheap is measured once, for all columns. The stretch then goes on from the `last` lane
    of the one before.
    """

    def __init__(
        self,
        whole: Hessian,
        penalties: Sequence[Penalty],
        middle: np.ndarray,
        last_products: np.ndarray,
        last: Lane | None,
    ) -> None:
        self.whole, self.objective, self.penalties = whole, whole.objective, penalties
        is_needed = penalties[-1].shrinkage.is_pulled(last_products, 1) | middle[:-1].any(axis=1)
        is_needed[0] |= not is_needed.any()  # A working set is never empty.
        self.lasts = _lasts(whole)
        self.columns, self.last = np.flatnonzero(is_needed | self.lasts), last
        self.middle = middle[np.append(self.columns, -1)]
        self.hessian = whole.restricted(self.columns, penalties[len(penalties) // 2])
        self.newton: BlockNewton | None = None  # of the free columns, in the last lane's proof
        self.active = np.ones(len(self.columns), bool)
        self.allowance = ITERATIONS_PER_POINT * len(penalties) * self.hessian.costs.iteration

    @property
    def is_affordable(self) -> bool:
        """Whether the metric can be the whole Hessian of the working set."""
        if self.last:
            return True
        variances = np.zeros(len(self.columns))
        return plan_block(self.hessian.costs, variances, self.active, self.allowance).whole

    def solve(self, gaps: Sequence[Gap], max_iter: int) -> tuple[list[Lane], np.ndarray]:
        """Return the lanes, and a stack of the loss's gradients there in all columns."""
        self.objective.restrict(self.columns)
        lanes = moving = self._start(gaps)
        while moving:
            has_margins = len(moving) == len(lanes)
            losses, products = self.objective.gradients_at(_side_by_side(moving))
            arrivals = zip(moving, losses, self._stacked(products).copy(), strict=True)
            moving = [lane for lane, loss, own in arrivals if lane.arrive(loss, own)]
            moving = [lane for lane in moving if lane.n_steps < min(MAX_STEPS, max_iter)]
            for lane in moving:
                lane.step()
        if not has_margins:
            self.objective.keep_margins(_side_by_side(lanes))
        products = self._prove(lanes)
        self.last = lanes[-1] if self.lasts and lanes[-1].gap.is_met(lanes[-1].value) else None
        return lanes, products

    def _start(self, gaps: Sequence[Gap]) -> list[Lane]:
        """Step from one point to each penalty. Each lasso starts from the one before."""
        if self.last:
            start, products, metric = self.last.point, self.last.products, self.last.metric
        else:
            self.objective.move_to((start := self.middle).ravel())
            products = self.objective.gradient().gradient.reshape(start.shape).copy()
            metric = Metric(self.hessian, self.active, self.allowance)
        lanes, guess = [], None
        for penalty, gap in zip(self.penalties, gaps, strict=True):
            metric = metric.under(penalty.restricted(self.columns, self.hessian.columns))
            lanes.append(lane := Lane(metric.penalty, gap, metric, start, products))
            lane.step(guess)
            guess, lane.last = lane.point - start, None  # That step is too long to mix.
        return lanes

    def _prove(self, lanes: list[Lane]) -> np.ndarray:
        """Raise each gap's bound as `certify` does, by one Newton step on the free columns."""
        tangents = [self._keep_tangent(index, lane) for index, lane in enumerate(lanes)]
        self.objective.restrict(None)
        products = self.objective.kept_products()

        # A column that no lane pulls away from 0 adds nothing to a bound.
        is_needed = self.penalties[-1].shrinkage.is_pulled(products, 1)
        is_needed[self.columns] = True
        columns = np.flatnonzero(is_needed)
        rows, inside = np.append(columns, -1), columns.searchsorted(self.columns)
        noise, point = np.zeros(len(columns)), np.zeros((len(rows), self.whole.n_outputs))
        noise[inside] = rounding_in_products(lanes[0].metric.moments, lanes[-1].loss)
        layout = self.whole.restricted(columns, self.whole.penalty).columns
        for index, own in enumerate(self._stacked(products[rows]).copy()):
            lane, (tangent, total_curvature) = lanes[index], tangents[index]
            penalty = self.penalties[index].restricted(columns, layout)
            point[np.append(inside, -1)] = lane.point
            if balances(own, penalty, total_curvature, lane.loss + tangent.divergence):
                entropy = lane.loss - tangent.along_margins - tangent.divergence
                lane.gap.raise_to(penalty.dual_bound(entropy, own, point, noise).bound)
        return self._stacked(products)

    def _keep_tangent(self, index: int, lane: Lane) -> tuple[Tangent, float]:
        """Move the lane's residuals along their tangent. Return that, and the rows' curvature."""
        self.objective.move_to_kept(index)
        free = lane.penalty.free_columns(lane.point)
        block = self.newton
        if not (block and self.whole.is_constant and np.array_equal(block.rows[:-1], free)):
            moments = self.hessian.moments() if len(free) else None
            block = self.newton = self.hessian.newton(free, moments)
        slopes = (lane.products + lane.penalty.gradient(lane.point))[block.rows]
        tangent = self.objective.keep_tangent(index, free, block.solve(-slopes))
        return tangent, block.totals.max()

    def _stacked(self, vectors: np.ndarray) -> np.ndarray:
        """Undo `_side_by_side`, as a view."""
        return vectors.reshape(len(vectors), -1, self.whole.n_outputs).swapaxes(0, 1)


def _lasts(whole: Hessian) -> bool:
    """Whether the Hessian of all columns is cheap, and the same at every point and every C."""
    if not whole.is_constant or whole.penalty.has_ridge or whole.penalty.intercept_curvature:
        return False
    costs = whole.costs
    cost = costs.coupled(costs.n_columns, costs.per_row, costs.n_rows)
    return cost <= EXACT_HESSIAN_ITERATIONS * costs.iteration


def _side_by_side(lanes: list[Lane]) -> np.ndarray:
    return np.hstack([lane.point for lane in lanes])
