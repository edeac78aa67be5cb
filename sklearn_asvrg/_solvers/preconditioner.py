"""An approximate inverse of the logistic Hessian, for `directions="auto"`.

For each output it is the Hessian of the centred columns: whole for a block of the densest ones,
which on narrow data is all of them, and the diagonal for the rest. X itself is never centred.
"""

import numpy as np

from .._engines.local import Engine
from .._kernels import preconditioning

# The largest block: its factorisation then costs a few passes over a large X.
MAX_BLOCK = 1024
MAX_BLOCK_ENTRIES = 2**24  # of all outputs together
# A block of only some columns has at most one entry for this many stored values.
VALUES_PER_BLOCK_ENTRY = 4
# On wide data most directions have the penalty's curvature alone. Scaling by the whole diagonal
# would scatter that cluster, so the loss's curvature counts for this share only.
WIDE_DAMPING = 0.03
# A sampled block sees at least this many rows for each of its columns.
ROWS_PER_BLOCK_COLUMN = 8
# Products of two columns that cost as much as one stored value of a pass does.
DENSE_PAIRS_PER_VALUE, SPARSE_PAIRS_PER_VALUE = 10, 1
# The preconditioner is stale once faded rows held this share of some column's curvature.
STALE_SHARE = 0.5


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
        self.columns = _block_columns(counts, n_outputs)
        self.narrow = len(self.columns) == len(counts)
        self.damping = 1.0 if self.narrow or not ridge else WIDE_DAMPING
        per_row = counts[self.columns].sum() / self.n_rows
        rate = DENSE_PAIRS_PER_VALUE if per_row == len(self.columns) else SPARSE_PAIRS_PER_VALUE
        self.rows_per_pass = counts.sum() / max(per_row**2 / 2 / rate, 1)
        self.passes, self.next_refresh = 0, 0

    def propose(self, iteration: int, gradient: np.ndarray, out: np.ndarray) -> float:
        """Write the preconditioned gradient, and return the bound of strong convexity."""
        if iteration >= self.next_refresh:
            self._refresh(iteration)
        gradient = gradient.reshape(-1, self.n_outputs)
        solved = preconditioning.solve_blocks(
            self.factors, self.scales, self.columns, gradient, self.means, self.n_threads
        )
        squared_norm = preconditioning.precondition(
            gradient,
            self.means,
            self.variances,
            self.ridge / self.damping,
            self.columns,
            solved,
            out.reshape(gradient.shape),
            self.n_threads,
        )
        if not self.ridge:
            return np.inf
        return (squared_norm / self.ridge + gradient[-1] ** 2 @ self.intercept_ease) / 2

    def doubt(self, iteration: int, gradient: np.ndarray) -> float:
        """Return infinity, and refresh soon, if the curvature that the steps assumed has gone.

        An outlying row that is sure of its class has almost no loss, but can hold most of a
        column's curvature. Steps then crawl down its tail, however much is left to gain beyond.
        """
        faded = self.engine.sum("faded_squares", self.origin)
        self.passes += 1
        if (faded[:-1] > STALE_SHARE * (self.variances[:-1] + self.ridge)).any():
            self.next_refresh = iteration
            return np.inf
        return 0.0

    def _refresh(self, iteration: int) -> None:
        # The Hessian settles as the steps shrink, so each refresh lasts twice as long as the last.
        self.next_refresh, self.passes = max(2, 2 * iteration), self.passes + 3
        self.means = self.engine.sum("column_sums")
        totals = np.maximum(self.means[-1], 1e-200)
        self.means *= self.fit_intercept / totals
        self.intercept_ease = self.fit_intercept / totals
        self.origin = origin = np.zeros(len(self.means) - 1)
        origin[self.full] = self.means[self.full].sum(axis=1) / self.n_outputs

        self.variances = self.engine.sum("column_squares", origin)
        preconditioning.centre_squares(self.variances, self.means, origin, totals, self.n_threads)
        self.variances[-1] = totals * self.fit_intercept

        origin = origin[self.columns]
        least = totals * self._inverse_sample_size(iteration)
        self.factors = self.engine.sum("column_products", least, self.columns, origin)
        self.scales = preconditioning.factor_blocks(
            self.factors,
            np.subtract(self.means[self.columns].T, origin, order="C"),
            np.ascontiguousarray(self.variances[self.columns].T),
            self.ridge / self.damping,
            self.n_threads,
        )

    def _inverse_sample_size(self, iteration: int) -> float:
        """A block may cost a pass for each iteration so far, so a slow fit gets an exact one."""
        size = max(2, iteration) * self.rows_per_pass
        size = max(size, ROWS_PER_BLOCK_COLUMN * len(self.columns))
        return 0.0 if size >= self.n_rows else 1 / size


def _block_columns(counts: np.ndarray, n_outputs: int) -> np.ndarray:
    size = int(min(MAX_BLOCK, (MAX_BLOCK_ENTRIES / n_outputs) ** 0.5))
    if len(counts) <= size:
        return np.arange(len(counts), dtype=np.int64)
    size = int(np.clip((counts.sum() / VALUES_PER_BLOCK_ENTRY / n_outputs) ** 0.5, 1, size))
    return np.sort(np.argpartition(counts, -size)[-size:]).astype(np.int64)
