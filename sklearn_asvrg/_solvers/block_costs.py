"""Which blocks of the Hessian a preconditioner can afford. It counts operations, never seconds.

A block that costs fifty iterations is wasted on a problem that needs ten, and nothing tells in
advance how many a problem needs. So a block is built once the iterations so far have cost as much.
The unit of cost is one value in a pass over a dense X.
"""

import numpy as np

MAX_BLOCK = 1024
MAX_BLOCK_ENTRIES = 2**24  # of all outputs together
# A block of only some columns has at most one entry for this many stored values.
VALUES_PER_BLOCK_ENTRY = 4
# Even the easiest problem takes about this many iterations.
CERTAIN_ITERATIONS = 4
# A block's sample of rows may cost this many passes for each iteration so far, so that a slow fit
# gets an exact block. It has at least this many rows for each column.
PASSES_PER_SAMPLE, ROWS_PER_COLUMN = 0.25, 8

# Measured costs: of a sparse value, of the loss for one row and output, of an iteration's Python,
# of fetching a value for a block, and of clearing, scaling and copying an entry of a block.
SPARSE_VALUE, LOSS, OVERHEAD, GATHER, ENTRY = 3, 60, 3e5, 3, 20
# Multiplications in BLAS for one unit, and outputs that double the cost of a pass.
BLAS_RATE, OUTPUTS_PER_PASS = 10, 4


class BlockCosts:
    """`counts` is how many rows store each column."""

    def __init__(self, counts: np.ndarray, n_rows: float, n_outputs: int) -> None:
        self.counts, self.n_rows, self.n_outputs = counts, n_rows, n_outputs
        n_stored = counts.sum()
        self.pass_cost = n_stored * (1 if n_stored == n_rows * len(counts) else SPARSE_VALUE)
        self.iteration_cost = 2 * self.pass_cost * (1 + (n_outputs - 1) / OUTPUTS_PER_PASS)
        self.iteration_cost += LOSS * n_rows * n_outputs + OVERHEAD

        size = int(min(MAX_BLOCK, (MAX_BLOCK_ENTRIES / n_outputs) ** 0.5))
        self.narrow = len(counts) <= size
        if not self.narrow:
            size = int(np.clip((n_stored / VALUES_PER_BLOCK_ENTRY / n_outputs) ** 0.5, 1, size))
        self.columns = largest(counts, size)
        self.max_coupled = max(MAX_BLOCK // n_outputs - 1, 0) if n_outputs > 1 else 0

    def sample_size(self, iteration: int, columns: np.ndarray) -> float:
        size = max(1, iteration) * PASSES_PER_SAMPLE * self.pass_cost / self._row_cost(columns)
        return min(max(size, ROWS_PER_COLUMN * len(columns)), self.n_rows)

    def affords(self, iteration: int, coupled: bool) -> bool:
        """Whether to build a block of `columns` for each output, or one that couples them all."""
        n_blocks, size, n_samples = self.n_outputs, len(self.columns) + 1, self.n_outputs
        if coupled:  # Each pair of classes has its own sample.
            n_blocks, size, n_samples = 1, size * n_blocks, n_blocks * (n_blocks - 1) // 2
        sample_cost = self.sample_size(0, self.columns) * self._row_cost(self.columns)
        cost = n_samples * sample_cost + n_blocks * (size**3 / 6 / BLAS_RATE + ENTRY * size**2)
        return cost <= (iteration + CERTAIN_ITERATIONS) * self.iteration_cost

    def _row_cost(self, columns: np.ndarray) -> float:
        stored = self.counts[columns].sum() / self.n_rows
        if stored == len(columns):
            return GATHER * (stored + 1) + stored**2 / 2 / BLAS_RATE
        return SPARSE_VALUE * (GATHER * (stored + 1) + stored**2 / 2)


def largest(values: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the largest values, in increasing order."""
    if count >= len(values):
        return np.arange(len(values), dtype=np.int64)
    return np.sort(np.argpartition(values, -count)[-count:]).astype(np.int64)
