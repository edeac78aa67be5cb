"""Cross-validation. A fold is all of X, with no weight on its held-out rows.

Only where X is dense and smaller than the arrays of its rows' losses are the two parts copied.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, cast

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from .._engines.interface import Sharded
from .._engines.local import Local
from .._estimator.labels import LabelledShard
from .._estimator.shards import Shard
from .._objectives.linear import LinearObjective
from .._runtime.work import thread_map
from .._solvers.linear import route
from .._solvers.linear.solver import Solution
from ._problem import Problem, Task, build_objective
from ._responses import Labels, Response, Targets


class HeldOut(NamedTuple):
    margins: np.ndarray  # (n_rows, n_outputs)
    y: np.ndarray  # positions among the classes, or a column for each target
    weights: np.ndarray  # the user's, without the class weights


class _Split(NamedTuple):
    shard: LabelledShard
    folds: list[tuple[np.ndarray, np.ndarray]]  # the rows' counts in training, and those held out


class _Fold(NamedTuple):
    shard: LabelledShard
    held_out: np.ndarray
    objective: LinearObjective
    scored: LinearObjective  # has the held-out rows
    places: np.ndarray | slice  # where


@dataclass
class Fold:
    """The problem of a fold's training rows, and what a point of it makes of the others."""

    problem: Problem
    rows: Sharded[_Fold]

    def held_out(self, solutions: list[Solution]) -> list[HeldOut]:
        """The solutions have the same `columns`."""
        by_worker = self.rows.gather(_held_out, *_side_by_side(solutions, self.problem.n_outputs))
        return [
            HeldOut(*map(np.concatenate, zip(*parts, strict=True)))
            for parts in zip(*by_worker, strict=True)
        ]

    def tally(self, solutions: list[Solution], function: Callable[[HeldOut], Any]) -> np.ndarray:
        """Return the sums of a function of each worker's held-out rows, which do not move."""
        points = _side_by_side(solutions, self.problem.n_outputs)
        return np.sum(self.rows.gather(_tally, *points, function), axis=0)

    def held_out_X(self) -> Any:
        """Return a copy of the held-out rows, or None unless they are in this process."""
        if isinstance(self.rows, Local):
            return self.rows.value.shard.X[self.rows.value.held_out]
        return None


def _side_by_side(solutions: list[Solution], n_outputs: int) -> tuple[np.ndarray, Any]:
    points = [solution.point.reshape(-1, n_outputs) for solution in solutions]
    return points[0] if len(points) == 1 else np.hstack(points), solutions[0].columns


@dataclass
class Folds:
    """Each worker splits its own rows."""

    task: Task
    splits: Sharded[_Split]
    count: int

    def for_each(self, walk: Callable[["Folds", int], None]) -> None:
        """Call `walk(folds, fold)` for every fold. In one process they may divide the threads."""
        folds, at_once = self, 1
        if isinstance(self.splits, Local):
            shard, rows = self.splits.value
            n_outputs = self.task.responses[0].n_outputs
            at_once, n_jobs = route.fits_at_once(
                shard.operands[0], n_outputs, self.count, shard.n_jobs
            )
            if at_once > 1:
                splits = Local(_Split(replace(shard, n_jobs=n_jobs), rows))
                folds = Folds(self.task.on_threads(n_jobs), splits, self.count)
        with thread_map(at_once) as run_all:
            list(run_all(partial(walk, folds), range(self.count)))

    def totals(self, fold: int) -> np.ndarray:
        """Return the targets' totals in a fold's training rows."""
        return np.sum(self.splits.gather(_totals, fold, self.task.targets), axis=0)

    def held_out_rows(self, fold: int) -> tuple[Any, Any, np.ndarray]:
        """Return a copy of their X, y and the user's weights. They are in this process."""
        shard, folds = cast(Local, self.splits).value
        rows = folds[fold][1]
        return shard.X[rows], shard.y[rows], shard.sample_weights[rows]

    def open(self, fold: int, response: Response, l1: bool) -> Fold:
        rows = self.splits.map(_build_fold, fold, response)
        return Fold(self.task.problem_of(rows.map(_objective), response, l1), rows)


