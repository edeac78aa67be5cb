"""A worker's rows under a network's loss. Every answer is one term of a sum over the workers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._data.sparse import without_repeats
from ..._data.standardisation import Standardisation
from ..._kernels.matrix.rows import Rows
from ..._kernels.network.deviations import add_stored_sums, frequent_sums
from ..._kernels.network.features import Features
from ..._kernels.network.snapshot import add_rare_gradient, evaluate
from ..._model.layout import Layout
from ..._runtime import work
from ..._runtime.threads import thread_count
from ..._runtime.work import DENSE_VALUE, SPARSE_VALUE
from ..protocols import Gradient

# A pass wakes the threads many times, for a step or a kernel. So unless n_jobs asks for them, they
# wait for this many times the work that would repay waking them once.
SMALL_FIT_DISCOUNT = 100
# The snapshot's records are kept if they fit in this many bytes, and computed again otherwise.
CACHE_BYTES = 2**29


class NetworkObjective:
    """The weighted loss, without the penalty. `weights` sum to 1 over all the workers.

    `targets` has a row for each row of X: the class's number for a softmax, and a value for each
    output otherwise. Column sums come first; the rest needs `bind`.
    """

    def __init__(self, X: Any, targets: np.ndarray, weights: np.ndarray, n_jobs: int | None):
        self.X = Rows(without_repeats(X))  # The kernels clip each stored value by itself.
        self.targets, self.n_jobs = targets, n_jobs
        self.rows = weights.nonzero()[0].astype(np.int64, copy=False)
        self.weights = weights[self.rows]
        self.stored_per_row = self.X.n_stored / max(self.X.shape[0], 1)
        self.cache: np.ndarray | None = None

    def stored_sums(self) -> np.ndarray:
        """Return `deviations`' sums for each column of a sparse X, from an origin of 0."""
        sums = np.zeros((self.X.shape[1], 4))
        for part in self._parts(SPARSE_VALUE * self.stored_per_row, 1):
            add_stored_sums(self.X, self.rows[part], self.weights[part], sums)
        return sums

    def frequent_sums(self, frequent: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Return `deviations`' sums for these columns, which are all of them if X is dense."""
        slots = np.full(self.X.shape[1], -1, np.int32)
        slots[frequent] = np.arange(len(frequent))
        no_rare = np.empty((0, 2), np.float32)
        features = Features(self.X, slots, origins, np.ones(len(frequent)), no_rare, 0)
        row_work = DENSE_VALUE * (len(frequent) + self.stored_per_row)
        n_threads = self._threads(row_work)
        sums = np.zeros((4, len(frequent)))
        with np.errstate(invalid="ignore"):
            for part in self._parts(row_work, n_threads):
                sums += frequent_sums(features, self.rows[part], self.weights[part], n_threads)
        return sums.T

    def bind(self, standardisation: Standardisation, layout: Layout) -> None:
        self.layout, self.network = layout, layout.compile(standardisation.n_ramps)
        self.features = standardisation.features(self.X)
        self.targets = np.require(self.targets, layout.dtype, ["C", "A"])
        streamed = DENSE_VALUE * (layout.n_frequent + layout.record)
        self.row_work: float = layout.n_dense + streamed
        if self.X.sparse:
            self.row_work += self.stored_per_row * (SPARSE_VALUE + DENSE_VALUE * layout.widths[0])
        self.n_threads = self._threads(self.row_work)

    def loss(self, parameters: np.ndarray) -> float:
        parts = self._parts(self.row_work, self.n_threads)
        return sum(self._evaluate(parameters, part, None, None) for part in parts)

    def loss_and_gradient(self, parameters: np.ndarray) -> Gradient:
        """This keeps the rows' records."""
        layout, loss = self.layout, 0.0
        if self.cache is None and len(self.rows) * self._record_bytes() <= CACHE_BYTES:
            self.cache = self._new_records(len(self.rows))
        answer = np.zeros(layout.size, layout.dtype)
        gradients = np.zeros((self.n_threads, layout.n_dense), layout.dtype)
        for part in self._parts(2 * self.row_work, self.n_threads):
            rows, weights = self.rows[part], self.weights[part]
            records = None if self.cache is None else self.cache[part]
            if records is None and layout.n_rare:
                records = self._new_records(len(rows))
            loss += self._evaluate(parameters, part, records, gradients)
            if records is not None and layout.n_rare:
                self._add_rare_gradient(rows, weights, records, answer)
        gradients.sum(axis=0, out=answer[: layout.n_dense])
        return Gradient(loss, answer)

    def records(self, parameters: np.ndarray, positions: Any) -> np.ndarray:
        """Return the records, without deltas, of these among the rows that have weight."""
        records = self._new_records(len(self.rows[positions]))
        self._evaluate(parameters, positions, records, None)
        return records

    def raw_outputs(self, parameters: np.ndarray) -> np.ndarray:
        """Return the last layer's outputs, before its activation, for the rows that have weight."""
        parts = self._parts(self.row_work, self.n_threads)
        blocks = (self.layout.outputs(self.records(parameters, part))[-1] for part in parts)
        none = np.empty((0, self.layout.widths[-1]), self.layout.dtype)
        return np.vstack([none, *(block.copy() for block in blocks)])

    def frequent(self, positions: np.ndarray) -> np.ndarray:
        """Return these rows' dense inputs, from any ramps to the constant."""
        frequent = np.empty((len(positions), self.layout.n_frequent + 1), self.layout.dtype)
        if len(frequent):
            self.features.read(self.rows[positions], frequent, self.n_threads)
        return frequent

    def rare(self, positions: np.ndarray, dtype: type) -> Any:
        """Return their other inputs, as a sparse matrix."""
        entries = self.features.read_rare(self.rows[positions])
        places, shape = (entries["row"], entries["column"]), (len(positions), self.layout.n_rare)
        return sp.csr_array((entries["value"], places), shape, dtype)

    def _evaluate(self, parameters: np.ndarray, part: Any, records: Any, gradients: Any) -> float:
        rows, weights = self.rows[part], self.weights[part]
        problem = self.features, self.network, parameters, self.targets
        return evaluate(*problem, rows, weights, records, gradients, self.n_threads)

    def _add_rare_gradient(
        self, rows: np.ndarray, weights: np.ndarray, records: np.ndarray, gradient: np.ndarray
    ) -> None:
        # Each thread reads every row, which pays only if it saves wide additions.
        n_threads = min(self.n_threads, 1 + self.layout.widths[0] // DENSE_VALUE)
        add_rare_gradient(self.features, self.network, rows, weights, records, gradient, n_threads)

    def _record_bytes(self) -> int:
        return self.layout.record * np.dtype(self.layout.dtype).itemsize

    def _new_records(self, n_rows: int) -> np.ndarray:
        return np.empty((n_rows, self.layout.record), self.layout.dtype)

    def _threads(self, row_work: float) -> int:
        discount = 1 if self.n_jobs is not None and self.n_jobs > 0 else SMALL_FIT_DISCOUNT
        return thread_count(self.n_jobs, len(self.rows) * row_work / discount)

    def _parts(self, row_work: float, n_threads: int) -> Iterator[slice]:
        """Split the rows that have weight into kernel calls of bounded work."""
        size = n_threads * (1 + int(work.WORK_PER_CALL / (row_work + SPARSE_VALUE)))
        for start in range(0, len(self.rows), size):
            work.heed_cancellation()
            yield slice(start, start + size)
