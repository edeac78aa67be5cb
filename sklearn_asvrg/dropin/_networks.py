"""The networks, from scikit-learn's parameters and to its attributes."""

from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn import neural_network
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from .._model.activations import ACTIVATIONS, raw_outputs
from .._model.architectures import SPARE_ROWS
from .._training.methods import STOCK_BATCH, CommDirMethod
from ..neural_network import MLPClassifierASVRG, MLPClassifierCommDir, MLPRegressorASVRG
from ._base import DropIn


class MLPRegressorCommDir(MLPRegressorASVRG):
    """What stands in for the regressor's L-BFGS."""

    def _method(self, chunk: bool = False) -> Any:
        return CommDirMethod(self)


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
            X = validate_data(self, X, accept_sparse="csr", reset=False)
        coefs = [w.astype(np.result_type(X.dtype, *self.coefs_), copy=False) for w in self.coefs_]
        outputs = raw_outputs(X, coefs, self.intercepts_, self.activation, None)
        if self.out_activation_ == "softmax":
            return softmax(outputs, axis=1)
        return (ACTIVATIONS | {"exp": np.exp})[self.out_activation_](outputs)

    def _has_partial_fit(self) -> bool:
        return self.solver != "lbfgs"

    def _fit_all(self, X: Any, y: Any, sample_weight: Any) -> None:
        earlier = self.warm_start and getattr(self, "validation_scores_", None)
        self._adopt_network(self._translate(X).fit(X, y, sample_weight), y, earlier or [])

    def _fit_chunk(self, X: Any, y: Any, sample_weight: Any, **classes: Any) -> None:
        self._adopt_network(self._translate(X).partial_fit(X, y, sample_weight, **classes), y, [])

    def _translate(self, X: Any) -> Any:
        if self.solver == "lbfgs":  # Its users want the objective's minimum, and get no early stop.
            ours = self._full_batch()
            vars(ours).update(vars(MLPClassifierCommDir(alpha=self.alpha, early_stopping=False)))
            ours.max_iter = min(self.max_iter, self.max_fun)
        else:
            n_rows = max((*(X if hasattr(X, "shape") else np.asarray(X)).shape[:1], 1))
            ours = self._stochastic(alpha=self.alpha, max_iter=self.max_iter)
            if self.batch_size != "auto":  # The parent divides alpha by its batch's rows.
                ours.alpha *= min(STOCK_BATCH, n_rows) / min(self.batch_size, n_rows)
            # Adam's slow progress keeps the parent from memorising. Here held-out rows must.
            ours.early_stopping = bool(self.early_stopping) or "auto"
            # On fewer rows our epochs get no cheaper, so fewer of them are waited for.
            patience = self.n_iter_no_change * min(n_rows / SPARE_ROWS, 1)
            ours.n_iter_no_change = max(round(min(patience, self.max_iter)), ours.n_iter_no_change)
        ours.tol = max(ours.tol * self._tightening(), np.finfo(float).tiny)
        if self.n_iter_no_change == np.inf:  # All of max_iter, which a loop may count on.
            ours.n_iter_no_change = np.inf
        shared = "hidden_layer_sizes", "activation", "loss", "validation_fraction", "warm_start"
        for name in vars(ours).keys() & {*shared, "random_state", "verbose"}:
            setattr(ours, name, getattr(self, name))
        return self._lend(ours)

    def _adopt_network(self, fitted: Any, y: Any, earlier_scores: list[float]) -> None:
        self._adopt(fitted)
        if self.early_stopping and self.validation_scores_:
            self.validation_scores_ = earlier_scores + self.validation_scores_
        else:
            self.validation_scores_ = self.best_validation_score_ = None
            self.best_loss_ = min(self.loss_curve_)
        # What the parent needs to train on from here.
        self.__dict__.pop("_optimizer", None)
        self._best_coefs, self._best_intercepts = self.coefs_, self.intercepts_
        self._no_improvement_count = 0


class MLPClassifier(Network, neural_network.MLPClassifier):
    """`sklearn.neural_network.MLPClassifier`, fitted by ASVRG, or by L-CommDir for "lbfgs".

    It has the parameters, attributes and methods of the installed scikit-learn's class.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_asvrg.dropin import MLPClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> MLPClassifier(learning_rate_init=0.01, random_state=0).fit(X, y).score(X, y) > 0.98
    True
    """

    _parent = neural_network.MLPClassifier
    _stochastic, _full_batch = MLPClassifierASVRG, MLPClassifierCommDir

    @available_if(Network._has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train on one pass over these rows, as scikit-learn's `partial_fit` does."""
        return self._fit_by(self._fit_chunk, "partial_fit", X, y, sample_weight, classes=classes)

    def _adopt_network(self, fitted: Any, y: Any, earlier_scores: list[float]) -> None:
        """The parent predicts through a binariser, which also recalls whether y was sparse."""
        known = getattr(self, "_label_binarizer", None)
        super()._adopt_network(fitted, y, earlier_scores)
        if fitted._multilabel:
            self._label_binarizer = LabelBinarizer().fit(y)
        elif known is None or known.classes_ is not self.classes_:
            self._label_binarizer = LabelBinarizer().fit(np.tile(self.classes_, 2))
        self.classes_ = self._label_binarizer.classes_


class MLPRegressor(Network, neural_network.MLPRegressor):
    """`sklearn.neural_network.MLPRegressor`, fitted by ASVRG, or by L-CommDir for "lbfgs".

    It has the parameters, attributes and methods of the installed scikit-learn's class.
    """

    _parent = neural_network.MLPRegressor
    _stochastic, _full_batch = MLPRegressorASVRG, MLPRegressorCommDir

    @available_if(Network._has_partial_fit)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train on one pass over these rows, as scikit-learn's `partial_fit` does."""
        return self._fit_by(self._fit_chunk, "partial_fit", X, y, sample_weight)
