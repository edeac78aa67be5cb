"""The linear estimators that L-CommDir fits for one penalty."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.svm import LinearSVC
from sklearn.utils.metaestimators import available_if

from .._estimator.estimator import fitting
from .._estimator.labels import ClassWeight, declared_classes, labelled_among, refuse_balanced
from ._classifier import CLASSIFIER_RULES, LinearClassifier, LogisticModel
from ._docstrings import with_shared_text
from ._fit import ONE_PENALTY_RULES, OnePenalty
from ._labels import has_labels, with_flat_y
from ._problem import Task
from ._regression import REGRESSION_RULES, LinearRegressor
from ._responses import hinge_loss
from ._stream import can_stream, has_model, read_chunk


class CommDirClassifier(OnePenalty, LinearClassifier):
    _rules: ClassVar = ONE_PENALTY_RULES | CLASSIFIER_RULES

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        penalty_factor: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        tol: float = 1e-6,
        max_iter: int = 5000,
        directions: str = "auto",
        memory: int | None = None,
        warm_start: bool = False,
        half_life: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        engine: str = "auto",
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.directions = directions
        self.memory = memory
        self.warm_start = warm_start
        self.half_life = half_life
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.engine = engine

    @available_if(can_stream)
    @fitting
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Add a chunk of rows to what the model has learnt, by `fit` or by earlier calls.

        The chunk is solved to `tol` under a Gaussian that stands for the earlier rows, so one pass
        comes close to a fit on them all. A row that comes twice counts twice. It needs a finite
        `C`, no `bounds` and `engine="auto"`. `coef_` is float64, and `dual_gap_` is
        the chunk's.

        Parameters
        ----------
        X, y, sample_weight, offset : array-like
            As in `fit`.
        classes : array-like of shape (n_classes,), default=None
            Every class that any call will bring. An unfitted estimator needs it, unless y has a
            column for each of many labels.
        **params : dict
            Metadata for callbacks, such as a `ScoringMonitor`'s `X_val` and `y_val`.

        Returns
        -------
        self
        """
        reporter = self._reporter(X, y, sample_weight, params)
        known = getattr(self, "classes_", None) if has_model(self) else None
        shards = read_chunk(self, X, y, sample_weight, offset)
        if has_labels(shards):
            refuse_balanced(self.class_weight)
            rows, targets, totals = self._read_labels(shards)
        else:
            targets = self._labels(classes := declared_classes(classes, known))
            given = shards.rows.map(with_flat_y) if shards.y_shape else shards.rows
            rows = given.map(labelled_among, classes, self.class_weight)
            [totals] = rows.gather(lambda shard: targets.totals(shard.y, shard.weights))
        return self._add_chunk(Task(shards, rows, targets, totals, self._penalty_terms()), reporter)


@with_shared_text
class LogisticRegressionCommDir(CommDirClassifier, LogisticModel):
    """Regularised logistic regression, trained by the common-directions method.

    It minimises scikit-learn's objective,
    ``C * sum(weight * log_loss) + l1_ratio * |coef_| + (1 - l1_ratio) * ||coef_||^2 / 2``, with
    one output for two classes and a softmax for more. The intercept is not penalised, and the
    columns need no scaling.

    Parameters
    ----------
    $C
    $terms
    $class_weight
    $solver
    $one_fit

    Attributes
    ----------
    $classifier_attributes
    $fit_attributes

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn_asvrg import LogisticRegressionCommDir
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> round(LogisticRegressionCommDir().fit(X, y).score(X, y), 2)
    0.96
    """


@with_shared_text
class LinearSVCCommDir(CommDirClassifier):
    """A linear support vector machine, trained by the common-directions method.

    It minimises ``C * sum(weight * max(0, 1 - sign * margin)^2)`` plus the penalty of
    `LogisticRegressionCommDir`. With more than two classes it fits each against the rest. The
    intercept is not penalised, and the columns need no scaling.

    Parameters
    ----------
    $C
    $terms
    $class_weight
    $solver
    $one_fit

    Attributes
    ----------
    $classifier_attributes
    $fit_attributes

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_asvrg import LinearSVCCommDir
    >>> LinearSVCCommDir().fit(*load_wine(return_X_y=True)).coef_.shape
    (3, 13)
    """

    _loss_of = staticmethod(hinge_loss)
    _one_against_rest = True

    def _stock_with(self, C: float, l1_ratio: float) -> LinearSVC:
        """scikit-learn's has no elastic net and no infinite C, so it gets what is nearest."""
        return LinearSVC(
            penalty="l1" if l1_ratio == 1 else "l2",
            C=min(C, float(np.finfo(np.float32).max)),
            fit_intercept=self.fit_intercept,
            class_weight=self.class_weight,
        )


@with_shared_text
class LinearRegressorCommDir(OnePenalty, LinearRegressor):
    """Least squares, or a regression of counts or amounts, by the common-directions method.

    It minimises ``C * sum(weight * deviance) / 2`` plus the penalty of
    `LogisticRegressionCommDir`. For least squares the deviance is the squared error, so that
    `Ridge`'s alpha is 1 / C. That loss also takes several targets, each as a problem of its own.
    The intercept is not penalised, and the columns need no scaling.

    Parameters
    ----------
    $loss
    $C
    $terms
    $solver
    $one_fit

    Attributes
    ----------
    $regressor_attributes
    $fit_attributes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_asvrg import LinearRegressorCommDir
    >>> X, y = load_diabetes(return_X_y=True, scaled=False)
    >>> round(LinearRegressorCommDir(loss="poisson").fit(X, y).score(X, y), 2)
    0.51
    """

    _rules: ClassVar = ONE_PENALTY_RULES | REGRESSION_RULES

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        power: float = 1.5,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        penalty_factor: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 5000,
        directions: str = "auto",
        memory: int | None = None,
        warm_start: bool = False,
        half_life: float | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        engine: str = "auto",
    ) -> None:
        self.loss = loss
        self.power = power
        self.C = C
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.directions = directions
        self.memory = memory
        self.warm_start = warm_start
        self.half_life = half_life
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.engine = engine

    @available_if(can_stream)
    @fitting
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Add a chunk of rows, as `LogisticRegressionCommDir.partial_fit` does.

        The arguments are those of `fit`.
        """
        reporter = self._reporter(X, y, sample_weight, params)
        earlier = getattr(self, "_weight", 0.0) if has_model(self) else 0.0
        shards = read_chunk(self, X, y, sample_weight, offset)
        task = Task(shards, *self._amounts(shards), self._penalty_terms())
        self._weight = earlier + task.responses[0].weight
        return self._add_chunk(task, reporter)
