"""Prediction and scoring on Dask collections, one block of rows at a time."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import check_is_fitted

from .estimator import Method
from .inputs import check_weights, is_dask


def blockwise(method: Method) -> Method:
    """Let a method of X alone answer a Dask collection with a lazy Dask array."""

    @wraps(method)
    def dispatch(estimator: Any, X: Any) -> Any:
        if not is_dask(X):
            return method(estimator, X)
        from .._engines.dask_blocks import map_rows

        check_is_fitted(estimator)
        model = copy(estimator)  # The estimator may be fitted again before the answer is computed.
        model.n_jobs = 1  # Dask runs a block on each of its threads.
        vars(nameless := copy(model)).pop("feature_names_in_", None)
        row = np.zeros((1, X.shape[1] if len(X.shape) == 2 else 1))
        if hasattr(X, "dtype") and X.dtype == np.float32:
            row = row.astype(np.float32)
        empty = method(nameless, row)[:0]
        return map_rows(partial(_answer_block, model, method.__name__, empty), X, empty)

    return cast(Method, dispatch)


def _answer_block(model: Any, method: str, empty: np.ndarray, block: Any) -> np.ndarray:
    return (
        getattr(model, method)(block).astype(empty.dtype, copy=False) if block.shape[0] else empty
    )


def _tally_blocks(tally: Callable[..., Any], predicted: Any, y: Any, weights: Any) -> list[Any]:
    from .._engines.dask_blocks import tally_rows

    return tally_rows(tally, predicted, {"y": y, "sample_weight": weights})


def _refuse_lazy_columns(*columns: Any) -> None:
    if any(map(is_dask, columns)):
        raise ValueError("y or sample_weight is a Dask collection, so X must be one too.")


class Classifier(ClassifierMixin):
    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the weighted share of the rows whose prediction is right.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        float
        """
        if not is_dask(X):
            _refuse_lazy_columns(y, sample_weight)
            return super().score(X, y, sample_weight)
        right, total = np.sum(_tally_blocks(_hits, self.predict(X), y, sample_weight), axis=0)
        return float(right / total)


def _hits(predicted: np.ndarray, y: np.ndarray, weights: Any) -> tuple[float, float]:
    weights = check_weights(weights, len(y))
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
        if not is_dask(X):
            _refuse_lazy_columns(y, sample_weight)
            return super().score(X, y, sample_weight)
        return pooled_r2(_tally_blocks(stand_ins, self.predict(X), y, sample_weight))


def stand_ins(predicted: np.ndarray, y: np.ndarray, weights: Any) -> np.ndarray:
    """Return two rows of (y, prediction, weight) with these rows' mean, variance and error."""
    weights = check_weights(weights, len(y))
    y, predicted = (np.c_[values].astype(float) for values in (y, predicted))
    if y.shape != predicted.shape:
        raise ValueError(f"y has {y.shape[1]} outputs, but the model has {predicted.shape[1]}.")
    shares = weights / (weights.sum() or 1)
    mean = shares @ y
    pair = mean + np.outer([-1, 1], np.sqrt(shares @ (y - mean) ** 2))
    error = np.sqrt(shares @ (y - predicted) ** 2)
    return np.stack([pair, pair + error, np.full_like(pair, weights.sum())])


def pooled_r2(parts: list[np.ndarray]) -> float:
    y, predicted, weights = np.concatenate(parts, axis=1)
    return float(r2_score(y, predicted, sample_weight=weights[:, 0]))
