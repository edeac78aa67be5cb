"""How a network's `fit` begins and ends, whichever solver runs in between."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from ..._engines.communicator import communicator_of
from ..._estimator.estimator import fitting
from ..._estimator.groups import numbered_groups
from ..._estimator.inputs import check_coefficients
from ..._estimator.reporting import Reporter
from ..._estimator.shards import in_one_graph, make_generator
from ..._model.outputs import Output
from ..._model.parametrisation import Model
from ..._solvers.ensemble.members import Step
from .._base import Network
from .fit import ROW_STATISTICS, Fit
from .methods import Method
from .rows import TargetRows


class TrainedNetwork(Network, ABC):
    # Groups that a search routes to its splitter are meant for early stopping too.
    __metadata_request__fit: ClassVar[dict[str, Any]] = {"groups": True}

    loss_curve_: list[float]
    t_: int
    _seen: dict[str, Any]  # see `Fit`

    @fitting
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Needs no scaling. C-ordered and CSR floats are used in place.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
        groups : array-like of shape (n_samples,), default=None
            A label for each row, such as its patient or customer. Early stopping holds a group's
            rows out together. Without it, copies and related neighbours are. Not on a cluster.
        X_val, y_val, sample_weight_val : array-like, default=None
            The rows that early stopping watches, in place of a fraction of `X`. Callbacks may too.
        **params : dict
            Other metadata for callbacks.

        Returns
        -------
        self
        """
        warm = self.warm_start and self._adopt_model()
        watched = {"X_val": X_val, "y_val": y_val, "sample_weight_val": sample_weight_val}
        reporter = Reporter(self, X, y, sample_weight, self.max_iter, params, **watched)
        if not self.early_stopping and reporter.passes_on("X_val"):
            X_val = y_val = sample_weight_val = None
        seen = getattr(self, "_seen", {}) if warm else {}
        self._seen = {name: value for name, value in seen.items() if name not in ROW_STATISTICS}
        rng = self._generator(warm)
        X, X_val = in_one_graph((X, y, sample_weight), (X_val, y_val, sample_weight_val))
        with self._open(X, y, sample_weight, reset=not warm) as shards:
            rows = TargetRows(shards, self._find_output(shards, warm))
            with self._open_validation(rows.output, X_val, y_val, sample_weight_val) as given:
                problem = self, self._method(), rows, given, self._previous(warm), self._seen, rng
                fit = Fit(*problem, groups=numbered_groups(groups, shards))
                return self._train(fit, warm, reporter, warn=True)

    def _adopt_model(self) -> bool:
        """Tell whether there is a model to continue. One that was set by hand is completed."""
        if getattr(self, "coefs_", None) is None:
            return False
        coefs = [check_coefficients(coef, "coefs_") for coef in self.coefs_]
        if not coefs or any(coef.ndim != 2 for coef in coefs):
            raise ValueError("coefs_ must be a list with a matrix for each layer.")
        biases = getattr(self, "intercepts_", [np.zeros(coef.shape[1]) for coef in coefs])
        self.intercepts_ = [np.atleast_1d(check_coefficients(b, "intercepts_")) for b in biases]
        self.coefs_, self.n_outputs_ = coefs, coefs[-1].shape[1]
        self.loss_curve_, self.t_ = getattr(self, "loss_curve_", []), getattr(self, "t_", 0)
        return True

    @abstractmethod
    def _method(self) -> Method: ...

    @contextmanager
    def _open_validation(
        self, output: Output, X: Any, y: Any, sample_weight: Any
    ) -> Iterator[TargetRows | None]:
        """Give the user's validation rows, if there are any."""
        given = X is not None or y is not None or sample_weight is not None
        if len(set(communicator_of(self.engine).gather(given))) > 1:
            raise ValueError("If one rank passes X_val and y_val, all must. They may have no rows.")
        if not given:
            yield None
            return
        if X is None or y is None:
            raise ValueError("A validation set needs both X_val and y_val.")
        if not self.early_stopping:
            raise ValueError("X_val and y_val are for early stopping, but early_stopping is False.")
        with self._open(X, y, sample_weight, False, validation=True) as shards:
            yield TargetRows(shards, output, "validation rows' weights")

    def _previous(self, warm: bool) -> Model | None:
        return (self.coefs_, self.intercepts_) if warm else None

    def _generator(self, warm: bool) -> np.random.Generator:
        """Return the solver's generator. All ranks draw the same numbers from it."""
        communicator = communicator_of(self.engine)
        if len(set(communicator.gather(self.t_ if warm else None))) > 1:
            raise ValueError("To continue a fit, every rank needs the model that it ended with.")
        return communicator.first(make_generator(self.random_state, self.t_ if warm else 0))

    def _train(self, fit: Fit, warm: bool, reporter: Reporter, warn: bool) -> Self:
        self.loss_curve_, self.t_ = (list(self.loss_curve_), self.t_) if warm else ([], 0)
        self.n_iter_ = 0
        stopped = self._take_steps(fit, reporter)
        self.__dict__.update(fit.final_attributes())
        if warn and not stopped and (problem := self._problem(fit)):
            warnings.warn(f"{type(self).__name__} {problem}", ConvergenceWarning, stacklevel=5)
        self.best_loss_ = None if fit.validation else min(self.loss_curve_)
        self.history_ = reporter.finish()
        return self

    def _take_steps(self, fit: Fit, reporter: Reporter) -> bool:
        """Return whether `_after_step` ended the training."""
        stopped = False
        with closing(fit.steps()) as steps:
            for step in steps:
                if stopped := self._after_step(step, fit, reporter):
                    break
        if not np.isfinite(fit.reported.objective):
            raise ValueError("The loss overflows: X or y has values that are too large to fit.")
        return stopped

    def _after_step(self, step: Step, fit: Fit, reporter: Reporter) -> bool:
        """Record a step, and return whether to stop."""
        self.loss_curve_.append(step.entry["objective"])
        self.n_iter_, self.t_ = self.n_iter_ + 1, self.t_ + step.n_rows
        return reporter.step(step.entry, fit.latest_attributes)

    def _problem(self, fit: Fit) -> str | None:
        if not fit.reported.finished:
            return (
                f"did not converge in max_iter={self.max_iter} {fit.method.steps}: the last "
                f"changed the loss by {abs(fit.reported.plateau.gain):.2g} of it, and "
                f"tol={self.tol}."
            )
        if fit.worse_than_constant():
            return (
                "fits its training rows worse than a constant would. If X has outliers, clip them "
                'or use hidden_layer_sizes="auto", which bounds the inputs.'
            )
        return None
