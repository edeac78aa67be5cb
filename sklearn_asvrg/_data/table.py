"""Piecewise-linear inputs for a table's numeric columns.

They are the encoding of Gorishniy, Rubachev and Babenko, "On Embeddings for Numerical Features in
Tabular Deep Learning", NeurIPS 2022: a ramp between each two neighbouring quantiles of a column.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._kernels.matrix.rows import Rows
from .._kernels.network.features import Features
from .standardisation import Moments, Standardisation

# Knots lie on this grid, in standardised units, and within its inverse. Steeper ramps would lose
# their digits in float32.
GRID = 3.5e-4
# A column's own input is cut to this size, in training and in prediction.
BOUND = 5.0
# A numeric column's ramps together are this many times a flag's size, and its own input as many
# times smaller. With both as large as a flag, tables have 1% more error.
RAMP_GAIN = 2.25
# A tail is taken to go on for this many more powers of ten in rarity, beyond its 99th percentile.
TAIL_DECADES = 3


@dataclass(frozen=True)
class Table:
    """The inputs that some of X's columns give: each one's own, and its ramps.

    The own input is u = (x - centre) * factor, cut to BOUND in a network and to `reach` in a linear
    model. A ramp is clip(u, low, high) * slope - shift, of the u before that cut. Pickles hold
    these fields by name.
    """

    encoded: np.ndarray  # X's columns, in increasing order
    centres: np.ndarray
    factors: np.ndarray
    reach: np.ndarray  # two rows: the lowest inputs and the highest
    columns: np.ndarray  # each ramp's place in `encoded`, in increasing order
    ramps: np.ndarray  # four rows: the lows, the highs, the slopes and the shifts
    variances: np.ndarray  # of the own inputs, and then of the ramps

    @classmethod
    def of(
        cls,
        encoded: np.ndarray,
        inputs: Standardisation,
        n_ramps: np.ndarray,
        sample: np.ndarray,
        follows_tails: bool,
    ) -> "Table":
        """`inputs` and `n_ramps` are the encoded columns'. `sample` has those that get ramps."""
        numeric = np.flatnonzero(n_ramps)
        gains = np.where(n_ramps > 0, 1 / RAMP_GAIN, 1)
        factors = inputs.frequent_factors * gains
        with np.errstate(over="ignore"):
            u = ((sample - inputs.centres[numeric]) * factors[numeric]).T
        u = np.sort((np.round(u.clip(-1 / GRID, 1 / GRID) / GRID) * GRID).astype(np.float32))
        parts = list(map(_ramps, u, n_ramps[numeric]))
        *ramps, variances = np.hstack([np.empty((5, 0)), *parts])
        reach = usual_bounds(len(encoded))
        if follows_tails:
            for place, values in zip(numeric, u, strict=True):
                reach[:, place] = -_tail_end(-values[::-1]), _tail_end(values)
        return cls(
            encoded,
            inputs.centres,
            factors,
            reach,
            np.repeat(numeric, [part.shape[1] for part in parts]),
            np.array(ramps, np.float32),
            np.r_[inputs.frequent_density * gains**2, variances],
        )

    def without_ramps(self) -> "Table":
        variances = self.variances[: len(self.encoded)]
        return replace(self, columns=self.columns[:0], ramps=self.ramps[:, :0], variances=variances)


def usual_bounds(n_columns: int) -> np.ndarray:
    """Return a row of -BOUND and a row of BOUND."""
    return np.repeat(np.array([[-BOUND], [BOUND]], np.float32), n_columns, axis=1)


def _ramps(values: np.ndarray, n_ramps: int) -> np.ndarray:
    """Return the lows, highs, slopes, shifts and variances for one column's sorted values.

    Knots are spread half by rows and half by distinct values, so one common value cannot take all.
    """
    distinct, counts = np.unique(values, return_counts=True)
    ranks = np.arange(len(distinct))
    levels = (np.cumsum(counts) - counts / 2) / len(values) + ranks / len(ranks)
    chosen = np.interp(np.linspace(0, 2, n_ramps + 1), levels, ranks).round().astype(int)
    knots = distinct[np.unique(chosen)]
    lows, highs = knots[:-1], knots[1:]
    slopes = RAMP_GAIN / (np.sqrt(len(lows)) * (highs - lows))
    inputs, shares = distinct[:, None].clip(lows, highs) * slopes, counts / len(values)
    means = shares @ inputs
    return np.array([lows, highs, slopes, means, shares @ (inputs - means) ** 2])


def _tail_end(values: np.ndarray) -> float:
    """Return how far the upper tail of a column's sorted inputs may go, and at least BOUND.

    Of the values above the median, a power law's distances grow by the same ratio from each power
    of ten in rarity to the next. Normal ones end near BOUND, so a sentinel among them is still cut.
    """
    median = values[len(values) // 2]
    distances = values[values > median] - median
    if not len(distances):
        return BOUND
    one_in_five, one_in_fifty = distances[[int(q * (len(distances) - 1)) for q in (0.8, 0.98)]]
    end = median + one_in_fifty * float(one_in_fifty / one_in_five) ** TAIL_DECADES
    return min(max(end, BOUND), 1 / GRID)


class TableInputs(Standardisation):
    """A table's ramps and own inputs, beside X's `others` columns, which are only standardised.

    To a network they are the columns of a wider matrix: X, with its encoded columns replaced by
    their own inputs, and then the ramps. So the weights of `others` apply to X as it is given.
    """

    def __init__(self, table: Table, bounds: np.ndarray, others: Standardisation) -> None:
        n_ramps, n_own = len(table.columns), len(table.encoded)
        variances = np.roll(table.variances, n_ramps)  # The kernels take the ramps first.
        zeros, ones, rest = np.zeros_like(variances), np.ones_like(variances), others.moments
        moments = Moments(
            n_features=others.n_features + n_ramps,
            columns=np.r_[others.n_features + np.arange(n_ramps), table.encoded, rest.columns],
            n_frequent=n_ramps + n_own + others.n_frequent,
            origins=np.r_[zeros, rest.origins],
            spreads=np.r_[zeros, rest.spreads],
            density=np.r_[variances, rest.density],
            mean=np.r_[zeros, rest.mean],
            square=np.r_[variances, rest.square],
            typical=np.r_[ones, rest.typical],
        )
        scales = np.r_[ones, 1 / others.frequent_factors, 1 / others.rare_factors.astype(float)]
        super().__init__(moments, np.r_[zeros, others.centres], scales, limit=others.limit)
        self.n_ramps = n_ramps

        # What the kernels need, which every member and every fold asks for.
        self.own_centres = np.r_[table.centres, others.centres]
        self.own_factors = np.r_[table.factors, others.frequent_factors]
        self.own_bounds = bounds
        numeric, starts = np.unique(table.columns, return_index=True)
        self.ramps = numeric.astype(np.int32), np.r_[starts, n_ramps].astype(np.int32), table.ramps

    def features(self, X: Rows) -> Features:
        columns = self.moments.columns[self.n_ramps :]
        slots = np.full(self.n_features - self.n_ramps, -1, np.int32)
        slots[columns] = np.arange(len(columns))
        rare = self.rare_columns()
        features = Features(X, slots, self.own_centres, self.own_factors, rare, 1, self.limit)
        bounds = np.full((2, len(self.own_centres)), [[-self.limit], [self.limit]], np.float32)
        bounds[:, : self.own_bounds.shape[1]] = self.own_bounds
        features.set_bounds(bounds)
        features.add_ramps(*self.ramps)
        return features
