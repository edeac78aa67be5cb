"""When L-CommDir tries to prove its gap, and on which columns."""

from dataclasses import dataclass

import numpy as np

from ..commdir.solver import Iterate
from ..commdir.subspace import Subspace
from .certificate import certify, rounding_in_products
from .curvature.hessian import ColumnMoments
from .curvature.preconditioner import Preconditioner
from .gap import Gap

# Coefficients have settled once Newton's step changes none by more than this many `tol` of itself,
# or of this many standard errors if that is more.
SETTLED, LEAST_Z = 20, 0.01
# A column is in a proof's way if it adds this fraction of the allowed gap.
BLOCKING = 0.1
NO_COLUMNS = np.empty(0, np.int64)


@dataclass
class PrimalStopping:
    """Watches L-CommDir's iterates. `newton` need not be what gives the solver its directions."""

    gap: Gap
    space: Subspace
    newton: Preconditioner
    settles: bool  # whether a fit that takes Newton's steps goes on until its coefficients settle
    chooses_memory: bool  # whether the user has left that open
    next_attempt: float = 0  # in iterations
    suspects: np.ndarray | None = None  # each column's part of the gap in the last failed attempt

    def converged(self, iterate: Iterate) -> bool:
        budget = self.newton.budget
        budget.record(iterate)
        if iterate.stalled:
            self.conclude(iterate)
            return self.gap.is_met(iterate.value)
        if not self.gap.is_met(iterate.value) and budget.spent >= self.next_attempt:
            self._attempt_if_near(iterate)
        if not self.gap.is_met(iterate.value):
            return False
        if self.settles and budget.settles:
            return self._has_settled(iterate)
        return True

    def conclude(self, iterate: Iterate) -> None:
        """Set the best bound that can be had here, as the fit may be ending."""
        if not self.gap.is_met(iterate.value):
            self._attempt(iterate, self._columns_to_solve(iterate), measure=True)

    def _attempt_if_near(self, iterate: Iterate) -> None:
        penalty, columns = self.space.penalty, self.newton.columns
        if penalty.is_plain:
            by_gradient = iterate.gradient_norm**2 / (2 * penalty.l2)
        else:
            by_gradient = columns.sum(self._column_excess(iterate).sum())
        gradient_suffices = by_gradient <= self.gap.allowed(iterate.value)
        if self.newton.exact:
            self._attempt(iterate, self.newton.hessian.every_column, measure=True)
        elif gradient_suffices and columns.all(not np.any(self.suspects)):
            self._attempt(iterate, NO_COLUMNS, measure=False)
        elif gradient_suffices or self.newton.budget.arriving:
            solved = self._columns_to_solve(iterate)
            if gradient_suffices or len(solved):
                self._attempt(iterate, solved, measure=True)

    def _has_settled(self, iterate: Iterate) -> bool:
        newton, penalty = self.newton, self.space.penalty
        newton.propose(iterate, step := np.empty_like(iterate.gradient))
        curvatures = newton.moments.variances.copy()
        curvatures[:-1] += penalty.l2
        sizes = np.maximum(abs(self.space.point), LEAST_Z / np.sqrt(curvatures.ravel()))
        return newton.columns.all((abs(step) <= SETTLED * self.gap.tol * sizes).all())

    def _column_excess(self, iterate: Iterate) -> np.ndarray:
        penalty = self.space.penalty
        return penalty.column_excess(iterate.gradient.reshape(-1, penalty.n_outputs)[:-1])

    def _columns_to_solve(self, iterate: Iterate) -> np.ndarray:
        """Return all columns, or else those whose gradient is in the way, if affordable."""
        hessian, available = self.newton.hessian, self.newton.budget.available()
        if (
            self.newton.exact
            or self._cost(hessian.costs.n_columns, hessian.costs.per_row) <= available
        ):
            return hessian.every_column
        excess, allowed = self._column_excess(iterate), self.gap.allowed(iterate.value)
        blocking = excess > BLOCKING * allowed
        if self.suspects is not None:
            blocking |= self.suspects > BLOCKING * allowed
        counts = hessian.counts[blocking]
        own = len(counts), counts.sum(), excess.sum(where=~blocking)
        size, stored, rest = hessian.columns.sum(own)
        if rest <= allowed and self._cost(size, stored / hessian.n_rows) <= available:
            return hessian.columns.where(blocking)
        return NO_COLUMNS

    def _cost(self, size: float, stored: float) -> float:
        """Of an exact block, in iterations. That of the intercepts alone needs no pass over X."""
        if not size:
            return 0
        costs = self.newton.costs
        return costs.coupled(size, stored, costs.n_rows) / costs.iteration

    def _attempt(self, iterate: Iterate, columns: np.ndarray, measure: bool) -> None:
        hessian, penalty = self.newton.hessian, self.space.penalty
        moments: ColumnMoments | None
        if block := self.newton.exact:
            moments = self.newton.moments
        else:
            moments = hessian.moments() if measure else None
            block = hessian.newton(columns, moments)
        gradient = iterate.gradient.reshape(-1, hessian.n_outputs)
        certificate = certify(
            hessian,
            self.space.point,
            iterate.loss,
            block,
            slopes=hessian.columns.take(gradient, block.rows),
            noise=rounding_in_products(moments, iterate.loss) if moments else None,
            allowed=self.gap.allowed(iterate.value),
        )
        self.gap.raise_to(certificate.bound)
        cost = self._cost(len(columns), hessian.costs.stored(columns))
        if moments and len(columns) == hessian.columns.size:
            self.newton.adopt(block, moments, cost)
        self.suspects = penalty.column_excess(certificate.residual)
        # Failed attempts cost no more than the iterations between them.
        self.next_attempt = self.newton.budget.spent + certificate.rounds + cost
