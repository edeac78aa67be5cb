"""The softmax Hessian of some columns, with the terms that couple the classes.

A row that is torn between two classes is stiff only against moves that part them. A block for each
class cannot tell that from a move of both together, and so all but freezes such moves wherever one
outlying row holds a column's curvature.
"""

import numpy as np

from .._engines.interface import Engine
from .._kernels.cholesky import factor_scaled, solve_factored

# A sample that misses an outlying row, or inflates it, is of no use. Its diagonal is then off by
# more than this, as a logarithm.
MAX_ERROR = 2


class CoupledBlock:
    """Covers `columns`, measured from `origin`, and the intercept.

    `squares` is their exact diagonal. Rows lighter than `least` for a class are sampled.
    """

    def __init__(
        self,
        engine: Engine,
        columns: np.ndarray,
        origin: np.ndarray,
        squares: np.ndarray,
        least: np.ndarray,
        ridge: float,
        fit_intercept: bool,
    ) -> None:
        self.rows, self.origin = np.append(columns, -1), origin
        for sampling in (least, 0 * least):
            self.factor = _assemble(
                engine.sum("pair_products", sampling, columns, origin), len(least)
            )
            diagonal = self.factor.diagonal().reshape(len(least), -1).copy()
            diagonal[:, :-1] += ridge
            diagonal[:, -1] *= fit_intercept
            errors = abs(np.log(diagonal[:, :-1] / (squares.T + ridge))) if least.any() else 0
            if np.all(errors < MAX_ERROR):
                break
        self.scales = factor_scaled(self.factor, diagonal.ravel())

    def add_solution(self, gradient: np.ndarray, out: np.ndarray) -> None:
        part = gradient[self.rows].T.copy()
        part[:, :-1] -= part[:, -1:] * self.origin
        solve_factored(self.factor, self.scales, part.ravel())
        part[:, -1] -= part[:, :-1] @ self.origin
        out[self.rows] += (part - part.sum(axis=0) / len(part)).T


def _assemble(pairs: np.ndarray, n_classes: int) -> np.ndarray:
    """The Hessian is a sum over pairs of classes, each of which resists only its own difference."""
    size, classes = pairs.shape[1], np.arange(n_classes)
    first, second = np.nonzero(classes[:, np.newaxis] < classes)
    blocks = np.zeros((n_classes, size, n_classes, size))
    symmetric = pairs + np.tril(pairs, -1).swapaxes(1, 2)
    blocks[first, :, second] = blocks[second, :, first] = -symmetric
    blocks[classes, :, classes] = -blocks.sum(axis=2)
    return blocks.reshape(n_classes * size, -1)
