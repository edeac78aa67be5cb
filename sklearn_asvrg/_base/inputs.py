"""From what users pass to the arrays that objectives take."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import validate_data

from .._kernels.checks import all_finite
from .._kernels.threads import thread_count
from .structure import check_structure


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


def check_rows(estimator: Any, X: Any, y: Any = "no_validation", **options: Any) -> Any:
    """`validate_data`, giving X as a finite array or CSR matrix of float32 or float64."""
    refuse_dask("X", X)
    refuse_dask("y", y)
    X, y = (check_structure(a, estimator.n_jobs) if sp.issparse(a) else a for a in (X, y))
    checked = validate_data(
        estimator,
        X,
        y,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        ensure_all_finite=False,
        **options,
    )
    X = checked[0] if isinstance(checked, tuple) else checked
    values = X.data[: X.indptr[-1]] if sp.issparse(X) else X.ravel(order="K")
    values = np.require(values, requirements=["C", "A"])
    if not all_finite(values, thread_count(estimator.n_jobs, len(values))):
        assert_all_finite(values, input_name="X", estimator_name=type(estimator).__name__)
        raise ValueError("Input X contains NaN or infinity.")  # despite `assume_finite`
    return checked


def check_weights(
    weights: ArrayLike | None, n_rows: int, name: str = "sample_weight"
) -> np.ndarray:
    """Return a new float64 array with one finite weight, zero or more, for each row."""
    if weights is None:
        return np.ones(n_rows)
    refuse_dask(name, weights)
    if np.isscalar(weights):
        weights = np.full(n_rows, weights)
    checked = check_array(
        weights, ensure_2d=False, dtype=np.float64, copy=True, input_name=name, ensure_min_samples=0
    )
    if checked.shape != (n_rows,):
        raise ValueError(f"{name} has shape {checked.shape}, but X has {n_rows} rows.")
    if (checked < 0).any():
        raise ValueError(f"Negative values are not allowed in {name}.")
    with np.errstate(over="ignore"):
        if np.isinf(checked.sum()):
            raise ValueError(f"The sum of {name} overflows float64.")
    return checked
