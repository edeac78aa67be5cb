"""One call of `partial_fit`: a chunk's problem under the posterior of the earlier ones."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from .._data.chunk import Chunk, frequent_columns
from .._data.labels import distinct_labels
from .._engines.columns import same_columns
from .._engines.local import Local
from .._estimator.inputs import check_targets, refuse_dask
from .._estimator.labels import class_factors
from .._estimator.shards import Shard, open_shards
from .._kernels.loss.row_losses import Loss
from .._model.penalty import CoupledPenalty, Penalty
from .._model.posterior import TEMPERING, Curvature, Posterior, Whitening
from .._objectives.linear import LinearObjective
from .._objectives.protocols import LinearLoss
from .._runtime.threads import thread_count
from .._runtime.work import DENSE_VALUE
from .._solvers.linear.curvature.blocks import couple_classes
from .._solvers.linear.gap import Gap
from .._solvers.linear.problem import BlindModel, LinearProblem
from .._solvers.linear.solver import Solution, solve
from .._solvers.progress import Progress
from ._classifier import model_attributes
from ._problem import count_outputs

# The most weights among which the posterior keeps the whole Hessian.
MAX_REMEMBERED = 1024


def can_stream(estimator: Any) -> bool:
    for name, refused in (("l1_ratio", 0), ("engine", "auto")):
        if np.any((value := getattr(estimator, name)) != refused):
            raise AttributeError(f"partial_fit needs {name}={refused!r}, but it is {value!r}.")
    if np.any(np.inf == estimator.C):
        raise AttributeError("partial_fit needs a finite C, as its first prior is the penalty.")
    return True


class ChunkProblem:
    """A chunk's objective in the weights v of `Posterior`, whose penalty has C = 1.

    The intercept is among them, unless it is `free`, as in `fit`. `mean` is its own to change.
    """

    def __init__(
        self,
        rows: Shard,
        loss: Loss,
        chunk: Chunk,
        prior: Posterior,
        mean: np.ndarray,
        C: float,
        free: bool,
    ) -> None:
        self.rows, self.chunk, self.prior, self.mean, self.free = rows, chunk, prior, mean, free
        self.loss = loss
        self.weight, self.present = float(rows.weights.sum()), np.ones(max(mean.shape[1], 2), bool)
        chunk.block[:, :-1] -= prior.origin
        chunk.block[:, -1] = prior.intercept
        self._whiten(prior.whitening(1 / C, chunk.others))
        if prior.unmeasured:
            self.objective.move_to_intercepts(np.zeros(mean.shape[1]))
            self._whiten(prior.whitening(1 / C, chunk.others, self._curvature(), self.weight))

    def solve(self, settings: Any, observe: Callable[[Progress], bool]) -> Solution:
        """`settings` has the estimator's parameters."""
        rows, n_outputs = self.rows, self.loss.n_outputs
        objective, columns = same_columns(Local(self.objective), LinearLoss)
        n_threads = thread_count(rows.n_jobs, DENSE_VALUE * len(columns.counts) * n_outputs)
        intercept_l2 = 0.0 if self.free else np.inf
        penalty = Penalty(columns, n_outputs, n_threads, l2=1.0, intercept_l2=intercept_l2)
        if len(self.whitening.coupled) and not self.free:
            Q = self.whitening.coupled
            penalty = CoupledPenalty(columns, n_outputs, l2=1.0, intercept_l2=np.inf, Q=Q)
        totals = np.bincount(rows.y, rows.weights, len(self.present))
        blind = BlindModel(self.loss, np.arange(len(totals)), totals, self.free)
        options = settings.directions, settings.memory, rows.n_jobs
        problem = LinearProblem(objective, penalty, blind, self.mean.dtype, *options)
        return solve(problem, None, Gap(settings.tol), settings.max_iter, observe)

    def model(self, step: np.ndarray) -> dict[str, Any]:
        return self._moved(self.mean.copy(), step)

    def conclude(self, step: np.ndarray) -> dict[str, Any]:
        """Return the model and its posterior. A solver leaves the objective at its solution."""
        posterior = self.prior.after(self.chunk.others, self._curvature(), self.weight)
        return self._moved(self.mean, step) | {"_stream": vars(posterior)}

    def _moved(self, point: np.ndarray, step: np.ndarray) -> dict[str, Any]:
        self.prior.move(point, self.chunk.others, self.whitening, step)
        return model_attributes(point, self.present, point.dtype)

    def _whiten(self, whitening: Whitening) -> None:
        self.whitening = whitening._replace(basis=whitening.basis.copy())
        if self.free:
            self.whitening.basis[-1] = 0
        X = self.chunk.rescaled(self.whitening.scales, self.whitening.basis)
        self.objective = self._objective_of(X, self.chunk.margins)

    def _objective_of(self, X: Any, offsets: np.ndarray) -> LinearObjective:
        rows = self.rows
        return LinearObjective([X], self.loss, rows.y, rows.weights, rows.n_jobs, offsets)

    def _curvature(self) -> Curvature:
        """Return the rows' curvature where the objective stands, which it then no longer does."""
        matrix, loss, scales = self.objective.matrix, self.objective.rows, self.whitening.scales

        def factors() -> np.ndarray:
            """The softmax's Hessian has one eigenvalue of 0. This is the mean of the others."""
            return loss.second_derivatives().sum(axis=0) / (len(self.present) - 1)

        block, squares = self.chunk.block_gram(factors()), np.empty(0)
        coupled = self._coupled_curvature() if len(self.prior.coupled) else self.prior.coupled
        if len(scales):
            loss.margins[:] *= TEMPERING
            loss.update()
            matrix.keep_columns(None)
            squares = matrix.column_squares(factors())[: len(scales)]
        curvature = Curvature(block, squares / scales**2, coupled)
        if not all(np.isfinite(part).all() for part in curvature):
            raise ValueError("The fit overflows float64: X or the weights are too large.")
        return curvature

    def _coupled_curvature(self) -> np.ndarray:
        """Return the softmax's whole Hessian in the block, indexed by (column, class)."""
        n_classes, width = self.loss.n_outputs, self.chunk.block.shape[1]
        there = self._objective_of(self.chunk.block, self.objective.rows.margins.T)
        there.move_to_intercepts(np.zeros(n_classes))
        pairs = there.pair_products(np.zeros(n_classes), np.arange(width), np.zeros(width))
        by_class = couple_classes(pairs, n_classes).reshape(2 * (n_classes, width + 1))
        return by_class[:, :-1, :, :-1].transpose(1, 0, 3, 2).reshape(width * n_classes, -1)


