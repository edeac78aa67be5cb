"""An approximate inverse of the logistic Hessian, for `directions="auto"`.

For each output it is the Hessian of the centred columns: whole for a block of the densest ones,
which on narrow data is all of them, and the diagonal for the rest. X itself is never centred.
With several classes, as many columns as fit also get the terms that couple the classes.
"""

import numpy as np

from .._engines.local import Engine
from .._kernels import preconditioning
from .coupled import CoupledBlock

# The largest block: its factorisation then costs a few passes over a large X.
MAX_BLOCK = 1024
MAX_BLOCK_ENTRIES = 2**24  # of all outputs together
# A block of only some columns has at most one entry for this many stored values.
VALUES_PER_BLOCK_ENTRY = 4
# On wide data most directions have the penalty's curvature alone. Scaling by the whole diagonal
# would scatter that cluster, so the loss's curvature counts for this share only.
WIDE_DAMPING = 0.03
# That cluster is small where the columns are rare and the rows outnumber them.
TALL_DAMPING, TALL_ROWS_PER_COLUMN, RARE_COLUMN = 0.3, 4, 0.01
# A sampled block sees at least this many rows for each of its columns.
ROWS_PER_BLOCK_COLUMN = 8
# A block may cost this many passes for each iteration so far.
PASSES_PER_BLOCK = 0.25
# Against one stored value of a pass: the cost of fetching one for a block, and how many products
# of two columns cost the same.
GATHER_COST = 3
DENSE_PAIRS_PER_VALUE, SPARSE_PAIRS_PER_VALUE = 10, 1
# The least share of a column's curvature that is taken to be its own.
COLLINEAR = 1e-10
# The Newton decrement is the gap, but for a Hessian that is sampled and a few steps old.
DECREMENT_MARGIN = 4
# A column with this many times the median curvature may owe it to one outlying row.
OUTLYING = 1e4


