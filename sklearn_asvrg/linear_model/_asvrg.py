"""Logistic regression by ASVRG: a network with no hidden layer, in float64."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from .._data.labels import numbers_among
from .._data.standardisation import Moments, Standardisation
from .._engines.communicator import communicator_of
from .._estimator.asvrg import ASVRG_RULES, ASVRGMixin
from .._estimator.estimator import fitting
from .._estimator.inputs import refuse_dask
from .._estimator.labels import ClassWeight
from .._estimator.parameters import number
from .._estimator.reporting import Reporter
from .._estimator.shards import Shard, make_generator, new_seed, open_shards
from .._model.layout import Layout
from .._objectives.network.minibatches import MinibatchObjective
from .._objectives.protocols import MinibatchLoss
from .._runtime.memory import require_memory
from .._solvers.columns import column_means, find_quantiles, require_first_layer
from .._solvers.linear.gap import Gap
from .._solvers.linear.solver import objective_at, solve
from .._solvers.stopping import PATIENCE, Slowdown
from .._solvers.svrg.schedule import make_schedule
from .._solvers.svrg.solver import ASVRG, history_entry
from ._classifier import CLASSIFIER_RULES, LogisticModel
from ._model import C_RULE, LINEAR_RULES, as_stored
from ._problem import Problem, Task
from ._responses import in_type

# Where L-CommDir only judges ASVRG's own point, its gap is this many times smaller than `tol`.
BOUND_SHARPNESS = 10
# L-CommDir may take this many iterations for each epoch that `max_iter` allows.
MAX_ITERATIONS_PER_EPOCH = 5

NO_L1 = number("0 (LogisticRegressionCommDir has the L1 penalty)", lambda value: value == 0)


class LogisticRegressionASVRG(ASVRGMixin, LogisticModel):
    """L2-regularised logistic regression, trained by asynchronous variance-reduced gradients.

    It minimises scikit-learn's objective, ``C * sum(weight * log_loss) + ||coef_||^2 / 2``, and
    replaces ``solver="saga"``. `LogisticRegressionCommDir` reaches a small gap sooner.

    Parameters
    ----------
    C : float, default=1.0
        The inverse of the penalty's strength. ``numpy.inf`` means no penalty.
    l1_ratio : float, default=0.0
        Must be 0. `LogisticRegressionCommDir` has the L1 penalty.
    fit_intercept : bool, default=True
        Whether the model has an intercept. It is not penalised.
    class_weight : dict or "balanced", default=None
        A factor on the weight of each class's rows.
    update : {"wild", "atom", "ordered", "auto"}, default="wild"
        Threads write their updates with no lock, under one, or in a fixed order. "auto" is
        "atom" on MPI, "wild" for the published algorithm or without a `random_state`, and
        otherwise "ordered".
    batch_size : int or "auto", default="auto"
        The rows in a minibatch.
    step_size : float or "auto", default="auto"
        The step on the mean loss. "auto" follows the curvature from epoch to epoch.
    step_decay : float, default=0.0
        The step is divided by `1 + step_decay * epoch`.
    epoch_size : int or "auto", default="auto"
        The rows drawn in an epoch. "auto" is twice `n_samples`, and at least 50 minibatches.
    preconditioner : "auto" or None, default="auto"
        "auto" scales the columns inside, and evens out their leading directions.
        None with a numeric `step_size` is the published algorithm.
    variance_reduction : bool, default=True
        False gives asynchronous SGD.
    tol : float, default=1e-4
        The relative gap ``(f - f*) / f`` at which to stop. At a finite C a duality gap proves it.
        L-CommDir finds the dual's bound once the epochs have slowed down. With the automatic
        `step_size` and `preconditioner`, the fit keeps any steps that this takes.
    max_iter : int, default=1000
        The most epochs.
    warm_start : bool, default=False
        Whether to start from the last fit, which must have had the same columns and classes.
    random_state : int, RandomState or None, default=None
        Seeds the minibatches. On one thread, or "ordered", a fit then repeats exactly.
    verbose : int, default=0
        1 prints progress twice a second, and 2 after every epoch.
    n_jobs : int or None, default=None
        The threads of a fit or a prediction. None is every core, or one for a small fit.
    engine : {"auto", "mpi"}, default="auto"
        With "mpi" and `update="atom"`, every rank calls `fit` with its own rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    coef_ : ndarray of shape (1, n_encoded) or (n_classes, n_encoded)
        The weights, in float32 if X was, unless that rounding would undo the fit.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts, which are 0 unless `fit_intercept`.
    dual_gap_ : float
        A proven bound on ``(f - f*) / f``. With ``C=numpy.inf`` it is an estimate.
    n_iter_ : ndarray of shape (1,)
        The epochs taken.
    history_ : dict of ndarray of shape (n_iter,)
        For each epoch: objective, gradient_norm, passes, step_size, gap and seconds.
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
    >>> from sklearn_asvrg import LogisticRegressionASVRG
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> round(LogisticRegressionASVRG(random_state=0).fit(X, y).score(X, y), 2)
    0.96
    """

    _rules: ClassVar = (
        LINEAR_RULES | CLASSIFIER_RULES | ASVRG_RULES | {"C": C_RULE, "l1_ratio": NO_L1}
    )

    def __init__(
        self,
        *,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        fit_intercept: bool = True,
        class_weight: ClassWeight = None,
        update: str = "wild",
        batch_size: int | str = "auto",
        step_size: float | str = "auto",
        step_decay: float = 0.0,
        epoch_size: int | str = "auto",
        preconditioner: str | None = "auto",
        variance_reduction: bool = True,
        tol: float = 1e-4,
        max_iter: int = 1000,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
        engine: str = "auto",
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.update = update
        self.batch_size = batch_size
        self.step_size = step_size
        self.step_decay = step_decay
        self.epoch_size = epoch_size
        self.preconditioner = preconditioner
        self.variance_reduction = variance_reduction
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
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
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Needs no scaling. C-ordered and CSR floats are used in place.
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None
        **params : dict
            Metadata for callbacks, such as a `ScoringMonitor`'s `X_val` and `y_val`.

        Returns
        -------
        self
        """
        refuse_dask("X", X)
        reporter = Reporter(self, X, y, sample_weight, self.max_iter, params)
        communicator = communicator_of(self.engine)
        rng = communicator.first(make_generator(self.random_state))
        with open_shards(self, X, y, sample_weight, reset=not self._continues()) as shards:
            task = Task(shards, *self._read_targets(shards), self._penalty_terms())
            [response], start = task.responses, communicator.first(self._start(task.targets))
            inputs, solver = self._prepare(task, start is not None, rng)
            parameters = np.zeros(solver.layout.size)
            if start is not None:
                start = response.part(start).reshape(self._n_encoded + 1, -1)
                if start.shape[1] > 1:  # Softmax ignores what the classes share.
                    start -= start.mean(axis=1, keepdims=True)
                inputs.unfold(start[:-1], start[-1], *solver.layout.split(parameters))
            problem = task.problem(response, l1=False)
            self._train(solver, inputs, parameters, problem, reporter)
        self.history_ = reporter.finish()
        return self

    def _prepare(
        self, task: Task, warm: bool, rng: np.random.Generator
    ) -> tuple[Standardisation, ASVRG]:
        shards, rows, totals = task.shards, task.rows, task.totals
        width = task.responses[0].n_outputs
        require_first_layer(self._n_encoded, width, 8)
        objective = rows.map(_build_objective, totals, new_seed(rng)).summed(MinibatchLoss)
        quantiles = find_quantiles(rows, new_seed(rng))
        moments = Moments.of(
            quantiles, column_means(objective, quantiles.origins, shards.sparse), shards.sparse
        )
        strength = 1 / (self.C * totals.sum())
        if self.preconditioner is None:
            inputs = moments.as_given(float(self.fit_intercept))
        else:
            inputs = moments.for_linear_model(strength, self.fit_intercept)
        output = "logistic" if width == 1 else "softmax"
        layout = Layout(
            len(inputs.frequent), len(inputs.rare), [width], "identity", output, np.float64
        )
        require_memory(4 * 8 * layout.size, f"four copies of {layout.size:,} weights")
        objective.bind(inputs, layout)

        inner_loop, n_workers = self._inner_loop(objective)
        n_rows = sum(rows.gather(_count_rows))
        schedule = make_schedule(self, n_rows, n_workers, warm=warm, convex=True)
        penalties = (strength**0.5 * np.r_[inputs.frequent_factors, 0, inputs.rare_factors]) ** 2
        return inputs, ASVRG(objective, inner_loop, layout, penalties, schedule, rng)

    def _train(
        self,
        solver: ASVRG,
        inputs: Standardisation,
        parameters: np.ndarray,
        problem: Problem,
        reporter: Reporter,
    ) -> None:
        def point() -> np.ndarray:
            frequent, rare = solver.layout.split(parameters)
            folded = np.zeros((self._n_encoded + 1, frequent.shape[1]))
            folded[-1] = inputs.fold(frequent, rare, folded[:-1])
            return folded.ravel()

        def attributes(point: np.ndarray) -> dict[str, Any]:
            return problem.task.targets.attributes(problem.response.columns(point))

        C, total = float(self.C), problem.response.weight
        units = C if np.isfinite(C) else 1  # L-CommDir's objective is the user's over C.
        exact, proof = problem.under(C, 0.0, self), None
        keeps = self.step_size == self.preconditioner == "auto"
        slowdown = Slowdown(self.tol, PATIENCE if keeps else np.inf)
        for epoch in solver.epochs(parameters):
            parameters, objective = epoch.kept.parameters, total * epoch.kept.objective
            norm = solver.gradient_norm(epoch.kept)
            entry = history_entry(epoch, solver.schedule.n_rows, units * total, norm)
            if not proof and slowdown.after(objective):
                tol = self.tol if keeps else self.tol / BOUND_SHARPNESS
                start = exact.columns.part(point())
                proof = solve(exact, start, Gap(tol), MAX_ITERATIONS_PER_EPOCH * self.max_iter)
                proof.gap.tol = self.tol
            if proof and keeps:
                objective = proof.objective
                entry |= {
                    "objective": units * objective,
                    "passes": entry["passes"] + proof.passes,
                }
                entry["gradient_norm"] = units * proof.gradient_norm
            entry["gap"] = proof.gap.at(objective) if proof else np.nan
            stopped = reporter.step(entry, lambda: attributes(in_type(point(), problem.dtype)))
            if stopped or (proof and (keeps or proof.gap.unbounded or proof.gap.is_met(objective))):
                break
        n_iter = len(reporter.entries)
        if not (proof and keeps):
            own = exact.columns.part(final := point())
            proof = proof or solve(exact, own, Gap(self.tol), n_iter)
            proof = replace(proof, point=final, columns=None, objective=objective_at(exact, own))
        solution = replace(proof, n_iter=n_iter, stopped=stopped)
        self._warn_unless_solved(solution, C, "epochs")
        stored = as_stored(problem, exact, solution)
        self.__dict__.update(attributes(stored.point), dual_gap_=stored.gap)
        self.n_iter_ = np.array([n_iter], np.int32)
        for entry in reporter.entries:  # The bound holds for the earlier epochs too.
            entry["gap"] = proof.gap.at(entry["objective"] / units)


def _build_objective(shard: Shard, totals: np.ndarray, seed: int) -> MinibatchObjective:
    targets = numbers_among(totals > 0)[shard.y, None]
    weights = shard.weights / totals.sum()
    return MinibatchObjective(shard.X, targets, weights, shard.n_jobs, seed + shard.number)


def _count_rows(shard: Shard) -> int:
    return int(np.count_nonzero(shard.weights))
