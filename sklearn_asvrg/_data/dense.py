"""A C- or Fortran-ordered X."""

from collections.abc import Sequence

import numpy as np

from .._kernels.matrix import dense, dense_single
from .._runtime.work import DENSE_VALUE, count_chunks
from .matrix import Matrix

# BLAS counts rows and columns, the column of ones included, in 32 bits.
MAX_DENSE_SIDE = np.iinfo(np.int32).max - 1


class DenseMatrix(Matrix):
    def __init__(self, blocks: Sequence[np.ndarray], n_threads: int) -> None:
        if max(max(X.shape) for X in blocks) > MAX_DENSE_SIDE:
            raise ValueError(
                f"A dense X has at most {MAX_DENSE_SIDE} rows or columns in a process."
            )
        self.blocks = [
            np.require(X, requirements=["F" if X.flags.fnc else "C", "A"]) for X in blocks
        ]
        super().__init__(self.blocks, sum(X.size for X in blocks), n_threads)

    def column_counts(self) -> np.ndarray:
        return np.full(self.n_columns + 1, float(self.n_rows))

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
            dense.product(X, weights, margins, self._count_chunks(X, len(out)), self.n_threads)

    def transposed_product(self, factors: np.ndarray, out: np.ndarray) -> None:
        self._sum(factors, None, out[np.newaxis])

    def moments(self, factors: np.ndarray, origin: np.ndarray) -> np.ndarray:
        self._sum(factors, origin, both := np.empty((2, self.n_columns + 1, len(factors))))
        return both

    def _copied_fraction(self, columns: np.ndarray) -> float:
        return len(columns) / self.n_features

    def _select(self, columns: np.ndarray) -> Matrix:
        blocks = [X[:, columns] if X.flags.fnc else X.take(columns, axis=1) for X in self.blocks]
        return DenseMatrix(blocks, self.n_threads)

    def _add_gram(
        self,
        block: int,
        factors: np.ndarray,
        least: np.ndarray,
        columns: np.ndarray,
        origin: np.ndarray,
        n_sampled: float,
        parts: np.ndarray,
    ) -> None:
        n_chunks = count_chunks(n_sampled * len(columns) ** 2 / 2, self.n_threads)
        rows = self.blocks[block], factors, least, self.starts[block]
        dense.gram(*rows, columns, origin, parts, n_chunks, self.n_threads)

    def _sum(self, factors: np.ndarray, origin: np.ndarray | None, out: np.ndarray) -> None:
        out[:] = 0
        for X, own in zip(self.blocks, self._read(factors), strict=True):
            dense.add_transposed_product(
                X, own, origin, out, self._count_chunks(X, len(own)), self.n_threads
            )

    def _count_chunks(self, X: np.ndarray, n_outputs: int) -> int:
        return count_chunks(X.size * max(DENSE_VALUE, n_outputs), self.n_threads)


class SingleProducts:
    """The two passes of an iteration over a `DenseMatrix`, with products in float32."""

    def __init__(self, exact: DenseMatrix) -> None:
        self.exact = exact

    def product(self, weights: np.ndarray, out: np.ndarray) -> None:
        exact = self.exact
        for X, margins in zip(exact.blocks, exact._write(out), strict=True):
            n_chunks = exact._count_chunks(X, len(out))
            dense_single.product(X, weights, margins, n_chunks, exact.n_threads)

    def transposed_product(self, factors: np.ndarray, out: np.ndarray) -> None:
        exact, out[:] = self.exact, 0
        for X, own in zip(exact.blocks, exact._read(factors), strict=True):
            n_chunks = exact._count_chunks(X, len(own))
            out += dense_single.transposed_product(X, own, n_chunks, exact.n_threads)
