"""Why a parent's own `fit` runs. Each function returns its cause as a phrase, or None."""

from copy import copy
from functools import cache
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, validate_data

from .._estimator.inputs import check_targets, check_weights, is_dask
from .._estimator.labels import MAX_THIN_CLASSES, check_class_totals, class_factors
from .._estimator.parameters import check_parameters


class FallBack(Exception):
    """Ends a fit of ours that has met a cause, which is the message."""


@cache
def _hooks(parent: type) -> list[str]:
    """Return the private names that the parent's own module defines, and so its `fit` may use."""
    own = [kind for kind in parent.__mro__ if kind.__module__ == parent.__module__]
    names = {name for kind in own for name in vars(kind) if name.startswith("_")}
    return sorted(name for name in names if "__" not in name and name != "_abc_impl")


def overridden_hook(model: Any, dropin: type) -> str | None:
    """`dropin` is the class of this package from which the model's class descends."""
    for name in _hooks(model._parent):
        if name in vars(model) or getattr(type(model), name) is not getattr(dropin, name):
            return f"{name} is overridden"
    return None


def refused_parameter(stand_in: Any) -> str | None:
    try:
        check_parameters(stand_in, stand_in._rules)
    except ValueError as error:
        return f"a parameter's value is one that only it takes: {error}"
    return None


def refused_input(model: Any, X: Any, y: Any, sample_weight: Any, continues: bool) -> str | None:
    """Check the arguments of a fit that has failed, to tell their faults from this package's.

    `continues` says whether the fit goes on from the model so far.
    """
    if any(map(is_dask, (X, y, sample_weight))):
        return "the input is a Dask collection"
    try:
        options = {"accept_sparse": "csr", "multi_output": True, "reset": not continues}
        _, y = validate_data(copy(model), X, check_targets(y), **options)
        y = y.toarray() if sp.issparse(y) else y
        weights = check_weights(sample_weight, len(y))
        if is_classifier(model):
            check_classification_targets(y)
            if (
                y.ndim == 1
                or y.shape[1] == 1
                or not model.__sklearn_tags__().classifier_tags.multi_label
            ):
                _check_classes(model, column_or_1d(y), weights)
        else:
            y = y.astype(float)
    except ValueError as error:
        return f"the input fails a check: {error}"
    if not weights.any():
        return "all the weights are 0"
    return model._refused_targets(y, continues)


def _check_classes(model: Any, y: np.ndarray, weights: np.ndarray) -> None:
    classes, labels = np.unique(y, return_inverse=True)
    totals = np.bincount(labels, weights)
    factors = class_factors(getattr(model, "class_weight", None), classes, totals)
    check_class_totals(classes, totals * factors)
    if len(classes) > max(MAX_THIN_CLASSES, len(y) / 2):
        raise ValueError("Most rows have a class of their own.")
