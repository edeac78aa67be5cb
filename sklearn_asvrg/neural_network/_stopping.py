"""When a network's training ends: on a plateau of its objective, or of a validation loss."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.inputs import check_weights
from .._objectives.network import NetworkObjective
from ._outputs import Output
from ._parametrisation import Parametrisation

# Progress is measured against the loss, or this share of the baseline's once the loss is below it.
# Otherwise separable data would train on long after the predictions have settled.
BASELINE_SHARE = 0.1


def hold_out(
    strata: np.ndarray, weights: np.ndarray, fraction: float, rng: np.random.Generator
) -> np.ndarray:
    """Mark this share of each stratum's weighted rows. One too small to split keeps them all."""
    rows = rng.permutation(np.flatnonzero(weights))
    rows = rows[np.argsort(strata[rows], kind="stable")]
    held = np.zeros(len(weights), bool)
    for group in np.split(rows, np.flatnonzero(np.diff(strata[rows])) + 1):
        held[group[: min(round(fraction * len(group)), len(group) - 1)]] = True
    if not held.any():
        raise ValueError(
            f"validation_fraction={fraction} of {len(rows)} rows leaves none for early_stopping."
        )
    return held


class Plateau:
    """Counts the steps in a row that change a loss by under `tol` of its size."""

    def __init__(self, tol: float, patience: float, baseline: float) -> None:
        self.tol, self.patience, self.floor = tol, patience, BASELINE_SHARE * baseline
        self.slow_steps, self.gain = 0, np.inf

    def record(self, loss: float, decrease: float) -> None:
        """A larger rise than `tol` is a failed step. It neither counts nor ends the run."""
        self.gain = decrease / max(loss, self.floor, np.finfo(float).tiny)
        self.slow_steps = 0 if self.gain >= self.tol else self.slow_steps + (self.gain > -self.tol)

    @property
    def reached(self) -> bool:
        return self.slow_steps >= self.patience


class Validation:
    """Watches the loss on rows that are not trained on, and keeps the best parameters."""

    def __init__(
        self, X: Any, targets: np.ndarray, weights: np.ndarray, n_jobs: int | None, output: Output
    ) -> None:
        if not weights.any():
            raise ValueError("The validation rows' weights are all zero.")
        self.X, self.targets, self.weights = X, targets, weights / weights.sum()
        self.n_jobs, self.output = n_jobs, output
        self.scores: list[float] = []
        self.best_loss, self.best_score = np.inf, np.nan
        self.best: np.ndarray | None = None

    def bind(self, model: Parametrisation, sparse: bool) -> None:
        """`sparse` tells whether the training rows were: only sparse rows can have a tail."""
        X = sp.csr_array(self.X) if sparse and not sp.issparse(self.X) else self.X
        self.objective = NetworkObjective(X, self.targets, self.weights, self.n_jobs)
        self.objective.bind(model.inputs, model.layout)

    def record(self, parameters: np.ndarray) -> tuple[float, float]:
        """Return the loss, and how far it is below the best so far, if it is."""
        rows, loss = self.objective.rows, self.objective.loss(parameters)
        raw = self.objective.raw_outputs(parameters)
        self.scores.append(self.output.score(raw, self.targets[rows], self.weights[rows]))
        decrease = self.best_loss - loss if loss < self.best_loss else 0.0
        if decrease or self.best is None:
            self.best, self.best_loss, self.best_score = parameters, loss, self.scores[-1]
        return loss, decrease


def validation_rows(
    estimator: Any, output: Output, X: Any, y: Any, sample_weight: Any
) -> tuple[Any, np.ndarray, np.ndarray]:
    """Check the user's validation set, and return its X, targets and weights."""
    if X is None or y is None:
        raise ValueError("A validation set needs both X_val and y_val.")
    if not estimator.early_stopping:
        raise ValueError("X_val and y_val are for early_stopping=True, but it is False.")
    X, y = estimator._check_data(X, y, reset=False)
    return X, *output.encode(y, check_weights(sample_weight, len(y), "sample_weight_val"))
