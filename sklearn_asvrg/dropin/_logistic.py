"""Logistic regression and its search, from scikit-learn's parameters and to its attributes."""

import inspect
from collections.abc import Iterator
from copy import copy
from functools import wraps
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import get_config, linear_model
from sklearn.metrics import get_scorer
from sklearn.utils import assert_all_finite, column_or_1d, compute_class_weight
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.multiclass import check_classification_targets

from .._estimator.inputs import check_weights
from .._solvers.linear.gap import Gap
from ..linear_model import LogisticRegressionCommDir, LogisticRegressionCommDirCV
from ..linear_model._classifier import STOCK_HAS_ALPHA
from ..linear_model._model import reciprocal
from ..linear_model._problem import Problem, Task
from ._base import defaults_of
from ._causes import FallBack
from ._liblinear import Liblinear, PenalisedIntercept
from ._linear import LEAST_TOL, LinearClassifierDropIn, LinearStandIn
from ._stand_in import StandIn

L1_RATIOS = {None: 0.0, "l2": 0.0, "l1": 1.0}


class _Solver(LinearStandIn):
    tol: float

    def _gap(self, problem: Problem) -> Gap:
        """Take `tol` as a gap in the parent's objective: the mean loss plus the penalty."""
        return Gap(self.tol, unit=problem.response.weight)


class _Fit(_Solver, LogisticRegressionCommDir, shown_as="LogisticRegression"):
    def _step_name(self) -> str:
        return f"{self.model._parents_solver()}-iter"


class _Search(_Solver, LogisticRegressionCommDirCV, shown_as="LogisticRegressionCV"):
    scores_: np.ndarray

    def _stock_with(self, C: float, l1_ratio: float) -> linear_model.LogisticRegression:
        """A scorer sees the user's solver, and `C` if the user gave `Cs`."""
        stock = super()._stock_with(C, l1_ratio)
        stock.solver = self.model.solver
        if _is_set(getattr(self.model, "Cs", "deprecated")):
            stock.C = C
        return stock

    def _choose(self, totals: np.ndarray, task: Task) -> np.ndarray:
        """Our own search leaves such a fold out of its choice."""
        if np.isnan(self.scores_).all(axis=(1, 2)).any():
            raise FallBack("a fold has too few classes to be fitted or scored")
        return super()._choose(totals, task)


class _TwoClasses:
    """A mixin. scikit-learn's LIBLINEAR has no softmax."""

    def _labels(self, classes: np.ndarray) -> Any:
        if len(classes) > 2:
            raise FallBack("solver='liblinear' takes only two classes")
        return super()._labels(classes)  # type: ignore[misc]


class _LiblinearFit(_TwoClasses, Liblinear, _Fit, shown_as="LogisticRegression"):  # type: ignore[misc]
    pass


class _LiblinearSearch(_TwoClasses, PenalisedIntercept, _Search, shown_as="LogisticRegressionCV"):
    pass


def _told_of_classes(scoring: Any, classes: np.ndarray) -> Any:
    """As the parent does, tell a metric that takes `labels` of them, and of the positive one."""
    scorer = get_scorer(scoring)
    if scoring == "neg_log_loss" or not hasattr(scorer, "_score_func"):
        return scoring
    if "labels" not in (taken := inspect.signature(scorer._score_func).parameters):
        return scoring
    told = {"labels": classes}
    if len(classes) == 2 and "pos_label" in taken:
        told["pos_label"] = classes[-1]
    scorer = copy(scorer)
    scorer._kwargs = told | scorer._kwargs
    return scorer


def _is_set(value: Any) -> bool:
    """scikit-learn marks a default that is going or changing with a word."""
    return not (isinstance(value, str) and value in ("deprecated", "warn"))


