"""The progress of L-CommDir and of SciPy's methods, all on the same kernels, with no intercept.

A trace has a row of (seconds, rounds, objective, gradient norm) for each improvement. A round is
as many numbers, summed over the workers, as one gradient has. Seconds are one thread's CPU time.
"""

import time
from contextlib import suppress

import numpy as np
from scipy.optimize import minimize

from sklearn_asvrg._engines.columns import packed_answer, unpacked
from sklearn_asvrg._engines.interface import Summed, parts_of
from sklearn_asvrg._kernels.loss.logistic import LogLoss
from sklearn_asvrg._model.penalty import Penalty
from sklearn_asvrg._objectives.linear import LinearObjective
from sklearn_asvrg._objectives.protocols import LinearLoss
from sklearn_asvrg._runtime.columns import Columns, columns_held
from sklearn_asvrg._solvers.linear.gap import Gap
from sklearn_asvrg._solvers.linear.problem import BlindModel, LinearProblem
from sklearn_asvrg._solvers.linear.solver import iterations

WORKERS = 32  # as in the paper. The default spends less on its preconditioner as they grow.
BASELINES = {
    "L-BFGS": "L-BFGS-B",
    "trust-region Newton": "trust-ncg",
    "line-search Newton": "Newton-CG",
}


class Finished(Exception):
    """The run has arrived, or has had its rounds."""


class Run(Summed):
    """One method's objective, clock and trace. As an engine it counts what a cluster would send."""

    def __init__(self, X, y, C, target, limit):
        super().__init__(LinearLoss)
        self.objective = LinearObjective([X], LogLoss(), y, np.ones(len(y)), 1)
        self.n_features, self.C, self.target, self.limit = X.shape[1], C, target, limit
        self.rounds = self.to_point = 0.0
        self.trace, self.start = [], time.thread_time()

    def _ask(self, method, *args):
        answer = packed_answer(LinearLoss, method, args, self.objective)
        self.rounds += sum(map(np.size, parts_of(answer))) / (self.n_features + 1)
        if method == "gradient":  # A proof that follows is no part of getting to this point.
            self.to_point = self.rounds
        return unpacked(LinearLoss, method, answer)

    def _tell(self, method, *args):
        getattr(self.objective, method)(*args)

    def record(self, value, gradient_norm):
        if not self.trace or value < self.trace[-1][2]:
            self.trace.append(
                (time.thread_time() - self.start, self.to_point, value, gradient_norm)
            )
        if value <= self.target:
            raise Finished
        self.check_limit()

    def check_limit(self):
        if self.trace and self.rounds > self.limit:
            raise Finished


def commdir(run, directions, memory=None, dual=False, tol=0.0):
    """Only an engine of one process starts with the dual stage."""
    engine = run.objective if dual else run
    blind = BlindModel(engine, np.zeros(1), run.objective.rows.weights.sum())
    columns = columns_held([run.objective.held_counts()])
    if not dual:
        columns = Columns(columns.counts, WORKERS, columns.kept, columns.n_features)
    engine.keep_columns(columns.kept)
    penalty = Penalty(columns, 1, l2=1 / run.C, intercept_l2=np.inf)
    problem = LinearProblem(engine, penalty, blind, np.dtype(float), directions, memory, 1)
    with suppress(Finished), np.errstate(all="ignore"):
        for progress in iterations(problem, Gap(tol), None):
            value = run.C * progress.objective
            if np.isnan(value):  # The dual stage had no need of it, so the clock stops.
                paused, point = time.thread_time(), progress.point()
                value = run.C * run.objective.move_to(point) + point @ point / 2
                run.start += time.thread_time() - paused
            run.record(value, run.C * progress.gradient_norm)
    return run.trace


class _Function:
    """The objective as SciPy calls it. The last coordinate is the intercept, and stays 0."""

    def __init__(self, run):
        self.run, self.objective, self.at, self.curvature_at = run, run.objective, None, None
        self.margins = np.empty_like(self.objective.rows.margins)

    def value(self, w):
        if self.at != _fingerprint(w):
            self.at, self.last = (
                _fingerprint(w),
                self.run.C * self.run.move_to(w) + w @ w / 2,
            )
        return self.last

    def gradient(self, w):
        value = self.value(w)
        gradient = self._penalised(self.run.gradient().gradient, w)
        self.run.record(value, np.linalg.norm(gradient))
        return gradient

    def hessian_times(self, w, v):
        self.run.check_limit()
        if self.curvature_at != _fingerprint(w):
            self.value(w)
            self.curvature_at, self.curvature = self.at, self.objective.rows.second_derivatives()
        matrix, sums = self.objective.matrix, np.empty((len(v), 1))
        matrix.product(v[:, np.newaxis], self.margins)
        matrix.transposed_product(self.curvature * self.margins, sums)
        self.run.rounds += 1
        return self._penalised(sums[:, 0], v)

    def _penalised(self, sums, vector):
        result = self.run.C * sums
        result += vector
        result[-1] = 0
        return result


def _fingerprint(w):
    """A step moves all weights, so a sample of them tells two points apart."""
    return w[:: len(w) // 1000 + 1].tobytes()


def baseline(run, name):
    function, start = _Function(run), np.zeros(run.n_features + 1)
    settings = {"method": BASELINES[name], "jac": function.gradient, "tol": 0}
    with suppress(Finished):
        if name != "L-BFGS":
            settings["hessp"] = function.hessian_times
        if name == "trust-region Newton":  # LIBLINEAR's first radius, and no limit on it.
            radius, run.rounds = np.linalg.norm(function.gradient(start)), 0
            settings["options"] = {"initial_trust_radius": radius, "max_trust_radius": np.inf}
        minimize(function.value, start, **settings)
    return run.trace
