"""Logistic regression by L-CommDir."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if

from .._engines.communicator import communicator_of
from .._estimator.estimator import fitting
from .._estimator.labels import ClassWeight
from .._estimator.parameters import POSITIVE, integer, number, one_of
from .._estimator.reporting import Reporter
from .._solvers.commdir.directions import DEFAULT_MEMORY
from .._solvers.linear.gap import Gap
from .._solvers.linear.solver import solve
from .._solvers.progress import Progress
from ._classifier import C_RULE, LINEAR_RULES, LinearClassifier, model_attributes
from ._problem import Problem, pose_problem
from ._stream import can_stream, pose_chunk

L1_RULE = number("a number from 0 to 1", lambda value: 0 <= value <= 1)
COMMDIR_RULES = LINEAR_RULES | {
    "l1_ratio": L1_RULE,
    "directions": one_of(*DEFAULT_MEMORY),
    "memory": one_of(None) | integer(1),
}


def _report(
    reporter: Reporter, C: float, model: Callable[[np.ndarray], dict[str, Any]], progress: Progress
) -> bool:
    units = C if np.isfinite(C) else 1  # The solver's objective is the user's over C.
    entry = {
        "stage": progress.stage,
        "objective": units * progress.objective,
        "gradient_norm": units * progress.gradient_norm,
        "gap": progress.gap,
        "passes": progress.passes,
    }
    return reporter.step(entry, lambda: model(progress.point().copy()))


class CommDirClassifier(LinearClassifier):
    """What a fit for one C and a search for C share."""

    @property
    def penalty(self) -> str:
        """The kind of penalty: "l1", "l2" or "elasticnet". Set it through `l1_ratio`.

        `SelectFromModel` reads it, and keeps the nonzero weights of an "l1" model.
        """
        l1_ratio = getattr(self, "l1_ratio_", self.l1_ratio)
        if l1_ratio == 1:
            return "l1"
        return "l2" if l1_ratio == 0 else "elasticnet"

    def _gap(self, problem: Problem) -> Gap:
        return Gap(self.tol)

    def _fit_problem(
        self,
        problem: Problem,
        C: float,
        l1_ratio: float,
        start: np.ndarray | None,
        reporter: Reporter,
    ) -> int:
        """Set the model's attributes, and return the iterations taken."""
        self.classes_, posed = problem.classes, problem.under(C, l1_ratio, self)
        model = partial(model_attributes, present=problem.present, dtype=problem.dtype)
        observe = partial(_report, reporter, C, model)
        solution = solve(posed, start, self._gap(problem), self.max_iter, observe)
        self._warn_unless_solved(solution, C, "iterations")
        self._keep(problem, posed, solution)
        return solution.n_iter


