"""How a subclass of scikit-learn's estimator has one of ours fit in its place."""

import logging
import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from sklearn.callback import with_callbacks
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.utils import get_tags
from sklearn.utils.validation import validate_data

from .._estimator.estimator import Versioned, undone_on_failure
from .._estimator.inputs import is_ready, is_tensor
from .._estimator.structure import MalformedMatrix
from ._causes import FallBack, overridden_hook, refused_input, refused_parameter
from ._stand_in import StandIn, state_of

LOGGER = logging.getLogger(__package__)


class _ParametersAccepted(Exception):
    pass


class _UnreadRows:
    """Ends a parent's `fit` where it turns from its parameters to X."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise _ParametersAccepted


@cache
def defaults_of(kind: type) -> dict[str, Any]:
    return vars(kind())


class DropIn(Versioned):
    _parent: ClassVar[Any]
    # What our estimators leave behind, and the parent does not have.
    _own_state: ClassVar = frozenset(
        {"history_", "dual_gap_", "_offset_width", "_seen", "_stream", "_weight"}
    )

    def to_sklearn(self) -> Any:
        """Return the same model as an instance of scikit-learn's class itself."""
        stock = self._parent()
        state = {name: value for name, value in vars(self).items() if name not in self._own_state}
        vars(stock).update(deepcopy(state, {id(self): stock}))
        return stock

    def __getstate__(self) -> dict[str, Any]:
        """scikit-learn marks and checks the pickles of its own modules only."""
        return super().__getstate__() | {"_sklearn_version": sklearn.__version__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if (written := state.pop("_sklearn_version")) != sklearn.__version__:
            warning = InconsistentVersionWarning(
                estimator_name=type(self).__name__,
                current_sklearn_version=sklearn.__version__,
                original_sklearn_version=written,
            )
            warnings.warn(warning, stacklevel=2)
        # A later scikit-learn may have more parameters.
        super().__setstate__(defaults_of(self._parent) | state)

    def _multiplies(self, X: Any, weights: list[Any]) -> bool:
        """Tell whether a prediction's products can be ours, which leave no threads spinning."""
        plain = all(type(each) is np.ndarray and each.ndim == 2 for each in weights)
        return plain and not (is_tensor(X) and sklearn.get_config()["array_api_dispatch"])

    def _validated(self, X: Any) -> Any:
        """Return the rows of a prediction."""
        if is_ready(self, X):
            return X
        return validate_data(self, X, accept_sparse="csr", reset=False)

    def _fit_by(
        self, ours: Callable[..., StandIn], method: str, X: Any, y: Any, weights: Any, **kw: Any
    ) -> Self:
        """Fit by `ours`, or by the parent's `method` if there is a named cause."""
        dispatches = sklearn.get_config()["array_api_dispatch"] and is_tensor(X)
        if dispatches and not get_tags(self).array_api_support:
            raise ValueError(
                f"X is a tensor, which {self!r} does not take under array API dispatch. "
                "Pass a NumPy array, or use sklearn_asvrg's own estimators."
            )
        dropin = next(kind for kind in type(self).__mro__ if "_parent" in vars(kind))
        with undone_on_failure(self):
            cause: str | None
            if dispatches:
                cause = "X is a tensor, under array API dispatch"
            else:
                cause = overridden_hook(self, dropin) or self._unmet_parameter(method, X)
            if not cause:
                if method == "fit":
                    self._check_parameters(X, **kw)
                elif not hasattr(self, "n_iter_"):
                    self._check_parameters(X)
                try:
                    with undone_on_failure(self):
                        stand_in = ours(X, y, weights, **kw)
                except FallBack as fall_back:
                    cause = str(fall_back)
                else:
                    for warning in stand_in.warnings:
                        warnings.warn(warning, stacklevel=3)
                    return self
            LOGGER.info("%s runs scikit-learn's own %s, as %s", type(self).__name__, method, cause)
            for name in self._own_state:
                self.__dict__.pop(name, None)
            return getattr(self._parent, method)(self, X, y, weights, **kw)

    def _unmet_parameter(self, method: str, X: Any) -> str | None:
        """Name a parameter that asks for what only the parent's `method` does."""
        raise NotImplementedError

    def _refused_targets(self, y: np.ndarray, continues: bool) -> str | None:
        """Name what our estimators refuse in a y that has passed scikit-learn's checks."""
        if continues and not np.array_equal(np.unique(y), getattr(self, "classes_", ())):
            return "y does not have the classes of the earlier fit"
        return None

    @with_callbacks
    def _run(
        self, stand_in: Any, method: str, X: Any, y: Any, sample_weight: Any, **kw: Any
    ) -> None:
        """Call the stand-in's `method`. An error that the arguments do not explain is raised.

        Our estimators refuse a few things that the parent takes, such as negative weights. If the
        parent refuses too, programs get the message that they know.
        """
        try:
            getattr(stand_in, method)(X, y, sample_weight=sample_weight, **kw)
        except MalformedMatrix:  # The parent would read outside it.
            raise
        except ValueError as error:
            continues = method == "partial_fit" or getattr(self, "warm_start", False)
            continues = continues and hasattr(self, "n_features_in_")
            cause = refused_parameter(stand_in) or refused_input(
                self, X, y, sample_weight, continues
            )
            if cause:
                raise FallBack(cause) from error
            raise

    def _check_parameters(self, X: Any, **metadata: Any) -> None:
        """Raise and warn as this version of the parent does, deprecations included."""
        blank, defaults = object.__new__(self._parent), defaults_of(self._parent)
        vars(blank).update({name: getattr(self, name) for name in defaults})
        # To check the defaults too would add a tenth to a small fit.
        changed = {name: v for name, v in vars(blank).items() if v is not defaults[name]}
        blank.get_params = lambda deep: changed
        with suppress(_ParametersAccepted), sklearn.config_context(array_api_dispatch=False):
            blank.fit(_UnreadRows(getattr(X, "shape", (1, 1))), (), **metadata)
        if hasattr(blank, "solver_"):
            self.solver_ = blank.solver_

    def _adopt(self, stand_in: StandIn) -> None:
        for name in state_of(self):
            delattr(self, name)
        self.__dict__.update(state_of(stand_in))
