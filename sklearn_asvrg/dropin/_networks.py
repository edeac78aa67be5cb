"""The networks, from scikit-learn's parameters and to its attributes."""

from copy import deepcopy
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn import neural_network
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.metaestimators import available_if

from .._model.activations import ACTIVATIONS, raw_outputs
from .._model.architectures import SPARE_ROWS
from ._base import DropIn, defaults_of
from ._causes import FallBack
from ._network_training import (
    FullBatchClassifier,
    FullBatchRegressor,
    Patience,
    StochasticClassifier,
    StochasticRegressor,
    Training,
)

# Another value than the default asks for Adam's very steps.
ADAM_PARAMETERS = "learning_rate_init", "beta_1", "beta_2", "epsilon", "shuffle"
# Without early stopping, another value asks for a certain length of Adam's slow training.
STOPPING_PARAMETERS = "tol", "n_iter_no_change"
SHARED_PARAMETERS = {
    *("hidden_layer_sizes", "activation", "loss", "alpha", "batch_size", "max_iter"),
    *("validation_fraction", "warm_start", "random_state", "verbose"),
}
# The parent refuses to stop on fewer rows.
MIN_VALIDATION_ROWS = 2


def _count_rows(X: Any) -> int:
    """Return 0 for what is no matrix, and is refused later."""
    if shape := getattr(X, "shape", None):
        return shape[0]
    return len(X) if hasattr(X, "__len__") else 0


class Network(DropIn):
    _stochastic: Any
    _full_batch: Any
    validation_scores_: list[float] | None
    classes_: np.ndarray

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model, as scikit-learn's `fit` does."""
        return self._fit_by(self._fit_all, "fit", X, y, sample_weight)

    def _forward_pass_fast(self, X: Any, check_input: bool = True) -> np.ndarray:
        """All of the parent's predictions come through here."""
        if not self._multiplies(X, self.coefs_):
            return self._parent._forward_pass_fast(self, X, check_input)
        if check_input:
            X = self._validated(X)
        coefs = [w.astype(np.result_type(X.dtype, *self.coefs_), copy=False) for w in self.coefs_]
        outputs = raw_outputs(X, coefs, self.intercepts_, self.activation, None)
        if self.out_activation_ == "softmax":
            return softmax(outputs, axis=1)
        return (ACTIVATIONS | {"exp": np.exp})[self.out_activation_](outputs)

    def _has_partial_fit(self) -> bool:
        return self.solver != "lbfgs"

    def _unmet_parameter(self, method: str, X: Any) -> str | None:
        continues = hasattr(self, "coefs_") and (self.warm_start or method == "partial_fit")
        if continues and not hasattr(self, "history_"):
            return "it goes on with a network that we did not train"
        if self.solver == "lbfgs":
            return None
        names, defaults = ["solver", *ADAM_PARAMETERS], defaults_of(self._parent)
        if method == "fit" and not self.early_stopping:
            names += STOPPING_PARAMETERS
        for name in names:
            value = getattr(self, name)
            if value is not defaults[name] and not np.array_equal(value, defaults[name]):
                return f"{name} is {value!r}"
        if method == "partial_fit" and self.early_stopping:
            return "early_stopping is True"
        return None

    def _refused_targets(self, y: np.ndarray, continues: bool) -> str | None:
        if continues:
            widths = [len(intercept) for intercept in self.intercepts_[:-1]]
            if not np.array_equal(widths, np.atleast_1d(self.hidden_layer_sizes)):
                return "hidden_layer_sizes has changed since the earlier fit"
        return None

    def _fit_all(self, X: Any, y: Any, sample_weight: Any) -> Training:
        training, n_rows = self._translate(), _count_rows(X)
        if self.solver == "lbfgs":  # Its users want the objective's minimum, and get no early stop.
            training.early_stopping, training.max_iter = False, min(self.max_iter, self.max_fun)
            training.tol, training.n_iter_no_change = self.tol, np.inf
            training.patience = Patience(self.tol, defaults_of(self._parent)["n_iter_no_change"])
        elif self.early_stopping:
            if self.validation_fraction * n_rows < MIN_VALIDATION_ROWS:
                raise FallBack("validation_fraction leaves too few rows")
            training.early_stopping, training.n_iter_no_change = True, np.inf
            training.patience = Patience(self.tol, self.n_iter_no_change)
        else:
            # Adam's slow progress keeps the parent from memorising. Here held-out rows must. On
            # fewer rows our epochs get no cheaper, so fewer of them are waited for.
            waited = round(self.n_iter_no_change * min(n_rows / SPARE_ROWS, 1))
            training.n_iter_no_change = max(waited, training.n_iter_no_change)
        earlier_scores = self.warm_start and getattr(self, "validation_scores_", None)
        self._run(training, "fit", X, y, sample_weight)
        self._adopt_network(training, y, earlier_scores or [])
        return training

    def _fit_chunk(self, X: Any, y: Any, sample_weight: Any, **classes: Any) -> Training:
        training = self._translate()
        self._run(training, "partial_fit", X, y, sample_weight, **classes)
        self._adopt_network(training, y, [])
        return training

    def _translate(self) -> Training:
        stochastic = self.solver != "lbfgs"
        training = (self._stochastic if stochastic else self._full_batch)().standing_in_for(self)
        for name in vars(training).keys() & SHARED_PARAMETERS:
            setattr(training, name, getattr(self, name))
        was_stochastic = "step_size" in getattr(self, "history_", ())
        if was_stochastic != stochastic:  # One solver's state is of no use to the other.
            vars(training).pop("_seen", None)
        return training

    def _adopt_network(self, training: Training, y: Any, earlier_scores: list[float]) -> None:
        self._adopt(training)
        if self.early_stopping and self.validation_scores_ is not None:
            self.validation_scores_ = earlier_scores + self.validation_scores_
        else:
            self.validation_scores_ = self.best_validation_score_ = None
            self.best_loss_ = min(self.loss_curve_, default=np.inf)
        # What the parent needs to train on from here. Its steps write into `coefs_`.
        self.__dict__.pop("_optimizer", None)
        self._best_coefs, self._best_intercepts = self.coefs_, self.intercepts_
        if self.early_stopping:
            self._best_coefs, self._best_intercepts = deepcopy((self.coefs_, self.intercepts_))
        self._no_improvement_count = training.patience.count if training.patience else 0


