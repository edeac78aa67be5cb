"""An approximate inverse of the logistic Hessian, for `directions="auto"`.

For each output it is the Hessian of the centred columns: whole for a block of the densest ones,
which on narrow data is all of them, and the diagonal for the rest. X itself is never centred.
With several classes, as many columns as fit also get the terms that couple the classes.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from .._engines.interface import Engine
from .._kernels import preconditioning
from .block_costs import BlockCosts, largest
from .column_moments import ColumnMoments, measure_columns
from .coupled import CoupledBlock

# On wide data most directions have the penalty's curvature alone. Scaling by the whole diagonal
# would scatter that cluster, so the loss's curvature counts for this share only.
WIDE_DAMPING = 0.03
# That cluster is small where the columns are rare and the rows outnumber them.
TALL_DAMPING, TALL_ROWS_PER_COLUMN, RARE_COLUMN = 0.3, 4, 0.01
# The least share of a column's curvature that is taken to be its own.
COLLINEAR = 1e-10
# The Newton decrement is the gap, but for a Hessian that is sampled and a few steps old.
DECREMENT_MARGIN = 4
# A column with this many times the median curvature may owe it to one outlying row.
OUTLYING = 1e4
# So may one whose variance is this much smaller with the rows weighed by their curvature. The
# Hessian is then too rough for one step to show arrival, and its promises count this many times.
COLLAPSED, DISTRUST = 1e4, 1e6
# A few stiff rows can hold f on a plateau, hundreds of times the forecast above f*. So the forecast
# is multiplied by the mean C * weight * ||x||^2 over this, up to a limit.
SOFT_ROW, MAX_CAUTION = 50, 1e3
# A bound within this factor of the gap takes few enough iterations to wait for.
BOUND_WITHIN_REACH = 1e4


class Plan(NamedTuple):
    """What a refresh can afford."""

    all_coupled: bool  # one block for all columns and classes
    class_blocks: bool  # a block for each output
    newton: bool  # either is the exact Hessian
    postponed: bool  # a later refresh will afford more
    damping: float


class Preconditioner:
    """`counts` is how many rows store each column, and ends with the number of rows.

    If `cold`, the first refresh finds the workers at a model that ignores X.
    """

    stretches = True
    # What each refresh sets.
    moments: ColumnMoments
    plan: Plan
    coupled: CoupledBlock | None
    factors: np.ndarray  # of each output's block
    scales: np.ndarray

    def __init__(
        self,
        engine: Engine,
        counts: np.ndarray,
        total_weight: float,
        n_outputs: int,
        ridge: float,
        fit_intercept: bool,
        n_threads: int,
        cold: bool = False,
    ) -> None:
        self.engine, self.n_outputs, self.ridge = engine, n_outputs, ridge
        self.fit_intercept, self.n_threads = fit_intercept, n_threads
        self.n_rows, counts = counts[-1], counts[:-1]
        self.full = np.flatnonzero(counts == self.n_rows) if fit_intercept else np.empty(0, int)
        self.costs = BlockCosts(counts, self.n_rows, n_outputs)
        self.passes, self.next_refresh, self.thrifty = 0, 0, True
        self.mean_weight, self.cold = total_weight / self.n_rows, cold
        self.distrust = self.caution = 1.0

    def propose(self, iteration: int, gradient: np.ndarray, out: np.ndarray) -> float:
        """Write the preconditioned gradient. Return an estimate of f - f* for `doubt` to vet."""
        if refreshed := iteration >= self.next_refresh:
            self._refresh(iteration)
        bound = self._apply(gradient, out)
        if refreshed or not self.plan.newton:  # Only a step shows whether a new Hessian holds.
            return bound
        return min(bound, DECREMENT_MARGIN * self.promise(gradient, out))

    def doubt(self, iteration: int, gradient: np.ndarray) -> float:
        """Return the fall that the preconditioner promises, or infinity if its curvature is gone.

        An outlying row that is sure of its class has almost no loss, but can hold most of a
        direction's curvature. Steps then crawl down its tail, however much is left to gain beyond.
        """
        faded = self.engine.sum("faded_squares", self.moments.origin)
        self.passes += bool(faded[-1].any())
        # Among collinear columns a direction's curvature is far below the diagonal. Newton's
        # method converges so fast that it can afford to assume the worst.
        least = self.ridge + self.moments.variances[:-1] * (COLLINEAR if self.plan.newton else 1)
        if (2 * faded[:-1] > least).any() or (2 * faded[-1] > self.moments.totals).any():
            self.next_refresh = 0
            return np.inf
        bound = self._apply(gradient, direction := np.empty_like(gradient))
        promised = min(bound, self.promise(gradient, direction))
        if not self.plan.postponed:
            return promised
        # What a postponed block would show is hidden, so only the bound counts.
        if not bound <= BOUND_WITHIN_REACH * promised / self.distrust:
            self.forget()
        return bound

    def forget(self) -> None:
        """The cheap way has failed: the next refresh, which comes at once, spares no cost."""
        self.next_refresh, self.thrifty = 0, False

    def promise(self, gradient: np.ndarray, direction: np.ndarray) -> float:
        """Return the most that a step along a preconditioned gradient is taken to gain."""
        # Rounding can make it negative, which is no sign of arrival.
        return self.distrust * abs(float(gradient @ direction)) / 2

    def _apply(self, gradient: np.ndarray, out: np.ndarray) -> float:
        """Return the bound of strong convexity. With an intercept it holds near the optimum."""
        gradient, out = (
            gradient.reshape(self.moments.means.shape),
            out.reshape(self.moments.means.shape),
        )
        solved = None
        if self.plan.class_blocks:
            solved = preconditioning.solve_blocks(
                self.factors,
                self.scales,
                self.costs.columns,
                gradient,
                self.moments.means,
                self.n_threads,
            )
        diagonal = self.moments.means, self.moments.variances, self.ridge / self.plan.damping
        squared_norm = preconditioning.precondition(
            gradient, *diagonal, self.costs.columns, solved, out, self.n_threads
        )
        if self.plan.all_coupled:
            out[:] = 0
        if self.coupled:
            self.coupled.add_solution(gradient, out)
        if not self.ridge:
            return np.inf
        return (squared_norm / self.ridge + gradient[-1] ** 2 @ self.moments.intercept_ease) / 2

    def _refresh(self, iteration: int) -> None:
        # The Hessian settles as the steps shrink, so each refresh lasts longer than the last. A
        # partial one is rough anyway, and its refresh costs workers as much as three gradients.
        growth = 2 if self.costs.narrow else 3
        self.next_refresh, self.passes = max(2, growth * iteration), self.passes + 3
        guess = self.moments.origin if hasattr(self, "moments") else None
        ask = partial(self.engine.sum, "column_moments")
        self.moments = measure_columns(ask, self.full, guess, self.fit_intercept, self.n_threads)
        self.plan = self._choose_blocks(iteration)
        spreads = self.moments.variances[:-1].sum(axis=0) / self.moments.totals
        stiffness = self.mean_weight * spreads.max() / self.ridge if self.ridge else np.inf
        self.caution = max(self.caution, min(stiffness / SOFT_ROW, MAX_CAUTION))
        if self.costs.narrow:
            expected = self._plain_variances * self.moments.totals
            if (expected > COLLAPSED * (self.moments.variances[:-1] + self.ridge)).any():
                self.distrust = DISTRUST
        self.coupled = self._coupled_block(iteration) if self.costs.max_coupled else None
        if not self.plan.class_blocks:
            return
        columns, origin = self.costs.columns, self.moments.origin[self.costs.columns]
        least = self._least_weights(iteration, columns)
        self.factors = self.engine.sum("column_products", least, columns, origin)
        self.scales = preconditioning.factor_blocks(
            self.factors,
            np.subtract(self.moments.means[columns].T, origin, order="C"),
            np.ascontiguousarray(self.moments.variances[columns].T),
            self.ridge / self.plan.damping,
            self.n_threads,
        )

    @cached_property
    def _plain_variances(self) -> np.ndarray:
        """The columns' variances under the rows' own weights."""
        moments = self.moments
        if not self.cold:
            self.passes += 1
            ask = partial(self.engine.sum, "plain_moments")
            moments = measure_columns(ask, self.full, moments.origin, self.fit_intercept, 1)
        return moments.variances[:-1] / moments.totals

    def _choose_blocks(self, iteration: int) -> Plan:
        costs, lavish = self.costs, not self.thrifty
        can_couple = len(costs.counts) <= costs.max_coupled
        all_coupled = can_couple and (lavish or costs.affords(iteration, True))
        class_blocks = not all_coupled and (lavish or costs.affords(iteration, False))
        whole = all_coupled or (costs.narrow and class_blocks)
        return Plan(
            all_coupled,
            class_blocks,
            newton=all_coupled or (whole and self.n_outputs == 1),
            postponed=not all_coupled if can_couple else costs.narrow and not whole,
            damping=1.0 if whole or not self.ridge else _damping(costs.counts, self.n_rows),
        )

    def _coupled_block(self, iteration: int) -> CoupledBlock | None:
        columns = self.costs.columns
        if not self.plan.all_coupled:
            peaks = self.moments.variances[:-1].max(axis=1)
            outlying = np.count_nonzero(peaks > OUTLYING * (np.median(peaks) + self.ridge))
            if not outlying:
                return None
            columns = largest(peaks, min(int(outlying), self.costs.max_coupled))
        origin, least = self.moments.origin[columns], self._least_weights(iteration, columns)
        offsets = self.moments.means[columns] - origin[:, np.newaxis]
        squares = self.moments.variances[columns] + self.moments.totals * offsets**2
        settings = self.ridge / self.plan.damping, self.fit_intercept
        return CoupledBlock(self.engine, columns, origin, squares, least, *settings)

    def _least_weights(self, iteration: int, columns: np.ndarray) -> np.ndarray:
        """Return the curvature below which a block samples the rows, for each output."""
        size = self.costs.sample_size(iteration, columns)
        return self.moments.totals * (size < self.n_rows) / size


def _damping(counts: np.ndarray, n_rows: float) -> float:
    tall = n_rows >= TALL_ROWS_PER_COLUMN * len(counts) and counts.mean() <= RARE_COLUMN * n_rows
    return TALL_DAMPING if tall else WIDE_DAMPING