class LogisticRegression(LinearClassifierDropIn, linear_model.LogisticRegression):
    """`sklearn.linear_model.LogisticRegression`, fitted by `LogisticRegressionCommDir`.

    It has the parameters, attributes and methods of the installed scikit-learn's class.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from sklearn_asvrg.dropin import LogisticRegression
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> round(LogisticRegression(solver="saga").fit(X, y).score(X, y), 2)
    0.96
    """

    _parent = linear_model.LogisticRegression

    @wraps(_parent.fit, assigned=["__doc__"])
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        return self._fit_by(self._fit_one, "fit", X, y, sample_weight, **params)

    def _unmet_parameter(self, method: str, X: Any) -> str | None:
        if self.solver == "liblinear" and getattr(self, "_skl_callbacks", None):
            return "solver='liblinear' shows a callback no iterations"
        return None

    def _counts_newtons_iterations(self) -> bool:
        return self.solver == "liblinear" or super()._counts_newtons_iterations()

    def _fit_one(self, X: Any, y: Any, sample_weight: Any, **params: Any) -> StandIn:
        penalty, C = getattr(self, "penalty", "deprecated"), getattr(self, "C", "deprecated")
        C = np.inf if penalty is None else float(C if _is_set(C) else reciprocal(self.alpha))
        l1_ratio = 0.0 if np.isinf(C) else L1_RATIOS.get(penalty, self.l1_ratio or 0.0)
        kind = _LiblinearFit if self.solver == "liblinear" else _Fit
        ours = self._configure(kind(C=C, l1_ratio=l1_ratio))
        ours.warm_start = self.warm_start and self.solver != "liblinear"
        self._run(ours, "fit", X, y, sample_weight, **params)
        self._adopt(ours)
        if self.solver == "liblinear" and not (self.fit_intercept or STOCK_HAS_ALPHA):
            self.intercept_ = 0.0
        return ours

    def _configure(self, ours: Any) -> Any:
        super()._configure(ours)
        # The parent's tol bounds a gradient, and near the optimum a gap goes with its square.
        tightening = min(self.tol / defaults_of(self._parent)["tol"], 1.0)
        ours.tol, ours.class_weight = max(self.tol * tightening, LEAST_TOL), self.class_weight
        return ours


