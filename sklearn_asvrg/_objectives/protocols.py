"""What the solvers ask of an objective. Every answer is one shard's term of a sum.

An objective is the weighted loss alone: the penalty is the solver's.
"""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .._data.standardisation import Standardisation
from .._model.layout import Layout
from .._runtime.columns import ByColumn, ColumnList, Triangles


class Gradient(NamedTuple):
    loss: float
    gradient: ByColumn


class Gradients(NamedTuple):
    """At several points."""

    losses: np.ndarray
    gradients: ByColumn  # side by side


class Curvature(NamedTuple):
    hessian: np.ndarray  # P'HP, as a lower triangle
    slopes: np.ndarray  # P'g


class DualPoint(NamedTuple):
    """Of margins t, whose weighted residuals are u = s l'(t)."""

    divergence: float  # a bound on sum(s (l(z) - l(t)) - u (z - t)), at the workers' margins z
    along_margins: float  # u'z
    products: ByColumn  # X'u


class Tangent(NamedTuple):
    """A `DualPoint` whose products are yet to come."""

    divergence: float
    along_margins: float


class Candidate(NamedTuple):
    """The parameters of an ensemble's members, and what reads the rows for them."""

    inputs: Standardisation
    layout: Layout
    members: list[np.ndarray]


class Weights(NamedTuple):
    total: float
    squares: float


class Measure(NamedTuple):
    loss: float
    tally: np.ndarray  # for `Output.score`


class StepRule(NamedTuple):
    """How a minibatch becomes an update. It is fixed for an epoch."""

    penalties: np.ndarray  # for each row of weights
    bases: list[np.ndarray]  # a layer's preconditioner is I - BB'
    max_reduction: float  # a step whose predicted reduction is larger is clipped
    update: str  # "wild", "atom" or "ordered"
    snapshot: np.ndarray | None  # None for no variance reduction
    full_gradient: np.ndarray | None  # of the loss, from the latest `loss_and_gradient`


class SubspaceLoss(Protocol):
    """What L-CommDir needs: the loss at a point, and within a few directions P from it.

    Each direction lives in a slot, and a step has a length for each of `slots`.
    """

    def move_to(self, point: ByColumn) -> float:
        """Return the loss at a new point."""

    def gradient(self) -> Gradient: ...

    def reserve_directions(self, n_slots: int) -> None: ...

    def add_direction(self, slot: int, direction: ByColumn) -> None: ...

    def curvature(self, slots: np.ndarray) -> Curvature: ...

    def change(self, slots: np.ndarray, step: np.ndarray) -> float:
        """Return the loss's change over a step."""

    def advance(self, slots: np.ndarray, step: np.ndarray, into: int) -> None:
        """Take the step that was tried last, and keep it in slot `into` unless that is negative."""


