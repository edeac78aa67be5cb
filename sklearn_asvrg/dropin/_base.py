"""How a subclass of scikit-learn's estimator has one of ours fit in its place."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
import sklearn
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.utils import get_tags

from .._estimator.estimator import Versioned, undone_on_failure
from .._estimator.inputs import is_tensor
from .._estimator.structure import MalformedMatrix

# What only our estimators leave behind.
OWN_STATE = "history_", "dual_gap_", "_seen", "_stream", "_encodes"


class _ParametersAccepted(Exception):
    pass


class _UnreadRows:
    """Ends a parent's `fit` where it turns from its parameters to X."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape

    def __array__(self, *args: Any, **kwargs: Any) -> np.ndarray:
        raise _ParametersAccepted


@cache
def _defaults(kind: type) -> dict[str, Any]:
    return vars(kind())


def _state(estimator: Any) -> dict[str, Any]:
    """Return all but the parameters."""
    return {name: v for name, v in vars(estimator).items() if "_" in (name[0], name[-1])}


class DropIn(Versioned):
    _parent: ClassVar[Any]

    def to_sklearn(self) -> Any:
        """Return the same model as an instance of scikit-learn's class itself."""
        stock = self._parent()
        state = {name: value for name, value in vars(self).items() if name not in OWN_STATE}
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
        super().__setstate__(state)

    def _is_translatable(self) -> bool:
        """Tell whether our estimators minimise the objective that the parameters define."""
        return True

    def _multiplies(self, X: Any, weights: list[Any]) -> bool:
        """Tell whether a prediction's products can be ours, which leave no threads spinning."""
        plain = all(type(each) is np.ndarray and each.ndim == 2 for each in weights)
        return plain and not (is_tensor(X) and sklearn.get_config()["array_api_dispatch"])

    def _fit_by(
        self, ours: Callable[..., None], method: str, X: Any, *args: Any, **kw: Any
    ) -> Self:
        """Call `ours`, or the parent's `method` on what only that takes.

        Our estimators refuse with a ValueError, and a few things that the parent accepts, such as
        negative weights. If the parent refuses too, programs get the message that they know.
        """

        def by_parent() -> Any:
            for name in OWN_STATE:
                self.__dict__.pop(name, None)
            return getattr(self._parent, method)(self, X, *args, **kw)

        dispatches = sklearn.get_config()["array_api_dispatch"] and is_tensor(X)
        if dispatches and not get_tags(self).array_api_support:
            raise ValueError(
                f"X is a tensor, which {self!r} does not take under array API dispatch. "
                "Pass a NumPy array, or use sklearn_asvrg's own estimators."
            )
        with undone_on_failure(self):
            if dispatches or not self._is_translatable():
                return by_parent()
            if method == "fit":
                self._check_parameters(X, **kw)
            elif not hasattr(self, "n_iter_"):
                self._check_parameters(X)
            try:
                with undone_on_failure(self):
                    ours(X, *args, **kw)
            except MalformedMatrix:  # The parent would read outside it.
                raise
            except ValueError:
                return by_parent()
        return self

    def _check_parameters(self, X: Any, **metadata: Any) -> None:
        """Raise and warn as this version of the parent does, deprecations included."""
        blank, defaults = object.__new__(self._parent), _defaults(self._parent)
        vars(blank).update({name: getattr(self, name) for name in defaults})
        # To check the defaults too would add a tenth to a small fit.
        changed = {name: v for name, v in vars(blank).items() if v is not defaults[name]}
        blank.get_params = lambda deep: changed
        with suppress(_ParametersAccepted), sklearn.config_context(array_api_dispatch=False):
            blank.fit(_UnreadRows(getattr(X, "shape", (1, 1))), (), **metadata)
        if hasattr(blank, "solver_"):
            self.solver_ = blank.solver_

    def _lend(self, estimator: Any) -> Any:
        """Give `estimator` the model so far, and the callbacks."""
        vars(estimator).update(_state(self))
        estimator._encodes = False  # The parent takes neither categories nor missing numbers.
        return estimator

    def _adopt(self, fitted: Any) -> None:
        for name in _state(self):
            delattr(self, name)
        self.__dict__.update(_state(fitted))

    def _tightening(self) -> float:
        """Return `tol` over the parent's default, if it is smaller. A looser one gains little."""
        return min(self.tol / _defaults(self._parent)["tol"], 1.0)
