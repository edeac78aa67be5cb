"""Where a network's weights lie in one vector of parameters, and what it computes for a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from .._kernels.network.layers import Network


@dataclass(frozen=True)
class Layout:
    """A network's shape. With no hidden layer it is a linear model.

    The parameters are each layer's matrix, whose last row is its biases, and then the first layer's
    rows for the rare columns, the rare columns of a sparse X. A row of X has a record: each layer's
    outputs, with a 1 after a hidden layer's, and then each layer's deltas.
    """

    n_frequent: int
    n_rare: int
    widths: Sequence[int]  # of the hidden layers and the output
    activation: str
    output: str
    dtype: type[np.floating]

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """Of each layer's matrix, and last of the rare columns'."""
        inputs = [self.n_frequent, *self.widths[:-1]]
        layers = [(n + 1, width) for n, width in zip(inputs, self.widths, strict=True)]
        return [*layers, (self.n_rare, self.widths[0])]

    @cached_property
    def size(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes)

    @property
    def n_dense(self) -> int:
        """How many parameters come before the rare columns'."""
        return self.size - self.n_rare * self.widths[0]

    @property
    def record(self) -> int:
        return 2 * sum(self.widths) + len(self.widths) - 1

    def split(self, parameters: np.ndarray) -> list[np.ndarray]:
        """Return views of each layer's matrix, and last of the rare columns'."""
        ends = accumulate(rows * columns for rows, columns in self.shapes)
        pairs = zip(ends, self.shapes, strict=True)
        return [parameters[end - m * n : end].reshape(m, n) for end, (m, n) in pairs]

    def split_rows(self, values: np.ndarray) -> list[np.ndarray]:
        """Like `split`, for a vector with a value for each row of those matrices."""
        return np.split(values, np.cumsum([rows for rows, _ in self.shapes[:-1]]))

    def penalty(self, parameters: np.ndarray, penalties: np.ndarray) -> float:
        """Return half the sum of each row's penalty times its weights' squares."""
        squares = [np.einsum("ij,ij->i", w, w) for w in self.split(parameters)]
        return float(np.concatenate(squares, dtype=np.float64) @ penalties / 2)

    def feeding_outputs(self, pieces: list[np.ndarray]) -> list[np.ndarray]:
        """Of a split's pieces, return the last layer's. That is all of a linear model's."""
        return pieces if len(self.widths) == 1 else pieces[-2:-1]

    def outputs(self, records: np.ndarray) -> list[np.ndarray]:
        """Return views of each hidden layer's outputs with their 1, and of the last's raw ones."""
        ends = np.cumsum(np.add(self.widths, 1))
        return np.split(records[:, : ends[-1] - 1], ends[:-1], axis=1)

    def deltas(self, records: np.ndarray) -> list[np.ndarray]:
        """Return views of each layer's deltas."""
        return np.split(records[:, -sum(self.widths) :], np.cumsum(self.widths[:-1], dtype=int), 1)

    def compile(self, n_ramps: int = 0) -> Network:
        """Return the layout as the kernels take it. The first `n_ramps` inputs are ramps."""
        n_inputs, n_outputs = np.array(self.shapes[:-1], np.int64).T
        weights, rows, outputs, deltas = (
            np.cumsum(sizes) - sizes
            for sizes in (n_inputs * n_outputs, n_inputs, n_outputs + 1, n_outputs)
        )
        deltas += self.record - n_outputs.sum()
        # The kernels multiply by the rest of the first layer, and interpolate the ramps' part.
        n_inputs[0] -= n_ramps
        weights[0], rows[0] = n_ramps * n_outputs[0], n_ramps
        table = np.column_stack([n_inputs, n_outputs, weights, rows, outputs, deltas])
        return Network(table, self.activation, self.output)