class LogisticRegressionCommDir(CommDirClassifier):
    """Regularised logistic regression, trained by the common-directions method.

    It minimises scikit-learn's objective,
    ``C * sum(weight * log_loss) + l1_ratio * |coef_| + (1 - l1_ratio) * ||coef_||^2 / 2``, with
    one output for two classes and a softmax for more. The intercept is not penalised, and the
    columns need no scaling.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty's strength. ``numpy.inf`` means no penalty.
    l1_ratio : float, default=0.0
        From 0 for the L2 penalty to 1 for L1. Above 0 some weights are exactly zero, and
        `directions` and `memory` have no effect.
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows. "balanced" gives all classes the same total.
    tol : float, default=1e-6
        The relative gap ``(f - f*) / f`` of the objective at which to stop. A duality gap
        proves it.
    max_iter : int, default=5000
        The most iterations, those of a first stage included.
    directions : {"auto", "bfgs", "step", "grad"}, default="auto"
        What spans each Newton step. "auto" is preconditioned, and the fastest by far. The others
        are as published: past steps and gradient differences, past steps, or past gradients.
    memory : int, default=None
        How many past directions of each kind are kept. None is 1 to 5 for "auto", by the shape of
        X, 5 for "bfgs", and 10 otherwise.
    warm_start : bool, default=False
        Whether to start from the last fit, which must have had the same columns and classes.
    half_life : float, default=None
        In `partial_fit`, a row counts half as much once so many later rows, or so much later
        weight, have come. None lets no row fade.
    random_state : int or RandomState, default=None
        Has no effect: a fit repeats bit for bit at any fixed number of threads.
    verbose : int, default=0
        1 prints the progress twice a second, and 2 at every iteration.
    n_jobs : int, default=None
        The most threads of a fit or a prediction. None or -1 is every core that may be used.
    engine : {"auto", "mpi"}, default="auto"
        Where the rows live. With "auto" they are in this process, or on the workers of the current
        Dask client if X is a Dask array or frame. With "mpi" every rank calls `fit` with its own
        rows, and gets the model of them all.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : ndarray of shape (1, n_encoded) or (n_classes, n_encoded)
        The weights, in float32 if X was, unless that rounding would undo the fit.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts, which are 0 unless `fit_intercept`.
    dual_gap_ : float
        A proven bound on ``(f - f*) / f``. With ``C=numpy.inf``, f* is the least loss of the models
        whose squared weights sum to at most twice as much.
    n_iter_ : ndarray of shape (1,)
        The iterations taken. A start that is already optimal counts as one.
    history_ : dict of ndarray of shape (n_iter,)
        For each iteration its "stage" ("dual", "rows", "commdir" or "proximal"), "objective",
        "gradient_norm", an estimate of the relative "gap", and the "passes" over X and "seconds" so
        far. NaN stands for what the fit had no need to compute.
    n_features_in_ : int
        The number of columns seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that were all strings.
    encoded_feature_names_ : ndarray of shape (n_encoded,)
        A name for each column of `coef_`. A frame's numbers come first, and then each level of
        its string and categorical columns. Without those, these are X's own columns.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn_asvrg import LogisticRegressionCommDir
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> round(LogisticRegressionCommDir().fit(X, y).score(X, y), 2)
    0.96
    """

    _rules: ClassVar = COMMDIR_RULES | {"C": C_RULE, "half_life": one_of(None) | POSITIVE}
    half_life: float | None = None  # in a pickle of 0.1.0

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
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

    @fitting
    def fit(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Self:
        """Fit the model. If that fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_samples, n_features)
            The rows. The floats of a contiguous array or a CSR matrix are not copied, but for the
            nonzeros of an array that has few.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            Their weights. A weight of 2 is the same as a repeated row.
        **params : dict
            Metadata for callbacks, such as a `ScoringMonitor`'s `X_val` and `y_val`.

        Returns
        -------
        self
        """
        reporter = Reporter(self, X, y, sample_weight, self.max_iter, params)
        with pose_problem(self, X, y, sample_weight) as problem:
            start = communicator_of(self.engine).first(
                self._warm_point(problem.classes, problem.present)
            )
            n_iter = self._fit_problem(problem, float(self.C), self.l1_ratio, start, reporter)
        self._stream = {"unmeasured": float(problem.totals.sum())}
        self.n_iter_ = np.array([n_iter], np.int32)
        self.history_ = reporter.finish()
        return self

    @available_if(can_stream)
    @fitting
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Add a chunk of rows to what the model has learnt, by `fit` or by earlier calls.

        The chunk is solved to `tol` under a Gaussian that stands for the earlier rows, so one pass
        comes close to a fit on them all. A row that comes twice counts twice. It needs a finite
        `C`, `l1_ratio=0` and `engine="auto"`. `coef_` is float64, and `dual_gap_` is the chunk's.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like of shape (n_classes,), default=None
            Every class that any call will bring. An unfitted estimator needs it.
        sample_weight : array-like of shape (n_samples,), default=None
        **params : dict
            Metadata for callbacks, such as a `ScoringMonitor`'s `X_val` and `y_val`.

        Returns
        -------
        self
        """
        reporter = Reporter(self, X, y, sample_weight, self.max_iter, params)
        chunk = pose_chunk(self, X, y, classes, sample_weight)
        if chunk is None:
            reporter.finish()
            return self
        solution = chunk.solve(self, partial(_report, reporter, self.C, chunk.model))
        self._warn_unless_solved(solution, self.C, "iterations")
        self.__dict__.update(chunk.conclude(solution.point))
        self.dual_gap_ = float(solution.gap.at(solution.objective))
        self.n_iter_ = np.array([solution.n_iter], np.int32)
        self.history_ = reporter.finish()
        return self
