"""The dual of C * loss + ||W||^2 / 2, on sparse rows that one process holds.

Each row has a margin t of its own, and so a residual u = s l'(t). These define the weights
w(u) = -C X'u. The dual's value is the rows' entropy, C sum(s l(t) - (t - offset) u), less
||w(u)||^2 / 2. No value of the objective is below it. Under softmax a row keeps its probabilities
q = l'(t) + y.
The lanes of a `LaneObjective` are separate problems, whose sum is treated as one.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, TypeGuard, cast

import numpy as np
from scipy.linalg import norm

from .._data.sparse import SparseMatrix
from .._kernels.linalg.vectors import add_scaled
from .._kernels.linear import batches, copies, dual, visits
from .._kernels.loss.row_losses import RowLosses
from .._kernels.matrix.sparse import WIDTH
from .._runtime.memory import aligned_empty, aligned_zeros, require_memory
from .._runtime.work import SPARSE_VALUE, count_chunks, heed_cancellation
from .lanes import LaneObjective
from .linear import LinearObjective
from .protocols import LinearLoss

# It keeps a quotient finite where a sum is 0.
LEAST_DIVISOR = 1e-290
LEAST_PROBABILITY = 1e-290
# Importance sampling. A few rows can hold most of the gap for long: near-duplicates with different
# labels, say. Up to this fraction of an epoch's work is added for them.
EXTRA_WORK = 0.5
# Shrinking. Rows with less than this fraction of the mean curvature barely move the weights.
LEAST_CURVATURE = 0.25
# A run is so many consecutive rows, which share cache lines. A kernel call shuffles the runs of as
# many segments of X, each of which is one long read.
RUN = 32
# A stripe is the consecutive runs that go to one task, and has at most so many.
MOST_RUNS = 64
# For each cache, about how many stored values pass before it loses a weight, and what a miss costs.
CACHES = (3e4, 2), (2e6, 4)
# How many columns a sample takes.
SAMPLED_COLUMNS = 2**14

DualObjective = LinearObjective | LaneObjective


class ColumnSizes(NamedTuple):
    """The largest columns' weighted mean squares s and densities, and sums over the others."""

    columns: np.ndarray
    squares: np.ndarray
    densities: np.ndarray
    other_squares: float
    other_overlap: float  # of s * density
    mean_curvature: float  # of a row's weighted loss, at the start
    unevenness: float  # of the rows' weights: their mean square over their squared mean
    saturates: bool  # whether the curvature falls as the rows are fitted
    stored_per_row: float
    n_rows: int
    width: int  # of the matrix's blocks
    n_outputs: int

    @property
    def work_per_row(self) -> float:
        """In stored values."""
        return self.stored_per_row * -(-self.n_outputs // WIDTH)


class Division(NamedTuple):
    """How the threads share an epoch."""

    n_copies: int  # of the weights, each of which gets its part of the rows
    n_tasks: int  # of each copy, which get their parts of the columns

    @property
    def n_threads(self) -> int:
        return self.n_copies * self.n_tasks


class Totals(NamedTuple):
    """Sums over the rows, weighted by their costs."""

    entropy: float
    gap: float  # an estimate, from mid-epoch
    curvature: float
    condition: float  # of each row, times its curvature

    @property
    def mean_condition(self) -> float:
        return self.condition / max(self.curvature, LEAST_DIVISOR)


class Capped(NamedTuple):
    """Columns that make only `scales` times a move, task by task. The intercept is the last."""

    scales: np.ndarray
    places: np.ndarray  # among the weights
    bounds: np.ndarray  # of each task's
    sums: np.ndarray  # what they would have moved in each copy, with a scale of 1


def has_dual(objective: LinearLoss) -> TypeGuard[LinearObjective]:
    """An order of visits is 32 bits wide."""
    local = isinstance(objective, LinearObjective) and objective.matrix
    return isinstance(local, SparseMatrix) and local.n_rows < 2**31 and local.n_stored > 0


def column_sizes(objective: LinearObjective, counts: np.ndarray, n_largest: int) -> ColumnSizes:
    matrix, weights = cast(SparseMatrix, objective.matrix), objective.rows.weights
    total, common, n_rows = weights.sum(), matrix.blocks[0].common[:-1], matrix.n_rows
    # In a row whose values are all equal, no column stands out by its value. There counts will do.
    unit, squares = float(weights @ common**2) / total / n_rows, counts
    if not matrix.blocks[0].plain:
        squares = matrix.column_squares(np.where(common == 0, weights / total, 0))[:-1]
        add_scaled(squares, counts, unit, objective.n_threads)
        unit = 1.0
    every = 1 + len(squares) // SAMPLED_COLUMNS  # A sample finds about where the largest begin.
    least = np.quantile(squares[::every], 1 - min(2 * n_largest / len(squares), 1), method="lower")
    columns, *sums = dual.split_sizes(squares, counts, least, objective.n_threads)
    mean_weight = total / np.count_nonzero(weights)
    return ColumnSizes(
        columns,
        unit * squares[columns],
        counts[columns] / n_rows,
        unit * sums[0],
        unit * sums[1] / n_rows,
        objective.rows.loss.usual_curvature(objective.rows.targets) * mean_weight,
        n_rows * (norm(weights, check_finite=False) / total) ** 2,
        objective.rows.loss.saturates,
        matrix.n_stored / n_rows,
        n_rows,
        matrix.width,
        objective.n_outputs,
    )


class Dual:
    """The rows see `weights`. With one output, those are as wide as the matrix's blocks.

    Each task owns the columns between two `bounds`. Where there are several `copies`, the weights
    make only their `shares` of the moves that the rows see. A capped column makes the mean move.
    """

    def __init__(
        self,
        objective: DualObjective,
        counts: np.ndarray,
        C: float,
        columns: np.ndarray,
        scales: np.ndarray,
        division: Division,
    ) -> None:
        self.losses, self.matrix = objective.rows, cast(SparseMatrix, objective.matrix)
        self.n_outputs, self.n_threads = objective.n_outputs, division.n_threads
        self.division, self.is_softmax = division, self.losses.loss.n_outputs > 1
        self.targets = np.ascontiguousarray(np.atleast_2d(self.losses.targets).T)  # for each record
        [self.X], [self.rows], self.C = self.matrix.sources, self.matrix.blocks, C
        self.offsets = objective.offsets
        self.n_epochs, self.totals, self.rng = 0, Totals(0, 0, 0, 0), np.random.default_rng(0)
        work_of = partial(_work_of, self.matrix, counts)
        self.bounds = self.matrix.column_ranges(division.n_tasks, work_of)
        # A row's record stays with one task. Long stripes keep it out of the others' caches.
        n_runs = int(np.clip(self.matrix.n_rows // (32 * RUN * self.n_threads), 1, MOST_RUNS))
        if division.n_copies > 1:  # Then like rows have to be spread among them.
            n_runs = 1
        self.stripe = RUN * n_runs
        features = self.matrix.place_of(columns)
        self._lay_out_weights(columns, features, scales)
        self._make_copies(counts)
        self._describe(features, scales)

    def set_weights(self, centre: np.ndarray, move: np.ndarray) -> None:
        """Set the weights to the centre plus their shares of a move."""
        places = slice(len(centre)) if self.places is None else self.places
        if self.shares is not None:
            move = self.shares[places, np.newaxis] * move
        self.weights[places, : self.n_outputs] = centre + move

    def start_from(self, point: np.ndarray) -> np.ndarray:
        """Take the u that suits the objective's current `point`, and return w(u)."""
        self.matrix.transposed_product(self.losses.residuals, own := np.empty_like(point))
        # After a change of C, the model's residuals give a multiple of the point.
        scale = -np.vdot(own[:-1], point[:-1]) / max(
            self.C * np.vdot(own[:-1], own[:-1]), LEAST_DIVISOR
        )
        scale = np.clip(scale, 1e-6, 1 - 1e-12)
        if self.is_softmax:
            self._start_softmax(scale)
        else:
            self._start_scalar(scale)
        self._add_up()
        return np.multiply(own, -self.C * scale, out=own)

    def epoch(self, step: float, batch: int, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Visit the rows in batches of `batch` for each thread, in a seeded random order.

        The capped columns go from `start`. Return where they end, and `step` times the change in
        their w(u). They are left at 0 among the weights.
        """
        capped, outputs = self.capped, slice(self.n_outputs)
        self.weights[capped.places, outputs], capped.sums[:] = start[self.by_task], 0
        self.n_epochs += 1
        # At first the rows' gaps and curvatures say nothing, so one epoch visits each row once.
        n_rows, least_curvature, visits_per_gap = self.matrix.n_rows, 0.0, 0.0
        length = self.matrix.n_stored / n_rows + 1
        if self.n_epochs > 1:
            least_curvature = LEAST_CURVATURE * self.totals.curvature / n_rows
            visits_per_gap = EXTRA_WORK * 2 * length * n_rows / max(self.totals.gap, LEAST_DIVISOR)
        sampling = least_curvature, visits_per_gap, length, self.n_epochs
        if self.shares is not None:
            copies.spread(self.weights, self.copies, self.n_threads)
        for runs in self._calls():
            heed_cancellation()
            rows = self.rows, self.records, runs, RUN, self.stripe
            order = visits.plan(*rows, *sampling, batch, *self.division)
            X = self.rows, self.cuts, self.bounds, self.slots, order
            duals = self.records, self.state, self.copies
            batches.visit(self.losses.loss, self.targets, *X, *duals, step, capped, self.offsets)
        if self.shares is not None:
            copies.merge(self.weights, self.copies, self.shares, 1 / step, self.n_threads)
        self._add_up()
        ends, self.weights[capped.places] = self.weights[capped.places, outputs], 0
        by_column = np.argsort(self.by_task)
        return ends[by_column], capped.sums.sum(axis=0)[by_column, outputs]

    def responses(self, step: float) -> np.ndarray:
        """Return d / (1 + d * step * ||x||^2), where d is a row's cost times its curvature."""
        dual.responses(self.records, self.state, step, self.losses.residuals, self.n_threads)
        return self.losses.residuals

    def move_objective(self) -> float:
        """Give the objective the rows' own margins, and return its loss there."""
        dual.margins(self.records, self.state, self.losses.margins, self.n_threads)
        return self.losses.update()

    def balance(self) -> np.ndarray:
        """Return the objective's slopes in the intercepts."""
        return self.losses.residuals.sum(axis=1)

    def _start_scalar(self, scale: float) -> None:
        """A row's own margin is only a guess until its first visit, and so is its curvature."""
        losses, records = self.losses, self.records[:-1].T
        weights = np.where(np.greater(losses.weights, 0), losses.weights, np.inf)
        slopes, curvatures = losses.residuals / weights, losses.second_derivatives() / weights
        records["slope"], records["curvature"] = scale * slopes, scale * curvatures
        records["margin"] = losses.margins + np.log(scale) * np.sign(slopes)

    def _start_softmax(self, scale: float) -> None:
        probabilities = cast(RowLosses, self.losses).cache[: self.n_outputs]
        q = np.maximum(scale * probabilities, LEAST_PROBABILITY)
        own_class = self.losses.targets.astype(int), np.arange(q.shape[1])
        q[own_class] = 0
        q[own_class] = 1 - q.sum(axis=0)
        self.state[:-1, 0], self.state[:-1, 1] = np.log(q.T), q.T
        self.records["curvature"][:-1, 0] = 1 - np.square(q).sum(axis=0)

    def _lay_out_weights(
        self, columns: np.ndarray, features: np.ndarray, scales: np.ndarray
    ) -> None:
        matrix, n_tasks = self.matrix, self.division.n_tasks
        if self.n_outputs == 1:
            self.places, self.slots, places = matrix.places, np.zeros(1, np.int32), features
            shape = matrix.width + batches.SPARE_COLUMNS * n_tasks + 1, 1
        else:
            self.places, self.slots, places = None, matrix.slots, columns
            shape = matrix.n_columns + 1, -(-self.n_outputs // WIDTH) * WIDTH
        require_memory(8 * 2 * shape[0] * shape[1], "two more copies of the weights")
        self.weights = aligned_zeros(shape, self.n_threads)
        owners = np.append(self.bounds.searchsorted(features, "right") - 1, n_tasks - 1)
        self.by_task = order = np.argsort(owners, kind="stable")
        bounds = owners[order].searchsorted(np.arange(n_tasks + 1))
        places = np.append(places, shape[0] - 1)
        sums = np.zeros((self.division.n_copies, len(scales), shape[1]))
        self.capped = Capped(scales[order], places[order], bounds, sums)

    def _make_copies(self, counts: np.ndarray) -> None:
        """A single copy is the weights themselves, and has no shares."""
        n_copies = self.division.n_copies
        self.copies, self.shares = self.weights[np.newaxis], None
        if n_copies > 1:
            require_memory(n_copies * self.weights.nbytes, f"{n_copies} copies of the weights")
            self.copies = aligned_empty((n_copies, *self.weights.shape))
            self.shares = shares = np.zeros(len(self.weights), np.float32)
            copies.write_shares(counts, self.places, n_copies, shares, self.n_threads)
            shares[self.capped.places] = 1 / n_copies

    def _describe(self, features: np.ndarray, scales: np.ndarray) -> None:
        (n_rows, n_lanes), n_outputs = self.targets.shape, self.losses.loss.n_outputs
        starts = self.bounds[:-1] if self.rows.ordered else np.zeros(1, np.int64)
        record_bytes = n_lanes * dual.RECORD.itemsize
        require_memory(
            n_rows * (record_bytes + 8 * len(starts) + 16 * n_outputs), "the rows' duals"
        )
        # Each of these ends with an empty row, which fills the last batch.
        shape = n_rows + 1, record_bytes // 8
        self.records = aligned_zeros(shape, self.n_threads).view(dual.RECORD)
        self.cuts = np.empty((n_rows + 1) * len(starts) + 1, np.int64)
        self.cuts[n_rows * len(starts) :] = self.matrix.n_stored
        self.state = np.zeros((n_rows + 1 if n_outputs > 1 else 1, 2, n_outputs))
        self.state[-1] = np.c_[[-np.log(n_outputs), 1 / n_outputs]]
        # A short number for each column stays in the cache, where its own scale would not.
        numbers = np.zeros(self.matrix.width, np.uint16)
        numbers[features] = 1 + np.arange(len(features))
        n_chunks = count_chunks(SPARSE_VALUE * self.matrix.n_stored, self.n_threads)
        costs = self.targets, np.atleast_2d(self.losses.weights), self.C
        outputs = self.records, self.state, self.cuts
        metric = numbers, np.r_[1, scales[:-1]], scales[-1]
        dual.describe(self.rows, *costs, *metric, starts, *outputs, n_chunks, self.n_threads)

    def _calls(self) -> Iterator[np.ndarray]:
        """Deal the runs of rows out to kernel calls of bounded work, a long segment at a time."""
        n_rows, n_runs = self.matrix.n_rows, -(-self.matrix.n_rows // RUN)
        work = SPARSE_VALUE * -(-self.n_outputs // WIDTH) * (self.matrix.n_stored + 10 * n_rows)
        n_calls = min(count_chunks(work, self.n_threads), n_runs)
        if n_calls == 1:
            yield np.arange(n_runs)
            return
        n_segments = min(n_calls * RUN, n_runs)
        ends = np.arange(n_segments + 1) * n_runs // n_segments
        starts = self.X.indptr[np.minimum(ends * RUN, n_rows)]
        valued = ~np.logical_and.reduceat(self.rows.common[:-1:RUN], ends[:-1], dtype=bool)
        for segments in np.array_split(self.rng.permutation(n_segments), n_calls):
            _read_ahead(self.X.indices, starts, segments)
            _read_ahead(self.X.data, starts, segments[valued[segments]])
            yield _ranges(ends[segments], ends[segments + 1])

    def _add_up(self) -> None:
        stripe = self.stripe if self.shares is None else MOST_RUNS * RUN
        rows = self.losses.loss, self.targets, self.offsets, self.records, self.state
        self.totals = Totals(*dual.totals(*rows, stripe, self.n_threads))


def _ranges(starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Return the ranges end to end."""
    ends = np.cumsum(stops - starts, dtype=np.int64)
    return np.arange(ends[-1:].sum()) + np.repeat(stops - ends, stops - starts)


def _read_ahead(array: np.ndarray, starts: np.ndarray, segments: np.ndarray) -> None:
    """Touch a mapped file's pages in their order, before the visits do in a random one."""
    array[_ranges(starts[segments] >> 13, starts[segments + 1] >> 13) << 13].sum()


def _work_of(matrix: SparseMatrix, counts: np.ndarray, features: np.ndarray) -> np.ndarray:
    """Return what a visit to a value takes, in each of some of the blocks' columns."""
    columns = features if matrix.places is None else matrix.places.searchsorted(features)
    # The more values lie between two uses of a weight, the further the cache that it comes from.
    reuse = counts.take(columns, mode="clip") / matrix.n_stored
    work = np.ones(len(features))
    for cache_size, delay in CACHES:
        work += delay / (1 + cache_size * reuse)  # times the chance that the weight has left it
    return work
