"""One worker's rows of a linear model, under any loss. The penalty is the solver's."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._data.dense import DenseMatrix
from .._data.sparse import SparseMatrix
from .._kernels.linear import heavy_rows
from .._kernels.loss.row_losses import Loss, RowLosses
from .._runtime.columns import HeldCounts
from .._runtime.memory import require_memory
from .._runtime.threads import thread_count
from .._runtime.work import LOSS_WORK
from .protocols import Curvature, DualPoint, Gradient, Gradients, LinearLoss, Tangent

# No route keeps fewer float64 values than this for each output and row.
ARRAYS_OF_ROWS = 6
# Enough for BLAS to reach its rate, and few enough for their values to take little memory.
PIVOTS_PER_PASS = 32
NO_SUBSET = None, None


def _as_lines(stack: np.ndarray) -> np.ndarray:
    """Return a view in which the outputs of several points count as those of one."""
    return stack.reshape(len(stack) * stack.shape[1], stack.shape[2])


class LinearObjective(LinearLoss):
    """The `LinearLoss` of some blocks of rows.

    The margins of the point and of each direction are kept, so that an iteration passes over X
    only in `gradient` and `add_direction`.

    `offsets`, of shape (n_rows, n_outputs), are a fixed part of the point's margins.
    """

    def __init__(
        self,
        blocks: Sequence[Any],
        loss: Loss,
        targets: np.ndarray,
        weights: np.ndarray,
        n_jobs: int | None,
        offsets: np.ndarray | None = None,
    ) -> None:
        n_columns, n_stored = blocks[0].shape[1], sum(X.size for X in blocks)
        n_outputs = loss.n_outputs
        require_memory(
            8 * n_outputs * (ARRAYS_OF_ROWS * len(targets) + n_columns),
            f"{len(targets):,} rows, {n_columns:,} columns and {max(n_outputs, 2):,} classes",
        )
        self.n_threads = thread_count(n_jobs, n_outputs * (n_stored + LOSS_WORK * len(targets)))
        kind = SparseMatrix if sp.issparse(blocks[0]) else DenseMatrix
        self.whole = kind(blocks, self.n_threads)
        self.matrix: Any = self.whole
        self.single: DenseMatrix | None = None
        self.subset: tuple[Any, Any] = NO_SUBSET
        self.row_space: Any = None  # kept for the next C, and the next targets
        self.rows = RowLosses(loss, targets, weights, self.n_threads)
        self.n_outputs = n_outputs
        self.offsets = None if offsets is None else np.ascontiguousarray(offsets)
        self.directions = np.empty((0, n_outputs, len(targets)))
        self.sums = self.shifts = self.kept_sums = np.empty(0)
        self.kept: np.ndarray = np.empty(0)
        self.room = np.empty((2, 0))  # for several points' margins and residuals

    def retargeted(
        self, targets: np.ndarray, weights: np.ndarray, offsets: np.ndarray | None
    ) -> "LinearObjective":
        """Return the same loss of other targets. It takes over the matrix and the buffers."""
        other = copy(self)
        other.rows = RowLosses(self.rows.loss, targets, weights, self.n_threads)
        other.matrix, other.single, other.offsets = self.whole, None, offsets
        other.row_space = self.row_space and self.row_space.retargeted(other.rows)
        return other

    def margins_at(self, points: np.ndarray, features: np.ndarray | None) -> np.ndarray:
        """Return a stack of the margins at points that are side by side.

        The points have rows for some of X's own columns, or for all. The next call must move.
        """
        kept = self.whole.kept
        if features is None and kept is not None:
            points = points[np.append(kept, -1)]
        elif features is not None and features is not kept:
            self.restrict(features if kept is None else kept.searchsorted(features))
        self.keep_margins(points)
        self.restrict(None)
        if self.offsets is not None:
            self.kept += self.offsets.T
        return self.kept

    def move_to(self, point: np.ndarray) -> float:
        point, self.single = point.reshape(-1, self.n_outputs), None
        self.matrix.product(point, self.rows.margins)
        return self._arrive()

    def move_to_intercepts(self, intercepts: np.ndarray) -> None:
        self.rows.margins[:], self.single = intercepts[:, np.newaxis], None
        self._arrive()

    def loss_at_intercepts(self, intercepts: np.ndarray) -> float:
        self.move_to_intercepts(intercepts)
        return self.value

    def _add_offsets(self) -> None:
        if self.offsets is not None:
            self.rows.margins[:] += self.offsets.T

    def _arrive(self) -> float:
        self._add_offsets()
        self.value = self.rows.update()
        return self.value

    def gradient(self) -> Gradient:
        if len(self.sums) != self.matrix.n_columns + 1:
            self.sums = np.empty((self.matrix.n_columns + 1, self.n_outputs))
        (self.single or self.matrix).transposed_product(self.rows.residuals, self.sums)
        return Gradient(self.value, self.sums.ravel())

    def reserve_directions(self, n_slots: int) -> None:
        require_memory(n_slots * self.rows.margins.nbytes, f"the margins of {n_slots} directions")
        self.directions = np.empty((n_slots, *self.rows.margins.shape))

    def add_direction(self, slot: int, direction: np.ndarray) -> None:
        weights = direction.reshape(-1, self.n_outputs)
        (self.single or self.matrix).product(weights, self.directions[slot])

    def allow_float32(self, allowed: bool) -> None:
        usable = allowed and isinstance(self.matrix, DenseMatrix)
        self.single = self.matrix.in_float32() if usable else None

    def curvature(self, slots: np.ndarray) -> Curvature:
        answer = self.rows.curvature(self.directions, slots)
        return Curvature(answer[:-1], answer[-1])

    def change(self, slots: np.ndarray, step: np.ndarray) -> float:
        return self.rows.change(self.directions, slots, step)

    def advance(self, slots: np.ndarray, step: np.ndarray, into: int) -> None:
        self.value = self.rows.advance(self.directions, slots, step, into)

    def largest_value(self) -> float:
        arrays = self.whole.stored_values()
        return float(max(max(each.max(initial=0), -each.min(initial=0)) for each in arrays))

    def held_counts(self) -> HeldCounts:
        return self.whole.held_counts

    def keep_columns(self, columns: np.ndarray | None) -> None:
        self.matrix.keep_columns(columns)

    def restrict(self, columns: np.ndarray | None) -> None:
        if columns is not None and not np.array_equal(columns, self.subset[0]):
            self.matrix, self.subset = self.whole, NO_SUBSET  # There is one copy at a time.
            self.subset = columns.copy(), self.whole.subset(columns)
        self.matrix = self.whole if columns is None else self.subset[1]

    def column_moments(self, columns: np.ndarray, origin: np.ndarray) -> np.ndarray:
        everywhere = np.zeros(self.matrix.n_columns)
        everywhere[columns] = origin
        if self.n_outputs > 1 and self._rows_are_alike():
            # Each class's curvatures are p (1 - p) times the rows' weights, so one sum serves all.
            curvatures, weights = self.rows.second_derivatives(), self.rows.weights
            heaviest = weights.argmax()
            factors = curvatures[:, heaviest] / weights[heaviest]
            return self.matrix.moments(weights[np.newaxis], everywhere) * factors
        return (self.single or self.matrix).moments(self.rows.second_derivatives(), everywhere)

    def _rows_are_alike(self) -> bool:
        """Whether some rows have weight and all have the same margins, as at a cold start."""
        margins = self.rows.margins
        return bool(self.rows.weights.any()) and all((own == own[0]).all() for own in margins)

    def column_products(
        self, least: np.ndarray, columns: np.ndarray, origin: np.ndarray
    ) -> np.ndarray:
        matrix = self.single or self.matrix
        return matrix.gram(self.rows.second_derivatives(), least, columns, origin)

    def pair_products(
        self, least: np.ndarray, columns: np.ndarray, origin: np.ndarray
    ) -> np.ndarray:
        if self.n_outputs == 1:
            return self.column_products(least, columns, origin)
        p, weights = self.rows.cache[: self.n_outputs], self.rows.weights  # softmax's probabilities
        if not len(columns):
            scaled = np.sqrt(weights) * p
            return (scaled @ scaled.T)[np.triu_indices(len(p), 1)].reshape(-1, 1, 1)
        rivals = (
            (weights * p[k] * p[k + 1 :], np.minimum(least[k], least[k + 1 :]))
            for k in range(self.n_outputs - 1)
        )
        return np.concatenate([self.matrix.gram(d, low, columns, origin) for d, low in rivals])

    def cross_products(self, pivots: np.ndarray, means: np.ndarray) -> np.ndarray:
        out = np.empty((self.n_outputs, self.matrix.n_columns + 1, len(pivots)))
        curvatures = self.rows.second_derivatives()
        for part in np.array_split(np.arange(len(pivots)), -(-len(pivots) // PIVOTS_PER_PASS)):
            values, sums = self.matrix.columns(pivots[part]), np.empty((out.shape[1], len(part)))
            for output, curvature in enumerate(curvatures):
                centred = values - means[part, output, np.newaxis]
                self.matrix.transposed_product(np.multiply(centred, curvature, out=centred), sums)
                out[output][:, part] = sums
        return out

    def heavy_rows(self, count: int, means: np.ndarray) -> np.ndarray:
        block = int(np.argmax([rows.stop - rows.start for rows in self.matrix.slices]))
        X, rows = self.matrix.full_block(block), self.matrix.slices[block]
        curvatures = np.ascontiguousarray(self.rows.second_derivatives()[:, rows])
        return heavy_rows.gather(X, curvatures, means, min(count, len(X)), self.n_threads)

    def dual_point(self, columns: np.ndarray, step: np.ndarray, refine: bool) -> DualPoint:
        residuals = np.empty_like(self.rows.margins)
        tangent = self._tangent(columns, step, refine, residuals)
        sums = np.empty((self.matrix.n_columns + 1, self.n_outputs))
        return DualPoint(*tangent, self._balanced_products(residuals, sums))

    def gradients_at(self, points: np.ndarray) -> Gradients:
        self.keep_margins(points)
        margins = (own if self.offsets is None else own + self.offsets.T for own in self.kept)
        residuals, gradients = self.room[1, : len(self.kept)], np.empty_like(points)
        losses = np.array(list(map(self.rows.update_elsewhere, margins, residuals)))
        self.matrix.transposed_product(_as_lines(residuals), gradients)
        return Gradients(losses, gradients)

    def keep_margins(self, points: np.ndarray) -> None:
        n_points = points.shape[1] // self.n_outputs
        if self.room.shape[1] < n_points:
            require_memory(2 * n_points * self.rows.margins.nbytes, f"{n_points} points' margins")
            self.room = np.empty((2, n_points, *self.rows.margins.shape))
        self.kept = self.room[0, :n_points]
        self.matrix.product(points, _as_lines(self.kept))

    def move_to_kept(self, index: int) -> None:
        self.rows.margins[:], self.single = self.kept[index], None
        self._arrive()

    def keep_tangent(self, index: int, columns: np.ndarray, step: np.ndarray) -> Tangent:
        return self._tangent(columns, step, False, self.kept[index])

    def kept_products(self) -> np.ndarray:
        residuals = _as_lines(self.kept)
        if self.kept_sums.shape != (shape := (self.matrix.n_columns + 1, len(residuals))):
            self.kept_sums = np.empty(shape)
        return self._balanced_products(residuals, self.kept_sums)

    def _tangent(
        self, columns: np.ndarray, step: np.ndarray, refine: bool, residuals: np.ndarray
    ) -> Tangent:
        shifts = np.empty_like(self.rows.margins)
        if len(columns):
            direction = np.zeros((self.matrix.n_columns + 1, self.n_outputs))
            direction[np.append(columns, -1)] = step
            self.matrix.product(direction, shifts)
        else:
            shifts[:] = step[-1, :, np.newaxis]
        self.shifts = np.add(shifts, self.shifts, out=shifts) if refine else shifts
        divergence = self.rows.tangent_residuals(shifts, residuals)
        margins = self.rows.margins if self.offsets is None else self.rows.margins - self.offsets.T
        return Tangent(divergence, float(np.vdot(residuals, margins)))

    def _balanced_products(self, residuals: np.ndarray, sums: np.ndarray) -> np.ndarray:
        self.matrix.transposed_product(residuals, sums)
        sums[-1] = residuals.sum(axis=1)  # Pairwise, as the balance of the classes must be exact.
        return sums

    def receding_curvature(self, before: np.ndarray, after: np.ndarray, factor: float) -> float:
        self.move_to(before)
        earlier = self.rows.second_derivatives()
        self.move_to(after)
        later = self.rows.second_derivatives()
        # A row with no curvature at all has reached its loss's minimum, and goes no further.
        return float(earlier.sum(where=(later > 0) & (factor * later < earlier)))