def pose_chunk(
    estimator: Any, X: Any, y: Any, classes: Any, sample_weight: Any
) -> ChunkProblem | None:
    """Return None if a model's later chunk has no weight, and so nothing to add.

    Also set `classes_`, and what X says of the columns.
    """
    refuse_dask("X", X)
    fitted = getattr(estimator, "coef_", None) is not None
    classes = _stream_classes(classes, getattr(estimator, "classes_", None) if fitted else None)
    reset = not (fitted and hasattr(estimator, "n_features_in_"))
    with open_shards(estimator, X, y, sample_weight, reset=reset, stream=True) as shards:
        [shard] = shards.rows.gather(lambda shard: shard)
    labels, weights = _label_rows(shard, classes, estimator.class_weight)
    if not weights.any():
        if fitted:
            return None
        raise ValueError("The weights are all zero: at least one weight must be non-zero.")
    rows = Shard(shard.blocks, labels, weights, 0, shard.n_jobs)
    estimator.classes_, present, C = classes, np.ones(len(classes), bool), float(estimator.C)

    shape = rows.X.shape[1] + 1, count_outputs(present)
    mean = estimator._point(present).reshape(shape) if fitted else np.zeros(shape)

    # A model that was set by hand counts as much as this chunk.
    state = getattr(estimator, "_stream", {"unmeasured": weights.sum()}) if fitted else {}
    if "block" in state:
        if (prior := Posterior(**state)).intercept != estimator.fit_intercept:
            raise ValueError("fit_intercept cannot change between calls of partial_fit.")
        prior, mean = prior.faded(_fading(estimator, weights), 1 / C, mean)
        chunk = Chunk(rows.X, prior.columns, mean, rows.n_jobs)
    else:
        n_coupled = mean.size if len(classes) > 2 and mean.size <= MAX_REMEMBERED else 0
        columns = (
            np.arange(len(mean) - 1) if n_coupled else frequent_columns(rows.X, MAX_REMEMBERED)
        )
        chunk = Chunk(rows.X, columns, mean, rows.n_jobs)
        prior = Posterior(
            columns,
            origin=np.average(chunk.block[:, :-1], 0, weights) * estimator.fit_intercept,
            block=np.zeros((len(columns) + 1, len(columns) + 1)),
            diagonal=np.zeros(rows.X.shape[1]),
            coupled=np.zeros((n_coupled, n_coupled)),
            intercept=bool(estimator.fit_intercept),
            row_weight=float(weights[weights > 0].mean()),
            weight=0.0,
            unmeasured=float(state.get("unmeasured", 0) * _fading(estimator, weights)),
        )
    has_optimum = not fitted and np.bincount(labels, weights, len(classes)).all()
    loss = estimator._loss_of(shape[1])
    return ChunkProblem(rows, loss, chunk, prior, mean, C, bool(has_optimum and prior.intercept))


def _fading(estimator: Any, weights: np.ndarray) -> float:
    return 0.5 ** float(weights.sum() / (estimator.half_life or np.inf))


def _stream_classes(given: Any, known: np.ndarray | None) -> np.ndarray:
    if given is None:
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return known
    classes, _ = distinct_labels(np.ravel(check_targets(given, "classes")))
    if known is not None and not np.array_equal(classes, known):
        raise ValueError(
            f"`classes={classes!r}` is not the same as on last call to partial_fit, was: {known!r}"
        )
    check_classification_targets(np.tile(classes, 2))
    if len(classes) < 2:
        raise ValueError(f"A classifier needs at least 2 classes, but classes has one: {classes}.")
    return classes


def _label_rows(
    shard: Shard, classes: np.ndarray, class_weight: Any
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's position among `classes`, and its weight with its class's."""
    if class_weight == "balanced":
        raise ValueError('class_weight="balanced" needs all of y. Give partial_fit a dict.')
    own, labels = distinct_labels(shard.y)
    positions = {label: position for position, label in enumerate(classes.tolist())}
    if strays := [label for label in own.tolist() if label not in positions]:
        raise ValueError(f"y has labels that are not among the classes {classes}: {strays[:5]}.")
    labels = np.array([positions[label] for label in own.tolist()], np.int32)[labels]
    weights = shard.weights * class_factors(class_weight, classes, np.ones(len(classes)))[labels]
    return labels, weights
