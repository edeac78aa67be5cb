"""Prediction on Dask collections, one block of rows at a time."""

from collections.abc import Callable
from copy import copy
from functools import partial, wraps
from typing import Any, cast

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .estimator import Method
from .inputs import is_dask


def blockwise(method: Method) -> Method:
    """Let a method of X, and of any `offset`, answer a Dask collection with a lazy Dask array."""

    @wraps(method)
    def dispatch(estimator: Any, X: Any, *offset: Any, **named: Any) -> Any:
        if not is_dask(X):
            return method(estimator, X, *offset, **named)
        from .._engines.dask.blocks import map_rows

        answer, empty = for_blocks(estimator, method.__name__, X)
        return map_rows(answer, X, empty, *offset, **named)

    return cast(Method, dispatch)


def for_blocks(estimator: Any, method: str, X: Any) -> tuple[Callable[..., Any], np.ndarray]:
    """Return the method as a function of a block of X, and its answer to no rows."""
    check_is_fitted(estimator)
    model = copy(estimator)  # The estimator may be fitted again before the answer is computed.
    model.n_jobs = 1  # Dask runs a block on each of its threads.
    vars(nameless := copy(model)).pop("feature_names_in_", None)
    row = np.zeros((1, X.shape[1] if len(X.shape) == 2 else 1))
    if model._encoding and row.shape[1] == model.n_features_in_:
        row[0, list(model._encoding.levels)] = np.nan  # 0 is no category of a column of strings.
    if hasattr(X, "dtype") and X.dtype == np.float32:
        row = row.astype(np.float32)
    empty = getattr(nameless, method)(row)[:0]
    return partial(_answer_block, model, method, empty), empty


def _answer_block(
    model: Any, method: str, empty: np.ndarray, block: Any, *offset: Any
) -> np.ndarray:
    if not block.shape[0]:
        return empty
    return getattr(model, method)(block, *offset).astype(empty.dtype, copy=False)
