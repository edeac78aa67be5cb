"""Newton's step on a block of columns and the intercept.

The preconditioner, the certificate and the dual stage all take it from here. A proximal step solves
a lasso on the same `Block`.
"""

from typing import NamedTuple

import numpy as np

from ...._kernels.linalg.cholesky import Cholesky

# A sample of rows for a block has at least this many for each column.
ROWS_PER_COLUMN = 8


class Block(NamedTuple):
    """A part of the Hessian: one matrix for each output, or one that couples them all.

    A row that is torn between two classes is stiff only against moves that part them. A matrix for
    each class cannot tell those from a move of both.
    """

    matrices: np.ndarray  # lower triangles, over (output, column) with each intercept last
    diagonal: np.ndarray  # (n_outputs, n_columns + 1), in place of the matrices' own
    columns: np.ndarray
    origin: np.ndarray  # from which the columns are measured
    exact: np.ndarray | float = 0  # the loss's true diagonal, if the matrices are a sample's


class BlockNewton:
    """A factored `Block`, whose matrices it overwrites."""

    def __init__(self, block: Block, n_threads: int) -> None:
        matrices, diagonal = block.matrices, block.diagonal
        self.rows, self.origin = np.append(block.columns, -1), block.origin
        self.totals = diagonal[:, -1]
        if len(matrices) < len(diagonal):  # The classes are coupled.
            # No gradient moves all classes alike, so any curvature will do there: one of the
            # least class's size, in place of the penalty's, keeps the matrix well conditioned.
            shared = diagonal.min(axis=0) / len(diagonal)
            each, by_class = np.arange(len(shared)), matrices.reshape(2 * diagonal.shape)
            by_class[:, each, :, each] += shared[:, np.newaxis, np.newaxis]
            diagonal = diagonal + shared
        self.factors = Cholesky(matrices, diagonal.reshape(len(matrices), -1), n_threads)

    def solve(self, slopes: np.ndarray) -> np.ndarray:
        """Multiply by the inverse. Both arrays have a row for each of `rows`."""
        return self.factors.solve_about(self.origin, slopes)
