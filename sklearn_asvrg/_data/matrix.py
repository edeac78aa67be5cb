"""One interface over dense and sparse X, with a column of ones appended.

X comes as one or more blocks of rows. Weights are (n_columns + 1, n_outputs), the last row being
the intercept. Whatever belongs to rows is (n_outputs, n_rows). Both are float64.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._kernels.linalg.vectors import add_scaled
from .._runtime.columns import MAX_KEPT, HeldCounts
from .._runtime.memory import aligned_zeros
from .subset import ColumnSubset

# Clearing an entry of a matrix and adding it up takes as long as so many products of two values.
PAIRS_PER_SUM = 8


class Sample(NamedTuple):
    """About how many rows enter the products, over all outputs, and with how many values each."""

    n_rows: float
    per_row: float


class Matrix(ABC):
    """Its weights may stand for a subset of the columns, `kept`. No row may store another."""

    def __init__(self, blocks: Sequence[Any], n_stored: int, n_threads: int) -> None:
        self.n_threads = n_threads
        bounds = np.cumsum([0, *(X.shape[0] for X in blocks)]).tolist()
        *self.starts, self.n_rows = bounds
        self.slices = list(map(slice, self.starts, bounds[1:]))
        self.n_features, self.n_stored = blocks[0].shape[1], n_stored
        self.keep_columns(None)

    def keep_columns(self, columns: np.ndarray | None) -> None:
        self.kept, self.n_columns = columns, self.n_features if columns is None else len(columns)

    def subset(self, columns: np.ndarray) -> Any:
        """Return the matrix of some columns, in increasing order."""
        if len(columns) == self.n_columns:
            return self
        if not len(columns) or self._copied_fraction(columns) > MAX_KEPT:
            return ColumnSubset(self, columns)
        return self._select(columns)

    @abstractmethod
    def _copied_fraction(self, columns: np.ndarray) -> float: ...

    @abstractmethod
    def _select(self, columns: np.ndarray) -> "Matrix": ...

    @cached_property
    def held_counts(self) -> HeldCounts:
        """They are those of X's own columns, whichever are kept."""
        return HeldCounts(*self._count(), self.n_features)

    @abstractmethod
    def _count(self) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def column_squares(self, factors: np.ndarray) -> np.ndarray:
        """Return sum_i factors_i x_ij^2 for each column j."""

    @abstractmethod
    def columns(self, columns: np.ndarray) -> np.ndarray:
        """Return a dense copy of some columns, each as a row."""

    @abstractmethod
    def stored_values(self) -> list[np.ndarray]:
        """Return each block's, with no copy."""

    @abstractmethod
    def full_block(self, block: int) -> np.ndarray:
        """Return as an array a block whose rows store every kept column."""

    @abstractmethod
    def product(self, weights: np.ndarray, out: np.ndarray) -> None:
        """out = (X W + intercepts)'"""

    @abstractmethod
    def transposed_product(self, factors: np.ndarray, out: np.ndarray) -> None:
        """out = (factors X)'"""

    @abstractmethod
    def moments(self, factors: np.ndarray, origin: np.ndarray) -> np.ndarray:
        """Return the transposed product, and that of stored values' squares about `origin`."""

    def gram(
        self, factors: np.ndarray, least: np.ndarray, columns: np.ndarray, origin: np.ndarray
    ) -> np.ndarray:
        """Return lower triangles of weighted products among `columns` and the ones.

        Stored values are measured from `origin`. Rows with a factor below `least` are sampled.
        """
        if not len(columns):
            return factors.sum(axis=1).reshape(-1, 1, 1)
        shape = len(factors), len(columns) + 1, len(columns) + 1
        by_block = list(self._read(factors))
        n_sampled = [_count_sampled(own, least) for own in by_block]
        # Each group of rows has its own sums. Beyond one group, they must not outgrow X, nor take
        # longer to clear and to add up than the products do.
        length = self._stored_per_row(columns)
        affordable = min(self.n_stored, sum(n_sampled) * length**2 / PAIRS_PER_SUM)
        n_groups = int(min(-(-self.n_threads // len(factors)), affordable // math.prod(shape)))
        parts = aligned_zeros((max(1, n_groups), *shape), self.n_threads)
        for block, own in enumerate(by_block):
            sample = Sample(n_sampled[block], length)
            self._add_gram(block, own, least, columns, origin, sample, parts)
        if len(parts) == 1:
            return parts[0]
        total = aligned_zeros(shape, self.n_threads)  # A view would keep all the parts alive.
        for part in parts:
            add_scaled(total.reshape(-1), part.reshape(-1), 1, self.n_threads)
        return total

    def _stored_per_row(self, columns: np.ndarray) -> float:
        """Return about how many of these columns a row stores."""
        return min(self.n_stored / max(self.n_rows, 1), len(columns))

    @abstractmethod
    def _add_gram(
        self,
        block: int,
        factors: np.ndarray,
        least: np.ndarray,
        columns: np.ndarray,
        origin: np.ndarray,
        sample: Sample,
        parts: np.ndarray,
    ) -> None: ...

    def _read(self, array: np.ndarray) -> Iterator[np.ndarray]:
        """Yield each block's part of what belongs to rows. Kernels need it contiguous."""
        return (np.ascontiguousarray(array[:, rows]) for rows in self.slices)

    def _write(self, array: np.ndarray) -> Iterator[np.ndarray]:
        """Yield arrays to fill. The last takes effect when the iterator is exhausted."""
        for rows in self.slices:
            if (part := array[:, rows]).flags.c_contiguous:
                yield part
            else:
                yield (filled := np.empty(part.shape))
                part[:] = filled


def _count_sampled(factors: np.ndarray, least: np.ndarray) -> float:
    """Return about how many rows enter the outputs' samples, in all."""
    n_rows = factors.shape[1]
    if not least.any():
        return n_rows * len(least)
    pairs = zip(factors.sum(axis=1).tolist(), least.tolist(), strict=True)
    return sum(min(n_rows, total / low) if low else n_rows for total, low in pairs)
