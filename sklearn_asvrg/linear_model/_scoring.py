"""A fold's score, from the margins of its held-out rows."""

from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer

from ._classifier import ABSENT_CLASS_MARGIN, model_attributes
from ._folds import Folds, HeldOut
from ._problem import Problem


def score_fold(scoring: Any, folds: Folds, fold: int, problem: Problem, point: np.ndarray) -> float:
    """Return NaN if the held-out rows have no weight."""
    if scoring in (None, "neg_log_loss"):
        loss, weight = folds.tally(fold, point, partial(_log_loss, problem.present))
        return -loss / weight if weight else np.nan

    margins, labels, weights = folds.held_out(fold, point)
    if not weights.any():
        return np.nan
    if callable(scoring) and folds.local:  # The user's function may look at more than predictions.
        inputs, dtype = folds.held_out_X(fold), problem.dtype
    else:  # A model on the margins will do.
        inputs, dtype, n = margins, margins.dtype, problem.n_outputs
        point = np.eye(n + 1, n)
    model = model_attributes(point, problem.present, dtype)
    stock = LogisticRegression()
    stock.__dict__.update(model, classes_=problem.classes, n_features_in_=inputs.shape[1])
    weighted = {} if (weights == 1).all() else {"sample_weight": weights}
    return get_scorer(scoring)(stock, inputs, problem.classes[labels], **weighted)


def _log_loss(present: np.ndarray, rows: HeldOut) -> tuple[float, float]:
    """Return the rows' weighted loss, and their weight."""
    logits = rows.margins
    if not present.all():  # The fold's training rows lack a class.
        logits = np.full((len(logits), len(present)), -float(ABSENT_CLASS_MARGIN))
        logits[:, present] = rows.margins
    if logits.shape[1] == 1:
        losses = np.logaddexp(0, (1 - 2 * rows.labels) * logits[:, 0])
    else:
        losses = logsumexp(logits, axis=1) - logits[np.arange(len(logits)), rows.labels]
    return rows.weights @ losses, rows.weights.sum()