class LinearLoss(SubspaceLoss, Protocol):
    """A linear model's. Vectors are flat (n_columns + 1, n_outputs), and end with the intercepts.

    In moments and products each row weighs as its second derivative. Where that is below `least`,
    the rows are sampled. Stored values are measured from `origin`.

    An engine goes by the annotations `ByColumn` and `ColumnList` to give each worker its columns.
    """

    def move_to_intercepts(self, intercepts: np.ndarray) -> None:
        """Move to a point whose other weights are 0, with no pass over X."""

    def loss_at_intercepts(self, intercepts: np.ndarray) -> float:
        """Move there, and return the loss."""

    def allow_float32(self, allowed: bool) -> None:
        """Until the next move, its precision will do for gradients, directions' margins, and the
        columns' moments and products."""

    def largest_value(self) -> float:
        """Return the largest size of a stored value."""

    def keep_columns(self, columns: np.ndarray | None) -> None:
        """From now on vectors stand for these columns, or for all. No row may use another."""

    def restrict(self, columns: np.ndarray | None) -> None:
        """Until a call with None, vectors stand for these columns. Other weights are 0."""

    def column_moments(self, columns: ColumnList, origin: np.ndarray) -> ByColumn:
        """Return all columns' sums, and their squares. Only `columns` have an origin."""

    def column_products(
        self, least: np.ndarray, columns: ColumnList, origin: np.ndarray
    ) -> Triangles:
        """Return for each output the products among `columns` and the ones."""

    def pair_products(
        self, least: np.ndarray, columns: ColumnList, origin: np.ndarray
    ) -> Triangles:
        """The same for each pair of classes, with rows weighed by the pair's two probabilities."""

    def cross_products(self, pivots: ColumnList, means: np.ndarray) -> ByColumn:
        """Return each output's products of all columns and the ones with the centred `pivots`."""

    def heavy_rows(self, count: int, means: np.ndarray) -> np.ndarray:
        """Return each output's rows of most curvature, centred and times its root.

        X is on one worker, and stores every value. The rows come from its largest block.
        """

    def dual_point(self, columns: ColumnList, step: np.ndarray, refine: bool) -> DualPoint:
        """Take as u the residuals that their tangent gives after a step of `columns` and b.

        If `refine`, the step adds to the last call's.
        """

    def gradients_at(self, points: ByColumn) -> Gradients:
        """Take points that are side by side, and keep their margins. The next call must move."""

    def keep_margins(self, points: ByColumn) -> None:
        """Keep those of several points, which are side by side."""

    def move_to_kept(self, index: int) -> None:
        """Move to one of those points, with no pass over X."""

    def keep_tangent(self, index: int, columns: ColumnList, step: np.ndarray) -> Tangent:
        """Take u as `dual_point` does, and keep it in place of that point's margins."""

    def kept_products(self) -> ByColumn:
        """Return X'u for every kept u, side by side. The next call may write over it."""

    def receding_curvature(self, before: ByColumn, after: ByColumn, factor: float) -> float:
        """Move to `after`. Return the sum, at `before`, of the rows' curvatures that have fallen
        by over `factor` on the way."""


class NetworkLoss(Protocol):
    """A network's. The columns' sums come first, and all else needs `bind`."""

    def stored_sums(self) -> np.ndarray: ...

    def frequent_sums(self, frequent: np.ndarray, origins: np.ndarray) -> np.ndarray: ...

    def bind(self, standardisation: Standardisation, layout: Layout) -> None: ...

    def loss(self, parameters: np.ndarray) -> float: ...


class SampledLoss(NetworkLoss, SubspaceLoss, Protocol):
    """What a network's new directions need: the curvature of a sample of the rows."""

    def total_error(self) -> float: ...

    def take_sample(self, least: float, by_error: bool) -> None: ...

    def input_moments(self, layer: int, block: slice) -> np.ndarray: ...

    def delta_moments(self, layer: int, block: slice) -> np.ndarray: ...

    def gauss_newton_times(self, vector: np.ndarray) -> np.ndarray: ...


class MinibatchLoss(NetworkLoss, Protocol):
    """What ASVRG's outer loop needs: snapshots, and samples to size the steps by."""

    def threads_at_work(self) -> int: ...

    def loss_and_gradient(self, parameters: np.ndarray) -> Gradient: ...

    def sample_loss(self, parameters: np.ndarray) -> float: ...

    def take_sample(self, parameters: np.ndarray, first_layer: int) -> np.ndarray: ...

    def moments_times(self, layer: int, basis: np.ndarray) -> np.ndarray: ...

    def curvature(self, parameters: np.ndarray, bases: list[np.ndarray], n_rows: int) -> float: ...


class ValidationLoss(Protocol):
    """A network's on rows that it does not train on.

    The raw outputs of several parts are a constant model's, plus each part's distance from those
    times its factor.
    """

    def weight_sums(self) -> Weights: ...

    def measure(self, parts: Sequence[Candidate], factors: np.ndarray) -> Measure: ...

    def losses(self, parts: Sequence[Candidate], grid: np.ndarray) -> np.ndarray:
        """Return the loss for each row of factors."""
