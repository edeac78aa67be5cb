"""The loss of a blend of networks: on a shard's validation rows, or on all its rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._model.outputs import Output
from ..._runtime.work import row_blocks
from ..protocols import Candidate, Measure, ValidationLoss, Weights
from .loss import NetworkObjective


class ValidationObjective(ValidationLoss):
    """`weights` has an array for each of the first members, of the rows that it holds out. One
    array serves the members' mean. `constant` is the best constant model's raw outputs."""

    def __init__(
        self,
        X: Any,
        targets: np.ndarray,
        weights: list[np.ndarray],
        n_jobs: int | None,
        output: Output,
        constant: np.ndarray,
    ) -> None:
        self.output, self.constant = output, constant
        self.folds = [NetworkObjective(X, targets, each, n_jobs) for each in weights]
        self.targets = np.concatenate([targets[fold.rows] for fold in self.folds])
        self.weights = np.concatenate([fold.weights for fold in self.folds])
        self.recent: list[tuple[Candidate, np.ndarray]] = []  # the last call's parts and changes

    def weight_sums(self) -> Weights:
        return Weights(float(self.weights.sum()), float(self.weights @ self.weights))

    @np.errstate(all="ignore")  # A diverged network has no loss.
    def measure(self, parts: Sequence[Candidate], factors: np.ndarray) -> Measure:
        raw = self._blend(self._changes(parts), factors)
        tally = self.output.tally(raw, self.targets, self.weights)
        return Measure(float(self.weights @ self._row_losses(raw)), tally)

    @np.errstate(all="ignore")
    def losses(self, parts: Sequence[Candidate], grid: np.ndarray) -> np.ndarray:
        changes = self._changes(parts)
        raws = (self._blend(changes, factors) for factors in grid)
        return np.array([self.weights @ self._row_losses(raw) for raw in raws])

    def _row_losses(self, raw: np.ndarray) -> np.ndarray:
        return self.output.loss.value(raw, self.targets)

    def _blend(self, changes: list[np.ndarray], factors: np.ndarray) -> np.ndarray:
        return sum(map(np.multiply, changes, factors), start=self.constant)

    def _changes(self, parts: Sequence[Candidate]) -> list[np.ndarray]:
        """Return each part's outputs less the constant. Stacking asks for the same ones again."""
        known = {id(part): change for part, change in self.recent}
        changes = [
            known[id(part)] if id(part) in known else self._outputs(part) - self.constant
            for part in parts
        ]
        self.recent = list(zip(parts, changes, strict=True))
        return changes

    def _outputs(self, candidate: Candidate) -> np.ndarray:
        for fold in self.folds:
            if getattr(fold, "layout", None) is not candidate.layout:
                fold.bind(candidate.inputs, candidate.layout)
        if len(self.folds) == 1:
            outputs = [self.folds[0].raw_outputs(member) for member in candidate.members]
            return np.mean(outputs, axis=0, dtype=float)
        pairs = zip(self.folds, candidate.members, strict=False)
        return np.vstack([fold.raw_outputs(member) for fold, member in pairs], dtype=float)


@np.errstate(all="ignore")  # An outlier's loss may overflow.
def blend_loss(
    X: Any,
    targets: np.ndarray,
    weights: np.ndarray,
    n_jobs: int | None,
    output: Output,
    constant: np.ndarray,
    parts: Sequence[Candidate],
    factors: np.ndarray,
) -> float:
    """Return the weighted loss that `ValidationLoss.measure` would, a block of rows at a time."""
    readers = [NetworkObjective(X, targets, weights, n_jobs) for _ in parts]
    for reader, part in zip(readers, parts, strict=True):
        reader.bind(part.inputs, part.layout)
    rows, loss = readers[0].rows, 0.0
    for block in row_blocks(len(rows), parts[0].layout.record / readers[0].n_threads):
        raw = constant
        for reader, part, factor in zip(readers, parts, factors, strict=True):
            outputs = [
                part.layout.outputs(reader.records(each, block))[-1] for each in part.members
            ]
            raw = raw + factor * (np.mean(outputs, axis=0, dtype=float) - constant)
        loss += float(weights[rows[block]] @ output.loss.value(raw, targets[rows[block]]))
    return loss
