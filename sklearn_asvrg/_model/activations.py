"""The hidden layers' activations, and a fitted network's forward pass."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.special import expit

from .._kernels.linalg.products import TASK_ROWS, matmul
from .._runtime.threads import serial_blas, thread_count
from .._runtime.work import BLOCK_VALUES, row_blocks

Elementwise = Callable[[np.ndarray], np.ndarray]

# These overwrite their argument.
ACTIVATIONS: dict[str, Elementwise] = {
    "identity": lambda z: z,
    "logistic": lambda z: expit(z, out=z),
    "tanh": lambda z: np.tanh(z, out=z),
    "relu": lambda z: np.maximum(z, 0, out=z),
}
# Their derivatives, as functions of their outputs.
SLOPES: dict[str, Elementwise] = {
    "identity": np.ones_like,
    "logistic": lambda a: a * (1 - a),
    "tanh": lambda a: 1 - a * a,
    "relu": lambda a: (a > 0).astype(a.dtype),
}


def linear_map(X: Any, weights: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """Return X @ weights, within `serial_blas`.

    BLAS's own threads would spin on after it, and make a search's next fit three times as slow.
    """
    plain = type(X) is type(weights) is np.ndarray and weights.ndim == 2 and weights.size
    if not plain or (dtype := np.result_type(X, weights)) not in (np.float32, np.float64):
        return X @ weights
    weights = np.require(weights, dtype, ["C", "A"])
    if not (X.dtype == dtype and X.flags.forc and X.flags.aligned):  # A block is copied at a time.
        out = np.empty((len(X), weights.shape[1]), dtype)
        for rows in _blocks(X, 1, n_jobs):
            out[rows] = linear_map(np.array(X[rows], dtype), weights, n_jobs)
        return out
    n_threads = thread_count(n_jobs, X.size * weights.shape[1] ** 0.5)
    return matmul(X.T if X.flags.fnc else X, weights, X.flags.fnc, n_threads)


def _blocks(X: Any, width: int, n_jobs: int | None) -> Iterator[slice]:
    """Of rows that fill each thread's cache, or else give each one task."""
    size = min(max(X.size / X.shape[0], width), BLOCK_VALUES / TASK_ROWS)
    return row_blocks(X.shape[0], size / thread_count(n_jobs, X.size * width))


@serial_blas()
def raw_outputs(
    X: Any,
    coefs: list[np.ndarray],
    intercepts: list[np.ndarray],
    activation: str,
    n_jobs: int | None,
) -> np.ndarray:
    """Return the last layer's outputs, before its activation."""
    raw = np.empty((X.shape[0], len(intercepts[-1])), coefs[0].dtype)
    for rows in _blocks(X, max(map(len, intercepts)), n_jobs):
        z = linear_map(X[rows].astype(raw.dtype, copy=False), coefs[0], n_jobs)
        z += intercepts[0]
        for coef, intercept in zip(coefs[1:], intercepts[1:], strict=True):
            z = linear_map(ACTIVATIONS[activation](z), coef, n_jobs)
            z += intercept
        raw[rows] = z
    return raw
