"""Every threshold that chooses a route for a linear fit.

A route changes how long a fit takes, and never the optimum that it proves. No choice depends on
the clock. `python benchmarks mechanisms` measures what each route buys.
"""

import math
from enum import Enum, auto
from typing import Any, NamedTuple, cast

import numpy as np

from ..._kernels.loss.hinge import SquaredHinge
from ..._objectives.dual import column_sizes, has_dual
from ..._objectives.linear import ARRAYS_OF_ROWS, LinearObjective
from ..._objectives.row_space import RowSpace, dense_rows
from ..._objectives.support_vectors import SupportVectors
from ..._runtime.memory import count_affordable
from ..._runtime.threads import thread_count
from ..._runtime.work import DENSE_VALUE
from ..commdir.directions import kept_directions
from .curvature.budget import Budget
from .curvature.costs import Costs
from .curvature.hessian import ColumnMoments, Hessian
from .dual.capping import MAX_CAPPED, Caps, choose_caps
from .problem import LinearProblem

# How X is held.

# A smaller dense X is fitted before a compressed copy would pay.
MIN_COMPRESSED_VALUES = 2**19
# The copy takes at most this fraction of X's bytes.
MAX_COMPRESSED_BYTES = 1 / 4
# With fewer weights, the further exchanges of a model that is sharded by column cost what it saves.
MIN_SHARDED_WEIGHTS = 2**15


def most_nonzeros_to_compress(X: np.ndarray, n_outputs: int) -> float:
    """Return up to how many nonzeros a dense X is quicker to fit as a CSR copy."""
    if X.size < MIN_COMPRESSED_VALUES:
        return 0
    # Measured, in dense values: a stored value costs 4 + outputs / 4, and a row 8 of those.
    quicker = len(X) * (X.shape[1] / (4 + n_outputs / 4) - 8)
    return min(quicker, MAX_COMPRESSED_BYTES * X.nbytes / (X.itemsize + 4))


def shards_by_column(n_weights: int, is_sparse: bool, n_shards: int, is_smooth: bool) -> bool:
    """Whether each worker exchanges only the columns that it holds.

    Under a penalty that is not smooth, the working set keeps the messages short instead.
    """
    return n_weights >= MIN_SHARDED_WEIGHTS and is_sparse and n_shards > 1 and is_smooth


def copies_folds(X: object, n_outputs: int) -> bool:
    """Whether a search copies each fold's rows: if they are dense, and smaller than their loss."""
    loss_bytes = 8 * ARRAYS_OF_ROWS * n_outputs
    return isinstance(X, np.ndarray) and X.itemsize * X.shape[1] <= loss_bytes


# Several problems on one X: labels, targets or folds.

# A pass over a sparse X takes this many vectors at once, and BLAS is at its best from this many on.
SPARSE_LANES, DENSE_LANES = 8, 32
# The dual stage keeps a row's sums in registers for up to this many.
DUAL_LANES = 3 * SPARSE_LANES
# Beyond this condition number of a usual row, the dual stage is a block's quicker method.
LEAST_SHARED_CONDITION = 0.04
# Beyond this one, the dual stage is quicker even if it takes the problems one by one.
MAX_DESCENT_CONDITION = 0.5
# A block's vectors leave the caches at so many columns. From there they take longer than the passes
# save, unless each column has this many stored values.
CACHED_COLUMNS, MIN_VALUES_PER_COLUMN = 2**17, 8
# A lane keeps up to so many float64 values for each row, and for each column.
LINES_OF_ROWS, LINES_OF_COLUMNS = 14, 8
# Each thread of a pass over a dense X needs about so many products to be worth its waits.
DENSE_PRODUCTS_PER_THREAD = 2**22


