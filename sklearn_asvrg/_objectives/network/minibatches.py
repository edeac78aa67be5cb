"""What ASVRG asks of a worker beyond the loss: minibatch steps, and samples to size them by."""

from math import ceil
from typing import Any

import numpy as np

from ..._data.sampling import SAMPLE_ROWS, Urn
from ..._kernels.linalg.products import matmul
from ..._kernels.network.inner_loop import take_steps
from ..._runtime.work import DENSE_VALUE, WORK_PER_CALL, heed_cancellation
from ..protocols import MinibatchLoss, StepRule
from .curvature import top_curvature
from .loss import NetworkObjective

# A shorter pass would often put a row in one batch twice.
MIN_BATCHES_PER_PASS = 10


class MinibatchObjective(NetworkObjective, MinibatchLoss):
    """A batch is positions among the rows that have weight. Once drawn, they count equally."""

    def __init__(
        self, X: Any, targets: np.ndarray, weights: np.ndarray, n_jobs: int | None, seed: int
    ) -> None:
        super().__init__(X, targets, weights, n_jobs)
        self.rng = np.random.default_rng(seed)
        self.urn = Urn(self.weights, self.rng)
        self.fraction = float(self.weights.sum())

    def threads_at_work(self) -> int:
        return self.n_threads if self.fraction else 0

    def _threads(self, row_work: float) -> int:
        """The paper's rate holds for delays of up to n^(1/3)."""
        return min(super()._threads(row_work), max(ceil(len(self.rows) ** (1 / 3)), 1))

    def draw_batches(self, n_batches: int, size: int) -> np.ndarray:
        """Draw a pass at a time, so that a row's turns are spread out."""
        passes = max(1, round(n_batches * size / max(len(self.rows), MIN_BATCHES_PER_PASS * size)))
        positions = self.urn.draw(ceil(n_batches * size / passes), passes)
        return positions[: n_batches * size].reshape(-1, size)

    def run_epoch(self, x: np.ndarray, rates: np.ndarray, size: int, rule: StepRule) -> None:
        """Take a step at each rate, on all the threads, changing the parameters x in place."""
        rank = max(basis.shape[1] for basis in rule.bases)
        step_work = 2 * size * self.row_work + (2 * rank + DENSE_VALUE) * self.layout.n_dense
        per_call = self.n_threads * ceil(WORK_PER_CALL / step_work)
        per_draw = max(per_call, 2 * len(self.rows) // size + 1)  # however long an epoch is
        for first in range(0, len(rates), per_draw):
            some = rates[first : first + per_draw]
            batches = self.draw_batches(len(some), size)
            for start in range(0, len(some), per_call):
                heed_cancellation()
                part = slice(start, start + per_call)
                self.step(x, x, batches[part], some[part], rule)

    def step(
        self,
        source: np.ndarray,
        target: np.ndarray,
        batches: np.ndarray,
        rates: np.ndarray,
        rule: StepRule,
    ) -> None:
        """For each batch, compute the update at the parameters `source` and add it to `target`.

        Of the rare columns, only those that `touched` names are used. So a server's parameters
        as `source` and zeros as `target` give the update to send back to it.
        """
        take_steps(
            self.features,
            self.network,
            self.targets,
            batches,
            self.rows[batches],
            rates,
            source,
            target,
            rule.penalties,
            rule.snapshot,
            rule.full_gradient,
            self.cache,
            np.concatenate([basis.ravel() for basis in rule.bases]),
            np.array([basis.shape[1] for basis in rule.bases], np.int64),
            rule.max_reduction,
            rule.update,
            min(self.n_threads, len(batches)),
        )

    def touched(self, batches: np.ndarray) -> np.ndarray:
        """Return the rows of the rare columns' weights that these batches read and write."""
        return np.unique(self.features.read_rare(self.rows[batches.ravel()])["column"])

    def sample_loss(self, parameters: np.ndarray) -> float:
        """Return an estimate of `loss`, from about SAMPLE_ROWS rows."""
        if not self.fraction:
            return 0.0
        positions = self.rng.integers(len(self.rows), size=SAMPLE_ROWS)
        loss = self._evaluate(parameters, positions, None, None)
        return self.fraction * loss / self.weights[positions].sum()

    def take_sample(self, parameters: np.ndarray, first_layer: int) -> np.ndarray:
        """Keep the inputs of the layers from `first_layer` on for `moments_times`.

        Return the mean square of each one's inputs.
        """
        positions = self.urn.draw(min(SAMPLE_ROWS, len(self.rows)))
        hidden = self.layout.outputs(self.records(parameters, positions))[:-1]
        frequent = [] if first_layer else [self.frequent(positions)]
        self.sample = [np.ascontiguousarray(a) for a in frequent + hidden]
        return self.fraction * np.array(
            [np.vdot(a, a) / max(a.size, 1) for a in self.sample], np.float64
        )

    def moments_times(self, layer: int, basis: np.ndarray) -> np.ndarray:
        """Multiply by the uncentred second moments of the inputs of one of the sampled layers."""
        if not len(inputs := self.sample[layer]):
            return np.zeros(basis.shape)
        along = matmul(inputs, basis, False, self.n_threads)
        product = matmul(inputs, along, True, self.n_threads)
        return product.astype(np.float64) * (self.fraction / len(inputs))

    def curvature(self, parameters: np.ndarray, bases: list[np.ndarray], n_rows: int) -> float:
        """Return the largest preconditioned curvature of a random batch's loss."""
        if not self.fraction:
            return 0.0
        positions = self.urn.draw(n_rows)
        outputs = self.layout.outputs(self.records(parameters, positions))
        grams = []
        for inputs, basis in zip([self.frequent(positions), *outputs[:-1]], bases, strict=True):
            along = inputs @ basis
            grams.append(inputs @ inputs.T - along @ along.T)
        if self.layout.n_rare:
            grams[0] += self._rare_gram(positions)
        return self.fraction * top_curvature(self.layout, parameters, outputs, grams, self.rng)

    def _rare_gram(self, positions: np.ndarray) -> np.ndarray:
        rare = self.rare(positions, np.float64)
        return (rare @ rare.T).toarray()
