"""The point, the few directions that L-CommDir keeps, and the penalty within their span."""

from collections import deque
from itertools import islice

import numpy as np

from ..._kernels.linalg.vectors import take_step
from ..._model.penalty import Penalty
from ..._runtime.memory import require_memory


class Subspace:
    """The latest `n_gradients` new directions and the latest `n_steps` steps.

    Each lives in a slot, which is a row of `basis` here and a cache of margins on every worker.
    """

    def __init__(self, point: np.ndarray, penalty: Penalty, n_gradients: int, n_steps: int) -> None:
        self.point, self.penalty = point, penalty
        self.n_gradients, self.n_steps, self.n_slots = n_gradients, n_steps, n_gradients + n_steps
        # The point, the gradient and a preconditioner are each about as large as a direction.
        require_memory((self.n_slots + 3) * point.nbytes, f"{self.n_slots} directions")
        self.basis = np.empty((self.n_slots, len(point)))
        self.gram = np.zeros((self.n_slots, self.n_slots))  # P'RP, for the penalty's Hessian R
        self.gradients: deque[int] = deque(maxlen=n_gradients)  # slots, the newest first
        self.steps: deque[int] = deque(maxlen=n_steps)
        self.depth: int | None = None  # how many of each kind span the search, if not all

    def forget(self) -> None:
        self.gradients.clear()
        self.steps.clear()

    def add_step(self, step: np.ndarray) -> int:
        """Begin with an earlier fit's last step, and return its slot."""
        self.steps.appendleft(self.n_gradients)
        self.basis[self.n_gradients] = step
        return self.n_gradients

    def renew_gram(self) -> None:
        """Measure the penalty within the directions, after a new step or a change of its l2."""
        slots = [*self.gradients, *self.steps]
        self.gram[np.ix_(slots, slots)] = self.penalty.curvatures([self.basis[s] for s in slots])

    def claim_slot(self) -> int:
        """Return the slot for a new direction, which replaces the oldest of its kind."""
        full = len(self.gradients) == self.n_gradients
        self.gradients.appendleft(self.gradients[-1] if full else len(self.gradients))
        return self.gradients[0]

    def project(self, gradient: np.ndarray) -> None:
        """Take in the new direction. Set `slots`, and along them the objective's `slopes`, the
        `penalty_slopes` and the `penalty_curvature`."""
        # The small system drops a direction that depends on earlier ones, so the best go first.
        newest, *older = islice(self.gradients, self.depth)
        self.slots = slots = np.array([newest, *islice(self.steps, self.depth), *older], np.int64)
        products = self.penalty.products(self.basis, slots, self.point, gradient)
        self.slopes, self.penalty_slopes = products.slopes, products.penalty_slopes
        self.gram[newest][slots] = self.gram.T[newest][slots] = products.penalty_curvatures
        self.penalty_curvature = self.gram.take(slots, axis=0).take(slots, axis=1)

    def penalty_change(self, step: np.ndarray) -> float:
        return step.dot(self.penalty_slopes) + step.dot(self.penalty_curvature).dot(step) / 2

    def advance(self, step: np.ndarray) -> int:
        """Move the point. Return the slot that now holds the step, or -1 if none are kept."""
        slot = -1
        if self.n_steps:
            full = len(self.steps) == self.n_steps
            slot = self.steps[-1] if full else self.n_gradients + len(self.steps)
            self.steps.appendleft(slot)
            overlaps = self.penalty_curvature.dot(step)
            self.gram[slot][self.slots] = self.gram.T[slot][self.slots] = overlaps
            self.gram[slot, slot] = overlaps.dot(step)
        take_step(self.basis, self.slots, step, slot, self.point, self.penalty.n_threads)
        return slot