class MLPClassifier(Network, neural_network.MLPClassifier):
    """`sklearn.neural_network.MLPClassifier`, fitted by ASVRG, or by L-CommDir for "lbfgs".

    It has the parameters, attributes and methods of the installed scikit-learn's class.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_asvrg.dropin import MLPClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> MLPClassifier(random_state=0).fit(X, y).score(X, y) > 0.98
    True
    """

    _parent = neural_network.MLPClassifier
    _stochastic, _full_batch = StochasticClassifier, FullBatchClassifier

    @available_if(Network._has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train on one pass over these rows, as scikit-learn's `partial_fit` does."""
        return self._fit_by(self._fit_chunk, "partial_fit", X, y, sample_weight, classes=classes)

    def _fit_chunk(self, X: Any, y: Any, sample_weight: Any, **classes: Any) -> Training:
        known, given = getattr(self, "classes_", None), classes["classes"]
        if known is None and given is None:
            raise FallBack("the first call names no classes")
        if known is not None and given is not None:
            if not (np.array_equal(known, given) or np.array_equal(known, np.unique(given))):
                raise FallBack("classes differs from the earlier call's")
            given = None
        return super()._fit_chunk(X, y, sample_weight, classes=given)

    def _refused_targets(self, y: np.ndarray, continues: bool) -> str | None:
        multilabel = y.ndim == 2 and y.shape[1] > 1
        if multilabel and not np.isin(y, (0, 1)).all():
            return "a y of several columns holds other values than 0 and 1"
        classes = np.arange(y.shape[1]) if multilabel else np.unique(y)
        if hasattr(self, "classes_") and continues and not np.array_equal(classes, self.classes_):
            return "y does not have the classes of the earlier fit"
        if self.early_stopping and self.validation_fraction * len(y) < len(classes):
            return "validation_fraction leaves fewer rows than there are classes"
        return super()._refused_targets(y, continues)

    def _adopt_network(self, training: Any, y: Any, earlier_scores: list[float]) -> None:
        """The parent predicts through a binariser, which also recalls whether y was sparse."""
        known: Any = getattr(self, "_label_binarizer", None)
        was_single_label = known is not None and known.y_type_ in ("binary", "multiclass")
        super()._adopt_network(training, y, earlier_scores)
        if training._multilabel:
            self._label_binarizer = LabelBinarizer().fit(y)
        elif not (was_single_label and np.array_equal(known.classes_, self.classes_)):
            self._label_binarizer = LabelBinarizer().fit(np.tile(self.classes_, 2))
        self.classes_ = self._label_binarizer.classes_


class MLPRegressor(Network, neural_network.MLPRegressor):
    """`sklearn.neural_network.MLPRegressor`, fitted by ASVRG, or by L-CommDir for "lbfgs".

    It has the parameters, attributes and methods of the installed scikit-learn's class.
    """

    _parent = neural_network.MLPRegressor
    _stochastic, _full_batch = StochasticRegressor, FullBatchRegressor

    @available_if(Network._has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on one pass over these rows, as scikit-learn's `partial_fit` does."""
        return self._fit_by(self._fit_chunk, "partial_fit", X, y, sample_weight)

    def _refused_targets(self, y: np.ndarray, continues: bool) -> str | None:
        if self.loss == "poisson" and (y < 0).any():
            return 'loss is "poisson", and y has negative values'
        if continues and y[0].size != self.n_outputs_:
            return "y does not have the outputs of the earlier fit"
        return super()._refused_targets(y, continues)
