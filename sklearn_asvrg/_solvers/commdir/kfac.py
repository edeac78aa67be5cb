"""A network's default direction: the gradient, preconditioned layer by layer as in K-FAC.

Martens and Grosse, "Optimizing Neural Networks with Kronecker-factored Approximate Curvature",
ICML 2015. A layer's curvature is close to the Kronecker product of A = E[aa'] and G = E[dd'], the
second moments of its inputs a and of its deltas d. So the direction for its weights is

    (A + damping)^-1 gradient (G + damping)^-1

`inputs` is A and `deltas` is G. The paper draws the deltas' labels from the model. Here they are
the gradient's own, and the mean is over rows in proportion to their errors, whose sum is `total`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from math import ceil

import numpy as np
from scipy.linalg import lapack

from ..._kernels.linalg.products import matmul
from ..._model.layout import Layout
from ..._objectives.protocols import SampledLoss
from .solver import Iterate

# Added to a factor's diagonal, as a fraction of its mean. Less damping fits the rows no sooner, and
# takes longer weights that the penalty has to undo.
DAMPING = 0.3
# A sample has this many rows more than the widest block has columns. All rows take 11% longer.
MIN_SAMPLE = 500
# The factors are renewed once in this many iterations. Every time takes 42% longer.
PERIOD = 4
# A wider factor is cut into diagonal blocks, as its inverse would cost more than it saves.
MAX_BLOCK = 1024
# Rows that are all fitted have no error, and dead units no moments. Divisors stay above this.
MIN_DIVISOR = 1e-38


@dataclass
class Factor:
    """One side of a layer's matrix. `ask(layer, block)` gives its moments."""

    ask: Callable[[int, slice], np.ndarray]
    size: int
    level: float = 1.0  # a typical entry of the diagonal
    inverses: list[np.ndarray] = field(default_factory=list)

    def __post_init__(self) -> None:
        n_blocks = ceil(self.size / MAX_BLOCK)
        self.width = ceil(self.size / n_blocks)
        self.blocks = [slice(at, at + self.width) for at in range(0, self.size, self.width)]

    def measure(self, layer: int, total: float) -> None:
        self.moments = [self.ask(layer, block) / total for block in self.blocks]
        self.level = max(sum(map(np.trace, self.moments)) / self.size, MIN_DIVISOR)

    def invert(self, extra: np.ndarray) -> None:
        """`extra` is more damping for each column."""
        self.inverses = [
            _inverse(moments / self.level, DAMPING + extra[block])
            for moments, block in zip(self.moments, self.blocks, strict=True)
        ]
        del self.moments

    def solve(self, matrix: np.ndarray, n_threads: int) -> np.ndarray:
        """Return the inverse times the matrix, which is `level` times too large."""
        pairs = zip(self.inverses, self.blocks, strict=True)
        matrix = np.ascontiguousarray(matrix)
        return np.vstack([matmul(inverse, matrix[at], False, n_threads) for inverse, at in pairs])


def _inverse(matrix: np.ndarray, damping: np.ndarray) -> np.ndarray:
    np.fill_diagonal(matrix, np.diag(matrix) + damping)
    root, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:  # Any positive matrix keeps the direction downhill.
        return np.diag(1 / damping)
    inverse_root = lapack.dtrtri(root, lower=True, overwrite_c=True)[0]
    return inverse_root.T @ inverse_root


class KFAC:
    """`penalties` has one for each row of weights, and `rare_squares` is each rare mean square."""

    passes = 0  # Samples are too small to count.
    extrapolates = False

    def __init__(
        self,
        objective: SampledLoss,
        layout: Layout,
        penalties: np.ndarray,
        rare_squares: np.ndarray,
        n_rows: int,
        n_threads: int,
    ) -> None:
        self.objective, self.layout = objective, layout
        self.n_rows, self.n_threads = n_rows, n_threads
        self.penalties, self.rare_squares = layout.split_rows(penalties), rare_squares
        self.layers = [
            (Factor(objective.input_moments, m), Factor(objective.delta_moments, n))
            for m, n in layout.shapes[:-1]
        ]
        self.age = 0

    def propose(self, iterate: Iterate, out: np.ndarray) -> None:
        if not iterate.reduction < np.inf:  # A restart renews every factor.
            self.age = 0
        total = max(self.objective.total_error(), MIN_DIVISOR)
        if self.age % PERIOD == 0:
            self._renew(total)
        self.age += 1
        *slopes, rare_slope = self.layout.split(iterate.gradient)
        *steps, rare_step = self.layout.split(out)
        for (inputs, deltas), slope, step in zip(self.layers, slopes, steps, strict=True):
            step.T[:] = deltas.solve(inputs.solve(slope, self.n_threads).T, self.n_threads)
            step /= inputs.level * deltas.level * total
        if self.layout.n_rare:
            squares = self.rare_squares + DAMPING * self.rare_squares.mean()
            # A diagonal factor misses that all of a row's columns push the same way.
            overlap = 1 + self.rare_squares.sum()
            level = overlap * self.layers[0][1].level * total
            curvature = level * squares + self.penalties[-1]
            np.divide(rare_slope, curvature[:, np.newaxis], out=rare_step)

    def _renew(self, total: float) -> None:
        width = max(factor.width for factors in self.layers for factor in factors)
        size = MIN_SAMPLE + width
        self.objective.take_sample(total / size if size < self.n_rows else 0.0, True)
        for layer, (inputs, deltas) in enumerate(self.layers):
            inputs.measure(layer, total)
            deltas.measure(layer, total)
            # Each factor takes the square root of the penalty, so that their product holds it.
            penalties = self.penalties[layer] / (inputs.level * deltas.level * total)
            root = np.sqrt(penalties.mean())
            inputs.invert(penalties / max(root, MIN_DIVISOR))
            deltas.invert(np.full(deltas.size, root))
