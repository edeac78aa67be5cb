"""A worker's shard of a classifier network's loss, as L-CommDir asks for it."""

from dataclasses import replace

import numpy as np

from ..._data.standardisation import Standardisation
from ..._kernels.network import span, span_curvature
from ..._model.layout import Layout
from ..._runtime.memory import require_memory
from ..._runtime.work import DENSE_VALUE
from ..protocols import Curvature, Gradient
from .loss import NetworkObjective


class SpanObjective(NetworkObjective):
    """The loss at a point and within a few directions from it, like `LinearObjective`.

    The first layer's sums are kept for each direction and for the point, so only `move_to`,
    `gradient` and `add_direction` pass over X. The later layers' weights are kept as they are.
    """

    def bind(self, standardisation: Standardisation, layout: Layout) -> None:
        super().bind(standardisation, layout)
        self.upper_layout = replace(layout, n_frequent=0, n_rare=0)
        self.upper = self.upper_layout.compile()
        self.own_targets = self.targets[self.rows]
        self._require_rows(layout.record + layout.widths[0])
        self.current, self.errors = self._new_records(len(self.rows)), np.empty(len(self.rows))
        self.point_sums = np.empty((len(self.rows), layout.widths[0]), layout.dtype)

    def move_to(self, point: np.ndarray) -> float:
        """Return the loss at a new point."""
        self.point_later = self._project(point, self.point_sums).copy()
        nowhere = self.point_sums[np.newaxis], np.zeros(1, np.int64), np.zeros(1)
        self.value = self._try(self.point_later, *nowhere)
        return self.value

    def gradient(self) -> Gradient:
        layout, answer = self.layout, np.zeros(self.layout.size, self.layout.dtype)
        gradients = np.zeros((self.n_threads, layout.n_dense), layout.dtype)
        problem = self.features, self.network, self.upper, self.point_later, self.targets
        for part in self._parts(self.row_work, self.n_threads):
            rows, records = self.rows[part], self.current[part]
            span.differentiate(
                *problem, rows, self.weights[part], records, self.errors[part], gradients
            )
            if layout.n_rare:
                self._add_rare_gradient(rows, np.ones(len(rows)), records, answer)
        gradients.sum(axis=0, out=answer[: layout.n_dense])
        return Gradient(self.value, answer.astype(np.float64, copy=False))

    # Within the directions. Each lives in a slot, and `step` has a length for each of `slots`.

    def reserve_directions(self, n_slots: int) -> None:
        self._require_rows(n_slots * self.layout.widths[0])
        self.sums = np.empty((n_slots, *self.point_sums.shape), self.layout.dtype)
        self.later = np.empty((n_slots, self.upper_layout.size), self.layout.dtype)

    def add_direction(self, slot: int, direction: np.ndarray) -> None:
        self.later[slot] = self._project(direction, self.sums[slot])

    def curvature(self, slots: np.ndarray) -> Curvature:
        """Of the Gauss-Newton matrix. It needs the deltas that `gradient` left."""
        answer = np.zeros((len(slots) + 1, len(slots)))
        for part in self._parts(2 * len(slots) * self._upper_work(), self.n_threads):
            problem = self.upper, self.point_later, self.later, self.sums[:, part]
            answer += span_curvature.curvature(*problem, slots, *self._rows(part), self.n_threads)
        return Curvature(answer[:-1], answer[-1])

    def change(self, slots: np.ndarray, step: np.ndarray) -> float:
        """The records now hold the step's outputs, so `advance` or `move_to` has to follow."""
        later = self.point_later + self._later_step(slots, step)
        self.tried = self._try(later, self.sums, slots, step)
        return self.tried - self.value

    def advance(self, slots: np.ndarray, step: np.ndarray, into: int) -> None:
        """Take the step that `change` tried last, and keep it in slot `into`."""
        sums = self.sums.reshape(len(self.sums), self.point_sums.size)
        span.keep_step(self.point_sums.ravel(), sums, slots, step, into, self.n_threads)
        self.later[into] = self._later_step(slots, step)
        self.point_later += self.later[into]
        self.value = self.tried

    def _require_rows(self, width: int) -> None:
        size = len(self.rows) * width * np.dtype(self.layout.dtype).itemsize
        require_memory(size, f"the units' values in {len(self.rows):,} rows")

    def _project(self, vector: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """Write the first layer's sums, and return the later weights as `upper` takes them."""
        vector = vector.astype(self.layout.dtype, copy=False)
        for part in self._parts(self.row_work, self.n_threads):
            rows = self.rows[part]
            span.first_sums(self.features, self.network, vector, rows, sums[part], self.n_threads)
        return vector[self.layout.n_dense - self.upper_layout.size : self.layout.n_dense]

    def _try(
        self, later: np.ndarray, sums: np.ndarray, slots: np.ndarray, step: np.ndarray
    ) -> float:
        loss = 0.0
        for part in self._parts(self._upper_work(), self.n_threads):
            problem = self.upper, later, self.point_sums[part], sums[:, part]
            loss += span.try_step(*problem, slots, step, *self._rows(part), self.n_threads)
        return loss

    def _later_step(self, slots: np.ndarray, step: np.ndarray) -> np.ndarray:
        return step.astype(self.layout.dtype) @ self.later[slots]

    def _rows(self, part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.own_targets[part], self.weights[part], self.current[part]

    def _upper_work(self) -> float:
        return self.upper_layout.size + DENSE_VALUE * self.layout.record
