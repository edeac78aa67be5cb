"""From what users pass to the arrays that objectives take."""

from collections.abc import Collection
from copy import copy
from numbers import Real
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import assert_all_finite, check_array, check_X_y
from sklearn.utils.validation import validate_data

from .._kernels.matrix.checks import all_finite
from .._runtime.threads import thread_count
from .frames.encoding import column_name
from .frames.readers import frame_library, is_missing
from .frames.sparse_columns import has_sparse_columns, sparse_matrix
from .frames.split import Split, split_table
from .structure import check_structure

# What X's numbers are converted to. `read_rows` looks for NaN and infinity itself, on threads.
FORMATS = {"accept_sparse": "csr", "dtype": [np.float64, np.float32], "ensure_all_finite": False}


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def refuse_dask(name: str, value: Any) -> None:
    """scikit-learn's checks would compute it, and pull all of it into this process."""
    if is_dask(value):
        raise ValueError(
            f"{name} is a Dask collection, which this call does not take. A fit on Dask needs a "
            'CommDir estimator with engine="auto", and an X that is a Dask collection. '
            "Call compute() to bring the rows into this process."
        )


def is_tensor(value: Any) -> bool:
    """Tell whether it is an array of another library than NumPy, such as PyTorch."""
    return hasattr(type(value), "__dlpack_device__") and not isinstance(value, np.ndarray)


def on_host(value: Any, name: str) -> Any:
    """Return a NumPy view of a tensor in this process's memory, and anything else as it is."""
    if not is_tensor(value):
        return value
    try:
        return np.asarray(value)
    except (TypeError, RuntimeError, ValueError) as error:
        raise ValueError(
            f"{name} is a tensor that NumPy cannot read. Pass one that is on the "
            f"CPU and records no gradients. {error}"
        ) from None


def check_rows(estimator: Any, X: Any) -> Any:
    """Return X as a fitted estimator's model takes it: finite floats, in an array or CSR matrix."""
    rows, _ = read_rows(estimator, X, reset=False)
    encoding = estimator._encoding
    return rows.numbers if encoding is None else encoding.matrix(rows, estimator)


def read_rows(
    estimator: Any, X: Any, y: Any = "no_validation", by_type: bool = False, **options: Any
) -> tuple[Split, Any]:
    """`validate_data`, giving X's numbers as an array or CSR matrix of float32 or float64.

    A frame's categories are those of the estimator's encoding, or are found `by_type`. With
    neither, X is read as scikit-learn reads it: every column holds numbers, and none is missing.
    """
    refuse_dask("X", X)
    refuse_dask("y", y)
    X, y = (check_structure(a, estimator.n_jobs) if sp.issparse(a) else a for a in (X, y))
    X, y, encoding = on_host(X, "X"), check_targets(y), estimator._encoding
    encodes = by_type or encoding is not None
    categorical = None if by_type or encoding is None else encoding.levels.keys()
    if categorical or (encodes and frame_library(X)):
        rows, y = _split(estimator, X, y, categorical, **options)
    elif _need_no_conversion(estimator, X, y, **options):
        estimator.n_features_in_, rows = X.shape[1], Split(X, {}, [])
    else:
        X, y = _convert(estimator, X, y, **options)
        rows = Split(X, {}, [])

    X = rows.numbers
    values = _stored_values(X)
    if all_finite(values, thread_count(estimator.n_jobs, len(values))):
        return rows._replace(complete=True), y
    if not encodes:
        assert_all_finite(values, input_name="X", estimator_name=type(estimator).__name__)
        raise ValueError("Input X contains NaN or infinity.")  # despite `assume_finite`
    if np.isinf(values).any():
        at = X.indices[np.isinf(values).argmax()] if sp.issparse(X) else np.isinf(X).any(0).argmax()
        position = np.delete(np.arange(estimator.n_features_in_), list(rows.categories))[at]
        raise ValueError(
            f"Input X contains infinity or a value too large for {X.dtype}, in its column "
            f"{column_name(estimator, position)}."
        )
    return rows, y


def is_ready(estimator: Any, X: Any) -> bool:
    """Tell whether a fitted estimator's `validate_data` would return X as it is, only later."""
    if not _need_no_conversion(estimator, X, "no_validation", reset=False):
        return False
    values = _stored_values(X)
    return all_finite(values, thread_count(None, len(values)))


def _stored_values(X: Any) -> np.ndarray:
    values = X.data[: X.indptr[-1]] if sp.issparse(X) else X.ravel(order="K")
    return np.require(values, requirements=["C", "A"])


def _split(
    estimator: Any,
    X: Any,
    y: Any,
    categorical: Collection[int] | None,
    reset: bool = True,
    **options: Any,
) -> tuple[Split, Any]:
    if not frame_library(X):
        X = check_array(X, dtype=object, ensure_all_finite=False, input_name="X")
    validate_data(estimator, X, y, reset=reset, skip_check_array=True)
    rows = split_table(X, categorical)
    options |= FORMATS | {"estimator": estimator, "ensure_min_features": 0 if X.shape[1] else 1}
    if isinstance(y, str) and y == "no_validation":
        numbers = check_array(rows.numbers, input_name="X", **options)
    else:
        numbers, y = check_X_y(rows.numbers, y, **options)
    return rows._replace(numbers=numbers), y


