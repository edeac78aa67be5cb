"""The dual of the two-class logistic objective, on sparse rows that one process holds."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .._kernels import dual
from .._kernels.vectors import squared_norm
from .logistic import LogisticObjective
from .matrices import SparseMatrix, aligned_zeros

# Stored values in one kernel call, so that Ctrl-C is answered soon.
VALUES_PER_CALL = 2e7
TINY = 1e-300


class Totals(NamedTuple):
    """Sums over the rows, weighted by their costs. See `_kernels.dual.totals`."""

    entropy: float = 0
    lagrangian: float = 0
    positive: float = 0
    negative: float = 0
    curvature: float = 0
    stiffness: float = 0

    @property
    def mean_stiffness(self) -> float:
        return self.stiffness / max(self.curvature, TINY)


class LogisticDual:
    """Each row's share, for C * loss + ||w||^2 / 2. Primal values come divided by C."""

    def __init__(
        self, objective: LogisticObjective, matrix: SparseMatrix, C: float, fit_intercept: bool
    ) -> None:
        self.objective, self.matrix, self.n_threads = objective, matrix, objective.n_threads
        self.C, self.fit_intercept = C, fit_intercept
        loss = objective.loss
        self.records = aligned_zeros((len(loss.labels), 8)).view(dual.RECORD)[:, 0]
        dual.describe(matrix.rows, loss.labels, loss.weights, C, self.records, self.n_threads)
        self.order = np.flatnonzero(loss.weights).astype(np.uint32)
        self.totals, self.n_epochs, self.passes = Totals(), 0, 0

        total = float(loss.weights.sum())
        self.mean_cost = C * total / len(self.order)
        self.mean_norm = float(loss.weights @ self.records["norm"].astype(float)) / total
        # Shares of 1/2 would give a quarter, but most rows are soon surer of their class.
        self.first_stiffness = self.mean_cost * self.mean_norm / 16

    def start_from(self, point: np.ndarray) -> np.ndarray:
        """Take the shares that suit the objective's current `point`; return their own weights."""
        shares, costs = self.objective.loss.probabilities[0], self.records["cost"]
        own = self._own_weights(costs * shares)
        # After a change of C the shares give a multiple of the point, and so are scaled back.
        scale = np.clip(own[:-1] @ point[:-1] / max(own[:-1] @ own[:-1], TINY), 1e-6, 1)
        shares = np.clip(scale * shares, 1e-100, 1 - 1e-12)
        self.records["logit"] = logits = np.log1p(-shares) - np.log(shares)
        self.records["share"] = shares = expit(-logits)
        self.totals = Totals(*dual.totals(self.records, self.n_threads))
        return self._own_weights(costs * shares)

    def epoch(self, weights: np.ndarray, pull: float, intercept_pull: float) -> None:
        """Visit every row once, in a new order that depends on the epoch's number alone."""
        self.n_epochs, self.passes = self.n_epochs + 1, self.passes + 2
        dual.shuffle(self.order, self.n_epochs)
        height = int(VALUES_PER_CALL * len(self.records) / (self.matrix.n_stored + 1)) + 1
        for start in range(0, len(self.order), height):
            part = self.order[start : start + height]
            dual.visit(self.matrix.rows, self.records, part, pull, intercept_pull, weights)
        self.totals = Totals(*dual.totals(self.records, self.n_threads))

    def primal_value(self, point: np.ndarray) -> float:
        self.passes += 1
        return self.objective.move_to(point) + self._squared_norm(point) / (2 * self.C)

    def floor(self, own_squared_norm: float) -> float:
        """Return the dual's value, which no primal value is below, from its own weights' norm."""
        if not self.fit_intercept:
            return (self.totals.entropy - own_squared_norm / 2) / self.C
        # With an intercept it is a bound only if the classes' shares balance.
        sums = np.array([self.totals.negative, self.totals.positive]) + TINY
        scales = sums.min() / sums
        factors = np.empty(len(self.records))
        entropy = dual.scaled_shares(self.records, scales[0], scales[1], factors, self.n_threads)
        return (entropy - self._squared_norm(self._own_weights(factors)) / 2) / self.C

    def _own_weights(self, factors: np.ndarray) -> np.ndarray:
        self.passes += 1
        own = np.empty((self.matrix.n_columns + 1, 1))
        self.matrix.transposed_product(factors[np.newaxis], own)
        return own[:, 0]

    def _squared_norm(self, point: np.ndarray) -> float:
        return squared_norm(point[:-1], self.n_threads)
