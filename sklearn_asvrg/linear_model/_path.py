"""The models of a series of values of C, as a search and the `path` method solve and keep them."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._estimator.reporting import Reporter
from .._solvers.linear.path import Path, first_pull
from .._solvers.linear.solver import Solution
from ._problem import Problem, Task, constant_solution
from ._responses import Response, in_type

# A ridge never gives weights of 0, so its path starts where one with this L1 ratio would.
LEAST_L1_RATIO = 1e-3
# The first penalty is stronger by this fraction than it has to be, so that its zeros are exact.
CLEARANCE = 1e-4

# One response's part of a model: the columns that have weights, or None for all, and an array with
# a row for each of those and a last one for the intercepts. A pickle can hold it.
Part = tuple[np.ndarray | None, np.ndarray]


def walk(
    problem: Problem, Cs: np.ndarray, l1_ratio: float, settings: Any
) -> Iterator[tuple[np.ndarray, list[Solution]]]:
    """Yield positions among `Cs` and their solutions, a few at a time, from the least C on.

    Solutions that come together have the same `columns`. `settings` is the estimator.
    """
    order, done = np.argsort(Cs, kind="stable"), 0
    if solution := constant_solution(problem.response, settings):
        yield from ((order[[index]], [solution]) for index in range(len(Cs)))
        return
    path = Path(
        partial(problem.under, l1_ratio=l1_ratio, settings=settings),
        partial(settings._gap, problem),
        settings.max_iter,
    )
    for solutions in path.through(Cs[order].tolist()):
        if problem.task.terms.excludes_zero:
            solutions = [_within_bounds(solution, problem) for solution in solutions]
        yield order[done : done + len(solutions)], solutions
        done += len(solutions)


def _within_bounds(solution: Solution, problem: Problem) -> Solution:
    point = solution.whole_point(problem.columns.n_features)
    problem.task.terms.clip(point, problem.n_outputs)
    return replace(solution, point=point, columns=None)


def news_of(name: str, response: Response, C: float, solution: Solution) -> str:
    """Return a line for `verbose`."""
    n_nonzero = np.count_nonzero(solution.point.ravel()[: -response.n_outputs])
    return f"{name}C {C:.4g}, {n_nonzero} nonzero weights, {solution.n_iter} iterations"


def default_Cs(task: Task, count: int, eps: float, settings: Any) -> np.ndarray:
    """Return values of C that are even in the logarithm, from where the first weight leaves 0."""
    pulls = [
        first_pull(task.problem(response, l1=True).under(1, 1, settings), settings.max_iter)
        for response in task.responses
        if not constant_solution(response, settings)
    ]
    pull = (1 + CLEARANCE) * max(pulls, default=0) or 1  # If no column is of use, any will do.
    return np.geomspace(max(settings.l1_ratio, LEAST_L1_RATIO) / pull, 1 / (eps * pull), count)


def part_of(solution: Solution, problem: Problem) -> Part:
    """Leave out the columns whose weights are all 0, if those are most."""
    columns = solution.columns
    values = in_type(solution.point, problem.dtype).reshape(-1, problem.n_outputs)
    if 2 * np.count_nonzero(values) < values.size:
        used = np.flatnonzero(values[:-1].any(axis=1))
        columns, values = used if columns is None else columns[used], values[np.append(used, -1)]
    return columns, problem.response.columns(values)


def fill(out: np.ndarray, parts: Sequence[Part], n_encoded: int) -> None:
    """Write a model into zeros that have a row for each output.

    The intercepts come after the weights, if `out` has a column for them.
    """
    first = 0
    for columns, values in parts:
        own = out[first : first + values.shape[1]]
        own[:, slice(n_encoded) if columns is None else columns] = values[:-1].T
        own[:, n_encoded:] = values[-1:].T
        first += len(own)


def sparse_weights(models: Sequence[Sequence[Part]], n_encoded: int) -> sp.csr_array:
    """Return a row for each model, which has the weights of one output after another."""
    data, indices, starts = [], [], [0]
    for parts in models:
        first = n_stored = 0
        for columns, values in parts:
            outputs, rows = np.nonzero(values[:-1].T)
            data.append(values[rows, outputs])
            indices.append(
                (first + outputs) * n_encoded + (rows if columns is None else columns[rows])
            )
            first, n_stored = first + values.shape[1], n_stored + len(rows)
        starts.append(starts[-1] + n_stored)
    shape = len(models), first * n_encoded
    index = sp.get_index_dtype(maxval=max(starts[-1], *shape))
    arrays = np.concatenate(data), np.concatenate(indices, dtype=index), np.array(starts, index)
    return sp.csr_array(arrays, shape)


@dataclass(eq=False)
class RegularizationPath:
    """The models of one estimator at a series of values of C, as its `path` method returns them.

    Attributes
    ----------
    Cs : ndarray of shape (n_Cs,)
    coefs : scipy.sparse.csr_array of shape (n_Cs, n_outputs * n_encoded)
        Each model's `coef_` as one row. With several outputs, one follows another.
    intercepts : ndarray of shape (n_Cs, n_outputs)
    dual_gaps : ndarray of shape (n_Cs,)
        A proven bound on each model's ``(f - f*) / f``, before any rounding to float32.
    n_iter : ndarray of shape (n_Cs, n_problems)
        The iterations that each model took.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn_asvrg import LinearRegressorCommDir
    >>> X, y = load_diabetes(return_X_y=True)
    >>> path = LinearRegressorCommDir(l1_ratio=1).path(X, y, Cs=5)
    >>> path.n_nonzero.tolist()
    [0, 4, 7, 9, 10]
    >>> round(path.estimator(2).score(X, y), 2)
    0.51
    """

    Cs: np.ndarray
    coefs: sp.csr_array
    intercepts: np.ndarray
    dual_gaps: np.ndarray
    n_iter: np.ndarray
    _blank: Any = field(repr=False)  # an estimator that knows X's columns and y's outputs
    _is_flat: bool = field(repr=False)  # whether `coef_` has one dimension

    @property
    def n_nonzero(self) -> np.ndarray:
        """How many of each model's weights are not 0."""
        return np.diff(self.coefs.indptr)

    @property
    def feature_names(self) -> np.ndarray:
        """The name of each encoded column."""
        return self._blank.encoded_feature_names_

    def estimator(self, index: int) -> Any:
        """Return the model of ``Cs[index]`` as a fitted estimator."""
        model = deepcopy(self._blank).set_params(C=float(self.Cs[index]))
        intercepts = self.intercepts[index].copy()
        coef = self.coefs[[index]].toarray().reshape(len(intercepts), -1)
        model.coef_, model.intercept_ = (
            (coef[0], intercepts[0]) if self._is_flat else (coef, intercepts)
        )
        model.dual_gap_, model.n_iter_ = float(self.dual_gaps[index]), self.n_iter[index].copy()
        model.history_ = {}
        return model


