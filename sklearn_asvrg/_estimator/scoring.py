"""`score`, which on a Dask collection adds up a tally of each block of rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, d2_tweedie_score, mean_tweedie_deviance, r2_score

from .inputs import check_targets, check_weights, is_dask
from .lazy import for_blocks

Tally = Callable[[np.ndarray, np.ndarray, Any], Any]  # of predictions, y and weights


def _tally_blocks(
    tally: Tally, model: Any, X: Any, y: Any, weights: Any, offset: Any = None
) -> list[Any]:
    """Only a linear model takes an `offset`, which meets a block's margins when y does."""
    from .._engines.dask.blocks import Table, tally_rows

    answer, _ = for_blocks(model, "predict" if offset is None else "_margins", X)
    finish = None if offset is None else model._from_margins()
    return tally_rows(partial(_tally_block, tally, finish), answer, Table(X, y, weights, offset))


def _tally_block(tally: Tally, finish: Any, answers: Any, y: Any, weights: Any, offset: Any) -> Any:
    return tally(finish(answers, offset) if finish else answers, y, weights)


def _predictions(model: Any, X: Any, y: Any, weights: Any, offset: Any) -> np.ndarray:
    """Of rows in this process."""
    if is_dask(y) or is_dask(weights):
        raise ValueError("y or sample_weight is a Dask collection, so X must be one too.")
    return model.predict(X) if offset is None else model.predict(X, offset)


def accuracy_of(model: Any, X: Any, y: Any, weights: Any, offset: Any = None) -> float:
    if not is_dask(X):
        predicted = _predictions(model, X, y, weights, offset)
        return accuracy_score(check_targets(y), predicted, sample_weight=weights)
    right, total = np.sum(_tally_blocks(_hits, model, X, y, weights, offset), axis=0)
    return float(right / total)


def explained_deviance(
    model: Any, X: Any, y: Any, weights: Any, offset: Any = None, power: float = 0
) -> float:
    """Return D² under Tweedie's `power`. At 0 that is R², as a mean over the outputs."""
    if is_dask(X) and power:
        tallies = _tally_blocks(partial(_deviances, power), model, X, y, weights, offset)
        return _pooled_d2(power, *np.transpose(tallies))
    if is_dask(X):
        return pooled_r2(_tally_blocks(stand_ins, model, X, y, weights, offset))
    predicted = _predictions(model, X, y, weights, offset)
    if not power:
        return r2_score(check_targets(y), predicted, sample_weight=weights)
    return d2_tweedie_score(check_targets(y), predicted, sample_weight=weights, power=power)


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the weighted fraction of the rows whose prediction is right.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        return accuracy_of(self, X, y, sample_weight)


def _hits(predicted: np.ndarray, y: np.ndarray, weights: Any) -> tuple[float, float]:
    y, weights = check_targets(y), check_weights(weights, len(y))
    if not weights.any():
        return 0, 0
    return accuracy_score(y, predicted, normalize=False, sample_weight=weights), weights.sum()


class Regressor(RegressorMixin):
    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the coefficient of determination, R², as a mean over the outputs.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        return explained_deviance(self, X, y, sample_weight)


def _deviance(power: float, y: np.ndarray, means: Any, weights: np.ndarray) -> float:
    """Return the weighted sum. Where the mean of some targets is 0, so is each of them."""
    if not np.any(means) or not weights.any():
        return 0.0
    means = np.broadcast_to(means, y.shape)
    return weights.sum() * mean_tweedie_deviance(y, means, sample_weight=weights, power=power)


def _deviances(power: float, predicted: np.ndarray, y: np.ndarray, weights: Any) -> list[float]:
    """Return the rows' weight, y's mean, and y's deviance from that and from the predictions."""
    y, weights = np.ravel(check_targets(y)), check_weights(weights, len(y))
    mean = weights @ y / (weights.sum() or 1)
    return [
        weights.sum(),
        mean,
        *(_deviance(power, y, each, weights) for each in (mean, predicted)),
    ]


def _pooled_d2(
    power: float, weights: np.ndarray, means: np.ndarray, within: np.ndarray, left: np.ndarray
) -> float:
    """The deviance from the whole mean is that within the blocks, plus that of their means."""
    means, weights = means[weights > 0], weights[weights > 0]
    between = _deviance(power, means, np.average(means, weights=weights), weights)
    return float(1 - left.sum() / (within.sum() + between))


def stand_ins(predicted: np.ndarray, y: np.ndarray, weights: Any) -> np.ndarray:
    """Return two rows of (y, prediction, weight) with these rows' mean, variance and error."""
    y, weights = check_targets(y), check_weights(weights, len(y))
    y, predicted = (np.c_[values].astype(float) for values in (y, predicted))
    if y.shape != predicted.shape:
        raise ValueError(f"y has {y.shape[1]} outputs, but the model has {predicted.shape[1]}.")
    fractions = weights / (weights.sum() or 1)
    mean = fractions @ y
    pair = mean + np.outer([-1, 1], np.sqrt(fractions @ (y - mean) ** 2))
    error = np.sqrt(fractions @ (y - predicted) ** 2)
    return np.stack([pair, pair + error, np.full_like(pair, weights.sum())])


def pooled_r2(parts: list[np.ndarray]) -> float:
    y, predicted, weights = np.concatenate(parts, axis=1)
    return float(r2_score(y, predicted, sample_weight=weights[:, 0]))
