"""The choices of `directions`: what each keeps, and the paper's plain gradient."""

from collections.abc import Callable
from functools import cache

import numpy as np

from .._kernels.vectors import add_scaled
from .preconditioner import MAX_CAUTION, Preconditioner

# The paper keeps ten directions of the past. With a preconditioner, more than two steps cost more
# in vector work than they save in passes.
DEFAULT_MEMORY = {"auto": 2, "bfgs": 5, "step": 10, "grad": 10}


def kept_directions(directions: str, memory: int | None) -> tuple[int, int]:
    """Return how many gradients, the current one included, and how many steps span the search."""
    m = int(memory or DEFAULT_MEMORY[directions])
    # The current gradient and m differences of gradients span what the last m + 1 gradients do.
    return {"auto": (m, m), "bfgs": (m + 1, m), "step": (1, m), "grad": (m, 0)}[directions]


class PlainGradient:
    """The paper's new direction. The preconditioner only vets the decision to stop."""

    stretches, caution = False, MAX_CAUTION

    def __init__(
        self,
        preconditioner: Callable[[], Preconditioner],
        n_free: int,
        convexity: float,
        n_threads: int,
    ) -> None:
        """Coordinates from `n_free` on stay 0. `convexity` is f's least curvature, if known."""
        self.preconditioner, self.passes = cache(preconditioner), 0
        self.n_free, self.convexity, self.n_threads = n_free, convexity, n_threads

    def propose(self, iteration: int, gradient: np.ndarray, out: np.ndarray) -> float:
        out[self.n_free :] = 0
        squared_norm = add_scaled(out, False, gradient[: self.n_free], 1, self.n_threads)
        return squared_norm / (2 * self.convexity) if self.convexity else np.inf

    def forget(self) -> None:
        """Nothing is kept."""

    def doubt(self, iteration: int, gradient: np.ndarray) -> float:
        """On unscaled columns plain gradients stall far from the optimum. Newton's model knows."""
        preconditioner = self.preconditioner()
        preconditioner.forget()
        bound = preconditioner.propose(iteration, gradient, direction := np.empty_like(gradient))
        self.passes = preconditioner.passes
        return min(bound, preconditioner.promise(gradient, direction))
