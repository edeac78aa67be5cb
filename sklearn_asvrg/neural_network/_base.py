"""What a network is once fitted, whichever solver fitted it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._estimator.estimator import Estimator
from .._estimator.frames.stock import with_columns_of
from .._estimator.inputs import check_rows
from .._estimator.labels import check_class_totals, class_factors, find_classes
from .._estimator.lazy import blockwise
from .._estimator.packing import packed, unpacked
from .._estimator.parameters import (
    BOOLEAN,
    COMMON_RULES,
    NOT_NEGATIVE,
    Rule,
    integer,
    number,
    one_of,
)
from .._estimator.scoring import Classifier, Regressor
from .._estimator.shards import Shard, Shards, open_shards
from .._model.activations import ACTIVATIONS, raw_outputs
from .._model.architectures import hidden_sizes
from .._model.outputs import Classes, Labels, Output
from .._solvers.columns import require_first_layer

# The attributes that have a row for each of X's columns.
WIDE_STATE = "coefs_", "_seen"


def _are_widths(value: Any) -> bool:
    widths = value if isinstance(value, list | tuple | range | np.ndarray) else [value]
    return all(isinstance(width, Integral) and int(width) > 0 for width in widths)


NETWORK_RULES = COMMON_RULES | {
    "hidden_layer_sizes": one_of("auto") | Rule("a sequence of integers above 0", _are_widths),
    "activation": one_of(*ACTIVATIONS),
    "alpha": one_of("auto") | NOT_NEGATIVE,
    "early_stopping": one_of("auto") | BOOLEAN,
    "validation_fraction": number("a number in [0, 1)", lambda value: 0 <= value < 1),
    "n_iter_no_change": integer(1) | number("inf", lambda value: value == np.inf),
}


def _check_y(shard: Shard, numeric: bool) -> Shard:
    y = shard.y
    if y.shape[1:] == (1,):
        y = column_or_1d(y, warn=True) if len(y) else y[:, 0]
    if numeric and not np.isfinite(y := y.astype(np.float64, copy=False)).all():  # None, too
        raise ValueError("Input y contains NaN or infinity.")
    return replace(shard, y=y)


class Network(Estimator):
    _takes_missing_numbers = True
    coefs_: list[np.ndarray]
    intercepts_: list[np.ndarray]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {name: packed(state[name]) for name in WIDE_STATE if name in state}

    def __setstate__(self, state: dict[str, Any]) -> None:
        whole = {name: unpacked(state[name]) for name in WIDE_STATE if name in state}
        super().__setstate__(state | whole)

    @contextmanager
    def _open(self, X: Any, y: Any, weights: Any, reset: bool, **options: Any) -> Iterator[Shards]:
        """`options` go to `open_shards`."""
        reset = reset or not hasattr(self, "n_features_in_")  # after coefs_ were set by hand
        options |= {"reset": reset, "order": "C", "multi_output": True}
        with open_shards(self, X, y, weights, **options) as shards:
            hidden = hidden_sizes(self.hidden_layer_sizes)
            width = hidden[0] if hidden else 1
            require_first_layer(shards.n_features, width, shards.dtype.itemsize)
            shards = replace(shards, rows=shards.rows.map(_check_y, isinstance(self, Regressor)))
            yield replace(shards, y_shape=()) if shards.y_shape == (1,) else shards

    def _raw_outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        X = check_rows(self, X)
        return raw_outputs(X, self.coefs_, self.intercepts_, self.activation, self.n_jobs)

    def _copy_into(self, stock: Any) -> Any:
        """Replace the model of a scikit-learn network that has seen dummy rows."""
        vars(stock).pop("_optimizer", None)  # Adam's moments, in the dummy's shapes
        sizes = tuple(len(intercept) for intercept in self.intercepts_[:-1])
        stock.set_params(hidden_layer_sizes=sizes, activation=self.activation)
        if self.alpha != "auto":
            stock.set_params(alpha=self.alpha)
        stock.coefs_ = [coef.copy() for coef in self.coefs_]
        stock.intercepts_ = [intercept.copy() for intercept in self.intercepts_]
        stock.loss_curve_ = list(self.loss_curve_)
        for name in ("n_layers_", "n_iter_", "loss_"):
            if hasattr(self, name):
                setattr(stock, name, getattr(self, name))
        return with_columns_of(self, stock)


class NetworkClassifier(Classifier, Network):
    classes_: np.ndarray

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _find_output(self, shards: Shards, warm: bool) -> Output:
        """Set `classes_` from all the rows of a fit."""
        if shards.y_shape:
            return self._label_output(shards.y_shape[0], warm)
        classes, totals = find_classes(shards.rows)
        self._set_classes(classes, False, warm)
        return self._class_output(totals)

    def _class_output(self, totals: np.ndarray) -> Output:
        """`totals` is each class's sum of sample weights."""
        factors = class_factors(self.class_weight, self.classes_, totals) * (totals > 0)
        check_class_totals(self.classes_, totals * factors)
        return Classes(self.classes_, factors)

    def _label_output(self, n_labels: int, warm: bool) -> Output:
        if self.class_weight is not None:
            raise ValueError("class_weight needs one class for each row, but y is multilabel.")
        self._set_classes(np.arange(n_labels), True, warm)
        return Labels(n_labels)

    def _set_classes(self, classes: np.ndarray, multilabel: bool, warm: bool) -> None:
        known = getattr(self, "classes_", classes)  # A model that was set by hand may not say.
        other_kind = hasattr(self, "out_activation_") and multilabel != self._multilabel
        if warm and (other_kind or not np.array_equal(classes, known)):
            raise ValueError(
                "warm_start and partial_fit need the same classes as the previous fit. "
                f"It had {known}, and now there are {classes}."
            )
        self.classes_ = classes

    @property
    def _multilabel(self) -> bool:
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1

    @blockwise
    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the outputs before the last activation: one for each row if there are 2 classes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        raw = self._raw_outputs(X)
        return raw[:, 0] if self.n_outputs_ == 1 else raw

    @blockwise
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's likeliest class, or a 0 or 1 for each label of a multilabel model.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        scores = self.decision_function(X)
        if self._multilabel:
            return (scores > 0).astype(int)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    @blockwise
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each class, in the order of `classes_`.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
        """
        scores = self._class_scores(X)
        return softmax(scores, axis=1) if self.out_activation_ == "softmax" else expit(scores)

    @blockwise
    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the logarithm of `predict_proba`, which stays finite where that rounds to 0.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        logarithms : ndarray of shape (n_samples, n_classes)
        """
        scores = self._class_scores(X)
        return log_softmax(scores, 1) if self.out_activation_ == "softmax" else log_expit(scores)

    def _class_scores(self, X: ArrayLike) -> np.ndarray:
        raw = self._raw_outputs(X)
        return np.hstack([-raw, raw]) if self.n_outputs_ == 1 else raw

    def to_sklearn(self) -> MLPClassifier | Pipeline:
        """Return the same model as scikit-learn's own estimator, for ONNX and other tools.

        Returns
        -------
        model : sklearn.neural_network.MLPClassifier or sklearn.pipeline.Pipeline
            A pipeline, which first encodes X, if the fit met categories or missing numbers.
        """
        check_is_fitted(self)
        y = np.eye(2, self.n_outputs_, dtype=int) if self._multilabel else self.classes_[:2]
        stock = MLPClassifier(1, random_state=0).partial_fit(
            np.zeros((2, 1)), y, classes=self.classes_
        )
        return self._copy_into(stock)


class NetworkRegressor(Regressor, Network):
    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags

    @blockwise
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return each row's predicted value, or values.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        raw = self._raw_outputs(X)
        predicted = np.exp(raw) if self.out_activation_ == "exp" else raw
        return predicted[:, 0] if self.n_outputs_ == 1 else predicted

    def to_sklearn(self) -> MLPRegressor | Pipeline:
        """Return the same model as scikit-learn's own estimator, for ONNX and other tools.

        Returns
        -------
        model : sklearn.neural_network.MLPRegressor or sklearn.pipeline.Pipeline
            A pipeline, which first encodes X, if the fit met categories or missing numbers.
        """
        check_is_fitted(self)
        y = np.ones((2, self.n_outputs_)).squeeze()
        stock = MLPRegressor(self.loss, 1, random_state=0).partial_fit(np.zeros((2, 1)), y)
        return self._copy_into(stock)