def _need_no_conversion(
    estimator: Any, X: Any, y: Any, reset: bool = True, order: str | None = None, **_: Any
) -> bool:
    """Tell whether `validate_data` would only count the columns. It would slow a small fit."""
    if type(X) is np.ndarray:
        stored = X.flags.c_contiguous or order is None
    else:
        stored = type(X) in (sp.csr_array, sp.csr_matrix)
    if not (stored and X.ndim == 2 and all(X.shape) and X.dtype in (np.float64, np.float32)):
        return False
    if hasattr(estimator, "feature_names_in_"):
        return False
    if not reset and getattr(estimator, "n_features_in_", None) != X.shape[1]:
        return False
    if type(y) is not np.ndarray:
        return isinstance(y, str) and y == "no_validation"
    finite = y.dtype.kind in "biuU" or (y.dtype.kind == "f" and np.isfinite(y).all())
    return bool(finite) and y.shape == X.shape[:1] and y.flags.c_contiguous


def _convert(estimator: Any, X: Any, y: Any, **options: Any) -> tuple[Any, Any]:
    if has_sparse_columns(X):
        validate_data(estimator, X, reset=options.get("reset", True), skip_check_array=True)
        # The matrix has no names, so its check must neither miss the frame's nor forget them.
        estimator, X, options = copy(estimator), sparse_matrix(X), options | {"reset": True}
    checked = validate_data(estimator, X, y, **FORMATS, **options)
    return checked if isinstance(checked, tuple) else (checked, y)


def check_targets(y: Any, name: str = "y") -> Any:
    """Refuse missing values, and return an array in which numbers have a numeric type."""
    if y is None or isinstance(y, str) or sp.issparse(y):
        return y
    values = np.asarray(on_host(y, name))
    # Among the strings of a list, NumPy spells NaN as one more string.
    spelled = values.dtype.kind in "SU" and isinstance(y, list | tuple)
    given = np.array(y, object) if spelled or values.dtype.kind == "T" else values
    types = set(map(type, given.flat)) if given.dtype == object else set()
    if np.ma.is_masked(y):
        missing = y.mask
    elif types - {str, int, bool}:
        missing = np.vectorize(is_missing, [bool])(given)
    else:
        missing = np.isnan(values) if values.dtype.kind in "fmM" else np.False_
    if missing.any():
        raise ValueError(
            f"Input {name} contains NaN or another missing value, first in row "
            f"{np.argwhere(np.atleast_1d(missing))[0, 0]}. Drop such rows, or fill them in."
        )
    if types and all(issubclass(kind, Real | np.bool_) for kind in types):
        numbers = np.array(given.tolist())
        if (numbers == given).all():  # Floats would merge very large integers.
            return numbers
    return values if spelled else given


def check_coefficients(values: Any, name: str) -> np.ndarray:
    """Return a model's weights, which a user may have set, as an array of finite floats."""
    try:
        checked = np.asarray(values.toarray() if sp.issparse(values) else values)
        checked = checked if checked.dtype.kind == "f" else checked.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of numbers: {error}") from None
    if not np.isfinite(checked).all():
        raise ValueError(f"A fit cannot start from {name}, as it contains NaN or infinity.")
    return checked


def check_offset(offset: ArrayLike | None, n_rows: int) -> np.ndarray | None:
    """Return finite float64 values with a row for each of X's, and one column or more."""
    if offset is None:
        return None
    refuse_dask("offset", offset)
    if np.ndim(offset := on_host(offset, "offset")) == 0:
        offset = np.full(n_rows, offset)
    if np.ma.is_masked(offset):
        raise ValueError("Input offset contains masked values.")
    options = {"ensure_2d": False, "ensure_min_samples": 0, "ensure_all_finite": False}
    checked = check_array(offset, dtype=np.float64, input_name="offset", **options)
    if len(checked) != n_rows:
        raise ValueError(f"offset has shape {checked.shape}, but X has {n_rows} rows.")
    if not np.isfinite(checked).all():
        raise ValueError(
            "Input offset contains NaN or infinity, first in row "
            f"{np.argwhere(~np.isfinite(checked))[0, 0]}. If it is the logarithm of an exposure, "
            "drop the rows whose exposure is 0."
        )
    return checked if checked.ndim == 2 else checked[:, np.newaxis]


def check_weights(
    weights: ArrayLike | None, n_rows: int, name: str = "sample_weight"
) -> np.ndarray:
    """Return a new float64 array with one finite weight, zero or more, for each row."""
    if weights is None:
        return np.ones(n_rows)
    refuse_dask(name, weights)
    if np.isscalar(weights):
        weights = np.full(n_rows, weights)
    weights = on_host(weights, name)
    if type(weights) is np.ndarray and weights.dtype.kind in "biuf" and np.isfinite(weights).all():
        checked = weights.astype(np.float64)
    else:
        options = {"ensure_2d": False, "ensure_min_samples": 0, "input_name": name}
        checked = check_array(weights, dtype=np.float64, copy=True, **options)
    if checked.shape != (n_rows,):
        raise ValueError(f"{name} has shape {checked.shape}, but X has {n_rows} rows.")
    if (checked < 0).any():
        raise ValueError(f"Negative values are not allowed in {name}.")
    with np.errstate(over="ignore"):
        if np.isinf(checked.sum()):
            raise ValueError(f"The sum of {name} overflows float64.")
    return checked
