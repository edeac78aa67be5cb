"""Some columns of a matrix, with no copy."""

from typing import Any

import numpy as np


class ColumnSubset:
    """The passes of `Matrix` over `columns` alone. They read all of `whole`."""

    kept = None

    def __init__(self, whole: Any, columns: np.ndarray) -> None:
        self.whole, self.rows, self.n_columns = whole, np.append(columns, -1), len(columns)

    def product(self, weights: np.ndarray, out: np.ndarray) -> None:
        self.whole.product(self._spread(weights), out)

    def transposed_product(self, factors: np.ndarray, out: np.ndarray) -> None:
        sums = np.empty((self.whole.n_columns + 1, len(factors)))
        self.whole.transposed_product(factors, sums)
        sums.take(self.rows, axis=0, out=out)

    def moments(self, factors: np.ndarray, origin: np.ndarray) -> np.ndarray:
        both = self.whole.moments(factors, self._spread(np.append(origin, 0))[:-1])
        return both.take(self.rows, axis=1)

    def gram(
        self, factors: np.ndarray, least: np.ndarray, columns: np.ndarray, origin: np.ndarray
    ) -> np.ndarray:
        return self.whole.gram(factors, least, self.rows[columns], origin)

    def column_major(self) -> Any:
        return self.whole.column_major(self.rows[:-1])

    def _spread(self, vector: np.ndarray) -> np.ndarray:
        everywhere = np.zeros((self.whole.n_columns + 1, *vector.shape[1:]))
        everywhere[self.rows] = vector
        return everywhere
