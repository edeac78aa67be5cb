"""A fold's score, from the margins of its held-out rows."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.metrics import get_scorer

from .._data.labels import numbers_among
from .._kernels.loss.row_losses import RowLosses
from .._model.losses import ABSENT
from .._solvers.linear.solver import Solution
from ._folds import Fold, HeldOut
from ._regression import holding
from ._responses import Classes, Labels, Response, in_type


class _Trial(NamedTuple):
    """A classifier and its held-out rows."""

    stock: Any  # unfitted, with the penalty that is on trial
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
        return scorer(stock, self.X, self.classes[self.labels], **weighted(self.weights))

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


def score_fold(
    scoring: Any, fold: Fold, solutions: list[Solution], stocks: Sequence[Callable[[], Any]]
) -> list[float]:
    """A score is NaN if the held-out rows have no weight, or too few classes for the scorer.

    Each of `stocks` makes scikit-learn's unfitted estimator, with one solution's penalty.
    """
    response = fold.problem.response
    tallies: dict[Any, Any] = {None: _negated_loss}  # A scorer's checks outlast a small fit.
    if isinstance(response, Classes):
        tallies |= {"neg_log_loss": _negated_loss, "accuracy": _hits}
    if isinstance(scoring, str | None) and scoring in tallies:
        sums = fold.tally(solutions, partial(tallies[scoring], response))
        return [total / weight if weight else np.nan for total, weight in sums]
    trials = zip(fold.held_out(solutions), solutions, stocks, strict=True)
    return [_score_by_stock(scoring, fold, *trial) for trial in trials]


def _score_by_stock(
    scoring: Any, fold: Fold, rows: HeldOut, solution: Solution, stock: Callable[[], Any]
) -> float:
    problem, response, (margins, y, weights) = fold.problem, fold.problem.response, rows
    if not weights.any():
        return np.nan
    # The user's function may look at more than predictions.
    wants_rows = callable(scoring) and not problem.task.shards.offset_width
    if wants_rows and (inputs := fold.held_out_X()) is not None:
        point = in_type(solution.whole_point(problem.columns.n_features), problem.dtype)
    else:  # A model on the margins will do.
        inputs, point = margins, np.eye(response.n_outputs + 1, response.n_outputs)
    model = response.columns(point)
    if isinstance(response, Classes):
        classes = cast(Labels, problem.task.targets).classes
        trial = _Trial(stock(), model[:-1].T, model[-1], classes, inputs, y, weights)
        return _apply_scorer(scoring, trial)
    regressor = holding(stock(), model[:-1, 0], model[-1, 0])
    return get_scorer(scoring)(regressor, inputs, response.targets(y), **weighted(weights))


def on_margins(stock: Any) -> Any:
    """Make scikit-learn's fitted model take its own margins in place of X."""
    n_outputs = np.size(stock.intercept_)
    stock.coef_ = np.eye(n_outputs) if stock.coef_.ndim > 1 else np.ones(1)
    stock.intercept_, stock.n_features_in_ = 0 * stock.intercept_, n_outputs
    return stock


def weighted(weights: np.ndarray) -> dict[str, np.ndarray]:
    """A scorer need not take weights unless they matter."""
    return {} if (weights == 1).all() else {"sample_weight": weights}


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


def _hits(response: Classes, rows: HeldOut) -> tuple[float, float]:
    """Return the weight of the rows that are predicted right, and that of all."""
    margins = rows.margins
    best = margins[:, 0] > 0 if response.n_outputs == 1 else response.outputs[margins.argmax(1)]
    return rows.weights @ (best == rows.y), rows.weights.sum()


def _negated_loss(response: Response, rows: HeldOut) -> tuple[float, float]:
    """Return the rows' weighted loss, negated, and their weight."""
    is_known = np.ones(len(rows.y), bool)
    if isinstance(response, Classes):
        is_known = response.present[rows.y]
    losses = RowLosses(response.loss(), response.targets(rows.y), rows.weights * is_known, 1)
    losses.margins[:] = rows.margins.T
    # A class that the fold was not trained on costs the same at every C, so it favours none.
    return ABSENT * rows.weights[~is_known].sum() - losses.update(), rows.weights.sum()
