"""The base of every estimator, and the guarantees of every `fit`."""

import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from importlib import metadata
from typing import Any, ClassVar, TypeVar, cast

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import Tags

from .._engines.communicator import communicator_of
from .._runtime.threads import serial_blas
from .frames.encoding import Encoding
from .parameters import Rule, check_parameters

Method = TypeVar("Method", bound=Callable[..., Any])

VERSION = metadata.version("sklearn_asvrg")


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]


class Versioned(BaseEstimator):
    """Its pickles name the version that wrote them. Every later version opens them."""

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_sklearn_asvrg_version": VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        written = state.pop("_sklearn_asvrg_version", "0.1.0")
        if written != VERSION and _release(written) > _release(VERSION):
            warnings.warn(
                f"This {type(self).__name__} was pickled by sklearn_asvrg {written}, but "
                f"{VERSION} is installed. It may fail or answer wrongly. Upgrade the package.",
                stacklevel=2,
            )
        super().__setstate__(state)


class Estimator(CallbackSupportMixin, Versioned):
    _rules: ClassVar[Mapping[str, Rule]]
    _takes_missing_numbers: ClassVar[bool] = False
    # A drop-in class turns this off in the estimator that fits for it, to read X as a parent does.
    _encodes = True
    _encoding_fields: dict[str, Any]  # A pickle holds plain values, and no private class.

    @property
    def _encoding(self) -> Encoding | None:
        """None reads every column as numbers, as a model of 0.2.0 or one set by hand does."""
        fields = vars(self).get("_encoding_fields")
        return None if fields is None else Encoding(**fields)

    @property
    def encoded_feature_names_(self) -> np.ndarray:
        """The names of the columns that the weights multiply, once X is encoded."""
        names = getattr(self, "feature_names_in_", None)
        if names is None:
            names = [f"x{position}" for position in range(self.n_features_in_)]
        return np.array(self._encoding.names(names) if self._encoding else names, object)

    @property
    def _n_encoded(self) -> int:
        return self._encoding.width if self._encoding else self.n_features_in_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._takes_missing_numbers
        return tags


@contextmanager
def undone_on_failure(estimator: BaseEstimator) -> Iterator[None]:
    """The undoing is shallow: a fit replaces fitted arrays and never writes into them."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def fitting(method: Method) -> Method:
    """Check the parameters first, and undo a fit that fails or is interrupted, on any rank."""
    managed = with_callbacks(method)

    @wraps(method)
    def guarded(estimator: Estimator, *args: Any, **kwargs: Any) -> Any:
        with (
            undone_on_failure(estimator),
            communicator_of(estimator.engine).together(),
            serial_blas(),
            config_context(array_api_dispatch=False),  # The kernels take NumPy's arrays.
        ):
            check_parameters(estimator, estimator._rules)
            return managed(estimator, *args, **kwargs)

    return cast(Method, guarded)
