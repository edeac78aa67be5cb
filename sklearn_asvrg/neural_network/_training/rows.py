"""A network's rows, on whichever workers hold them."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._data.holdout import Holdout, Split, split
from ..._data.sampling import SAMPLE_ROWS, draw
from ..._data.table_columns import Sample
from ..._engines.interface import Result
from ..._estimator.shards import Shard, Shards, new_seed
from ..._model.outputs import Constant, Output
from ..._objectives.network.loss import NetworkObjective
from ..._objectives.network.validation import ValidationObjective, blend_loss
from ..._objectives.protocols import Candidate, NetworkLoss, ValidationLoss


@dataclass(frozen=True)
class TargetShard(Shard):
    """Its `y` is 2D targets, and its `weights` take in the classes' factors."""

    splits: list[Split]  # one for each member that holds rows out


class TargetRows:
    """The objectives that these rows give have weights of sum 1."""

    def __init__(self, shards: Shards, output: Output, name: str = "weights") -> None:
        self.shards, self.output, self.rows = shards, output, shards.rows.map(_encode, output)
        n_rows, self.weight = map(sum, zip(*self.rows.gather(_count), strict=True))
        self.n_rows = self.n_training = int(n_rows)  # that have weight
        self.member_threads = 0  # each one's, if members divide this process's threads
        if not self.n_rows:
            raise ValueError(f"The {name} are all zero: at least one weight must be non-zero.")

    @property
    def n_jobs(self) -> int | None:
        """The threads for a solver's own work."""
        return self.member_threads or self.shards.n_jobs

    @cached_property
    def effective_rows(self) -> float:
        """Kish's count: so many rows of equal weight would give a mean of the same variance."""
        return 1 / sum(self.rows.gather(_squared_weights, self.weight))

    @cached_property
    def constant(self) -> Constant:
        mean = reduce(np.add, self.rows.gather(_mean, self.output, self.weight))
        outputs = self.output.link(mean, least=0.5 / self.n_rows)
        loss = max(sum(self.rows.gather(_loss, self.output, self.weight, outputs)), 0)
        return Constant(outputs, loss, self.output.variance(mean, loss))

    def hold_out(self, holdout: Holdout, seed: int) -> bool:
        """Give each member other rows to hold out. Return whether there were any to spare."""
        rows = self.rows.map(_hold_out, self.output, holdout, seed)
        if n_held := sum(rows.gather(_count_held)):
            self.rows, self.n_training = rows, self.n_rows - n_held
        return n_held > 0

    def loss_of(self, parts: list[Candidate], factors: np.ndarray, centre: np.ndarray) -> float:
        """Return the mean loss of the parts' blend on all the rows, held out or not."""
        model = self.shards.sparse, self.output, centre, parts, factors
        return sum(self.rows.gather(_blend_loss, self.weight, *model))

    def whole(self) -> NetworkLoss:
        return self.rows.map(_build_whole, self.weight).summed(NetworkLoss)

    def training(self, interface: type[Result], kind: type, member: int, seed: int) -> Result:
        """Return an objective of this class on a member's rows. The seed differs between shards."""
        arguments = kind, self.weight, member, self.member_threads, seed
        return self.rows.map(_build_training, *arguments).summed(interface)

    def validation(self, training: "TargetRows") -> ValidationLoss:
        """Return the objective of the rows that these hold out, or of all if they hold out none.

        It gets one member's threads, as idle ones would spin on the other members' cores.
        """
        model = training.shards.sparse, self.output, training.constant.outputs
        arguments = self.weight, *model, training.member_threads
        return self.rows.map(_build_validation, *arguments).summed(ValidationLoss)

    def sample(self, rng: np.random.Generator, columns: np.ndarray) -> Sample:
        """Return these columns of about SAMPLE_ROWS rows, drawn by their weights."""
        arguments = columns, self.weight, min(SAMPLE_ROWS, self.n_rows), new_seed(rng)
        values, targets = map(np.vstack, zip(*self.rows.gather(_sample, *arguments), strict=True))
        if self.output.activation == "softmax":
            targets = targets == np.unique(targets)
        return Sample(values, targets)


