"""The choice of C by cross-validation."""

import math
import warnings
from functools import partial
from itertools import product
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import check_is_fitted

from .._estimator.estimator import fitting
from .._estimator.frames.sparse_columns import has_sparse_columns
from .._estimator.inputs import check_rows, check_targets, is_dask
from .._estimator.labels import ClassWeight, agree_on_classes
from .._estimator.parameters import BOOLEAN, Rule, integer, one_of
from .._estimator.reporting import Reporter
from .._estimator.shards import open_shards
from .._model.losses import ABSENT
from .._runtime.memory import require_memory
from .._solvers.linear.solver import solve
from ._classifier import C_RULE, model_attributes
from ._commdir import COMMDIR_RULES, L1_RULE, CommDirClassifier
from ._folds import Folds, split
from ._problem import whole_problem, without_zeros
from ._scoring import score_fold

# `LogisticRegressionCV` searches so many powers of ten on each side of 1.
DECADES = 4


def _lists(rule: Rule, value: Any) -> bool:
    listed = isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    return listed and len(value) > 0 and all(map(rule.allows, value))


def _mean_model(models: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Return the mean of the folds' models, each over the classes that it was trained on.

    A softmax model is fixed only up to a shift of all its classes. So with P_f the centring over
    the classes of fold f, the mean is the least W that minimises sum_f |P_f (W - W_f)|^2.
    """
    if present.all():
        return models.mean(axis=0)
    centrings = [np.diag(some) - np.outer(some, some) / some.sum() for some in 1.0 * present]
    centred = sum(centring @ model for centring, model in zip(centrings, models, strict=True))
    # The shifts are its null space, which rounding must not fill.
    inverse = np.linalg.pinv(sum(centrings), 1e-10, hermitian=True)
    return (inverse @ centred).astype(models.dtype)


class LogisticRegressionCommDirCV(CommDirClassifier):
    """`LogisticRegressionCommDir`, with C and `l1_ratio` chosen by cross-validation.

    Each fold walks from the smallest C to the largest with warm starts, once for each ratio. A
    fold copies its rows only where X is dense and smaller than the fit's other arrays.

    Parameters
    ----------
    Cs : int or list of float, default=10
        The values of C, or how many to spread evenly in the logarithm from 1e-4 to 1e4.
    cv : int, splitter or iterable of (train, test), default=None
        The folds. A number means stratified ones, and None five. On MPI and Dask each worker
        splits its own rows, so Dask takes no lists of rows.
    scoring : str or callable, default=None
        A scikit-learn scorer. None is the weighted log-loss, negated. In one process a callable
        gets the model and a copy of the held-out rows; on MPI and Dask it gets their margins, and
        a model that turns those into the same predictions.
    refit : bool, default=True
        Whether to fit all rows at the C of the best mean score. If not, the model and `C_` are the
        means of each fold's best, in which a class counts only the folds that were trained on it.
    l1_ratio : float, default=0.0
        From 0 for the L2 penalty to 1 for L1, unless `l1_ratios` is given.
    l1_ratios : list of float, default=None
        The ratios to choose among.
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows, in the fits but not in the scores.
    tol : float, default=1e-6
        The relative gap of the objective at which each fit stops.
    max_iter : int, default=5000
        The most iterations of each fit.
    directions : {"auto", "bfgs", "step", "grad"}, default="auto"
        As in `LogisticRegressionCommDir`.
    memory : int, default=None
        As in `LogisticRegressionCommDir`.
    warm_start : bool, default=False
        Whether the final fit starts from the last model. The folds never do, as it saw their
        held-out rows.
    random_state : int or RandomState, default=None
        Has no effect. A splitter that shuffles has its own.
    verbose : int, default=0
        1 prints each fold's scores and the final fit's progress, and 2 all of its iterations.
    n_jobs : int, default=None
        The most threads of a fit or a prediction. None or -1 is every core that may be used.
    engine : {"auto", "mpi"}, default="auto"
        Where the rows live, as in `LogisticRegressionCommDir`.

    Attributes
    ----------
    C_ : float
        The chosen C.
    Cs_ : ndarray of shape (n_Cs,)
        The values that were tried.
    scores_ : ndarray of shape (n_folds, n_ratios, n_Cs)
        The held-out scores. A fold has NaN, and no say in
        the choice, if it trains on one class or its held-out rows cannot be scored.
    coefs_paths_ : ndarray of shape (n_folds, n_ratios, n_Cs, n_outputs, n_weights)
        Every fold's models, with any intercept last.
    n_iter_ : ndarray of shape (n_folds, n_ratios, n_Cs)
        Their iterations.
    l1_ratio_, l1_ratios_ : float, ndarray of shape (n_ratios,)
        The chosen ratio, and those that were tried.
    classes_, coef_, intercept_, n_features_in_, feature_names_in_ : ndarray or int
        As in `LogisticRegressionCommDir`.
    encoded_feature_names_ : ndarray of shape (n_encoded,)
        A name for each column of `coef_`.
    dual_gap_ : float
        That of the final fit. It is NaN unless `refit`.
    history_ : dict of ndarray
        That of the final fit. It is empty unless `refit`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn_asvrg import LogisticRegressionCommDirCV
    >>> LogisticRegressionCommDirCV(Cs=[1e-4, 1.0]).fit(*load_wine(return_X_y=True)).C_
    1.0
    """

    # The splitter asks for `groups`, if it has a use for them.
    __metadata_request__fit: ClassVar = {"groups": False}

    _rules: ClassVar = COMMDIR_RULES | {
        "Cs": integer(1) | Rule("a list of numbers above 0", partial(_lists, C_RULE)),
        "l1_ratios": one_of(None) | Rule("a list of numbers from 0 to 1", partial(_lists, L1_RULE)),
        "cv": one_of(None)
        | integer(2)
        | Rule(
            "a splitter or a list of splits",
            lambda cv: not isinstance(cv, str) and (hasattr(cv, "split") or np.iterable(cv)),
        ),
        "scoring": one_of(None)
        | Rule("a scorer's name", lambda name: isinstance(name, str) and name in get_scorer_names())
        | Rule("a callable", callable),
        "refit": BOOLEAN,
    }
    l1_ratios: ArrayLike | None = None  # in a pickle of 0.1.0

    def __init__(
        self,
        *,
        Cs: int | ArrayLike = 10,
        cv: Any = None,
        scoring: Any = None,
        refit: bool = True,
        l1_ratio: float = 0.0,
        l1_ratios: ArrayLike | None = None,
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

    @fitting
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Choose C and fit the model. If that fails, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights, in the fits and in the scores.
        groups : array-like of shape (n_samples,), default=None
            For a splitter such as `GroupKFold`. Not on Dask.
        **params : dict
            Metadata for callbacks, such as a `ScoringMonitor`'s `X_val` and `y_val`.

        Returns
        -------
        self
        """
        reporter = Reporter(self, X, y, sample_weight, self.max_iter, params)
        if splitter := reporter.routed.get("splitter"):  # It may ask for them by another name.
            groups = splitter.split.get("groups", groups)
        if is_dask(X) and (groups is not None or np.iterable(self.cv)):
            raise ValueError("On Dask each worker splits its own rows: no groups, no lists as cv.")
        with open_shards(self, X, y, sample_weight, reset=not self._continues()) as shards:
            labelled = without_zeros(agree_on_classes(shards.rows, self.class_weight))
            _, classes, totals = labelled
            start = reporter.communicator.first(self._warm_point(classes, totals > 0))
            self.classes_ = classes
            present = self._walk_folds(split(shards, labelled, self.cv, groups), reporter)
            self._choose(present, totals > 0)
            if self.refit:
                start = self._point(totals > 0) if start is None else start
                problem = whole_problem(shards, labelled, self._loss_of, bool(self.l1_ratio_))
                self._fit_problem(problem, self.C_, self.l1_ratio_, start, reporter)
        self.history_ = reporter.finish()
        return self

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata, which includes what the splitter asks for."""
        router = super().get_metadata_routing()
        if not isinstance(router, MetadataRouter):  # before scikit-learn 1.10
            router = MetadataRouter(owner=self).add_self_request(self)
        if hasattr(self.cv, "get_metadata_routing"):
            mapping = MethodMapping().add(caller="fit", callee="split")
            router.add(splitter=self.cv, method_mapping=mapping)
        return router

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the score that `scoring` names, or the accuracy if that is None."""
        if self.scoring is None:
            return super().score(X, y, sample_weight)
        if is_dask(X):
            raise ValueError("A scorer would pull the Dask collection into one process.")
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        check_is_fitted(self, "coef_")
        if has_sparse_columns(X) or (self._encoding and self._encoding.adds_columns):
            model, X = self._stock_model(), check_rows(self, X)  # as the folds were scored
        else:
            model = self.to_sklearn()
        return get_scorer(self.scoring)(model, X, check_targets(y), **weights)

    def _fitted_C(self) -> float:
        return self.C_

    def _walk_folds(self, folds: Folds, reporter: Reporter) -> np.ndarray:
        """Fit and score all folds. Return which classes each one was trained on."""
        Cs = (
            np.logspace(-DECADES, DECADES, int(self.Cs))
            if isinstance(self.Cs, Integral)
            else self.Cs
        )
        self.Cs_ = np.array(Cs, float)
        ratios = [self.l1_ratio] if self.l1_ratios is None else self.l1_ratios
        self.l1_ratios_ = np.array(ratios, float)
        shape = folds.count, len(self.l1_ratios_), len(self.Cs_)
        n_outputs = 1 if len(folds.classes) == 2 else len(folds.classes)
        model_shape = n_outputs, self._n_encoded + self.fit_intercept
        size = math.prod(shape + model_shape) * folds.shards.dtype.itemsize
        require_memory(size, "coefs_paths_, a model for each fold and C")
        self.coefs_paths_ = np.zeros(shape + model_shape, folds.shards.dtype)
        self.scores_, self.n_iter_ = np.full(shape, np.nan), np.zeros(shape, np.int32)
        totals = np.array([folds.totals(fold) for fold in range(folds.count)])
        folds.for_each(partial(self._walk_path, reporter, totals))
        return totals > 0

    def _walk_path(self, reporter: Reporter, totals: np.ndarray, folds: Folds, fold: int) -> None:
        if np.count_nonzero(totals[fold]) < 2:  # Every C predicts that one class.
            reporter.announce(f"fold {fold + 1} of {folds.count}: skipped, as it has one class")
            return
        opened = folds.open(fold, totals[fold], self._loss_of, any(self.l1_ratios_))
        problem, point, order = opened.problem, None, np.argsort(self.Cs_)
        for ratio, index in product(range(len(self.l1_ratios_)), order):
            at, C = (fold, ratio, index), self.Cs_[index]
            start = None if index == order[0] else point
            posed = problem.under(C, self.l1_ratios_[ratio], self)
            solution = solve(posed, start, self._gap(problem), self.max_iter)
            self._warn_unless_solved(solution, C, "iterations")
            point, self.n_iter_[at] = solution.point, solution.n_iter
            model = model_attributes(point, problem.present, problem.dtype)
            self.coefs_paths_[at][:, : self._n_encoded] = model["coef_"]
            self.coefs_paths_[at][:, self._n_encoded :] = model["intercept_"][:, np.newaxis]
            stock = self._stock_with(C, self.l1_ratios_[ratio])
            self.scores_[at] = score_fold(self.scoring, opened, point, stock)
        reporter.announce(f"fold {fold + 1} of {folds.count}: {self.scores_[fold].squeeze()}")

    def _choose(self, present: np.ndarray, weighted: np.ndarray) -> None:
        """Set `C_` and `l1_ratio_`, and the mean of the folds' models there.

        `present` marks the classes of each fold's training rows, and `weighted` those of all rows.
        """
        scores = self.scores_.swapaxes(1, 2).reshape(len(present), -1)  # Ties go to the first C.
        if not (scored := ~np.isnan(scores).all(axis=1)).any():
            raise ValueError(
                "No fold has a score: each trains on one class, or its held-out rows lack weight "
                "or a class that the scorer needs. Choose another cv."
            )
        scores = np.nan_to_num(scores[scored], nan=-np.inf, posinf=np.inf, neginf=-np.inf)
        best = (scores.sum(axis=0, keepdims=True) if self.refit else scores).argmax(axis=1)
        self.dual_gap_ = np.nan  # A mean of models minimises no objective.
        best, ratio = np.divmod(best, len(self.l1_ratios_))
        self.C_, self.l1_ratio_ = float(self.Cs_[best].mean()), float(self.l1_ratios_[ratio].mean())
        mean = _mean_model(self.coefs_paths_[np.flatnonzero(scored), ratio, best], present[scored])
        self.coef_ = np.asfortranarray(mean[:, : self._n_encoded])
        self.intercept_ = mean[:, -1] * self.fit_intercept
        if self.refit:
            return
        trained = present[scored].any(axis=0)
        self.intercept_[np.flatnonzero(~trained)] = ABSENT
        if len(lost := self.classes_[weighted & ~trained]):
            warnings.warn(
                f"No scored fold was trained on the classes {lost}, so with refit=False they are "
                "never predicted. Set refit=True, or choose another cv.",
                stacklevel=5,
            )
