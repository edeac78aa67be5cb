"""A fitted linear model's product with X, where each of the two may be dense or sparse."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._runtime.threads import serial_blas
from .._runtime.work import row_blocks
from .activations import linear_map

# To look one weight up in a sparse row takes as long as to write this many of a dense one.
LOOKUP_COST = 100


def linear_margins(X: Any, coef: Any, n_jobs: int | None) -> np.ndarray:
    """Return X @ coef.T as a new array. X is an array or a CSR matrix."""
    if sp.issparse(coef):
        # On few rows, to make the weights dense would take longer than the product.
        coef, (n_outputs, n_columns) = coef.tocsr(), coef.shape
        searchable = coef.nnz > 0 and coef.has_canonical_format
        if sp.issparse(X) and searchable and LOOKUP_COST * X.nnz < n_columns:
            return _look_up(X, coef)
        if not sp.issparse(X) and len(X) <= n_outputs:
            return (coef @ X.T).T
        coef = coef.toarray(order="F")
    if not sp.issparse(X):
        with serial_blas():
            return linear_map(X, coef.T, n_jobs)
    if X.dtype.itemsize >= coef.dtype.itemsize:
        return X @ coef.T
    # The product would widen all of X at once.
    margins, weights = np.empty((X.shape[0], len(coef))), np.ascontiguousarray(coef.T)
    for rows in row_blocks(X.shape[0], X.size / X.shape[0]):
        margins[rows] = X[rows] @ weights
    return margins


def _look_up(X: Any, coef: Any) -> np.ndarray:
    """Multiply two CSR matrices in a time that does not grow with their columns. SciPy's does."""
    columns = X.indices[: X.nnz].astype(coef.indices.dtype)  # or each search would convert
    # Where each output's weight for each of X's values is stored, if it is.
    at = np.empty((X.nnz, coef.shape[0]), np.intp)
    for output, (start, stop) in enumerate(pairwise(coef.indptr.tolist())):
        at[:, output] = coef.indices[start:stop].searchsorted(columns)
    at += coef.indptr[:-1]
    found = (at < coef.indptr[1:]) & (coef.indices.take(at, mode="clip") == columns[:, np.newaxis])
    weights = np.where(found, coef.data.take(at, mode="clip"), 0)
    margins = np.zeros((X.shape[0], coef.shape[0]), np.result_type(X.dtype, coef.dtype))
    rows = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
    np.add.at(margins, rows, X.data[: X.nnz, np.newaxis] * weights)
    return margins
