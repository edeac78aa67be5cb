"""A CSR matrix."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from .._kernels.matrix import sparse, sparse_counts, sparse_gram
from .._kernels.matrix.column_major import ColumnMajor
from .._kernels.matrix.selection import bytes_per_value, renumber, select
from .._kernels.matrix.sparse_rows import SparseRows
from .._runtime.memory import aligned_empty, aligned_zeros
from .._runtime.work import SPARSE_VALUE, count_chunks, heed_cancellation
from .matrix import Matrix, Sample
from .tiling import most_stripes, sampled_columns, split_columns, split_rows, tiles_for_sums


class _Selected(NamedTuple):
    """A CSR matrix whose rows with one common value do not store it."""

    data: np.ndarray
    indices: np.ndarray
    indptr: np.ndarray
    shape: tuple[int, int]
    common: np.ndarray

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    @property
    def nnz(self) -> int:
        return int(self.indptr[-1])


class SparseMatrix(Matrix):
    """Its `blocks` are `width` columns wide. `places` has the kept ones, or is None for all."""

    def __init__(self, blocks: Sequence[Any], n_threads: int) -> None:
        self.given = blocks, [_surveyed(X, getattr(X, "common", None), n_threads) for X in blocks]
        super().__init__(blocks, sum(rows.n_stored for rows in self.given[1]), n_threads)

    def keep_columns(self, columns: np.ndarray | None) -> None:
        if columns is not None and self.kept is not None and np.array_equal(columns, self.kept):
            return
        super().keep_columns(columns)
        (self.sources, self.blocks), self.places, self.width = self.given, columns, self.n_features
        self._packings: dict[int, _Packing] = {}
        for name in ("slots", "counts", "_sample"):
            vars(self).pop(name, None)
        # A fit has four vectors of float64 for every column, and more threads take more. Each used
        # column has its own cache line there. A copy of the indices, where it is smaller, saves a
        # quarter of the time.
        n_vectors = 3 + max(self.n_threads // 2, 1)
        n_bytes = sum(X.nnz * X.indices.itemsize for X in self.sources)
        if columns is not None and n_bytes < n_vectors * 8 * self.n_features:
            self._renumber(columns)

    def _renumber(self, columns: np.ndarray) -> None:
        """Number the kept columns from 0, in X's order."""
        ordered = (columns[1:] > columns[:-1]).all()
        features = columns if ordered else np.sort(columns)
        self.places, self.width = None if ordered else features.searchsorted(columns), len(columns)
        features = features.astype(np.int64, copy=False)
        self.sources = [
            sp.csr_array(
                (
                    X.data[: X.nnz],
                    renumber(rows.arrays[1][: X.nnz], features, self.n_features, self.n_threads),
                    X.indptr,
                ),
                (X.shape[0], self.width),
            )
            for X, rows in zip(*self.given, strict=True)
        ]
        pairs = zip(self.sources, self.blocks, strict=True)
        self.blocks = [_surveyed(X, rows.common, self.n_threads) for X, rows in pairs]

    def place_of(self, columns: np.ndarray) -> np.ndarray:
        return columns if self.places is None else self.places[columns]

    @cached_property
    def slots(self) -> np.ndarray:
        """Undo `places`."""
        slots = np.zeros(self.width, np.int32)
        slots[slice(None) if self.places is None else self.places] = np.arange(self.n_columns)
        return slots

    def _count(self) -> tuple[np.ndarray, np.ndarray]:
        # Each group of rows has a byte for each column. Beyond two, they must not outgrow X's
        # indices, which take four for each value.
        n_groups = min(self.n_threads, max(2, 4 * self.n_stored // max(self.n_features, 1)))
        sources, blocks = self.given
        n_parts = [n_groups * count_chunks(SPARSE_VALUE * X.nnz, n_groups) for X in sources]
        groups = [split_rows(X.indptr, n) for X, n in zip(sources, n_parts, strict=True)]
        held, counts = sparse_counts.count(blocks, groups, n_groups, self.n_threads)
        counts[-1] = self.n_rows
        return held, counts

    @cached_property
    def counts(self) -> np.ndarray:
        """How many rows store each kept column."""
        if self.kept is self.held_counts.held:
            return self.held_counts.counts[:-1]
        return self.held_counts.whole()[slice(-1) if self.kept is None else self.kept]

    def column_squares(self, factors: np.ndarray) -> np.ndarray:
        self._scatter(factors[np.newaxis], 2, None, out := np.empty((self.n_columns + 1, 1)))
        return out[:, 0]

    def columns(self, columns: np.ndarray) -> np.ndarray:
        selection = np.zeros((self.n_columns + 1, len(columns)))
        selection[columns, np.arange(len(columns))] = 1
        self.product(selection, out := np.empty((len(columns), self.n_rows)))
        return out

    def stored_values(self) -> list[np.ndarray]:
        return [X.data[: X.nnz] for X in self.sources]

    def full_block(self, block: int) -> np.ndarray:
        X = self.sources[block]
        if self.blocks[block].ordered:
            return np.ascontiguousarray(X.data[: X.nnz]).reshape(-1, self.n_columns)
        return (X if self.places is None else X[:, self.places]).toarray()

    def transposed_product(self, factors: np.ndarray, out: np.ndarray) -> None:
        self._scatter(factors, 1, None, out)

    def moments(self, factors: np.ndarray, origin: np.ndarray) -> np.ndarray:
        both, everywhere = np.empty((2, self.n_columns + 1, len(factors))), None
        if origin.any():
            everywhere = np.zeros(self.width)
            everywhere[slice(None) if self.places is None else self.places] = origin
        self._scatter(factors, 1, None, both[0])
        if everywhere is None and self._is_binary:
            both[1] = both[0]
        else:
            self._scatter(factors, 2, everywhere, both[1])
        return both

    @cached_property
    def _is_binary(self) -> bool:
        return all(rows.ordered and (rows.common == 1).all() for rows in self.blocks)

    @cached_property
    def _value_bytes(self) -> int:
        return max(map(bytes_per_value, self.blocks))

    def _copied_fraction(self, columns: np.ndarray) -> float:
        size = self.n_stored * (4 + self.sources[0].dtype.itemsize)
        return self.counts[columns].sum() * (4 + self._value_bytes) / (size + 1)

    def _select(self, columns: np.ndarray) -> Matrix:
        features = self.place_of(columns)
        threads = count_chunks(SPARSE_VALUE * self.n_stored, self.n_threads), self.n_threads
        copies = (select(rows, features, self._value_bytes, *threads) for rows in self.blocks)
        blocks = [
            _Selected(*arrays, (rows.shape[0], len(features)), rows.common)
            for arrays, rows in zip(copies, self.blocks, strict=True)
        ]
        return SparseMatrix(blocks, self.n_threads)

    def column_major(self, columns: np.ndarray | None = None) -> ColumnMajor:
        """Return a copy of some columns, or of all, that is stored column by column."""
        columns = np.arange(self.n_columns) if columns is None else columns
        numbers = np.full(self.width, -1, np.int32)
        numbers[self.place_of(columns)] = np.arange(len(columns))
        is_single = all(rows.ordered and _fits_float32(rows.common) for rows in self.blocks)
        value_bytes = 0 if self._is_binary else max(self._value_bytes, 4) if is_single else 8
        return ColumnMajor(self.blocks, numbers, len(columns), value_bytes, self.n_threads)

    @cached_property
    def _sample(self) -> np.ndarray:
        return sampled_columns(max(self.sources, key=lambda X: X.nnz))

    def column_ranges(
        self, n_ranges: int, work_of: Callable[[np.ndarray], np.ndarray] = np.ones_like
    ) -> np.ndarray:
        """Return the bounds of so many. `work_of` tells what a value takes in some columns."""
        if n_ranges == 1 or not self.n_stored:
            return np.append(np.zeros(n_ranges, np.int64), self.width)
        return split_columns(self._sample, work_of(self._sample), n_ranges, self.width)

    def _stored_per_row(self, columns: np.ndarray) -> float:
        if self.n_threads == 1:  # It has no work to divide, so a sample would not pay.
            return super()._stored_per_row(columns)
        features, sample = self.place_of(columns), self._sample
        n_found = np.sum(sample.searchsorted(features, "right") - sample.searchsorted(features))
        return n_found / max(len(sample), 1) * self.n_stored / max(self.n_rows, 1)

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
        from_end = aligned_zeros((self.width // 2 + 1,), self.n_threads).view(np.int32)
        from_end[self.place_of(columns)] = np.arange(len(columns), 0, -1)
        length = self.n_stored / max(self.n_rows, 1)
        work = SPARSE_VALUE * sample.n_rows * (length + sample.per_row**2 / 2)
        rows = self.blocks[block], factors, least, self.starts[block]
        n_matrices, n_stripes = len(parts) * len(factors), 1
        if self.blocks[block].ordered:
            sizes = factors.size, sample.n_rows, length, sample.per_row
            n_stripes = min(max(1, self.n_threads // n_matrices), most_stripes(*sizes))
        n_chunks = count_chunks(work, min(self.n_threads, n_matrices * n_stripes))
        tasks = n_stripes, n_chunks, self.n_threads
        sparse_gram.gram(*rows, from_end, np.append(origin, 0), parts, *tasks)

    def product(self, weights: np.ndarray, out: np.ndarray) -> None:
        packing, packed = self._packing(len(out)), weights[np.newaxis, :-1]
        if not packing.in_place:
            sparse.pack(weights, packing.places, packed := packing.sums[0], self.n_threads)
        n_groups = self.n_threads
        for rows, bounds, margins in zip(self.blocks, packing.fine, self._write(out), strict=True):
            for first in range(0, len(bounds) - 1, n_groups):
                heed_cancellation()
                operands = packed, packing.slots, weights[-1], bounds[first : first + n_groups + 1]
                sparse.product(rows, *operands, margins, self.n_threads)

    def _scatter(
        self, factors: np.ndarray, power: int, origin: np.ndarray | None, out: np.ndarray
    ) -> None:
        heed_cancellation()
        packing, out[-1] = self._packing(len(factors)), 0
        sums = packing.ranges, packing.sums, out if packing.in_place else None
        for i, own in enumerate(self._read(factors)):
            operands = self.blocks[i], own, power, origin, packing.slots, packing.groups[i]
            out[-1] += sparse.add_transposed_product(*operands, *sums, i == 0, self.n_threads)
        sparse.drain(packing.sums, packing.places, out, packing.in_place, self.n_threads)

    def _packing(self, n_outputs: int) -> "_Packing":
        if n_outputs not in self._packings:
            self._packings[n_outputs] = _Packing(self, n_outputs)
        return self._packings[n_outputs]


class _Packing:
    """The buffers of a pass with so many outputs, and the groups of rows that its threads take."""

    def __init__(self, matrix: SparseMatrix, n_outputs: int) -> None:
        shape, n_threads = (1, matrix.width, 1), matrix.n_threads
        self.places, self.slots = matrix.places, np.zeros(1, np.int32)
        if n_outputs > 1:
            shape = -(-n_outputs // sparse.WIDTH), matrix.n_columns, sparse.WIDTH
            self.places, self.slots = None, matrix.slots
        is_ordered = all(rows.ordered for rows in matrix.blocks)
        sizes = matrix.n_rows, matrix.n_stored
        n_groups, n_ranges = tiles_for_sums(*sizes, shape, is_ordered, n_threads)
        self.ranges = matrix.column_ranges(n_ranges)
        # With one output and all the columns, weights are packed as they are, and so are the sums.
        self.in_place = n_outputs == 1 and matrix.places is None
        # No pass needs both the groups' sums and packed weights, so those take the first's room.
        self.sums = aligned_empty((n_groups - self.in_place, *shape))
        self.groups, self.fine, n_tasks = [], [], min(n_threads, n_ranges * n_groups * shape[0])
        for X in matrix.sources:
            n_chunks = count_chunks(SPARSE_VALUE * shape[0] * X.nnz, n_tasks)
            self.groups.append(split_rows(X.indptr, n_chunks * n_groups))
            self.fine.append(split_rows(X.indptr, n_chunks * n_threads))


def without_repeats(X: Any) -> Any:
    """Return X, or a copy with their sums if a row of a CSR matrix stores a column twice."""
    if isinstance(X, np.ndarray) or (matrix := SparseMatrix([X], 1)).blocks[0].ordered:
        return X
    if matrix.counts.sum() < X.nnz:
        X = X.copy()
        X.sum_duplicates()
    return X


def _fits_float32(values: np.ndarray) -> bool:
    with np.errstate(over="ignore"):
        return bool((values.astype(np.float32) == values).all())


def _surveyed(X: Any, common: np.ndarray | None, n_threads: int) -> SparseRows:
    return SparseRows(X, common, count_chunks(SPARSE_VALUE * X.nnz, n_threads), n_threads)
