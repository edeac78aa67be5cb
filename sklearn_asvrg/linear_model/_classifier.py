"""A linear classifier's labels and predictions, and a logistic model's probabilities."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit, log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import Tags, gen_batches

from .._estimator.inputs import check_offset, check_rows
from .._estimator.labels import agree_on_classes, class_factors
from .._estimator.lazy import blockwise
from .._estimator.parameters import CLASS_WEIGHT
from .._estimator.scoring import Classifier, accuracy_of
from .._estimator.shards import Shards
from .._kernels.linear.probabilities import probabilities
from .._model.margins import linear_margins
from .._runtime.threads import thread_count
from .._runtime.work import LOSS_WORK
from ._labels import (
    SIDES,
    Indicators,
    has_labels,
    has_sparse_y,
    label_totals,
    with_flat_y,
    with_indicators,
)
from ._model import LinearModel, ReadTargets, add_offset, reciprocal
from ._responses import Labels, logistic_loss

# scikit-learn 1.10 replaces C by alpha = 1 / C.
STOCK_HAS_ALPHA = "alpha" in LogisticRegression().get_params()

CLASSIFIER_RULES = {"class_weight": CLASS_WEIGHT}
# A sparse prediction of many labels holds about so many margins at a time.
LABEL_MARGINS = 2**20


def _best_classes(classes: np.ndarray, softmax: bool, margins: np.ndarray, offset: Any) -> Any:
    margins = add_offset(margins, offset, softmax and margins.shape[1] > 1)
    return classes.take(margins[:, 0] > 0 if margins.shape[1] == 1 else margins.argmax(axis=1))


def _labels_that_apply(margins: np.ndarray, offset: Any) -> np.ndarray:
    return (add_offset(margins, offset, softmax=False) > 0).astype(int)


class LinearClassifier(Classifier, LinearModel):
    classes_: np.ndarray
    _label_format: str | None = None  # of a y with many labels: "dense" or "sparse"

    _loss_of: ClassVar[Any]  # a `LossOf`
    _one_against_rest: ClassVar[bool] = False
    _cause_of_no_optimum = "some classes are separable from the others, at least in part"

    @blockwise
    def decision_function(self, X: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """Return the margins: those of `classes_[1]`, or a column for each class or label.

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
        """Return the class of each row of X that has the largest margin.

        With many labels, return a 0 or 1 for each. That is a CSR matrix if the fit's y was sparse.
        """
        if self._label_format == "sparse":
            return self._sparse_labels(X, offset)
        margins = self._margins(X)
        return self._from_margins()(margins, offset)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return the weighted fraction of the rows whose prediction is right, in every label."""
        self._require_offset(offset)
        return accuracy_of(self, X, y, sample_weight, offset)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = self._reads_labels
        return tags

    @property
    def _reads_labels(self) -> bool:
        """A drop-in class takes what its parent takes."""
        return self._takes_labels and self._encodes

    @property
    def _shares_a_softmax(self) -> bool:
        return not (self._one_against_rest or self._label_format)

    def _input_options(self) -> dict[str, Any]:
        return {"multi_output": True, "sparse_y": True} if self._reads_labels else {}

    def _margins_with(self, X: Any, offset: Any) -> np.ndarray:
        margins = self._margins(X)
        return add_offset(margins, offset, margins.shape[1] > 1 and self._shares_a_softmax)

    def _from_margins(self) -> Callable[[np.ndarray, Any], np.ndarray]:
        if self._label_format:
            return _labels_that_apply
        return partial(_best_classes, self.classes_, self._shares_a_softmax)

    def _sparse_labels(self, X: Any, offset: Any) -> sp.csr_array:
        """Only a block of rows has dense margins at a time."""
        X, coef = check_rows(self, X), self.coef_
        offsets = check_offset(offset, X.shape[0])
        if X.shape[0] * coef.shape[0] > LABEL_MARGINS and sp.issparse(coef):
            coef = coef.toarray(order="F")  # or each block would
        blocks = []
        for rows in gen_batches(X.shape[0], 1 + LABEL_MARGINS // coef.shape[0]):
            margins = linear_margins(X[rows], coef, self.n_jobs) + self.intercept_
            own = None if offsets is None else offsets[rows]
            blocks.append(sp.csr_array(add_offset(margins, own, softmax=False) > 0, dtype=int))
        return sp.vstack(blocks, format="csr")

    def _labels(self, classes: np.ndarray) -> Labels:
        return Labels(classes, self._loss_of, self._one_against_rest)

    def _read_targets(self, shards: Shards) -> ReadTargets:
        if has_labels(shards):
            rows, targets, totals = self._read_labels(shards)
            if not (totals.T @ class_factors(self.class_weight, SIDES, np.ones(2))).all():
                raise ValueError("The weights are all zero: at least one weight must be non-zero.")
            return rows, targets, totals
        given = shards.rows.map(with_flat_y) if shards.y_shape else shards.rows
        rows, classes, totals = agree_on_classes(given, self.class_weight)
        return rows, self._labels(classes), totals

    def _read_labels(self, shards: Shards) -> ReadTargets:
        is_sparse = any(shards.rows.gather(has_sparse_y))
        targets = Indicators(shards.y_shape[0], self._loss_of, self.class_weight, is_sparse)
        rows = shards.rows.map(with_indicators)
        return rows, targets, np.sum(rows.gather(label_totals, targets), axis=0)

    def _learn_targets(self, targets: Any, continues: bool) -> None:
        classes, is_multilabel = targets.classes, isinstance(targets, Indicators)
        if continues and is_multilabel != bool(self._label_format):
            raise ValueError(
                "This call needs a multilabel y if, and only if, the last fit had one."
            )
        self.__dict__.pop("_label_format", None)
        if is_multilabel:
            self._label_format = "sparse" if targets.is_sparse else "dense"
        if continues and not np.array_equal(classes, getattr(self, "classes_", classes)):
            raise ValueError(
                f"This call needs the classes of the last fit, {self.classes_}, "
                f"but y has {classes}."
            )
        self.classes_ = classes

    def _stock_model(self) -> Any:
        if self._label_format:
            return self._stock_of_labels()
        model = self._unfitted_stock()
        model.coef_, model.n_iter_ = self._dense_coef().copy(), np.array([np.max(self.n_iter_)])
        for name in ("intercept_", "classes_"):
            if hasattr(self, name):
                setattr(model, name, copy(getattr(self, name)))
        return model

    def _stock_of_labels(self) -> OneVsRestClassifier:
        coef, whole = self._dense_coef(), OneVsRestClassifier(self._unfitted_stock())
        whole.label_binarizer_ = LabelBinarizer(sparse_output=True)
        rows = sp.eye_array(2, len(coef), dtype=int, format="csr")
        whole.label_binarizer_.fit(rows if self._label_format == "sparse" else rows.toarray())
        whole.classes_, whole.estimators_ = self.classes_.copy(), []
        for label in self.classes_:
            model = copy(whole.estimator)
            model.coef_, model.intercept_ = coef[[label]], self.intercept_[[label]]
            model.classes_, model.n_features_in_ = SIDES.copy(), coef.shape[1]
            whole.estimators_.append(model)
        return whole


class LogisticModel(LinearClassifier):
    _loss_of = staticmethod(logistic_loss)

    @blockwise
    def predict_proba(self, X: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """Return the probabilities of `classes_`, with shape (n_samples, n_classes).

        With many labels, each has its own probability.
        """
        margins = np.ascontiguousarray(self._margins_with(X, offset))
        if self._label_format:
            return expit(margins, out=margins)
        return probabilities(margins, thread_count(self.n_jobs, LOSS_WORK * margins.size))

    @blockwise
    def predict_log_proba(self, X: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """Return the logarithms of `predict_proba`. They stay finite far from the boundary."""
        margins = self._margins_with(X, offset)
        if self._label_format:
            return log_expit(margins)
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
