"""pandas frames with sparse columns, as `get_dummies(sparse=True)` makes them."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array


def has_sparse_columns(X: Any) -> bool:
    is_frame = hasattr(X, "iloc") and X.ndim == 2
    return is_frame and any(hasattr(dtype, "fill_value") for dtype in X.dtypes)


def sparse_matrix(frame: Any) -> sp.csc_array:
    """pandas' own conversion needs columns that are all sparse, of like types and filled with 0."""
    rows, values = zip(*(_nonzeros(column) for _, column in frame.items()), strict=True)
    starts = np.cumsum([0, *map(len, rows)])
    index = sp.get_index_dtype(maxval=max(starts[-1], *frame.shape))
    arrays = np.concatenate(values), np.concatenate(rows, dtype=index), starts.astype(index)
    return sp.csc_array(arrays, shape=frame.shape)


def _nonzeros(column: Any) -> tuple[np.ndarray, np.ndarray]:
    if hasattr(column.dtype, "fill_value"):
        fill, stored = column.dtype.fill_value, column.array
        if np.isscalar(fill) and fill == 0 and stored.sp_values.dtype.kind in "biuf":
            return stored.sp_index.to_int_index().indices, stored.sp_values
        column = column.sparse.to_dense()
    if column.dtype.kind in "mM":  # NumPy would make a huge number of a missing one.
        raise ValueError(f"The column {column.name!r} of X holds times. Convert it to numbers.")
    values = check_array(
        column,
        dtype=[np.float64, np.float32],
        ensure_2d=False,
        ensure_all_finite=False,
        ensure_min_samples=0,
    )
    return (rows := np.flatnonzero(values)), values[rows]
