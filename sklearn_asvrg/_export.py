"""Whole pipelines and searches as scikit-learn's own classes."""

import pickle
from io import BytesIO
from types import FunctionType
from typing import Any

from sklearn.base import is_classifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils.validation import check_is_fitted

from ._estimator.estimator import Estimator, Versioned
from .linear_model import LinearRegressorCommDirCV, LogisticRegressionCommDirCV
from .linear_model._classifier import STOCK_HAS_ALPHA
from .linear_model._model import LinearModel, reciprocal


def to_sklearn(estimator: Any) -> Any:
    """Return a copy of a fitted estimator that holds none of this package's classes.

    skl2onnx and skops take the copy, and it unpickles where this package is not installed.

    Parameters
    ----------
    estimator : estimator
        One of this package's, or a pipeline, search or ensemble with such estimators at any depth.

    Returns
    -------
    estimator
        It predicts the same. A search keeps its results, and its grid keeps the parameters' names.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_asvrg import LogisticRegressionCommDir, to_sklearn
    >>> pipeline = make_pipeline(LogisticRegressionCommDir()).fit(*load_wine(return_X_y=True))
    >>> to_sklearn(pipeline)[-1]
    LogisticRegression()
    """
    check_is_fitted(estimator)
    replacements: dict[int, Any] = {}

    # Pickling reaches every part of any object, and its persistent IDs swap some on the way.
    class Writer(pickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            if not isinstance(part, Versioned | FunctionType | type):  # A lambda has no pickle.
                return None
            if id(part) not in replacements:
                replacements[id(part)] = part, _stock(part) if isinstance(part, Versioned) else part
            return id(part)

    class Reader(pickle.Unpickler):
        def persistent_load(self, key: int) -> Any:
            return replacements[key][1]

    Writer(file := BytesIO()).dump(estimator)
    file.seek(0)
    return Reader(file).load()


def _stock(ours: Any) -> Any:
    if isinstance(ours, Estimator) and not (hasattr(ours, "coef_") or hasattr(ours, "coefs_")):
        return _template(ours)
    return ours.to_sklearn()


def _template(ours: Estimator) -> Any:
    """Return what stands for the unfitted estimator that a search or an ensemble clones."""
    parameters = ours.get_params(deep=False)
    if isinstance(ours, LogisticRegressionCommDirCV):
        stock, names = LogisticRegressionCV(), "Cs cv refit fit_intercept class_weight"
        stock.set_params(scoring=ours.scoring or "neg_log_loss")
        l1_ratios: Any = [ours.l1_ratio] if ours.l1_ratios is None else ours.l1_ratios
        stock.set_params(l1_ratios=l1_ratios, **{"solver": "saga"} if any(l1_ratios) else {})
        if STOCK_HAS_ALPHA:
            Cs = parameters.pop("Cs")
            stock.set_params(alphas=reciprocal(Cs) if hasattr(Cs, "__len__") else Cs)
    elif isinstance(ours, LinearRegressorCommDirCV):  # scikit-learn has no such search.
        return ours._stock_with(1.0, ours.l1_ratio)
    elif isinstance(ours, LinearModel):
        return ours._unfitted_stock()
    else:
        stock = MLPClassifier() if is_classifier(ours) else MLPRegressor()
        names = "hidden_layer_sizes activation alpha loss random_state"
    given = {name: parameters[name] for name in parameters.keys() & names.split()}
    return stock.set_params(**{name: v for name, v in given.items() if str(v) != "auto"})
