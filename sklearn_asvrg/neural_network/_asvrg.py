"""Fitting a network by ASVRG: what the classifier and the regressor share."""

import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning

from .._base.asvrg import history_entry, make_generator, make_schedule
from .._base.columns import column_means, find_guide
from .._base.estimator import fitting
from .._base.inputs import check_weights
from .._base.reporting import Reporter
from .._engines.local import Engine, LocalEngine
from .._objectives.network_columns import Guide, Moments
from .._objectives.network_layout import Layout
from .._objectives.network_minibatches import MinibatchObjective
from .._solvers.asvrg import ASVRG, Epoch
from ._base import Network
from ._outputs import Output
from ._parametrisation import Parametrisation
from ._stopping import Plateau, Validation, hold_out, validation_rows

# alpha="auto" is PRIOR over the rows' total weight, up to MAX_PENALTY.
PRIOR, MAX_PENALTY = 10.0, 3e-4
# scikit-learn divides alpha by its batch size, which is this unless there are fewer rows.
STOCK_BATCH = 200


class NetworkASVRG(Network):
    # What a later `partial_fit` or warm start continues from, as plain numbers and arrays.
    _seen: dict[str, Any]
    loss_curve_: list[float]
    t_: int

    @fitting
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train the network.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Needs no scaling. C-ordered and CSR floats are used in place.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
        sample_weight : array-like of shape (n_samples,), default=None
        X_val, y_val, sample_weight_val : array-like, default=None
            The rows that `early_stopping=True` watches, in place of a share of `X`.

        Returns
        -------
        self
        """
        warm = self.warm_start and hasattr(self, "coefs_")
        X, y = self._check_data(X, y, reset=not warm)
        reporter = Reporter(self, X, y, sample_weight, self.max_iter)
        self._seen = {"pace": self._seen["pace"]} if warm else {}
        rng = make_generator(self.random_state, self.t_ if warm else 0)
        weights = check_weights(sample_weight, len(y))
        output = self._find_output(y, weights, warm)
        targets, weights = output.encode(y, weights)

        validation = None
        if X_val is not None or y_val is not None or sample_weight_val is not None:
            rows = validation_rows(self, output, X_val, y_val, sample_weight_val)
            validation = Validation(*rows, self.n_jobs, output)
        elif self.early_stopping:
            held = hold_out(output.strata(targets), weights, self.validation_fraction, rng)
            validation = Validation(X, targets, weights * held, self.n_jobs, output)
            weights = weights * ~held

        model, solver = self._prepare(X, targets, weights, output, rng, warm, chunk=False)
        baseline = output.baseline(targets, weights / weights.sum())
        plateau = Plateau(self.tol, self.n_iter_no_change, baseline)
        if validation:
            validation.bind(model, sp.issparse(X))
        for epoch, entry in self._train(model, solver, weights):
            loss, decrease, kept = epoch.kept.objective, epoch.decrease, epoch.kept.parameters
            if validation:
                loss, gained = validation.record(kept)
                decrease = gained if decrease >= 0 else min(decrease, gained)
                entry["validation_loss"] = output.unit * loss
            plateau.record(loss, decrease)
            if reporter.step(entry, partial(model.attributes, kept)) or plateau.reached:
                break
        else:
            warnings.warn(
                f"{type(self).__name__} did not converge in max_iter={self.max_iter} epochs: the "
                f"last changed the loss by {abs(plateau.gain):.2g} of it, and tol={self.tol}.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return self._finish(model, kept, validation, reporter)

    def _partial_fit(
        self, X: Any, y: np.ndarray, weights: np.ndarray, output: Output, warm: bool
    ) -> Self:
        if self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True.")
        reporter = Reporter(self, X, y, weights, 1)
        rng = make_generator(self.random_state, self.t_ if warm else 0)
        targets, weights = output.encode(y, weights)
        model, solver = self._prepare(X, targets, weights, output, rng, warm, chunk=True)
        [(epoch, entry)] = self._train(model, solver, weights)
        reporter.step(entry, lambda: model.attributes(epoch.kept.parameters))
        return self._finish(model, epoch.kept.parameters, None, reporter)

    def _check_chunk(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, np.ndarray, bool]:
        """Begin a `partial_fit`: return X, y, the weights, and whether a model exists."""
        warm = hasattr(self, "coefs_")
        X, y = self._check_data(X, y, reset=not warm)
        self._seen = dict(self._seen) if warm else {}
        return X, y, check_weights(sample_weight, len(y)), warm

    def _prepare(
        self,
        X: Any,
        targets: np.ndarray,
        weights: np.ndarray,
        output: Output,
        rng: np.random.Generator,
        warm: bool,
        chunk: bool,
    ) -> tuple[Parametrisation, ASVRG]:
        total, n_rows = float(weights.sum()), int(np.count_nonzero(weights))
        if not total:
            raise ValueError("The weights are all zero: at least one weight must be non-zero.")
        seed = int(rng.integers(2**63))
        objective = MinibatchObjective(X, targets, weights / total, self.n_jobs, seed)
        engine = LocalEngine(objective)
        moments = self._column_moments(engine, find_guide(X, weights, rng), total, sp.issparse(X))

        automatic = self.alpha == "auto"
        if automatic:
            strength = min(MAX_PENALTY, PRIOR / self._seen["weight"])
        else:
            strength = self.alpha / (min(STOCK_BATCH, n_rows) * total / n_rows)
        if self.preconditioner is None:
            inputs, dtype = moments.as_given(), X.dtype.type
        else:
            # Standardised inputs lose nothing in float32, which is twice as fast.
            inputs = moments.for_network(0 if automatic else strength / output.unit)
            dtype = np.float32

        widths = [*self._hidden_sizes(), len(output.kept)]
        sizes = len(inputs.head), len(inputs.tail), widths
        layout = Layout(*sizes, self.activation, output.activation, dtype)
        previous = (self.coefs_, self.intercepts_) if warm else None
        model = Parametrisation(inputs, layout, output, X.dtype, previous)
        model.check_memory(objective.n_jobs or 1)
        engine.tell("bind", inputs, layout)
        schedule = make_schedule(self, n_rows, warm=warm, chunk=chunk)
        penalties = model.penalties(strength, standardised=automatic)
        return model, ASVRG(engine, objective.run_epoch, layout, penalties, schedule, rng)

    def _column_moments(self, engine: Engine, guide: Guide, weight: float, sparse: bool) -> Moments:
        """Return the statistics of these rows, and of those that earlier chunks brought."""
        seen = self._seen
        guide = Guide(seen.setdefault("origins", guide.origins), guide.reaches)
        means = column_means(engine, guide.origins, sparse)
        seen["weight"] = seen.get("weight", 0.0) + weight
        if "means" in seen:
            means = seen["means"] + weight / seen["weight"] * (means - seen["means"])
        seen["means"] = means
        return Moments.of(guide, means, sparse)

    def _train(
        self, model: Parametrisation, solver: ASVRG, weights: np.ndarray
    ) -> Iterator[tuple[Epoch, dict[str, float]]]:
        """Yield each epoch with its row of `history_`, and keep the counts up to date."""
        curve, rows_seen = (self.loss_curve_, self.t_) if model.previous else ([], 0)
        self.loss_curve_, self.n_iter_ = list(curve), 0
        standardised, n_rows = self.preconditioner is not None, int(np.count_nonzero(weights))
        if model.previous:
            solver.trust, solver.curvature = self._seen["pace"]
        for epoch in solver.epochs(model.start(solver.rng, standardised)):
            norm = solver.gradient_norm(epoch.kept)
            entry = history_entry(epoch, n_rows, model.output.unit, norm)
            self.loss_curve_.append(entry["objective"])
            self.n_iter_, self.t_ = self.n_iter_ + 1, rows_seen + epoch.rows_drawn
            self._seen["pace"] = solver.trust, solver.curvature
            yield epoch, entry

    def _finish(
        self,
        model: Parametrisation,
        parameters: np.ndarray,
        validation: Validation | None,
        reporter: Reporter,
    ) -> Self:
        if not np.isfinite(self.loss_curve_[-1]):
            raise ValueError("The loss overflows: X or y has values that are too large to fit.")
        if validation and validation.best is not None:
            parameters = validation.best
        self.__dict__.update(model.attributes(parameters))
        self.loss_ = self.loss_curve_[-1]
        self.best_loss_ = None if validation else min(self.loss_curve_)
        self.validation_scores_ = validation.scores if validation else None
        self.best_validation_score_ = validation.best_score if validation else None
        self.history_ = reporter.finish()
        return self