def solve_path(
    task: Task, Cs: np.ndarray, estimator: Any, reporter: Reporter
) -> RegularizationPath:
    """The estimator has no model, and becomes the path's own."""
    models: list[list[Part]] = [[] for _ in Cs]
    gaps, n_iter = np.zeros(len(Cs)), np.zeros((len(Cs), len(task.responses)), np.int32)
    for position, response in enumerate(task.responses):
        problem = task.problem(response, bool(estimator.l1_ratio))
        name = f"output {position}, " if len(task.responses) > 1 else ""
        for indices, solutions in walk(problem, Cs, estimator.l1_ratio, estimator):
            for index, solution in zip(indices, solutions, strict=True):
                estimator._warn_unless_solved(solution, Cs[index], "iterations")
                models[index].append(part_of(solution, problem))
                gaps[index] = max(gaps[index], solution.gap.at(solution.objective))
                n_iter[index, position] = solution.n_iter
                reporter.mention(partial(news_of, name, response, Cs[index], solution))
    coefs = sparse_weights(models, estimator._n_encoded)
    intercepts = np.array([np.hstack([values[-1] for _, values in parts]) for parts in models])
    is_flat = task.targets.attributes(intercepts[:1])["coef_"].ndim == 1
    return RegularizationPath(Cs, coefs, intercepts, gaps, n_iter, estimator, is_flat)
