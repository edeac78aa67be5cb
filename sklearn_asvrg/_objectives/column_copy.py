"""The quadratic model of a loss with one output, on sparse columns that one process holds."""

from typing import cast

import numpy as np

from .._data.sparse import SparseMatrix
from .._kernels.linear.coordinates import Coordinates
from .._runtime.memory import count_affordable
from .linear import LinearObjective
from .protocols import LinearLoss, SubspaceLoss

# Unless the loss is quadratic, its Hessian holds only nearby. So each column's curvature grows with
# its slope (Doikov, 2023), until its own step moves a usual margin by at most this many times the
# length over which the loss changes.
REACH = 3
# The copy has at most so many bytes for each value.
BYTES_PER_VALUE = 12


def can_copy_columns(objective: LinearLoss, n_stored: float) -> bool:
    """The columns store `n_stored` values. A row's number is 32 bits wide."""
    if not (isinstance(objective, LinearObjective) and isinstance(objective.whole, SparseMatrix)):
        return False
    has_room = count_affordable(1, BYTES_PER_VALUE * n_stored) == 1
    return objective.n_outputs == 1 and objective.whole.n_rows < 2**31 and has_room


class ColumnCopy:
    """The columns to which an objective is restricted now. They are stored in `order`."""

    def __init__(self, objective: SubspaceLoss) -> None:
        self.objective = cast(LinearObjective, objective)
        self.X = self.objective.matrix.column_major()
        self.order = self.X.order

    def model(
        self, columns: np.ndarray, n_block: int, terms: np.ndarray, fit_intercept: bool, memory: int
    ) -> Coordinates:
        """Return the model at the objective's point. The arguments are those of `Coordinates`."""
        rows, loss, damping = self.objective.rows, self.objective.value, 0.0
        if loss > 0 and not rows.loss.is_quadratic:
            damping = abs(rows.residuals).sum() / (REACH * loss)
        curvatures = rows.second_derivatives()[0]
        return Coordinates(
            self.X, columns, n_block, curvatures, terms, fit_intercept, damping, memory
        )