class Preconditioner:
    """`counts` is how many rows store each column, and ends with the number of rows."""

    def __init__(
        self,
        engine: Engine,
        counts: np.ndarray,
        n_outputs: int,
        ridge: float,
        fit_intercept: bool,
        n_threads: int,
    ) -> None:
        self.engine, self.n_outputs, self.ridge = engine, n_outputs, ridge
        self.fit_intercept, self.n_threads = fit_intercept, n_threads
        self.n_rows, counts = counts[-1], counts[:-1]
        # A column that every row stores can be measured from anywhere and X stays as sparse.
        self.full = np.flatnonzero(counts == self.n_rows) if fit_intercept else np.empty(0, int)
        self.columns, self.counts = _block_columns(counts, n_outputs), counts
        self.n_stored, narrow = counts.sum(), len(self.columns) == len(counts)
        self.damping = 1.0 if narrow or not ridge else _damping(counts, self.n_rows)
        self.max_coupled = MAX_BLOCK // n_outputs - 1 if n_outputs > 1 else 0
        self.all_coupled = len(counts) <= self.max_coupled
        self.newton = self.all_coupled or (narrow and n_outputs == 1)  # it is the whole Hessian
        self.passes, self.next_refresh = 0, 0

    def propose(self, iteration: int, gradient: np.ndarray, out: np.ndarray) -> float:
        """Write the preconditioned gradient. Return an estimate of f - f* for `doubt` to vet."""
        if refreshed := iteration >= self.next_refresh:
            self._refresh(iteration)
        bound = self._apply(gradient, out)
        if refreshed or not self.newton:  # Only a step shows whether a new Hessian holds.
            return bound
        return min(bound, DECREMENT_MARGIN * float(gradient @ out) / 2)

    def doubt(self, iteration: int, gradient: np.ndarray) -> float:
        """Return the fall that the preconditioner promises, or infinity if its curvature is gone.

        An outlying row that is sure of its class has almost no loss, but can hold most of a
        direction's curvature. Steps then crawl down its tail, however much is left to gain beyond.
        """
        faded = self.engine.sum("faded_squares", self.origin)
        self.passes += bool(faded[-1].any())
        # Among collinear columns a direction's curvature is far below the diagonal. Newton's
        # method converges so fast that it can afford to assume the worst.
        least = self.ridge + self.variances[:-1] * (COLLINEAR if self.newton else 1)
        if (2 * faded[:-1] > least).any() or (2 * faded[-1] > self.totals).any():
            self.forget()
            return np.inf
        bound = self._apply(gradient, direction := np.empty_like(gradient))
        return min(bound, float(gradient @ direction) / 2)

    def forget(self) -> None:
        self.next_refresh = 0

    def _apply(self, gradient: np.ndarray, out: np.ndarray) -> float:
        """Return the bound of strong convexity. With an intercept it holds near the optimum."""
        gradient, out = gradient.reshape(self.means.shape), out.reshape(self.means.shape)
        solved = None
        if not self.all_coupled:
            solved = preconditioning.solve_blocks(
                self.factors, self.scales, self.columns, gradient, self.means, self.n_threads
            )
        diagonal = self.means, self.variances, self.ridge / self.damping
        squared_norm = preconditioning.precondition(
            gradient, *diagonal, self.columns, solved, out, self.n_threads
        )
        if self.all_coupled:
            out[:] = 0
        if self.coupled:
            self.coupled.add_solution(gradient, out)
        if not self.ridge:
            return np.inf
        return (squared_norm / self.ridge + gradient[-1] ** 2 @ self.intercept_ease) / 2

    def _refresh(self, iteration: int) -> None:
        # The Hessian settles as the steps shrink, so each refresh lasts twice as long as the last.
        self.next_refresh, self.passes = max(2, 2 * iteration), self.passes + 3
        self._measure_columns()
        self.coupled = self._coupled_block(iteration) if self.max_coupled > 0 else None
        if self.all_coupled:
            return
        columns, origin = self.columns, self.origin[self.columns]
        least = self._least_weights(iteration, columns)
        self.factors = self.engine.sum("column_products", least, columns, origin)
        self.scales = preconditioning.factor_blocks(
            self.factors,
            np.subtract(self.means[columns].T, origin, order="C"),
            np.ascontiguousarray(self.variances[columns].T),
            self.ridge / self.damping,
            self.n_threads,
        )

    def _measure_columns(self) -> None:
        """Set the means and the diagonal, with each row weighed by its curvature."""
        self.means = self.engine.sum("column_sums")
        self.totals = totals = np.maximum(self.means[-1], 1e-200)
        self.intercept_ease = self.fit_intercept / totals
        self.means *= self.intercept_ease
        # The smallest of the classes' means is the least likely to be an outlier's doing.
        self.origin = origin = np.zeros(len(self.counts))
        origin[self.full] = self.means[self.full, np.abs(self.means[self.full]).argmin(axis=1)]
        self.variances = self.engine.sum("column_squares", origin)
        preconditioning.centre_squares(self.variances, self.means, origin, totals, self.n_threads)
        self.variances[-1] = totals * self.fit_intercept

    def _coupled_block(self, iteration: int) -> CoupledBlock | None:
        columns = self.columns
        if not self.all_coupled:
            largest = self.variances[:-1].max(axis=1)
            outlying = np.count_nonzero(largest > OUTLYING * (np.median(largest) + self.ridge))
            if not outlying:
                return None
            columns = _largest(largest, min(int(outlying), self.max_coupled))
        origin, least = self.origin[columns], self._least_weights(iteration, columns)
        offsets = self.means[columns] - origin[:, np.newaxis]
        squares = self.variances[columns] + self.totals * offsets**2
        settings = self.ridge / self.damping, self.fit_intercept
        return CoupledBlock(self.engine, columns, origin, squares, least, *settings)

    def _least_weights(self, iteration: int, columns: np.ndarray) -> np.ndarray:
        """Return the curvature below which a block samples the rows, for each output.

        A block's budget grows with the iterations so far, so a slow fit gets an exact one.
        """
        per_row = self.counts[columns].sum() / self.n_rows
        rate = DENSE_PAIRS_PER_VALUE if per_row == len(columns) else SPARSE_PAIRS_PER_VALUE
        row_cost = GATHER_COST * (per_row + 1) + per_row**2 / 2 / rate
        size = max(1, iteration) * PASSES_PER_BLOCK * self.n_stored / row_cost
        size = max(size, ROWS_PER_BLOCK_COLUMN * len(columns))
        return self.totals * (size < self.n_rows) / size


def _damping(counts: np.ndarray, n_rows: float) -> float:
    tall = n_rows >= TALL_ROWS_PER_COLUMN * len(counts) and counts.mean() <= RARE_COLUMN * n_rows
    return TALL_DAMPING if tall else WIDE_DAMPING


def _block_columns(counts: np.ndarray, n_outputs: int) -> np.ndarray:
    size = int(min(MAX_BLOCK, (MAX_BLOCK_ENTRIES / n_outputs) ** 0.5))
    if len(counts) <= size:
        return np.arange(len(counts), dtype=np.int64)
    size = int(np.clip((counts.sum() / VALUES_PER_BLOCK_ENTRY / n_outputs) ** 0.5, 1, size))
    return _largest(counts, size)


def _largest(values: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.argpartition(values, -count)[-count:]).astype(np.int64)
