"""A fold's score, from the margins of its held-out rows."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer

from .._data.labels import numbers_among
from .._kernels.loss.row_losses import RowLosses
from .._model.losses import ABSENT
from ._classifier import model_attributes
from ._folds import Fold, HeldOut
from ._problem import LossOf


class _Trial(NamedTuple):
    """A model and its held-out rows."""

    stock: LogisticRegression  # unfitted, with the penalty that is on trial
    coef: np.ndarray
    intercept: np.ndarray
    classes: np.ndarray
    X: Any
    labels: np.ndarray  # positions among `classes`
    weights: np.ndarray

    @property
    def seen(self) -> np.ndarray:
        return np.bincount(self.labels, self.weights, len(self.classes)) > 0

    def score(self, scorer: Callable[..., float]) -> float:
        stock = copy(self.stock)
        stock.coef_, stock.intercept_ = self.coef, self.intercept
        stock.classes_, stock.n_features_in_ = self.classes, self.X.shape[1]
        weighted = {} if (self.weights == 1).all() else {"sample_weight": self.weights}
        return scorer(stock, self.X, self.classes[self.labels], **weighted)

    def score_padded(self, scorer: Callable[..., float]) -> float:
        """Tell the scorer of each class that the rows lack, by a row of no weight."""
        lacking = np.flatnonzero(~self.seen)
        return self._replace(
            X=self.X[np.r_[: len(self.labels), 0 * lacking]],
            labels=np.r_[self.labels, lacking],
            weights=np.r_[self.weights, 0 * lacking],
        ).score(scorer)

    def score_narrowed(self, scorer: Callable[..., float]) -> float:
        """Score the model's choice among the classes that the rows have, if there is one."""
        if (seen := self.seen).sum() < 2:
            return np.nan
        model, rows = [self.coef[seen], self.intercept[seen]], np.flatnonzero(seen[self.labels])
        coef, intercept = [np.diff(part, axis=0) for part in model] if seen.sum() == 2 else model
        labels = numbers_among(seen)[self.labels[rows]]
        trial = _Trial(
            self.stock,
            coef,
            intercept,
            self.classes[seen],
            self.X[rows],
            labels,
            self.weights[rows],
        )
        return trial.score(scorer)


def score_fold(scoring: Any, fold: Fold, point: np.ndarray, stock: LogisticRegression) -> float:
    """Return NaN if the held-out rows have no weight, or too few classes for the scorer."""
    problem = fold.problem
    if scoring in (None, "neg_log_loss", "accuracy"):  # A scorer's checks outlast a small fit.
        tally = _hits if scoring == "accuracy" else partial(_negated_loss, problem.loss_of)
        total, weight = fold.tally(point, partial(tally, problem.present))
        return total / weight if weight else np.nan

    margins, labels, weights = fold.held_out(point)
    if not weights.any():
        return np.nan
    # The user's function may look at more than predictions.
    if callable(scoring) and (inputs := fold.held_out_X()) is not None:
        dtype = problem.dtype
    else:  # A model on the margins will do.
        inputs, dtype, n = margins, margins.dtype, problem.n_outputs
        point = np.eye(n + 1, n)
    model = model_attributes(point, problem.present, dtype)
    coefficients = model["coef_"], model["intercept_"]
    trial = _Trial(stock, *coefficients, problem.classes, inputs, labels, weights)
    return _apply_scorer(scoring, trial)


def _apply_scorer(scoring: Any, trial: _Trial) -> float:
    """Metrics take the classes from y, so they need help if the held-out rows lack one."""
    scorer, name = get_scorer(scoring), scoring if isinstance(scoring, str) else ""
    if "brier" in name:  # It takes a lone 1 for the positive class, and of two strings neither.
        trial = trial._replace(classes=np.arange(len(trial.classes)))
    if trial.seen.all():
        return trial.score(scorer)
    if name.startswith("roc_auc"):  # A class with no rows has no curve.
        return trial.score_narrowed(scorer)
    for score in (trial.score, trial.score_padded, trial.score_narrowed):
        with suppress(ValueError, TypeError):  # Scorers do not publish what they need or take.
            if not np.isnan(result := score(scorer)):
                return result
    return np.nan if trial.seen.sum() < 2 else trial.score(scorer)  # to raise its own error


def _hits(present: np.ndarray, rows: HeldOut) -> tuple[float, float]:
    """Return the weight of the rows that are predicted right, and that of all."""
    margins = rows.margins
    best = margins[:, 0] > 0 if len(present) == 2 else np.flatnonzero(present)[margins.argmax(1)]
    return rows.weights @ (best == rows.labels), rows.weights.sum()


def _negated_loss(loss_of: LossOf, present: np.ndarray, rows: HeldOut) -> tuple[float, float]:
    """Return the rows' weighted loss, negated, and their weight."""
    is_known, labels = present[rows.labels], numbers_among(present)[rows.labels]
    losses = RowLosses(loss_of(rows.margins.shape[1]), labels, rows.weights * is_known, 1)
    losses.margins[:] = rows.margins.T
    # A class that the fold was not trained on costs the same at every C, so it favours none.
    return ABSENT * rows.weights[~is_known].sum() - losses.update(), rows.weights.sum()
