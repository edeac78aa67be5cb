"""The losses of several problems on one matrix, which share each pass over it."""

from typing import Any

import numpy as np

from .._data.dense import DenseMatrix
from .._kernels.linear.lanes import LaneLosses


class LaneObjective:
    """Vectors have a column for each lane. `offsets` has a row for each, or one for all."""

    def __init__(self, matrix: Any, rows: LaneLosses, offsets: np.ndarray | None) -> None:
        self.exact = self.matrix = matrix
        self.rows, self.offsets = rows, offsets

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
            margins += self.offsets
        self.rows.update()

    def products(self, out: np.ndarray) -> None:
        """Write X' times the rows' residuals, which is the loss's gradient."""
        self.matrix.transposed_product(self.rows.residuals, out)

    def add_directions(self, directions: np.ndarray) -> None:
        self.matrix.product(directions, self.rows.new)
