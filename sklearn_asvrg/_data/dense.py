"""A C- or Fortran-ordered X."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from .._kernels.matrix import dense
from .._kernels.matrix.selection import select_dense
from .._runtime.work import DENSE_VALUE, count_chunks, heed_cancellation
from .matrix import Matrix, Sample

# BLAS counts rows and columns, the column of ones included, in 32 bits.
MAX_DENSE_SIDE = np.iinfo(np.int32).max - 1


class DenseMatrix(Matrix):
    precision: type = np.float64  # of the products

    def __init__(self, blocks: Sequence[np.ndarray], n_threads: int) -> None:
        if max(max(X.shape) for X in blocks) > MAX_DENSE_SIDE:
            raise ValueError(
                f"A dense X has at most {MAX_DENSE_SIDE} rows or columns in a process."
            )
        self.blocks = [
            np.require(X, requirements=["F" if X.flags.fnc else "C", "A"]) for X in blocks
        ]
        super().__init__(self.blocks, sum(X.size for X in blocks), n_threads)

    def in_float32(self) -> "DenseMatrix":
        (rough := copy(self)).precision = np.float32
        return rough

    def _count(self) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(self.n_features), np.full(self.n_features + 1, float(self.n_rows))

    def column_squares(self, factors: np.ndarray) -> np.ndarray:
        return self.moments(factors[np.newaxis], np.zeros(self.n_columns))[1, :, 0]

    def columns(self, columns: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(np.vstack([X[:, columns] for X in self.blocks]).T, float)

    def stored_values(self) -> list[np.ndarray]:
        return self.blocks

    def full_block(self, block: int) -> np.ndarray:
        return self.blocks[block]

    def product(self, weights: np.ndarray, out: np.ndarray) -> None:
        for X, margins in zip(self.blocks, self._write(out), strict=True):
            dense.product(X, weights, margins, *self._resources(X, len(out)))

    def transposed_product(self, factors: np.ndarray, out: np.ndarray) -> None:
        self._sum(factors, None, out[np.newaxis])

    def moments(self, factors: np.ndarray, origin: np.ndarray) -> np.ndarray:
        self._sum(factors, origin, both := np.empty((2, self.n_columns + 1, len(factors))))
        return both

    def _copied_fraction(self, columns: np.ndarray) -> float:
        return len(columns) / self.n_features

    def _select(self, columns: np.ndarray) -> Matrix:
        threads = count_chunks(DENSE_VALUE * self.n_stored, self.n_threads), self.n_threads
        blocks = [
            X[:, columns] if X.flags.fnc else select_dense(X, columns, *threads)
            for X in self.blocks
        ]
        return DenseMatrix(blocks, self.n_threads)

    def _add_gram(
        self,
        block: int,
        factors: np.ndarray,
        least: np.ndarray,
        columns: np.ndarray,
        origin: np.ndarray,
        sample: Sample,
        parts: np.ndarray,
    ) -> None:
        n_chunks = count_chunks(sample.n_rows * sample.per_row**2 / 2, self.n_threads)
        rows = self.blocks[block], factors, least, self.starts[block]
        work = dense.gram_room(len(columns) + 1, self.precision, self.n_threads)
        dense.gram(*rows, columns, origin, parts, work, n_chunks, self.n_threads)

    def _sum(self, factors: np.ndarray, origin: np.ndarray | None, out: np.ndarray) -> None:
        out[:] = 0
        for X, own in zip(self.blocks, self._read(factors), strict=True):
            dense.add_transposed_product(X, own, origin, out, *self._resources(X, len(own)))

    def _resources(self, X: np.ndarray, n_outputs: int) -> tuple[np.ndarray, int, int]:
        """Return a pass's room, chunks and threads."""
        heed_cancellation()
        n_chunks = count_chunks(X.size * max(DENSE_VALUE, n_outputs), self.n_threads)
        return dense.room(X, n_outputs, self.precision, self.n_threads), n_chunks, self.n_threads