class LogisticRegressionCV(linear_model.LogisticRegressionCV, LogisticRegression):
    """`sklearn.linear_model.LogisticRegressionCV`, fitted by `LogisticRegressionCommDirCV`.

    It has the parameters, attributes and methods of the installed scikit-learn's class.
    """

    _parent = linear_model.LogisticRegressionCV
    cv: Any
    scores_: Any
    coefs_paths_: Any
    n_iter_: np.ndarray

    @wraps(_parent.fit, assigned=["__doc__"])
    def fit(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> Self:
        cv = self.cv
        if isinstance(cv, Iterator):  # Our search would leave the parent's no splits.
            self.cv = list(cv)
        try:
            return self._fit_by(self._search, "fit", X, y, sample_weight, **params)
        finally:
            self.cv = cv

    def _search(self, X: Any, y: Any, sample_weight: Any, **params: Any) -> StandIn:
        groups = self._groups(sample_weight, params)
        kind = _LiblinearSearch if self.solver == "liblinear" else _Search
        ours = self._configure(kind(cv=self.cv, refit=self.refit))
        ours.Cs, ours.l1_ratios = self._values_of_C(), self._l1_ratios()
        if self.solver == "liblinear" and self.fit_intercept and any(ours.l1_ratios):
            raise FallBack("our search has no L1 penalty on the intercept")
        try:
            assert_all_finite(y := column_or_1d(y, warn=True))
            check_classification_targets(y)
            classes, weights = np.unique(y), check_weights(sample_weight, len(y))
            factors = compute_class_weight(
                self.class_weight, classes=classes, y=y, sample_weight=weights
            )
        except ValueError as error:
            raise FallBack(f"y or the weights fail a check: {error}") from error
        labels = classes
        if STOCK_HAS_ALPHA:  # From then on, scores count the class weights, and see positions.
            y, labels = np.searchsorted(classes, y), np.arange(len(classes))
            ours.class_weight, weights = None, weights * factors[y]
        scoring = self.scoring if self.scoring and _is_set(self.scoring) else "accuracy"
        ours.scoring = _told_of_classes(scoring, labels)
        self._run(ours, "fit", X, y, weights, groups=groups)
        self._adopt(ours)
        self.classes_, self.coefs_paths_ = classes, ours.coefs_paths_
        del self._paths
        self._restate()
        return ours

    def _groups(self, sample_weight: Any, params: dict[str, Any]) -> Any:
        """Return the splitter's groups. Our search scores with the rows' weights, and no more."""
        split, score, weighted = {}, params, {}
        if get_config()["enable_metadata_routing"]:
            routed = process_routing(self, "fit", sample_weight=sample_weight, **params)
            split, score = routed.splitter.split, routed.scorer.score
            weighted = {} if sample_weight is None else {"sample_weight": sample_weight}
        given = {name: id(value) for name, value in score.items() if value is not None}
        if split.keys() - {"groups"} or given != {n: id(v) for n, v in weighted.items()}:
            raise FallBack("only its search passes this metadata on")
        return split.get("groups")

    def _values_of_C(self) -> Any:
        if _is_set(Cs := getattr(self, "Cs", "deprecated")):
            return Cs if isinstance(Cs, Integral) else np.asarray(Cs)
        return self.alphas if isinstance(self.alphas, Integral) else reciprocal(self.alphas)

    def _lists_l1_ratios(self) -> bool:
        return self.l1_ratios is not None and _is_set(self.l1_ratios)

    def _l1_ratios(self) -> list[float]:
        listed = list(self.l1_ratios) if self._lists_l1_ratios() else [0.0]
        return [L1_RATIOS.get(getattr(self, "penalty", "deprecated"), ratio) for ratio in listed]

    def _restate(self) -> None:
        """Give the search's attributes the names and the types that this version has."""
        if STOCK_HAS_ALPHA:
            self._restate_by_alpha(self.__dict__.pop("Cs_"), self.__dict__.pop("C_"))
        else:  # That version's search works in float64.
            for name in ("coef_", "intercept_", "coefs_paths_"):
                setattr(self, name, getattr(self, name).astype(float, copy=False))
        legacy = getattr(self, "use_legacy_attributes", False)
        if legacy and legacy != "deprecated":
            self._restate_by_class()

    def _restate_by_alpha(self, Cs: np.ndarray, C: float) -> None:
        """The parent's `Cs_` and `C_` are deprecated properties."""
        self._Cs_, self._C_ = Cs, C
        if _is_set(getattr(self, "Cs", "deprecated")):
            self.alphas_, self.alpha_ = reciprocal(Cs), float(reciprocal(C))
            return
        counted = isinstance(self.alphas, Integral)
        self.alphas_ = reciprocal(Cs) if counted else np.array(self.alphas, float)
        if self.refit:
            self.alpha_ = float(self.alphas_[np.argmax(Cs == C)])
        else:  # The mean of the folds' best alphas is not 1 / the mean of their best Cs.
            best = np.nanargmax(self.scores_.max(axis=1), axis=1)
            self.alpha_ = float(self.alphas_[best].mean())
            self._C_ = float(reciprocal(self.alpha_))

    def _restate_by_class(self) -> None:
        """From axes (fold, l1_ratio, C) to a dict by class, with axes (fold, C, l1_ratio)."""
        labels = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        scores, paths, n_iter = (
            array.swapaxes(1, 2) if self._lists_l1_ratios() else array[:, 0]
            for array in (self.scores_, self.coefs_paths_, self.n_iter_)
        )
        self.scores_ = {label: scores.copy() for label in labels}
        self.coefs_paths_ = dict(zip(labels, np.moveaxis(paths, -2, 0), strict=True))
        self.n_iter_ = n_iter[np.newaxis]
        if not self._lists_l1_ratios():
            self.l1_ratios_, self.l1_ratio_ = np.array([None]), None if self.refit else 0.0
        for name in vars(self).keys() & {"C_", "_C_", "alpha_", "l1_ratio_"}:
            setattr(self, name, np.full(len(labels), getattr(self, name)))
