"""The choice of a penalty by cross-validation, for any loss."""

import math
from collections.abc import Sequence
from functools import cached_property, partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import check_is_fitted

from .._engines.local import Local
from .._estimator.estimator import fitting
from .._estimator.frames.sparse_columns import has_sparse_columns
from .._estimator.inputs import check_rows, check_targets, is_dask
from .._estimator.parameters import BOOLEAN, Rule, integer, list_of, one_of
from .._estimator.reporting import Reporter
from .._runtime.memory import require_memory
from ._fit import COMMDIR_RULES, CS_RULE, L1_RULE, CommDirModel
from ._folds import Fold, Folds, split
from ._labels import Indicators
from ._path import Part, fill, news_of, part_of, walk
from ._problem import Task, open_task
from ._responses import Targets
from ._scoring import on_margins, score_fold, weighted

# `LogisticRegressionCV` searches so many powers of ten on each side of 1.
DECADES = 4
# A pickle is for the model. It has the folds' models too, unless their weights take more bytes.
MAX_PICKLED_PATHS = 2**18


SEARCH_RULES = COMMDIR_RULES | {
    "Cs": CS_RULE,
    "l1_ratios": one_of(None) | list_of(L1_RULE, "numbers from 0 to 1"),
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


class Search(CommDirModel):
    # The splitter asks for `groups`, if it has a use for them.
    __metadata_request__fit: ClassVar = {"groups": False}

    l1_ratios: ArrayLike | None = None  # in a pickle of 0.1.0
    _paths: dict[tuple[int, ...], list[Part]]  # each response's, for each place in `scores_`

    @fitting
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        offset: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Choose C and fit the model. If that fails, the estimator stays as it was.

        Parameters
        ----------
        X : {array-like, sparse matrix, Dask array or frame} of shape (n_samples, n_features)
        y : array-like of shape (n_samples,), or (n_samples, n_outputs) for many labels or targets
        sample_weight : array-like of shape (n_samples,), default=None
            The rows' weights, in the fits and in the scores.
        groups : array-like of shape (n_samples,), default=None
            For a splitter such as `GroupKFold`. Not on Dask.
        offset : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            A fixed part of each row's margin, in the fits and in the scores.
        **params : dict
            Metadata for callbacks, such as a `ScoringMonitor`'s `X_val` and `y_val`.

        Returns
        -------
        self
        """
        reporter = self._reporter(X, y, sample_weight, params)
        if splitter := reporter.routed.get("splitter"):  # It may ask for them by another name.
            groups = splitter.split.get("groups", groups)
        if is_dask(X) and (groups is not None or np.iterable(self.cv)):
            raise ValueError("On Dask each worker splits its own rows: no groups, no lists as cv.")
        with open_task(self, X, y, sample_weight, offset, reset=not self._continues()) as task:
            start = reporter.communicator.first(self._start(task.targets))
            is_plain = isinstance(task.rows, Local) and not task.shards.offset_width
            if self._scores_all_labels(task.targets) and not is_plain:
                raise ValueError("With many labels, offsets, MPI and Dask need scoring=None.")
            totals = self._walk_folds(split(task, self.cv, groups), reporter)
            mean = self._choose(totals, task)
            if self.refit:
                start = mean.astype(float) if start is None else start
                self._fit_task(task, self.C_, self.l1_ratio_, start, reporter)
            else:  # A mean of models minimises no objective.
                self.__dict__.update(task.targets.attributes(mean), dual_gap_=np.nan)
        self._offset_width = task.shards.offset_width
        self.history_ = reporter.finish()
        return self

    @cached_property
    def coefs_paths_(self) -> np.ndarray:
        """Every fold's models. The array is built when it is first read."""
        if "_paths" not in vars(self):
            raise AttributeError(
                "coefs_paths_ comes from fit. A pickle or a copy of a search leaves it out if it "
                f"takes over {MAX_PICKLED_PATHS:,} bytes, so save it by itself if you need it."
            )
        models = self._models_at(list(self._paths), self.fit_intercept)
        return models.reshape(self.scores_.shape + models.shape[1:])

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if "_paths" in state:
            state.pop("coefs_paths_", None)
            parts = (part for parts in self._paths.values() for part in parts)
            if sum(values.nbytes for _, values in parts) > MAX_PICKLED_PATHS:
                del state["_paths"]
        return state

    def get_metadata_routing(self) -> MetadataRouter:
        """Return the routing of metadata, which includes what the splitter asks for."""
        router = super().get_metadata_routing()
        if not isinstance(router, MetadataRouter):  # before scikit-learn 1.10
            router = MetadataRouter(owner=self).add_self_request(self)
        if hasattr(self.cv, "get_metadata_routing"):
            mapping = MethodMapping().add(caller="fit", callee="split")
            router.add(splitter=self.cv, method_mapping=mapping)
        return router

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return the score that `scoring` names. If that is None, return the accuracy or D²."""
        if self.scoring is None:
            return super().score(X, y, sample_weight, offset)
        self._require_offset(offset)
        if is_dask(X):
            raise ValueError("A scorer would pull the Dask collection into one process.")
        weights = {} if sample_weight is None else {"sample_weight": sample_weight}
        check_is_fitted(self, "coef_")
        # The scorer sees what it saw of the folds.
        if getattr(self, "_label_format", None):
            return self._score_of_labels(X, y, offset, weights)
        if offset is not None:
            X = self._margins_with(X, offset)
            model = on_margins(self._stock_model())
        elif has_sparse_columns(X) or (self._encoding and self._encoding.adds_columns):
            model, X = self._stock_model(), check_rows(self, X)
        else:
            model = self.to_sklearn()
        return get_scorer(self.scoring)(model, X, check_targets(y), **weights)

    def _score_of_labels(self, X: Any, y: Any, offset: Any, weights: dict[str, Any]) -> float:
        y = y.toarray() if sp.issparse(y) else check_targets(y)
        if self.scoring == "neg_log_loss":
            losses = np.logaddexp(0, (1 - 2 * y) * self._margins_with(X, offset)).mean(axis=1)
            return -float(np.average(losses, weights=weights.get("sample_weight")))
        if offset is not None:
            raise ValueError("With many labels, an offset needs scoring=None.")
        model = self._model_of_labels(self._model(len(self.intercept_)).T, *self._fitted_penalty())
        return get_scorer(self.scoring)(model, check_rows(self, X), y, **weights)

    def _fitted_penalty(self) -> tuple[float, float]:
        l1_ratio = getattr(self, "l1_ratio_", None)  # A pickle of 0.1.0 has none.
        return self.C_, self.l1_ratio if l1_ratio is None else l1_ratio

    def _walk_folds(self, folds: Folds, reporter: Reporter) -> np.ndarray:
        """Fit and score all folds. Return the totals of each one's training rows."""
        Cs = (
            np.logspace(-DECADES, DECADES, int(self.Cs))
            if isinstance(self.Cs, Integral)
            else self.Cs
        )
        self.Cs_ = np.array(Cs, float)
        ratios = [self.l1_ratio] if self.l1_ratios is None else self.l1_ratios
        self.l1_ratios_ = np.array(ratios, float)
        shape = folds.count, len(self.l1_ratios_), len(self.Cs_)
        if not self.l1_ratios_.all():  # A ridge leaves no weight at 0.
            n_weights = math.prod(shape) * folds.task.targets.width * self._n_encoded
            size = n_weights * folds.task.shards.dtype.itemsize
            require_memory(size, "coefs_paths_, a model for each fold and C")
        self.__dict__.pop("coefs_paths_", None)
        self._paths = {at: [] for at in np.ndindex(shape)}
        self.scores_, self.n_iter_ = np.full(shape, np.nan), np.zeros(shape, np.int32)
        totals = np.array([folds.totals(fold) for fold in range(folds.count)])
        folds.for_each(partial(self._walk_fold, reporter, totals))
        return totals

    def _walk_fold(self, reporter: Reporter, totals: np.ndarray, folds: Folds, fold: int) -> None:
        name, targets = f"fold {fold + 1} of {folds.count}", folds.task.targets
        if not targets.can_be_fitted(totals[fold]):
            reporter.announce(f"{name}: skipped, as it has one class or no target above 0")
            return
        scores = [
            self._walk_path(folds.open(fold, response, any(self.l1_ratios_)), fold, reporter)
            for response in targets.responses(totals[fold])
        ]
        self.scores_[fold] = np.mean(scores, axis=0)
        if self._scores_all_labels(targets):
            self._score_labels(folds, fold)
        reporter.announce(f"{name}: {self.scores_[fold].squeeze()}")

    def _walk_path(self, opened: Fold, fold: int, reporter: Reporter) -> np.ndarray:
        """Solve one response under every penalty, and return its scores."""
        problem, scores = opened.problem, np.full(self.scores_.shape[1:], np.nan)
        name = f"fold {fold + 1}, "
        for ratio, l1_ratio in enumerate(self.l1_ratios_):
            for indices, solutions in walk(problem, self.Cs_, l1_ratio, self):
                for index, solution in zip(indices, solutions, strict=True):
                    at = fold, ratio, index
                    self._warn_unless_solved(solution, self.Cs_[index], "iterations")
                    self.n_iter_[at] = max(solution.n_iter, self.n_iter_[at])
                    self._paths[at].append(part_of(solution, problem))
                    reporter.mention(
                        partial(news_of, name, problem.response, self.Cs_[index], solution)
                    )
                if not self._scores_all_labels(problem.task.targets):
                    stocks = [partial(self._stock_with, C, l1_ratio) for C in self.Cs_[indices]]
                    scores[ratio, indices] = score_fold(self.scoring, opened, solutions, stocks)
        return scores

    def _scores_all_labels(self, targets: Targets) -> bool:
        """Only the loss is a mean over many labels. Any other scorer has to see them together."""
        return isinstance(targets, Indicators) and self.scoring not in (None, "neg_log_loss")

    def _score_labels(self, folds: Folds, fold: int) -> None:
        X, y, weights = folds.held_out_rows(fold)
        y, scorer = y.toarray().astype(int), get_scorer(self.scoring)
        for ratio, index in np.ndindex(self.scores_.shape[1:]):
            model = np.zeros((y.shape[1], self._n_encoded + 1))
            fill(model, self._paths[fold, ratio, index], self._n_encoded)
            trial = self._model_of_labels(model, self.Cs_[index], self.l1_ratios_[ratio])
            if weights.any():
                self.scores_[fold, ratio, index] = scorer(trial, X, y, **weighted(weights))

    def _model_of_labels(self, model: np.ndarray, C: float, l1_ratio: float) -> Any:
        """Return a fitted estimator of the encoded rows. `model` has a row for each label."""
        raise NotImplementedError

    def _models_at(self, places: Sequence[tuple[int, ...]], intercept: bool) -> np.ndarray:
        """Return the models at some places in `scores_`. A fold that was skipped has zeros."""
        example = next(parts for parts in self._paths.values() if parts)
        n_outputs, dtype = sum(values.shape[1] for _, values in example), example[0][1].dtype
        shape = len(places), n_outputs, self._n_encoded + intercept
        require_memory(math.prod(shape) * dtype.itemsize, "coefs_paths_ as a dense array")
        models = np.zeros(shape, dtype)
        for model, place in zip(models, places, strict=True):
            fill(model, self._paths[place], self._n_encoded)
        return models

    def _choose(self, totals: np.ndarray, task: Task) -> np.ndarray:
        """Set `C_` and `l1_ratio_`, and return the mean of the folds' models there.

        `totals` are those of each fold's training rows.
        """
        scores = self.scores_.swapaxes(1, 2).reshape(len(totals), -1)  # Ties go to the first C.
        if not (scored := ~np.isnan(scores).all(axis=1)).any():
            raise ValueError(
                "No fold has a score: each trains on one class or on targets of 0, or its held-out "
                "rows lack weight or a class that the scorer needs. Choose another cv."
            )
        scores = np.nan_to_num(scores[scored], nan=-np.inf, posinf=np.inf, neginf=-np.inf)
        best = (scores.sum(axis=0, keepdims=True) if self.refit else scores).argmax(axis=1)
        best, ratio = np.divmod(best, len(self.l1_ratios_))
        self.C_, self.l1_ratio_ = float(self.Cs_[best].mean()), float(self.l1_ratios_[ratio].mean())
        places = list(zip(*np.broadcast_arrays(np.flatnonzero(scored), ratio, best), strict=True))
        models = self._models_at(places, intercept=True)
        mean = np.ascontiguousarray(self._mean_model(models, totals[scored], task).T)
        task.terms.clip(mean, task.targets.width)  # A mean's rounding may cross a bound.
        return mean

    def _mean_model(self, models: np.ndarray, totals: np.ndarray, task: Task) -> np.ndarray:
        """`models` has shape (n_folds, n_outputs, n_encoded + 1)."""
        return models.mean(axis=0)
