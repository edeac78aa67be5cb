"""A linear classifier's labels and predictions, and a logistic model's probabilities."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax
from sklearn.linear_model import LogisticRegression

from .._estimator.labels import agree_on_classes
from .._estimator.lazy import blockwise
from .._estimator.parameters import CLASS_WEIGHT
from .._estimator.scoring import Classifier, accuracy_of
from .._estimator.shards import Shards
from .._kernels.linear.probabilities import probabilities
from .._runtime.threads import thread_count
from .._runtime.work import LOSS_WORK
from ._model import LinearModel, ReadTargets, add_offset, reciprocal
from ._responses import Labels, logistic_loss

# scikit-learn 1.10 replaces C by alpha = 1 / C.
STOCK_HAS_ALPHA = "alpha" in LogisticRegression().get_params()

CLASSIFIER_RULES = {"class_weight": CLASS_WEIGHT}


def _best_classes(classes: np.ndarray, softmax: bool, margins: np.ndarray, offset: Any) -> Any:
    margins = add_offset(margins, offset, softmax and margins.shape[1] > 1)
    return classes.take(margins[:, 0] > 0 if margins.shape[1] == 1 else margins.argmax(axis=1))


class LinearClassifier(Classifier, LinearModel):
    classes_: np.ndarray

    _loss_of: ClassVar[Any]  # a `LossOf`
    _one_against_rest: ClassVar[bool] = False
    _cause_of_no_optimum = "some classes are separable from the others, at least in part"

    @blockwise
    def decision_function(self, X: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """Return the margins: those of `classes_[1]`, or a column for each of more classes.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        offset : array-like of shape (n_samples,) or (n_samples, n_classes), default=None
            A fixed part of each margin.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
        """
        margins = self._margins_with(X, offset)
        return margins[:, 0] if margins.shape[1] == 1 else margins

    @blockwise
    def predict(self, X: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """Return the class of each row of X that has the largest margin."""
        margins = self._margins(X)
        return self._from_margins()(margins, offset)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return the weighted fraction of the rows whose prediction is right."""
        return accuracy_of(self, X, y, sample_weight, offset)

    def _margins_with(self, X: Any, offset: Any) -> np.ndarray:
        margins = self._margins(X)
        return add_offset(margins, offset, margins.shape[1] > 1 and not self._one_against_rest)

    def _from_margins(self) -> Callable[[np.ndarray, Any], np.ndarray]:
        return partial(_best_classes, self.classes_, not self._one_against_rest)

    def _labels(self, classes: np.ndarray) -> Labels:
        return Labels(classes, self._loss_of, self._one_against_rest)

    def _read_targets(self, shards: Shards) -> ReadTargets:
        rows, classes, totals = agree_on_classes(shards.rows, self.class_weight)
        return rows, self._labels(classes), totals

    def _learn_targets(self, targets: Any, continues: bool) -> None:
        classes = targets.classes
        if continues and not np.array_equal(classes, getattr(self, "classes_", classes)):
            raise ValueError(
                f"This call needs the classes of the last fit, {self.classes_}, "
                f"but y has {classes}."
            )
        self.classes_ = classes

    def _stock_model(self) -> Any:
        model = self._unfitted_stock()
        model.coef_, model.n_iter_ = self._dense_coef().copy(), np.array([np.max(self.n_iter_)])
        for name in ("intercept_", "classes_"):
            if hasattr(self, name):
                setattr(model, name, copy(getattr(self, name)))
        return model


class LogisticModel(LinearClassifier):
    _loss_of = staticmethod(logistic_loss)

    @blockwise
    def predict_proba(self, X: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """Return the probabilities of `classes_`, with shape (n_samples, n_classes)."""
        margins = np.ascontiguousarray(self._margins_with(X, offset))
        return probabilities(margins, thread_count(self.n_jobs, LOSS_WORK * margins.size))

    @blockwise
    def predict_log_proba(self, X: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """Return the logarithms of `predict_proba`. They stay finite far from the boundary."""
        margins = self._margins_with(X, offset)
        if margins.shape[1] == 1:
            return log_expit(np.hstack([-margins, margins]))
        return log_softmax(margins, axis=1)

    def _stock_with(self, C: float, l1_ratio: float) -> LogisticRegression:
        penalty: dict[str, Any] = {"alpha": float(reciprocal(C))} if STOCK_HAS_ALPHA else {"C": C}
        if l1_ratio:  # Only this solver takes every ratio in every version.
            penalty |= {"l1_ratio": l1_ratio, "solver": "saga"}
        return LogisticRegression(
            fit_intercept=self.fit_intercept, class_weight=self.class_weight, **penalty
        )