def split(task: Task, cv: Any, groups: Any) -> Folds:
    local = isinstance(task.rows, Local)
    if not local and getattr(cv, "random_state", 0) is None:  # A rebuilt shard must split alike.
        cv = copy(cv)
        cv.random_state = check_random_state(None).randint(2**31 - 1)
    splits = task.rows.map(_split_shard, cv, groups, local, isinstance(task.targets, Labels))
    counts = {count for count in splits.gather(_count_folds) if count is not None}
    if len(counts) != 1 or not min(counts):
        raise ValueError(f"cv must give every worker the same number of folds, got {counts}.")
    return Folds(task, splits, counts.pop())


# The rest runs on each worker.


def _split_shard(
    shard: LabelledShard, cv: Any, groups: Any, local: bool, has_classes: bool
) -> _Split:
    if not len(rows := np.arange(len(shard.weights))):
        return _Split(shard, [])
    y = shard.y[:, 0] if shard.y.shape[1:] == (1,) else shard.y
    splitter, folds = check_cv(cv, y, classifier=has_classes), []
    n = splitter.get_n_splits() if isinstance(cv, Integral | None) else 0
    most_alike = np.bincount(y).max() if has_classes else len(rows)
    if not local and most_alike < n:  # A shard may be too small for the splitter.
        splitter = check_cv([(rows[rows % n != k], rows[k::n]) for k in range(n)])
    # scikit-learn's splitters only count X's rows, so its blocks need not be joined for them.
    X = rows if type(splitter).__module__.startswith("sklearn.") else shard.X
    for train, test in splitter.split(X, y, groups):
        counts = np.bincount(rows[train], minlength=len(rows))
        folds.append((counts.astype(np.min_scalar_type(counts.max())), rows[test]))
    return _Split(shard, folds)


def _count_folds(split: _Split) -> int | None:
    return len(split.folds) if len(split.shard.weights) else None


def _training_counts(split: _Split, fold: int) -> np.ndarray | int:
    return split.folds[fold][0] if split.folds else 0


def _totals(split: _Split, fold: int, targets: Targets) -> np.ndarray:
    return targets.totals(split.shard.y, split.shard.weights * _training_counts(split, fold))


def _build_fold(split: _Split, fold: int, response: Response) -> _Fold:
    shard = replace(split.shard, y=response.own_y(split.shard.y))
    weights = response.row_weights(shard) * _training_counts(split, fold)
    held_out = split.folds[fold][1] if split.folds else np.empty(0, int)
    if not route.copies_folds(shard.operands[0], response.n_outputs):
        objective = build_objective(shard, response, weights)
        return _Fold(shard, held_out, objective, objective, held_out)

    def copied(rows: np.ndarray) -> LinearObjective:
        offsets = None if shard.offsets is None else shard.offsets[rows]
        part = Shard(
            [shard.X[rows]], shard.y[rows], weights[rows], 0, shard.n_jobs, offsets=offsets
        )
        return build_objective(part, response, part.weights)

    return _Fold(shard, held_out, copied(np.flatnonzero(weights)), copied(held_out), slice(None))


def _objective(fold: _Fold) -> LinearObjective:
    return fold.objective


def _held_out(fold: _Fold, points: np.ndarray, columns: np.ndarray | None) -> list[HeldOut]:
    y, weights = fold.shard.y[fold.held_out], fold.shard.sample_weights[fold.held_out]
    stack = fold.scored.margins_at(points, columns)
    return [HeldOut(margins.T[fold.places], y, weights) for margins in stack]


def _tally(
    fold: _Fold, points: np.ndarray, columns: np.ndarray | None, function: Callable[[HeldOut], Any]
) -> list[Any]:
    return list(map(function, _held_out(fold, points, columns)))
