"""Every rule for ending a fit."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._runtime.columns import Columns
from .commdir.hessian.blocks import Hessian
from .commdir.hessian.budget import Budget
from .commdir.hessian.certificate import ROUNDING, certify
from .commdir.hessian.preconditioner import Preconditioner
from .commdir.solver import Iterate
from .commdir.subspace import Subspace
from .proximal import certificate as proximal
from .proximal.metric import Metric
from .proximal.working_set import WorkingSet
from .sdca.solver import TREND, Catalyst

# Coefficients have settled once Newton's step changes none by more than this many `tol` of itself,
# or of this many standard errors if that is more.
SETTLED, LEAST_Z = 20, 0.01
# The stochastic methods need some tens of epochs, unless no number will do. L-CommDir takes over
# from ASVRG after this many, and from the dual stage once its gap has not halved in as many.
PATIENCE = 50
# A network's progress is measured against the loss, or this fraction of a constant's
# once it is below that.
# Otherwise separable data would train on long after the predictions have settled.
BASELINE_FRACTION = 0.1


@dataclass
class Gap:
    """The gap f - f*, by the best lower bound on f* so far. It is in `unit`, or relative to f."""

    tol: float
    unit: float | None = None
    bound: float = 0.0
    unbounded: bool = False  # some rows, or all, can be made ever surer of their class

    def at(self, value: float) -> float:
        return max(value - self.bound, 0) / (self.unit or value) if value else 0.0

    def allowed(self, value: float) -> float:
        """Return the f - f* that `tol` allows."""
        return self.tol * (self.unit or value)

    def is_met(self, value: float) -> bool:
        return self.at(value) <= self.tol

    def raise_to(self, bound: float) -> None:
        self.bound = max(self.bound, bound)


@dataclass
class DualityGap:
    """Watches L-CommDir's iterates. `newton` need not be what gives the solver its directions."""

    gap: Gap
    space: Subspace
    newton: Preconditioner
    settles: bool  # whether a fit that takes Newton's steps goes on until its coefficients settle
    next_attempt: float = 0
    suspects: np.ndarray | float = 0.0  # each column's squared residual in the last failed attempt

    @property
    def budget(self) -> Budget:
        return self.newton.budget

    @property
    def columns(self) -> Columns:
        return self.newton.columns

    def converged(self, iterate: Iterate) -> bool:
        self.budget.record(iterate)
        if iterate.stalled:
            self.conclude(iterate)
            return self.gap.is_met(iterate.value)
        return self._has_arrived(iterate)

    def _newton_step(self, iterate: Iterate) -> np.ndarray:
        self.newton.propose(iterate, step := np.empty_like(iterate.gradient))
        return step

    def _is_small(self, step: np.ndarray, fraction: float, least_z: float) -> bool:
        diagonal = self.newton.moments.variances.copy()
        diagonal[:-1] += self.newton.hessian.penalty.ridges
        diagonal[-1] += self.budget.ridge
        errors = diagonal.ravel() ** -0.5
        sizes = np.maximum(abs(self.space.point), least_z * errors)
        return self.columns.all((abs(step) <= fraction * sizes).all())

    def conclude(self, iterate: Iterate) -> None:
        if not self.gap.is_met(iterate.value):
            self._attempt(iterate, self._columns_to_solve(iterate), measure=True)

    def _has_arrived(self, iterate: Iterate) -> bool:
        if not self.gap.is_met(iterate.value) and self.budget.spent >= self.next_attempt:
            small = self._by_gradient(iterate) <= self.gap.allowed(iterate.value)
            if small and self.columns.all(not np.any(self.suspects)):
                self._attempt(iterate, np.empty(0, np.int64), measure=False)
            elif small or self.budget.expected * max(self.gap.tol / 1e-4, 1) <= 1:
                # From any further out, Newton's step takes some q past 0 or 1 and proves nothing.
                columns = self._columns_to_solve(iterate)
                if small or len(columns):
                    self._attempt(iterate, columns, measure=True)
        if not self.gap.is_met(iterate.value):
            return False
        if self.settles and self.newton.whole:
            return self._is_small(self._newton_step(iterate), SETTLED * self.gap.tol, LEAST_Z)
        return True

    def _by_gradient(self, iterate: Iterate) -> float:
        """Return the gap that the gradient's norm would prove."""
        penalty = self.newton.hessian.penalty
        if penalty.factors is None:
            return iterate.gradient_norm**2 / (2 * penalty.ridge)
        gradient = iterate.gradient.reshape(-1, self.newton.hessian.n_outputs)[:-1]
        return self.columns.sum((gradient**2 / penalty.ridges).sum()) / 2

    def _columns_to_solve(self, iterate: Iterate) -> np.ndarray:
        """Return all columns, or else those whose gradient is in the way, if affordable."""
        costs, available = self.newton.costs, self.budget.available()
        if self._cost(costs.n_columns, costs.per_row) <= available:
            return self.newton.hessian.every_column
        gradient = iterate.gradient.reshape(-1, costs.n_outputs)[:-1]
        squares = np.einsum("jk,jk->j", gradient, gradient)
        target = 2 * self.budget.ridge * self.gap.allowed(iterate.value)
        suspects, factors = self.suspects, self.newton.hessian.penalty.factors
        if factors is not None:
            squares, suspects = squares / factors[:, 0], suspects / factors[:, 0]
        blocking = np.maximum(squares, suspects) > target / 10
        counts = self.newton.hessian.counts[blocking]
        size, stored, rest = self.columns.sum(
            (len(counts), counts.sum(), squares.sum(where=~blocking))
        )
        if rest <= target and self._cost(size, stored / costs.n_rows) <= available:
            return self.columns.where(blocking)
        return np.empty(0, np.int64)

    def _cost(self, size: float, stored: float) -> float:
        costs = self.newton.costs
        return costs.coupled(size, stored, costs.n_rows) / costs.iteration

    def _attempt(self, iterate: Iterate, columns: np.ndarray, measure: bool) -> None:
        hessian, target = self.newton.hessian, self.gap.allowed(iterate.value)
        moments = hessian.moments() if measure else None
        gradient = iterate.gradient.reshape(-1, hessian.n_outputs)
        slopes = self.columns.take(gradient, np.append(columns, -1))
        certificate = certify(
            hessian, self.space.point, iterate.value, columns, slopes, moments, target
        )
        self.gap.raise_to(certificate.bound)
        cost = self._cost(len(columns), hessian.costs.stored(columns))
        if moments and len(columns) == self.columns.size:
            self.newton.adopt(certificate.block, moments, cost)
        # Failed attempts cost no more than the iterations between them.
        self.suspects = np.einsum("jk,jk->j", certificate.residual, certificate.residual)
        self.next_attempt = self.budget.spent + certificate.rounds + cost


