"""Our networks, under the rules by which a scikit-learn script ends its training."""

from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._estimator.reporting import Reporter
from .._model.outputs import Output
from .._solvers.ensemble.members import Step
from ..neural_network import MLPClassifierASVRG, MLPClassifierCommDir, MLPRegressorASVRG
from ..neural_network._training.estimator import TrainedNetwork
from ..neural_network._training.fit import Fit
from ..neural_network._training.methods import CommDirMethod
from ._causes import FallBack
from ._stand_in import StandIn

# Chance, and the choice among epochs, can raise the held-out rows' log-likelihood by this much.
CHANCE_GAIN = 2.0
# The held-out loss is mostly the widest target's. Where another's standard deviation is smaller by
# more than this factor, it may still be far from learnt when that loss ends the fit.
MAX_SPREAD_RATIO = 2.0


class Patience:
    """scikit-learn's rule: count the steps in a row that beat the best value by under `tol`."""

    def __init__(self, tol: float, n_iter_no_change: float) -> None:
        self.tol, self.n_iter_no_change = tol, n_iter_no_change
        self.best, self.count = -np.inf, 0

    def record(self, value: float) -> bool:
        """Return whether the value is the highest so far."""
        self.count = 0 if value >= self.best + self.tol else self.count + 1
        is_best, self.best = value > self.best, max(self.best, value)
        return is_best

    @property
    def is_over(self) -> bool:
        return self.count > self.n_iter_no_change


def _reports_a_mean(output: Output) -> bool:
    """The parent minimises the sum of several outputs' squared errors, but reports their mean."""
    return output.activation == "identity" and output.n_outputs > 1


def _as_reported(objective: float, penalty: float, output: Output) -> float:
    return (objective - penalty) / output.n_outputs + penalty


class Training(StandIn, TrainedNetwork):
    """Given a `patience`, it ends the fit: on the validation score, or else on the objective.

    Without one, the fit is a chunk's, or held-out rows end it as they do in our own classes.
    """

    patience: Patience | None = None

    def _train(self, fit: Fit, warm: bool, reporter: Reporter, warn: bool) -> Self:
        if fit.validation and not self.patience and fit.rows.output.numeric:
            _, variances = self._seen["targets"]
            if variances.max() > MAX_SPREAD_RATIO**2 * variances.min():
                raise FallBack("y's columns differ in scale, so no one loss could end the fit")
        super()._train(fit, warm, reporter, warn)
        if _reports_a_mean(fit.rows.output):
            squares = sum(float(np.vdot(coef, coef)) for coef in self.coefs_)
            penalty = fit.method.strength(fit.rows) * squares / 2
            self.loss_: float = _as_reported(self.loss_, penalty, fit.rows.output)
        return self

    def _take_steps(self, fit: Fit, reporter: Reporter) -> bool:
        start = self.best = fit.reported.kept
        try:
            stopped = super()._take_steps(fit, reporter)
        except KeyboardInterrupt:
            if not fit.validation:  # L-BFGS passes it on too, and a stream keeps its last chunk's.
                raise
            self.warnings.append(UserWarning("Training interrupted by user."))
            stopped = True
        if self.patience and fit.validation:
            fit.reported.kept = self.best
        elif fit.validation and not stopped:
            self._require_a_gain(fit, start)
        return stopped

    def _after_step(self, step: Step, fit: Fit, reporter: Reporter) -> bool:
        ensemble, output = fit.reported, fit.rows.output
        if _reports_a_mean(output):
            penalty = output.unit * ensemble.penalty(ensemble.latest.members)
            step.entry["objective"] = _as_reported(step.entry["objective"], penalty, output)
        step = step._replace(n_rows=self._rows_counted(fit.rows.shards.n_rows))
        stop = super()._after_step(step, fit, reporter)
        if not self.patience:
            return stop
        if self.patience.record(
            fit.reported.scores[-1] if fit.validation else -self.loss_curve_[-1]
        ):
            self.best = fit.reported.latest
        return stop or self.patience.is_over

    def _rows_counted(self, n_rows: int) -> int:
        """Return what the parent adds to `t_` for a step."""
        if self.model.solver == "lbfgs":
            return 0
        if self.model.early_stopping:
            return n_rows - int(np.ceil(self.model.validation_fraction * n_rows))
        return n_rows

    def _require_a_gain(self, fit: Fit, start: Any) -> None:
        """The script did not ask to stop early, so only rows that show a gain may end the fit."""
        kept, validation = fit.reported.kept, fit.validation
        assert validation
        if kept is start:
            raise FallBack("held-out rows show no gain over the network that the fit started from")
        constant, least = (validation.measure([kept], np.array([share]))[0] for share in (0.0, 1.0))
        gain = validation.n_rows * (constant - least)
        if not gain >= CHANCE_GAIN * fit.rows.output.dispersion(least):
            raise FallBack("held-out rows show that nothing generalises")

    def _problem(self, fit: Fit) -> None:
        """Note the drop-in's warning, in place of raising our own."""
        if fit.worse_than_constant():
            raise FallBack("our network, which trains on clipped inputs, is worse than a constant")
        if fit.reported.finished:
            return
        model = self.model
        # Programs filter the parent's warning by its first words.
        opening = "lbfgs failed to converge" if model.solver == "lbfgs" else "Stochastic Optimizer"
        limit = "max_iter" if self.max_iter == model.max_iter else "max_fun"
        message = (
            f"{opening}: Maximum iterations ({self.max_iter}) reached and the optimization hasn't "
            f"converged yet. Increase {type(model).__name__}'s {limit}."
        )
        self.warnings.append(ConvergenceWarning(message))


class StochasticClassifier(Training, MLPClassifierASVRG, shown_as="MLPClassifier"):
    pass


class StochasticRegressor(Training, MLPRegressorASVRG, shown_as="MLPRegressor"):
    pass


class FullBatchClassifier(Training, MLPClassifierCommDir, shown_as="MLPClassifier"):
    pass


class FullBatchRegressor(Training, MLPRegressorASVRG, shown_as="MLPRegressor"):
    """There is no such public class, so the ASVRG regressor gets the classifier's solver."""

    def __init__(self) -> None:
        super().__init__()
        solver = MLPClassifierCommDir()
        self.directions, self.memory = solver.directions, solver.memory

    def _method(self, chunk: bool = False) -> Any:
        return CommDirMethod(self)
