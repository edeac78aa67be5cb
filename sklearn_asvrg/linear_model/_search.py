"""The linear estimators that choose their penalty by cross-validation."""

import warnings
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._estimator.labels import ClassWeight
from .._model.losses import ABSENT
from ._classifier import CLASSIFIER_RULES, LogisticModel
from ._commdir import LogisticRegressionCommDir
from ._cross_validation import SEARCH_RULES, Search
from ._docstrings import with_shared_text
from ._problem import Task
from ._regression import REGRESSION_RULES, LinearRegressor


@with_shared_text
class LogisticRegressionCommDirCV(Search, LogisticModel):
    """`LogisticRegressionCommDir`, with C and `l1_ratio` chosen by cross-validation.

    Each fold walks from the smallest C to the largest with warm starts, once for each ratio. A
    fold copies its rows only where X is dense and smaller than the fit's other arrays. The class
    weights count in the fits, but not in the scores. Without `refit`, a class's weights are the
    mean of the folds that were trained on it.

    Parameters
    ----------
    $candidates
    $terms
    $class_weight
    $solver
    $search

    Attributes
    ----------
    $classifier_attributes
    $search_attributes

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_asvrg import LogisticRegressionCommDirCV
    >>> LogisticRegressionCommDirCV(Cs=[1e-4, 1.0]).fit(*load_wine(return_X_y=True)).C_
    1.0
    """

    _rules: ClassVar = SEARCH_RULES | CLASSIFIER_RULES

    def __init__(
        self,
        *,
        Cs: int | ArrayLike = 10,
        cv: Any = None,
        scoring: Any = None,
        refit: bool = True,
        l1_ratio: float = 0.0,
        l1_ratios: ArrayLike | None = None,
        penalty_factor: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        tol: float = 1e-6,
        max_iter: int = 5000,
        directions: str = "auto",
        memory: int | None = None,
        warm_start: bool = False,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        engine: str = "auto",
    ) -> None:
        self.Cs = Cs
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.l1_ratio = l1_ratio
        self.l1_ratios = l1_ratios
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.directions = directions
        self.memory = memory
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.engine = engine

    def _model_of_labels(self, model: np.ndarray, C: float, l1_ratio: float) -> Any:
        fitted = LogisticRegressionCommDir(C=C, l1_ratio=l1_ratio, n_jobs=self.n_jobs)
        fitted.coef_, fitted.intercept_ = model[:, :-1], model[:, -1]
        fitted.classes_, fitted.n_features_in_ = self.classes_, self._n_encoded
        fitted._label_format = "dense"
        return fitted

    def _mean_model(self, models: np.ndarray, totals: np.ndarray, task: Task) -> np.ndarray:
        """Each fold's model counts only for the classes that it was trained on.

        A softmax model is fixed only up to a shift of all its classes. So with P_f the centring
        over the classes of fold f, the mean is the least W that minimises sum_f |P_f (W - W_f)|^2.
        """
        if self._label_format or (present := totals > 0).all():
            return models.mean(axis=0)
        centrings = [np.diag(some) - np.outer(some, some) / some.sum() for some in 1.0 * present]
        centred = sum(centring @ model for centring, model in zip(centrings, models, strict=True))
        # The shifts are its null space, which rounding must not fill.
        inverse = np.linalg.pinv(sum(centrings), 1e-10, hermitian=True)
        mean, trained = (inverse @ centred).astype(models.dtype), present.any(axis=0)
        if not self.refit:
            mean[~trained, -1] = ABSENT
            if len(lost := self.classes_[(task.totals > 0) & ~trained]):
                warnings.warn(
                    f"No scored fold was trained on the classes {lost}, so with refit=False they "
                    "are never predicted. Set refit=True, or choose another cv.",
                    stacklevel=6,
                )
        return mean


@with_shared_text
class LinearRegressorCommDirCV(Search, LinearRegressor):
    """`LinearRegressorCommDir`, with C and `l1_ratio` chosen by cross-validation.

    It searches as `LogisticRegressionCommDirCV` does. Several targets share one penalty: each is
    scored by itself, and a fold's score is their mean.

    Parameters
    ----------
    $loss
    $candidates
    $terms
    $solver
    $search

    Attributes
    ----------
    $regressor_attributes
    $search_attributes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_asvrg import LinearRegressorCommDirCV
    >>> LinearRegressorCommDirCV(Cs=[0.01, 100]).fit(*load_diabetes(return_X_y=True)).C_
    100.0
    """

    _rules: ClassVar = SEARCH_RULES | REGRESSION_RULES

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        power: float = 1.5,
        Cs: int | ArrayLike = 10,
        cv: Any = None,
        scoring: Any = None,
        refit: bool = True,
        l1_ratio: float = 0.0,
        l1_ratios: ArrayLike | None = None,
        penalty_factor: Any = None,
        bounds: Any = None,
        fit_intercept: bool = True,
        tol: float = 1e-6,
        max_iter: int = 5000,
        directions: str = "auto",
        memory: int | None = None,
        warm_start: bool = False,
        random_state: int | np.random.RandomState | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        engine: str = "auto",
    ) -> None:
        self.loss = loss
        self.power = power
        self.Cs = Cs
        self.cv = cv
        self.scoring = scoring
        self.refit = refit
        self.l1_ratio = l1_ratio
        self.l1_ratios = l1_ratios
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.directions = directions
        self.memory = memory
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.engine = engine
