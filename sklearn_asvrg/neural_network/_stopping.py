"""When a network's training ends: on a plateau of its objective, or of a validation loss."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._base.shares import Share
from .._engines.local import team_of
from .._objectives.network import NetworkObjective
from .._objectives.network_columns import Standardisation
from .._objectives.network_layout import Layout
from ._outputs import Output
from ._parametrisation import Parametrisation
from ._rows import Rows

# Progress is measured against the loss, or this share of the baseline's once the loss is below it.
# Otherwise separable data would train on long after the predictions have settled.
BASELINE_SHARE = 0.1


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

    def __init__(self, rows: Rows, held_weight: float | None = None) -> None:
        """Watch all of `rows`, or those that they hold out."""
        self.rows, self.held_weight = rows, held_weight
        self.scores: list[float] = []
        self.best_loss, self.best_score = np.inf, np.nan
        self.best: np.ndarray | None = None

    def bind(self, model: Parametrisation, sparse: bool) -> None:
        """`sparse` tells whether the training rows were: only sparse rows can have a tail."""
        held, weight = self.held_weight is not None, self.held_weight or self.rows.weight
        view = model.inputs, model.layout, self.rows.output
        self.engine = self.rows.shares.workers.engine(_Watched, held, weight, sparse, *view)

    def record(self, parameters: np.ndarray) -> tuple[float, float]:
        """Return the loss, and how far it is below the best so far, if it is."""
        loss, tally = self.engine.sum("loss", parameters), self.engine.sum("tally", parameters)
        self.loss = loss
        self.scores.append(self.rows.output.score(tally))
        decrease = self.best_loss - loss if loss < self.best_loss else 0.0
        if decrease or self.best is None:
            self.best, self.best_loss, self.best_score = parameters, loss, self.scores[-1]
        return loss, decrease


class _Watched(NetworkObjective):
    """One share's validation rows."""

    def __init__(
        self,
        share: Share,
        held: bool,
        total: float,
        sparse: bool,
        inputs: Standardisation,
        layout: Layout,
        output: Output,
    ) -> None:
        X = sp.csr_array(share.X) if sparse and not sp.issparse(share.X) else share.X
        weights = share.held_weights if held else share.weights
        super().__init__(X, share.targets, weights / total, share.n_jobs)
        self.output, self.truth = output, share.targets[self.rows]
        self.bind(inputs, layout)

    def tally(self, parameters: np.ndarray) -> Any:
        raw = (
            self.raw_outputs(parameters)
            if len(self.rows)
            else np.empty((0, self.layout.widths[-1]))
        )
        with np.errstate(all="ignore"):  # A diverged network has no score.
            return self.output.tally(raw, self.truth, self.weights)


@contextmanager
def open_validation(
    estimator: Any, rows: Rows, rng: np.random.Generator, X: Any, y: Any, sample_weight: Any
) -> Iterator[Validation | None]:
    """Give what early stopping watches: the user's validation set, or some of the `rows`."""
    given = X is not None or y is not None or sample_weight is not None
    if len(set(team_of(estimator.engine).gather(given))) > 1:
        raise ValueError("If one rank passes X_val and y_val, all must. They may have no rows.")
    if not given:
        fraction = estimator.validation_fraction
        yield Validation(rows, rows.hold_out(fraction, rng)) if estimator.early_stopping else None
        return
    if X is None or y is None:
        raise ValueError("A validation set needs both X_val and y_val.")
    if not estimator.early_stopping:
        raise ValueError("X_val and y_val are for early_stopping=True, but it is False.")
    with estimator._open(X, y, sample_weight, False, "sample_weight_val") as shares:
        yield Validation(Rows(shares, rows.output, "validation rows' weights"))
