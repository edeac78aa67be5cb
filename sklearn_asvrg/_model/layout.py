"""Where a network's weights lie in one vector of parameters, and what it computes for a row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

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

    @cached_property
    def n_dense(self) -> int:
        """How many parameters come before the rare columns'."""
        return self.size - self.n_rare * self.widths[0]

    @cached_property
    def record(self) -> int:
        return 2 * sum(self.widths) + len(self.widths) - 1

    def split(self, parameters: np.ndarray) -> list[np.ndarray]:
        """Return views of each layer's matrix, and last of the rare columns'."""
        return [parameters[part].reshape(shape) for part, shape in self._matrices]

    def split_rows(self, values: np.ndarray) -> list[np.ndarray]:
        """Like `split`, for a vector with a value for each row of those matrices."""
        return [values[part] for part in _slices([rows for rows, _ in self.shapes])]

    def penalty(self, parameters: np.ndarray, penalties: np.ndarray) -> float:
        """Return half the sum of each row's penalty times its weights' squares."""
        squares = [np.einsum("ij,ij->i", w, w) for w in self.split(parameters) if len(w)]
        return float(np.concatenate(squares, dtype=np.float64) @ penalties) / 2

    def feeding_outputs(self, pieces: list[np.ndarray]) -> list[np.ndarray]:
        """Of a split's pieces, return the last layer's. That is all of a linear model's."""
        return pieces if len(self.widths) == 1 else pieces[-2:-1]

    def outputs(self, records: np.ndarray) -> list[np.ndarray]:
        """Return views of each hidden layer's outputs with their 1, and of the last's raw ones."""
        sizes = [*(width + 1 for width in self.widths[:-1]), self.widths[-1]]
        return [records[:, part] for part in _slices(sizes)]

    def deltas(self, records: np.ndarray) -> list[np.ndarray]:
        """Return views of each layer's deltas."""
        return [records[:, -sum(self.widths) :][:, part] for part in _slices(self.widths)]

    def compile(self, n_ramps: int = 0) -> Network:
        """Return the layout as the kernels take it. The first `n_ramps` inputs are ramps."""
        table, weights, rows, outputs, deltas = [], 0, 0, 0, self.record - sum(self.widths)
        for n_inputs, width in self.shapes[:-1]:
            table.append([n_inputs, width, weights, rows, outputs, deltas])
            weights, rows = weights + n_inputs * width, rows + n_inputs
            outputs, deltas = outputs + width + 1, deltas + width
        # The kernels multiply by the rest of the first layer, and interpolate the ramps' part.
        n_inputs, width = self.shapes[0]
        table[0][:4] = n_inputs - n_ramps, width, n_ramps * width, n_ramps
        return Network(np.array(table, np.int64), self.activation, self.output)

    @cached_property
    def _matrices(self) -> list[tuple[slice, tuple[int, int]]]:
        parts = _slices([rows * columns for rows, columns in self.shapes])
        return list(zip(parts, self.shapes, strict=True))


def _slices(sizes: Sequence[int]) -> list[slice]:
    """Return consecutive slices of these sizes. `np.split` takes longer than a small layer."""
    return [slice(start, end) for start, end in pairwise(accumulate(sizes, initial=0))]
