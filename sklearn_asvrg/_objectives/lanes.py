"""The losses of several problems on one matrix, which share each pass over it."""

from typing import Any

import numpy as np

from .._data.dense import DenseMatrix
from .._kernels.linear.lanes import LaneLosses


class LaneObjective:
    """Vectors and `offsets` have a column for each lane."""

    def __init__(self, matrix: Any, rows: LaneLosses, offsets: np.ndarray | None) -> None:
        self.exact = self.matrix = matrix
        self.rows, self.offsets, self.n_outputs = rows, offsets, len(rows.losses)

    def allow_float32(self, allowed: bool) -> None:
        usable = allowed and isinstance(self.exact, DenseMatrix)
        self.matrix = self.exact.in_float32() if usable else self.exact

    def move_to(self, points: np.ndarray) -> None:
        margins = self.rows.margins
        if points[:-1].any():
            self.matrix.product(points, margins)
        else:
            margins[:] = points[-1, :, np.newaxis]
        if self.offsets is not None:
            margins += self.offsets.T
        self.rows.update()

    def products(self, out: np.ndarray) -> None:
        """Write X' times the rows' residuals, which is the loss's gradient."""
        self.matrix.transposed_product(self.rows.residuals, out)

    def add_directions(self, directions: np.ndarray) -> None:
        self.matrix.product(directions, self.rows.new)

    def along_margins(self) -> np.ndarray:
        """Return the products of the residuals with the margins, less their offsets."""
        margins = self.rows.margins if self.offsets is None else self.rows.margins - self.offsets.T
        return np.einsum("ki,ki->k", self.rows.residuals, margins)