class Blocks(NamedTuple):
    width: int  # how many problems may share each pass, or 1 if none do
    in_dual: bool = False  # whether they take the dual stage's epochs, or L-CommDir's iterations

    def bounds(self, n_problems: int, n_groups: int) -> list[int]:
        """Return where groups of about equal size begin and end.

        An epoch's time goes in steps of SPARSE_LANES, so there a group has a multiple if it can.
        """
        unit = SPARSE_LANES if self.in_dual and n_problems >= SPARSE_LANES * n_groups else 1
        n_units = math.ceil(n_problems / unit)
        ends = (unit * (n_units * group // n_groups) for group in range(n_groups + 1))
        return [min(end, n_problems) for end in ends]


ONE_BY_ONE = Blocks(1)


@np.errstate(all="ignore")
def blocks_of(problem: LinearProblem, n_problems: int) -> Blocks:
    """Return how to solve so many problems like this one."""
    if n_problems < SPARSE_LANES or not _may_have_first_stage(problem):
        return ONE_BY_ONE
    if problem.penalty.has_free_columns:
        return ONE_BY_ONE
    costs = problem.hessian().costs
    width, in_dual = _quickest_blocks(problem, costs)
    if (affordable := count_affordable(width, lane_bytes(costs.n_rows, costs.n_columns))) < width:
        width = affordable - affordable % SPARSE_LANES
    return Blocks(width, in_dual) if width else ONE_BY_ONE


def lane_bytes(n_rows: float, n_columns: int) -> float:
    return 8 * (LINES_OF_ROWS * n_rows + LINES_OF_COLUMNS * n_columns)


def _quickest_blocks(problem: LinearProblem, costs: Costs) -> Blocks:
    if caps := dual_caps(problem):
        if costs.n_columns > max(CACHED_COLUMNS, costs.n_stored / MIN_VALUES_PER_COLUMN):
            return ONE_BY_ONE
        # Unless X is wide, L-CommDir's lanes have its covariance, and stay ahead for longer.
        least_condition = LEAST_SHARED_CONDITION if costs.wide else MAX_DESCENT_CONDITION
        if caps.condition > least_condition and lane_caps(problem, DUAL_LANES):
            return Blocks(DUAL_LANES, in_dual=True)
        if caps.condition > MAX_DESCENT_CONDITION:
            return ONE_BY_ONE
    if not costs.dense:
        return Blocks(SPARSE_LANES)
    # A lane's lines of rows take as much memory as eight columns of X.
    return Blocks(int(np.clip(costs.n_columns // 8, SPARSE_LANES, DENSE_LANES)))


@np.errstate(all="ignore")
def lane_caps(problem: LinearProblem, n_lanes: int) -> Caps | None:
    """Return the dual stage's caps for a block. A block's proof has no step on raw columns."""
    caps = dual_caps(problem, n_lanes)
    return caps if caps and not caps.raw[:-1].any() else None


def fits_at_once(X: Any, n_outputs: int, count: int, n_jobs: int | None) -> tuple[int, int]:
    """Return how many of `count` fits on X are to run side by side, and the threads of each.

    Fits never wait for each other, as the threads of one fit do. But they share the interpreter,
    which is most of a small fit's time, and each needs its own memory.
    """
    is_dense = isinstance(X, np.ndarray)
    work = X.size * n_outputs / DENSE_VALUE if is_dense else X.size
    n_threads = thread_count(n_jobs, work)
    each_wants = 1 + X.size // DENSE_PRODUCTS_PER_THREAD if is_dense else 1
    if (at_once := min(count, n_threads // each_wants)) <= 1:
        return 1, n_threads
    each_takes = 3 * 8 * ARRAYS_OF_ROWS * n_outputs * sum(X.shape)  # bytes, generously
    at_once = max(1, count_affordable(at_once, each_takes))
    return at_once, n_threads // at_once


# The first stages. Both need one ridge, and all the rows in this process.

# The rows' span needs at least this many columns for each row, and one more for every so many rows,
# as its factor's cost goes with the cube of the rows.
MIN_COLUMNS_PER_ROW, ROWS_PER_FURTHER_COLUMN = 3, 150
MAX_SPAN_ROWS = 1024
# With fewer values, a second problem's overhead is about what it saves.
MIN_SPAN_VALUES = 2**15
# The whole Hessian of fewer columns is soon affordable, and then L-CommDir beats the dual stage.
MIN_DUAL_COLUMNS = 1025
# Beyond this condition number, too many columns are raw for any but L-CommDir's preconditioner.
MAX_DUAL_CONDITION = 1e6


def _may_have_first_stage(problem: LinearProblem) -> bool:
    return problem.directions == "auto" and problem.penalty.is_plain


def row_space(problem: LinearProblem, warm: bool) -> RowSpace | None:
    """Return the span of a dense X's few rows, if the fit is to start there."""
    X = dense_rows(problem.objective)
    if X is None or not _may_have_first_stage(problem):
        return None
    n_rows, n_columns = X.shape
    least_columns = n_rows * (MIN_COLUMNS_PER_ROW + n_rows // ROWS_PER_FURTHER_COLUMN)
    if not 1 < n_rows <= MAX_SPAN_ROWS or n_columns < least_columns or X.size < MIN_SPAN_VALUES:
        return None
    # X X' costs up to thirty passes, which a warm fit may not need.
    span = RowSpace.of(problem.objective, build=not warm)
    # Rounding above the ridge, as with raw columns, would pass for signal and part equal rows.
    return span if span and span.rounding < problem.penalty.l2 else None


def dual_caps(problem: LinearProblem, n_lanes: int = 1) -> Caps | None:
    """Return the dual stage's caps, if the fit is to start there."""
    objective, penalty = problem.objective, problem.penalty
    is_wide = problem.columns.size >= MIN_DUAL_COLUMNS
    if not (_may_have_first_stage(problem) and is_wide and has_dual(objective)):
        return None
    sizes = column_sizes(objective, problem.columns.counts[:-1], MAX_CAPPED)
    sizes = sizes._replace(n_outputs=n_lanes * sizes.n_outputs)
    caps = choose_caps(sizes, penalty, objective.n_threads)
    return caps if caps and caps.condition <= MAX_DUAL_CONDITION else None


# The support vectors' own problem, which ends a slow fit of the squared hinge on a dense X.

# Its rounds together cost about so many factors of the first one's rows. Their passes and the
# restart cost so many iterations, and a fit that has had fewer shows little of its rate.
SUPPORT_FACTORS, SUPPORT_ITERATIONS = 4, 8


def support_vectors(problem: LinearProblem) -> SupportVectors | None:
    X, objective = dense_rows(problem.objective), cast(LinearObjective, problem.objective)
    if X is None or not _may_have_first_stage(problem):
        return None
    is_hinge = isinstance(objective.rows.loss, SquaredHinge)
    return SupportVectors(objective, X, problem.penalty) if is_hinge else None


def support_pays(support: SupportVectors, budget: Budget, costs: Costs) -> bool:
    """Whether it costs less than the iterations that are left, and than twice those so far."""
    if budget.spent < SUPPORT_ITERATIONS:
        return False
    size = support.first_size()
    factor = size**2 * costs.n_columns / 2 / DENSE_VALUE + costs.factor(size)
    cost = SUPPORT_FACTORS * factor / costs.iteration + SUPPORT_ITERATIONS
    return cost <= min(2 * budget.spent, budget.left()) and support.can_hold(size)


# L-CommDir's directions and preconditioner.

# Pivots need rows that store at least this fraction of the columns.
MIN_PIVOT_DENSITY = 1 / 8
# A constant Hessian that is whole and exact ends the fit in a step, and serves the proof too. So
# it may cost this many iterations more than one that goes stale.
EXACT_HESSIAN_ITERATIONS = 8
# In float32, a value whose square is this many times the usual variance would swamp the others.
OUTLYING = 1e4
# Beyond this, products of two numbers leave float32's range.
FLOAT32_LIMIT = 1e19
FLOAT32_EPS = float(np.finfo(np.float32).eps)
# A stream's earlier rows resemble a chunk's once they weigh this fraction of those.
LEAST_EARLIER = 0.5


def prior_resembles_loss(earlier_weight: float, chunk_weight: float) -> bool:
    return earlier_weight >= LEAST_EARLIER * chunk_weight


def defers_preconditioner(hessian: Hessian) -> bool:
    """Whether the directions are the paper's until the fit proves slow.

    On wide, sparse data no affordable part of the Hessian is near the whole, and an easy fit is
    over before one would have paid. A penalty that resembles the loss is a preconditioner itself,
    but a constant Hessian is better still: its step is exact.
    """
    penalty = hessian.penalty
    is_easy = hessian.costs.wide and penalty.is_plain
    return is_easy or (penalty.resembles_loss and not hessian.is_constant)


def directions_to_keep(problem: LinearProblem, hessian: Hessian) -> tuple[int, int]:
    """Return how many gradients and how many steps span L-CommDir's search."""
    kind, memory, costs = problem.directions, problem.memory, hessian.costs
    if kind == "auto" and defers_preconditioner(hessian):
        kind = "bfgs"
    if kind == "auto" and costs.dense and 4 * (costs.n_outputs - 1) > costs.per_row:
        memory = memory or 1  # Four directions' margins would take longer to read than X.
    return kept_directions(kind, memory)


class Factor(Enum):
    WHOLE = auto()  # all columns, with the terms that couple the classes
    CLASS_BLOCKS = auto()  # all columns, for each class
    HEAVY_ROWS = auto()
    PIVOTS = auto()
    LARGEST_COLUMNS = auto()  # a block of those, and a diagonal for the rest


class Choice(NamedTuple):
    kind: Factor
    size: float  # a block's sample of rows, or a low-rank factor's rank
    cost: float  # or, for the largest columns, what they may cost
    complete: bool = False  # whether it has the terms that couple all the columns


def choose_preconditioner(
    hessian: Hessian, budget: Budget, last: Factor | None, last_cost: float, moments: ColumnMoments
) -> Choice:
    """Return the first that the budget affords. `last_cost` is the `last` one's, in iterations."""
    costs = hessian.costs
    allowance = budget.available() * costs.iteration
    if hessian.is_constant:
        cost = costs.coupled(costs.n_columns, costs.per_row, costs.n_rows)
        if cost <= allowance + EXACT_HESSIAN_ITERATIONS * costs.iteration:
            return Choice(Factor.WHOLE, costs.n_rows, cost, complete=True)
    n_sampled = costs.sample_size(costs.n_columns, costs.per_row, budget.spent)
    shape = costs.n_columns, costs.per_row, n_sampled
    cost = costs.coupled(*shape)
    if costs.n_outputs > 1 and (cost <= allowance or hessian.penalty.couples_outputs):
        return Choice(Factor.WHOLE, n_sampled, cost, complete=True)
    spanning_cost = costs.pivots(costs.n_rows)  # As many pivots as rows span all the columns.
    if (cost := costs.per_class(*shape)) <= min(allowance, spanning_cost):
        is_whole = costs.n_outputs == 1 and n_sampled == costs.n_rows
        kind = Factor.WHOLE if is_whole else Factor.CLASS_BLOCKS
        return Choice(kind, n_sampled, cost, complete=True)
    if spanning_cost <= allowance:
        rank = min(costs.n_rows, costs.n_columns)
        return Choice(Factor.PIVOTS, rank, spanning_cost, complete=True)

    allowance = max(allowance, (last_cost - 1) * costs.iteration)  # A rough factor never shrinks.
    ranks, class_size = costs.block_sizes(), costs.n_rows / costs.n_outputs
    rank = int(np.count_nonzero(costs.heavy_rows(ranks) <= allowance))
    if 2 * rank >= class_size and costs.columns.n_workers == 1 and fits_float32(hessian, moments):
        rank = max(int(min(rank, class_size)), 1)
        return Choice(Factor.HEAVY_ROWS, rank, costs.heavy_rows(rank))
    rank = int(np.count_nonzero(costs.pivots(ranks) <= allowance))
    if rank > costs.n_outputs and costs.per_row >= MIN_PIVOT_DENSITY * costs.n_columns:
        # Pivots help correlated columns alone, and those make a fit slow.
        if budget.slow or budget.stalls or last is Factor.PIVOTS:
            return Choice(Factor.PIVOTS, rank, costs.pivots(rank))
        if costs.n_outputs == 1:
            allowance = costs.iteration
    return Choice(Factor.LARGEST_COLUMNS, 0, allowance)


def fits_float32(hessian: Hessian, moments: ColumnMoments, n_lanes: int = 1) -> bool:
    """Whether X is dense and meets several vectors, and its largest value is near the usual spread.

    The moments alone would miss an outlier whose row has no curvature left.
    """
    penalty = hessian.penalty
    if not (hessian.costs.dense and n_lanes * hessian.n_outputs > 1 and penalty.is_plain):
        return False
    if not 1 / FLOAT32_LIMIT < penalty.l2 < FLOAT32_LIMIT:
        return False
    variances = moments.variances[:-1].sum(axis=1)
    usual = np.median(variances) if len(variances) else 0
    largest = hessian.largest_value**2 * moments.totals.sum()
    return bool(largest < min(OUTLYING * usual, FLOAT32_LIMIT))


def needs_digits(budget: Budget) -> bool:
    """Whether the products must be in float64, although X fits float32."""
    return budget.stalls > 0 or budget.gap.tol < FLOAT32_EPS
