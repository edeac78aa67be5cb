"""A model that is sharded by column over MPI's ranks.

Each column is owned by one of the ranks whose rows hold it. The others send their terms of a sum to
that owner, and fetch the weights from it, so a column that one rank alone holds never travels.
"""

from typing import Any

import numpy as np

from ..._runtime.columns import Columns, top
from ..columns import Held, HoldsColumns, add_rows, stacked, unstacked
from .ranks import Ranks


class OwnedColumns(Columns):
    """This rank's columns. Lists of columns hold their numbers in X.

    The objective's vectors have the borrowed columns first, by owner, and end with the solver's.
    """

    kept: np.ndarray

    def __init__(self, ranks: Ranks, objective: HoldsColumns) -> None:
        held, counts, n_features = objective.held_counts()
        self.ranks, self.n_features, self.n_workers = ranks, n_features, ranks.size
        self.counts_intercept = ranks.rank == 0
        owners = _elect(ranks, held, n_features)
        turns = (owners - ranks.rank - 1) % ranks.size  # This rank's turn is the last.
        order = np.argsort(turns, kind="stable")
        self.held = Held(held[order], n_features)
        objective.keep_columns(self.held.kept)

        sizes = np.bincount(turns, minlength=ranks.size)
        ends = len(self.held.kept) - len(held) + sizes.cumsum()
        self.n_borrowed, sizes[-1] = int(ends[-1] - sizes[-1]), 0
        self.kept = self.held.kept[self.n_borrowed :]
        by_rank = (np.roll(bounds, ranks.rank + 1).tolist() for bounds in (ends - sizes, ends))
        self.borrowed = list(map(slice, *by_rank))
        # A table of how many columns each rank borrows from each.
        table = np.zeros((ranks.size, ranks.size))
        table[ranks.rank] = np.roll(sizes, ranks.rank + 1)
        table = ranks.sum(table)
        self.n_sent = int(table.sum() / ranks.size)
        ends = table[:, ranks.rank].astype(int).cumsum().tolist()
        self.lent, lent = list(map(slice, [0, *ends], ends)), np.empty(ends[-1], np.int64)
        ranks.swap([self.held.kept[at] for at in self.borrowed], [lent[at] for at in self.lent])
        self.lent_rows = self.kept.searchsorted(lent)

        stand_in = np.zeros(len(self.held.kept) - len(held))
        self.counts = self.collect(np.r_[stand_in, counts[order], counts[-1]])
        self.size = int(ranks.sum(len(self.kept)))

    def collect(self, terms: np.ndarray) -> np.ndarray:
        """Return this rank's part of the sum of the objectives' vectors, in `terms`' own memory."""
        stack = stacked(terms, len(self.held.kept) + 1)
        incoming = np.empty((len(self.lent_rows), stack.shape[2]))
        for vector in stack:
            parts = [vector[at] for at in self.borrowed], [incoming[at] for at in self.lent]
            vector[-1] = self.ranks.swap(*parts, vector[-1])
            add_rows(vector[self.n_borrowed :], self.lent_rows, incoming)
        return unstacked(stack[:, self.n_borrowed :], terms.ndim)

    def spread(self, vector: np.ndarray) -> np.ndarray:
        """Return the objective's vector. All get the same intercept, to the last bit."""
        own = vector.reshape(len(self.counts), -1)
        rows = np.empty((self.n_borrowed + len(own), own.shape[1]))
        outgoing = own.take(self.lent_rows, axis=0)
        rows[0], rows[self.n_borrowed :] = 0, own
        parts = [outgoing[at] for at in self.lent], [rows[at] for at in self.borrowed]
        rows[-1] = self.ranks.swap(*parts, own[-1] * self.counts_intercept)
        return unstacked(rows[np.newaxis], vector.ndim)

    def sum(self, value: Any) -> Any:
        return self.ranks.sum(value, "columns")

    def gather(self, value: Any) -> list[Any]:
        return self.ranks.gather(value, "columns")

    def counted(self, vector: np.ndarray) -> np.ndarray:
        if self.counts_intercept:
            return vector
        return vector[: len(vector) - len(vector) // len(self.counts)]

    def where(self, chosen: np.ndarray) -> np.ndarray:
        return np.sort(np.concatenate(self.gather(self.kept[chosen])))

    def largest(self, values: np.ndarray, count: int) -> np.ndarray:
        rows = top(values, count)
        # If every rank has its share of the count above some value, nothing below it is needed.
        share = -(-count // self.n_workers)
        least = min(self.gather(values[rows[share - 1]] if share <= len(rows) else -np.inf))
        rows = rows[~(values[rows] < least)]
        offers = self.gather((self.kept[rows], values[rows]))
        columns, values = map(np.concatenate, zip(*offers, strict=True))
        return columns[top(values, count)]

    def take(self, vector: np.ndarray, columns: np.ndarray) -> np.ndarray:
        (among, rows), taken = self.find(columns), np.zeros((len(columns), *vector.shape[1:]))
        taken[among] = vector[rows]
        if not self.counts_intercept:
            taken[columns < 0] = 0
        return self.sum(taken)

    def find(self, columns: np.ndarray) -> tuple[Any, np.ndarray]:
        rows = self.kept.searchsorted(columns)
        found = self.kept.take(rows, mode="clip") == columns if len(self.kept) else False
        among = np.flatnonzero(found | (columns < 0))
        return among, np.where(columns < 0, -1, rows)[among]

    def whole(self, vector: np.ndarray) -> np.ndarray:
        rows = vector.reshape(len(self.counts), -1)
        point = np.zeros((self.n_features + 1, rows.shape[1]))
        own = self.kept.astype(np.min_scalar_type(self.n_features)), rows
        for kept, theirs in reversed(self.gather(own)):  # The first rank's intercept stands.
            point[kept], point[-1] = theirs[:-1], theirs[-1]
        return point.ravel()


def _elect(ranks: Ranks, held: np.ndarray, n_features: int) -> np.ndarray:
    """Return each held column's owner: the last of its holders in a circle from a random start."""
    kind = np.min_scalar_type(-2 * ranks.size)
    starts = np.random.default_rng(0).integers(ranks.size, size=n_features, dtype=kind)[held]
    bids = np.zeros(n_features, kind)
    bids[held] = (ranks.rank - starts) % ranks.size
    ranks.maximise(bids)
    return (starts + bids[held]) % ranks.size
