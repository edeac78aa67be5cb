"""A fold's score, from the margins of its held-out rows."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer

from ._classifier import model_attributes
from ._folds import Folds, HeldOut
from ._problem import Problem


def score_fold(scoring: Any, folds: Folds, fold: int, problem: Problem, point: np.ndarray) -> float:
    """Return NaN if the held-out rows have no weight."""
    # A model on the margins, which puts back any class that the fold's training rows lack.
    identity = np.eye(problem.n_outputs + 1, problem.n_outputs)
    model = model_attributes(identity, problem.present, identity.dtype)
    if scoring in (None, "neg_log_loss"):
        loss, weight = folds.tally(fold, point, partial(_log_loss, model))
        return -loss / weight if weight else np.nan

    margins, labels, weights = folds.held_out(fold, point)
    if not weights.any():
        return np.nan
    inputs = margins
    if callable(scoring) and folds.local:  # The user's function may look at more than predictions.
        inputs, model = (
            folds.held_out_X(fold),
            model_attributes(point, problem.present, problem.dtype),
        )
    stock = LogisticRegression()
    stock.__dict__.update(model, classes_=problem.classes, n_features_in_=inputs.shape[1])
    weighted = {} if (weights == 1).all() else {"sample_weight": weights}
    return get_scorer(scoring)(stock, inputs, problem.classes[labels], **weighted)


def _log_loss(model: dict[str, Any], rows: HeldOut) -> tuple[float, float]:
    """Return the rows' weighted loss, and their weight."""
    logits = rows.margins @ model["coef_"].T + model["intercept_"]
    if logits.shape[1] == 1:
        losses = np.logaddexp(0, (1 - 2 * rows.labels) * logits[:, 0])
    else:
        losses = logsumexp(logits, axis=1) - logits[np.arange(len(logits)), rows.labels]
    return rows.weights @ losses, rows.weights.sum()
