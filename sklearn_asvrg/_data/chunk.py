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
    """`block` has the values of `columns` less their `origin`, and then a column of ones.

    `others` lists the other columns that the rows use.
    """

    def __init__(self, X: Any, columns: np.ndarray, origin: np.ndarray, n_jobs: int | None) -> None:
        self.X, self.columns, self.origin, self.n_jobs = X, columns, origin, n_jobs
        (n_rows, n_features), width = X.shape, len(columns) + 1
        require_memory(12 * (X.size + n_rows * width), "a rescaled copy of the chunk")
        self.block, n_threads = np.empty((n_rows, width)), thread_count(n_jobs, X.size)
        if sp.issparse(X):
            self.rows = Rows(X)
            self.threads = count_chunks(SPARSE_VALUE * X.nnz, n_threads), n_threads
            self.block[:] = np.append(-origin, 1)
            found = rescaling.survey(self.rows, columns, self.block, *self.threads)
            self.others, self.starts = found
        else:
            values = X if len(columns) == n_features else X[:, columns]
            rescaling.centre_block(np.require(values, None, "A"), origin, self.block, n_threads)
            self.others = np.delete(np.arange(n_features), columns)

    def centre(self, weights: np.ndarray) -> None:
        """Move the origin to the rows' weighted mean."""
        means = (weights / weights.sum() @ self.block)[:-1]
        self.block -= np.append(means, 0)
        self.origin = self.origin + means

    def block_gram(self, factors: np.ndarray) -> np.ndarray:
        """Return block' diag(factors) block."""
        width = self.block.shape[1]
        matrix = DenseMatrix([self.block], thread_count(self.n_jobs, self.block.size * width))
        lower = matrix.gram(factors[np.newaxis], np.zeros(1), np.arange(width), np.zeros(width))
        return np.where(np.tri(width, dtype=bool), lower[0, :-1, :-1], lower[0, :-1, :-1].T)

    def rescaled(
        self, scales: np.ndarray, basis: np.ndarray, point: np.ndarray
    ) -> tuple[Any, np.ndarray]:
        """Return the other columns times their `scales` and then `block @ basis`, as one matrix.

        Also return the rows' margins at a `point` of X's own columns, which the same pass finds.
        """
        in_block, weights = point[self.columns], point.take(self.others, axis=0)
        margins = self._block_times(np.vstack([in_block, point[-1] + self.origin @ in_block]))
        block = self._block_times(basis)
        if sp.issparse(self.X):
            shape = len(block), len(scales) + len(basis)
            starts = self.starts.astype(sp.get_index_dtype(maxval=max(self.starts[-1], *shape)))
            terms = np.column_stack([scales, weights])
            operands = self.rows, self.others, terms, block, starts, margins
            return sp.csr_array((*rescaling.fill(*operands, *self.threads), starts), shape), margins
        if not len(scales):
            return block, margins
        others = self.X[:, self.others]
        return np.hstack([others * scales, block]), margins + others @ weights

    def _block_times(self, matrix: np.ndarray) -> np.ndarray:
        matrix, work = np.ascontiguousarray(matrix), self.block.size * matrix.shape[1]
        n_threads = thread_count(self.n_jobs, work)
        if (n_parts := count_chunks(work, n_threads)) == 1:
            return matmul(self.block, matrix, False, n_threads)
        parts = np.array_split(self.block, n_parts)
        return np.vstack([matmul(part, matrix, False, n_threads) for part in parts])
