"""The columns that a solver's vectors stand for, and operations over all of them.

A vector has a row for each column that this process owns, and then the intercept's row, which
every process has. So elementwise work needs nothing from here. Whatever decides a solver's next
step must be the same in all processes, and so comes from a method of `Columns`, which all call
together. A list of columns comes from `where` or `largest`: it is no index into a vector.
"""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np

from .._kernels.linalg.vectors import put_rows

Value = TypeVar("Value")
# An objective's protocol marks these, and an engine gives each worker its own part of them.
ByColumn = Annotated[np.ndarray, "a vector, flat or not; in three dimensions, a stack of them"]
ColumnList = Annotated[np.ndarray, "some columns"]
Triangles = Annotated[np.ndarray, "a stack of lower triangles, of which the zeros need not travel"]

# Setting some columns apart costs a gather or a copy, so they must be at most this part of all.
MAX_KEPT = 2 / 3


class HeldCounts(NamedTuple):
    """The columns that some rows store, of X's `n_features`."""

    held: np.ndarray  # in increasing order
    counts: np.ndarray  # how many rows store each, and last how many rows there are
    n_features: int

    def whole(self) -> np.ndarray:
        """Return the counts of all X's columns."""
        if len(self.held) == self.n_features:
            return self.counts
        return spread(self.counts, self.held, self.n_features)


class Columns:
    """One process owns them all, or the `kept` ones of X's `n_features`, as no row uses the rest.

    `counts` is how many rows store each of those, and last how many rows there are.
    """

    counts_intercept = True  # whether this process's intercept goes into sums over a vector

    def __init__(
        self,
        counts: np.ndarray,
        n_workers: int = 1,
        kept: np.ndarray | None = None,
        n_features: int | None = None,
    ) -> None:
        self.n_features, self.n_workers, self.kept = n_features or len(counts) - 1, n_workers, kept
        self.counts, self.size = counts, len(counts) - 1  # a vector; the columns of all processes
        self.n_sent = self.size if n_workers > 1 else 0  # the rows of a vector that a worker sends

    def sum(self, value: Value) -> Value:
        """Add up the processes' numbers, arrays, or tuples of those. An array may be reused."""
        return value

    def all(self, condition: bool | np.bool_) -> bool:
        return not self.sum(not condition)

    def gather(self, value: Value) -> list[Value]:
        """Return each process's small value, as for a maximum."""
        return [value]

    def counted(self, vector: np.ndarray) -> np.ndarray:
        """Return the entries whose terms this process adds to a sum over the vector."""
        return vector

    def where(self, chosen: np.ndarray) -> np.ndarray:
        """Return the columns that their owners have chosen, in increasing order."""
        return np.flatnonzero(chosen)

    def largest(self, values: np.ndarray, count: int) -> np.ndarray:
        """Return the columns of the largest values, from the very largest on."""
        return top(values, count)

    def take(self, vector: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the vector's rows for `columns`, where -1 is the intercept."""
        return vector.take(columns, axis=0)

    def find(self, columns: np.ndarray) -> tuple[Any, np.ndarray]:
        """Return which of `columns` this process has, as an index into them, and their rows."""
        return slice(None), columns

    def part(self, point: np.ndarray) -> np.ndarray:
        """Return this process's flat vector, from one with a row for each of X's columns."""
        if self.kept is None:
            return point
        return point.reshape(self.n_features + 1, -1).take(np.append(self.kept, -1), axis=0).ravel()

    def whole(self, vector: np.ndarray) -> np.ndarray:
        """Undo `part`. Unused columns get zeros."""
        return spread(vector, self.kept, self.n_features)


def columns_held(shards: Sequence[HeldCounts]) -> Columns:
    """Return the columns of a process that solves for all these shards' rows."""
    total = shards[0]
    if len(shards) > 1:
        counts = np.zeros(total.n_features + 1)
        for shard in shards:
            counts[np.append(shard.held, -1)] += shard.counts
        held = np.flatnonzero(counts[:-1])
        total = HeldCounts(held, counts[np.append(held, -1)], total.n_features)
    if 1 < len(total.counts) <= MAX_KEPT * (total.n_features + 1):
        return Columns(total.counts, len(shards), total.held, total.n_features)
    return Columns(total.whole(), len(shards))


def spread(
    vector: np.ndarray, kept: np.ndarray | None, n_features: int, n_threads: int = 1
) -> np.ndarray:
    """Return a flat vector of all X's columns, from that of the `kept` ones, or of all."""
    if kept is None:
        return vector
    rows = np.ascontiguousarray(vector).reshape(len(kept) + 1, -1)
    whole = np.zeros((n_features + 1, rows.shape[1]), rows.dtype)
    put_rows(rows, kept.astype(np.int64, copy=False), whole, n_threads)
    whole[-1] = rows[-1]
    return whole.ravel()


def largest_positions(values: np.ndarray, count: int) -> np.ndarray:
    """Return the positions of the `count` largest values, or of all, in increasing order."""
    rest = len(values) - count
    return np.sort(np.argpartition(values, rest)[rest:]) if rest > 0 else np.arange(len(values))


def top(values: np.ndarray, count: int) -> np.ndarray:
    """Return the same positions, from that of the very largest value on."""
    positions = largest_positions(values, count)
    return positions[np.argsort(-values[positions], kind="stable")].astype(np.int64)
