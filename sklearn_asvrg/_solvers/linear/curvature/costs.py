"""What an iteration and a part of the Hessian cost, in operations, never seconds.

The unit is one value in a pass over a dense X, or DENSE_VALUE multiplications in BLAS. A cost is
that of all workers together, so work that they repeat or wait for counts once for each.
"""

from typing import Any

import numpy as np

from ...._runtime.columns import Columns
from ...._runtime.work import DENSE_VALUE
from .blocks import ROWS_PER_COLUMN

# Measured: a value that is sparse or has to be fetched, the loss for one row and output, an
# iteration's Python, and clearing, scaling and copying an entry of a block.
GATHER, LOSS, OVERHEAD, ENTRY = 3, 60, 3e5, 20
# A block fetches up to so many values of a dense row, however few of them it wants.
FETCHED = 256
# The Python that chooses a block's columns and size.
PLANNING = 2 * OVERHEAD
# A worker's number in a sum, sent and received at 10 Gb/s.
SENT = 40
# 128 MiB. Factoring more at once would also leave Ctrl-C unanswered for over a second.
MAX_ENTRIES = 2**24
MAX_BLOCK_SIZE = 2**12
# The outputs' samples of rows may cost this fraction of the iterations so far, so that a slow fit
# gets exact blocks.
SAMPLED_FRACTION = 0.25


def _infinite_if(condition: Any, cost: Any) -> Any:
    if isinstance(condition, np.ndarray):
        return np.where(condition, np.inf, cost)
    return np.inf if condition else cost


class Costs:
    """Sizes may be arrays, for a cost each."""

    def __init__(self, columns: Columns, n_outputs: int) -> None:
        self.columns, self.n_columns, self.n_outputs = columns, columns.size, n_outputs
        self.n_rows = n_rows = float(columns.counts[-1])
        self.n_stored = float(columns.sum(columns.counts[:-1].sum()))
        self.per_row, self.dense = self.n_stored / n_rows, self.n_stored == n_rows * columns.size
        self.wide = not self.dense and columns.size**2 > MAX_ENTRIES  # never a whole Hessian
        self.one_pass = self.n_stored * (1 if self.dense else GATHER)
        self.sent = SENT * columns.n_workers if columns.n_workers > 1 else 0
        self.exchange = self.sent * columns.n_sent * n_outputs
        rows = 2 * self.product(n_outputs) + LOSS * n_rows * n_outputs
        self.iteration = rows + self.exchange + OVERHEAD * columns.n_workers

    def stored(self, columns: np.ndarray) -> float:
        """Return how many of these columns a row stores on average."""
        return self.columns.take(self.columns.counts, columns).sum() / self.n_rows

    def block_sizes(self) -> np.ndarray:
        """Return every size that a block or a rank may have."""
        return np.arange(1, min(self.n_columns, MAX_BLOCK_SIZE) + 1)

    def sample_size(self, size: Any, stored: Any, n_iterations: int) -> Any:
        """Return how many rows a preconditioner's block is measured from."""
        allowance = SAMPLED_FRACTION * max(1, n_iterations) * self.iteration / self.n_outputs
        affordable = allowance / self.row(size, stored)
        return np.minimum(np.maximum(affordable, ROWS_PER_COLUMN * size), self.n_rows)

    def product(self, width: Any) -> Any:
        """Of X and so many vectors."""
        return self.one_pass * (1 + (width - 1) * 2 / DENSE_VALUE)

    def row(self, size: Any, stored: Any) -> Any:
        """Of one row's products in a block of `size` columns, of which it stores `stored`."""
        if self.dense:
            unwanted = min(self.n_columns, FETCHED) * (1 - size / self.n_columns)
            return unwanted / 2 + GATHER * (size + 1) + size**2 / 2 / DENSE_VALUE
        return self.one_pass / self.n_rows + GATHER * (GATHER + stored**2 / 2)

    def factor(self, size: Any) -> Any:
        """Of summing and factoring a block. It is infinite if that would take too much memory."""
        work = self.columns.n_workers * (size**3 / 6 / DENSE_VALUE + ENTRY * size**2)
        return _infinite_if(size**2 > MAX_ENTRIES, work + self.sent * size**2 / 2)

    def coupled(self, size: Any, stored: Any, n_sampled: Any) -> Any:
        """Of a block for all classes, from about so many rows for each."""
        n_pairs = max(self.n_outputs * (self.n_outputs - 1) // 2, 1)
        rows = n_pairs * (n_sampled * self.row(size, stored) + GATHER * self.n_rows)
        return rows + self.factor(self.n_outputs * (size + 1.0))

    def per_class(self, size: Any, stored: Any, n_sampled: Any) -> Any:
        """Of a block for each class."""
        cost = self.n_outputs * (n_sampled * self.row(size, stored) + self.factor(size + 1.0))
        return _infinite_if(self._too_large(size**2), cost)

    def pivots(self, rank: Any) -> Any:
        """Of a partial Cholesky factor for each class."""
        entries = rank * self.n_columns
        algebra = entries * (2 * rank / DENSE_VALUE + ENTRY) + 2 * self.factor(rank)
        cost = self.n_outputs * (self.product(rank) + ENTRY * rank * self.n_rows + algebra)
        cost = cost + rank * self.exchange
        return _infinite_if(self._too_large(entries), cost + OVERHEAD * self.n_outputs)

    def heavy_rows(self, rank: Any) -> Any:
        """Of so many rows for each class."""
        entries = rank * self.n_columns
        algebra = entries * (rank / DENSE_VALUE + ENTRY) + 6 * self.factor(rank)
        return _infinite_if(self._too_large(entries), self.n_outputs * algebra)

    def _too_large(self, entries: Any) -> Any:
        return self.n_outputs * entries > max(MAX_ENTRIES, self.n_stored / 2)