class TargetMoments(NamedTuple):
    weight: float
    mean: np.ndarray
    variance: np.ndarray

    def pooled(self, weight: float, mean: np.ndarray, variance: np.ndarray) -> "TargetMoments":
        """Return the moments of these rows together with others."""
        fraction, shift = weight / (self.weight + weight), mean - self.mean
        variance = self.variance + fraction * (variance - self.variance + (1 - fraction) * shift**2)
        return TargetMoments(self.weight + weight, self.mean + fraction * shift, variance)


def target_moments(shards: Shards) -> TargetMoments:
    if not (moments := list(filter(None, shards.rows.gather(_target_moments)))):
        raise ValueError("The weights are all zero: at least one weight must be non-zero.")
    return reduce(lambda first, second: first.pooled(*second), moments)


def has_weight(shards: Shards) -> bool:
    """Tell whether any row's weight is above 0."""
    return any(n_rows for n_rows, _ in shards.rows.gather(_count))


# The rest runs on each worker.


def _target_moments(shard: Shard) -> TargetMoments | None:
    if not (total := shard.weights.sum()):
        return None
    y, fractions = np.c_[shard.y][shard.weights > 0], shard.weights[shard.weights > 0] / total
    mean = (fractions @ y).clip(y.min(axis=0), y.max(axis=0))  # exact for a constant y
    return TargetMoments(total, mean, fractions @ (y - mean) ** 2)


def _encode(shard: Shard, output: Output) -> TargetShard:
    targets, weights = output.encode(shard.y, shard.weights)
    # A lighter row changes no sum, and float32 could not divide by its weight.
    weights = np.where(weights >= np.finfo(float).eps * weights.max(initial=0), weights, 0)
    return TargetShard(shard.blocks, targets, weights, shard.number, shard.n_jobs, [])


def _count(shard: Shard) -> tuple[int, float]:
    return int(np.count_nonzero(shard.weights)), float(shard.weights.sum())


def _squared_weights(shard: Shard, total: float) -> float:
    return float(np.sum((shard.weights / total) ** 2))


def _mean(shard: Shard, output: Output, total: float) -> np.ndarray:
    return output.mean(shard.y, shard.weights / total)


def _loss(shard: Shard, output: Output, total: float, outputs: np.ndarray) -> float:
    return output.constant_loss(outputs, shard.y, shard.weights / total)


def _blend_loss(shard: Shard, total: float, sparse: bool, *model: Any) -> float:
    X = _like_training(shard.X, sparse)
    return blend_loss(X, shard.y, shard.weights / total, shard.n_jobs, *model)


def _like_training(X: Any, sparse: bool) -> Any:
    """Only sparse rows can have rare columns."""
    return sp.csr_array(X) if sparse and not sp.issparse(X) else X


def _hold_out(shard: TargetShard, output: Output, holdout: Holdout, seed: int) -> TargetShard:
    strata, rng = output.strata(shard.y), np.random.default_rng(seed + shard.number)
    return replace(shard, splits=split(shard.X, shard.y, strata, shard.weights, holdout, rng))


def _count_held(shard: TargetShard) -> int:
    return int(np.count_nonzero(shard.splits[0].held))


def _build_whole(shard: Shard, total: float) -> NetworkObjective:
    return NetworkObjective(shard.X, shard.y, shard.weights / total, shard.n_jobs)


def _build_training(
    shard: TargetShard, kind: type, total: float, member: int, n_jobs: int, seed: int
) -> Any:
    weights = shard.splits[member].training if member < len(shard.splits) else shard.weights
    return kind(shard.X, shard.y, weights / total, n_jobs or shard.n_jobs, seed + shard.number)


def _build_validation(
    shard: TargetShard,
    total: float,
    sparse: bool,
    output: Output,
    constant: np.ndarray,
    n_jobs: int,
) -> ValidationObjective:
    X = _like_training(shard.X, sparse)
    weights = [each.held / total for each in shard.splits] or [shard.weights / total]
    return ValidationObjective(X, shard.y, weights, n_jobs or shard.n_jobs, output, constant)


def _sample(shard: Shard, columns: np.ndarray, total: float, size: int, seed: int) -> Sample:
    rows, rng = np.flatnonzero(shard.weights), np.random.default_rng(seed + shard.number)
    size = int(np.ceil(shard.weights.sum() / total * size))
    rows = rows[draw(shard.weights[rows], size, rng)]
    values = shard.X[rows][:, columns]
    return Sample(values.toarray() if sp.issparse(values) else values, shard.y[rows])
