"""A chunk of a stream, as a block of frequent columns and the other columns that it uses."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._kernels.linalg.products import matmul
from .._kernels.matrix import rescaling
from .._kernels.matrix.rows import Rows
from .._runtime.memory import require_memory
from .._runtime.threads import thread_count
from .._runtime.work import SPARSE_VALUE, count_chunks
from .dense import DenseMatrix


def frequent_columns(X: Any, limit: int) -> np.ndarray:
    """Return up to `limit` columns that most rows store, so that a dense copy is no burden."""
    if not sp.issparse(X):
        return np.arange(min(X.shape[1], limit))
    sample = X[:: 1 + X.shape[0] // limit]
    columns, counts = np.unique(sample.indices, return_counts=True)
    return columns[2 * counts > sample.shape[0]][:limit].astype(np.int64)


class Chunk:
    """`block` has the values of `columns`, and a last column to spare. `others` lists the rest.

    `margins` are those of the `point` so far.
    """

    def __init__(self, X: Any, columns: np.ndarray, point: np.ndarray, n_jobs: int | None) -> None:
        self.X, self.n_jobs, (n_rows, n_features) = X, n_jobs, X.shape
        width = len(columns) + 1
        require_memory(12 * (X.size + n_rows * width), "a rescaled copy of the chunk")
        self.block, self.margins = np.zeros((n_rows, width)), np.empty((n_rows, point.shape[1]))
        if sp.issparse(X):
            n_threads = thread_count(n_jobs, X.nnz)
            self.rows, self.threads = (
                Rows(X),
                (count_chunks(SPARSE_VALUE * X.nnz, n_threads), n_threads),
            )
            self.others, self.slots, self.starts = rescaling.survey(
                self.rows, columns, point, self.block, self.margins, *self.threads
            )
        else:
            self.block[:, :-1] = X if len(columns) == n_features else X[:, columns]
            self.others = np.delete(np.arange(n_features), columns)
            self.margins[:] = X @ point[:-1]
        self.margins += point[-1]

    def block_gram(self, factors: np.ndarray) -> np.ndarray:
        """Return block' diag(factors) block."""
        width = self.block.shape[1]
        matrix = DenseMatrix([self.block], thread_count(self.n_jobs, self.block.size * width))
        lower = matrix.gram(factors[np.newaxis], np.zeros(1), np.arange(width), np.zeros(width))
        return np.where(np.tri(width, dtype=bool), lower[0, :-1, :-1], lower[0, :-1, :-1].T)

    def rescaled(self, scales: np.ndarray, basis: np.ndarray) -> Any:
        """Return the other columns times their `scales`, and after them `block @ basis`."""
        basis = np.ascontiguousarray(basis)
        n_threads = thread_count(self.n_jobs, work := self.block.size * len(basis))
        n_parts = count_chunks(work, n_threads)
        parts = np.array_split(self.block, n_parts) if n_parts > 1 else [self.block]
        parts = [matmul(part, basis, False, n_threads) for part in parts]
        block = np.vstack(parts) if n_parts > 1 else parts[0]
        if not sp.issparse(self.X):
            return np.hstack([self.X[:, self.others] * scales, block]) if len(scales) else block
        shape = len(block), len(scales) + len(basis)
        starts = self.starts.astype(sp.get_index_dtype(maxval=max(self.starts[-1], *shape)))
        operands = self.rows, self.slots, np.append(scales, 0), block, starts
        return sp.csr_array((*rescaling.fill(*operands, *self.threads), starts), shape=shape)
