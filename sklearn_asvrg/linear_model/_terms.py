"""From the user's `penalty_factor` and `bounds` to a value for each encoded column."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._estimator.parameters import Rule, one_of


def _is_by_column(value: Any) -> bool:
    is_listed = hasattr(value, "__len__") and not isinstance(value, str)
    return isinstance(value, Real) or is_listed


def _is_pair(value: Any) -> bool:
    if not (isinstance(value, tuple | list) and len(value) == 2):
        return False
    return all(side is None or _is_by_column(side) for side in value)


TERM_RULES = {
    "penalty_factor": one_of(None) | Rule("a number for each column", _is_by_column),
    "bounds": one_of(None) | Rule("a pair (lower, upper)", _is_pair),
}


class Terms(NamedTuple):
    """Each is one number, or an array with one for each encoded column."""

    factors: Any = 1.0
    lower: Any = -np.inf
    upper: Any = np.inf
    intercept_factor: float = 0.0

    @property
    def is_bounded(self) -> bool:
        return bool(np.count_nonzero((self.lower > -np.inf) | (self.upper < np.inf)))

    @property
    def excludes_zero(self) -> bool:
        """Whether any weight's bounds do."""
        return bool(np.count_nonzero((self.lower > 0) | (self.upper < 0)))

    def clip(self, point: np.ndarray, n_outputs: int) -> None:
        """A solver gives 0 to a column that no row uses, whatever its bounds are."""
        if self.is_bounded:
            weights = point.reshape(-1, n_outputs)[:-1].T
            np.clip(weights, self.lower, self.upper, out=weights)

    def allow(self, point: np.ndarray, n_outputs: int) -> bool:
        weights = point.reshape(-1, n_outputs)[:-1].T
        return bool(((self.lower <= weights) & (weights <= self.upper)).all())


def terms_of(estimator: Any) -> Terms:
    """The estimator knows X's columns."""
    if estimator.penalty_factor is None and estimator.bounds is None:
        return Terms()
    factors = _by_column(estimator, "penalty_factor", estimator.penalty_factor, 1.0)
    if not np.all((factors >= 0) & (factors < np.inf)):
        raise ValueError("penalty_factor must be finite, and not negative.")
    lower, upper = estimator.bounds or (None, None)
    lower = _by_column(estimator, "The lower side of bounds", lower, -np.inf)
    upper = _by_column(estimator, "The upper side of bounds", upper, np.inf)
    if np.any(is_empty := (lower > upper) | (lower == np.inf) | (upper == -np.inf)):
        at = int(np.argmax(is_empty))
        low, high = (side[at] if np.ndim(side) else side for side in (lower, upper))
        raise ValueError(
            f"bounds leave no weight for the column {estimator.encoded_feature_names_[at]!r}: "
            f"its lower bound is {low:g}, and its upper bound is {high:g}."
        )
    return Terms(factors, lower, upper)


def _by_column(estimator: Any, name: str, given: Any, default: float) -> Any:
    if given is None:
        return default
    # A pandas Series whose index holds names is a mapping too.
    is_named = hasattr(given, "items") and any(isinstance(key, str) for key, _ in given.items())
    if is_named or isinstance(given, Mapping):
        values = _from_names(estimator, name, dict(given.items()), default)
    else:
        values = _from_list(estimator, name, _numbers(name, given))
    # One number keeps the quickest routes open.
    return float(values.flat[0]) if (values == values.flat[0]).all() else values


def _numbers(name: str, given: Any) -> np.ndarray:
    try:
        values = np.array(given, float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers: {error}") from None
    if np.isnan(values).any():
        raise ValueError(f"{name} contains NaN or None.")
    return values


def _from_list(estimator: Any, name: str, values: np.ndarray) -> np.ndarray:
    if values.shape == (estimator.n_features_in_,):
        return values[estimator._encoding.sources] if estimator._encoding else values
    if values.shape not in ((), (estimator._n_encoded,)):
        raise ValueError(
            f"{name} has shape {values.shape}, but X has {estimator.n_features_in_} columns."
        )
    return values


def _from_names(estimator: Any, name: str, given: dict[Any, Any], default: float) -> np.ndarray:
    """A name of X's stands for all the levels of its column, unless a level has its own."""
    if not hasattr(estimator, "feature_names_in_"):
        raise ValueError(f"{name} names columns, but X has no names that are all strings.")
    columns, encoded = estimator.feature_names_in_, estimator.encoded_feature_names_
    if strays := sorted(given.keys() - {*columns, *encoded}, key=str):
        raise ValueError(f"{name} names columns that X does not have: {strays[:5]}.")
    inherited = [given.get(column, default) for column in columns]
    values = _from_list(estimator, name, _numbers(name, inherited))
    for position, level in enumerate(encoded):
        if level in given and level not in columns:
            values[position] = _numbers(name, given[level])
    return values