@dataclass
class DualStageGap:
    """The dual stage's estimates are from mid-epoch. A proof costs passes, and so is tried when it
    should succeed."""

    gap: Gap
    stage: Catalyst
    hessian: Hessian
    estimates: list[float] = field(default_factory=list)
    correction: float = 1.5  # the last proof's gap over its estimate, and at first the usual one

    def after(self, estimate: float, scale: float) -> tuple[float, float]:
        """Return the objective, or NaN if there was no need of it, and the relative gap."""
        expected = estimate * min(1, estimate / [estimate, *self.estimates][-1])
        expected /= self.gap.unit / self.hessian.ridge if self.gap.unit else scale
        self.estimates.append(estimate)
        if not self.correction * expected <= self.gap.tol:
            return np.nan, self.correction * expected
        value = self._attempt(self.gap.allowed(scale * self.hessian.ridge))
        self.correction = self.gap.at(value) / expected
        return value, self.gap.at(value)

    @property
    def stalled(self) -> bool:
        recent, earlier = self.estimates[-PATIENCE:], self.estimates[:-PATIENCE]
        return not min(recent) < min(earlier, default=np.inf) / 2 or np.isnan(recent[-1])

    def _attempt(self, target: float) -> float:
        hessian, stage, point = self.hessian, self.stage, self.stage.point.ravel()
        raw = np.append(stage.caps.raw[:-1], True)
        columns, slopes = stage.caps.rows[raw][:-1], hessian.ridge * stage.slopes[raw]
        value = stage.dual.move_objective() + (penalty := hessian.penalty.value(point))
        slopes[-1] = stage.dual.balance()
        moments = hessian.moments() if len(columns) else None
        self.gap.raise_to(certify(hessian, point, value, columns, slopes, moments, target).bound)
        hessian.passes += 1
        return hessian.objective.move_to(point) + penalty


@dataclass
class ProximalGap:
    """With an L1 term the duality gap goes with the gradient, and so with a reduction's root."""

    gap: Gap
    working: WorkingSet
    reduction: float = np.inf  # by the last step, over f
    estimate: float = np.inf  # of the gap within the working set
    stalls: int = 0  # rounds in a row that found no step
    ended: bool = False

    @property
    def is_due(self) -> bool:
        return not self.working.has_all or self.estimate <= self.gap.tol or self._is_settled

    @property
    def _is_settled(self) -> bool:
        return self.reduction <= self.gap.tol**2

    def ends_round(self, reduction: float, metric: Metric, fresh: bool) -> bool:
        steps = self.working.steps
        self.reduction = reduction / steps.value
        self.stalls = self.stalls + fresh if self.reduction <= ROUNDING**2 else 0
        products = steps.products[:-1] - metric.moments.means[:-1] * steps.products[-1]
        entropy = steps.loss - np.vdot(steps.products, steps.point)
        self.estimate = replace(
            self.gap, bound=steps.penalty.dual_bound(entropy, abs(products))
        ).at(steps.value)
        return not reduction or steps.blocked or self.estimate <= self.gap.tol / 2

    def attempt(self, metric: Metric) -> np.ndarray:
        """Try for a proof, and return all columns' gradient."""
        working, polish = self.working, self._is_settled and self.estimate > self.gap.tol
        bound, products = proximal.certify(working, metric, polish)
        self.gap.raise_to(bound)
        if self.gap.is_met(working.steps.value) or self.stalls:
            steps, products = working.steps, products.copy()
            steps.loss = working.objective.move_to(working.point.ravel())
            steps.value = steps.loss + working.penalty.value(working.point)
            self.ended = self.gap.is_met(steps.value) or self.stalls > 2
            if not self.ended:
                working.objective.restrict(working.columns)
                steps.evaluate()
        return products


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
