"""Standardised inputs without a standardised copy of X: the statistics, and the way back."""

from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from .._kernels.matrix.rows import Rows
from .._kernels.network.features import Features
from .._runtime.work import row_blocks

# A sparse X's columns of this density are frequent. A dense block of them has at most 16 cells for
# each stored value, and a cell costs about a tenth of what a stored value does.
FREQUENT_DENSITY = 1 / 16
# A network trains on inputs that are cut to this size. Further out, one row's loss is a wall that
# every step runs into, and no other row is fitted: 6% more error on heavy tails.
MAX_INPUT = 30.0
# Beside rare columns, a column's inputs grow as its density to this negative power. Below the
# density RARE they level off, or the rarest would only serve to memorise their rows.
RARITY_POWER, RARE = 0.35, 2e-4
# A linear model's scales keep the penalty's curvature below this, so that it limits no step.
# Otherwise it takes 16% more epochs.
MAX_PENALTY_CURVATURE = 3e-3
# A float64 column may have been computed in float32. Differences under float32's last bits are
# taken for its rounding only below this size, as timestamps and serial numbers differ by 1 or more.
MAX_FLOAT32_ROUNDING = 0.1
# Rounding may have changed a value by this many times its type's precision: its last three bits.
ROUNDING_UNITS = 8
# Deviations whose variance is under this fraction of their mean square are all one value.
ALIKE = 1e-9
FLOAT32_RANGE = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Quantiles:
    """What a few rows say of each column: its median, and the distance from that which
    holds all but its farthest few values."""

    origins: np.ndarray
    spreads: np.ndarray

    N_ROWS = 127  # odd, so that a median is one of the values
    N_BEYOND_SPREAD = 2

    @classmethod
    def of(cls, sample: Any) -> "Quantiles":
        n_rows, n_columns = sample.shape
        columns: Any = slice(None)
        if sp.issparse(sample):
            held, counts = np.unique(sample.indices, return_counts=True)
            columns = held[counts > cls.N_BEYOND_SPREAD]
            sample = sample[:, columns].toarray()
        values = np.sort(np.ascontiguousarray(sample.T), axis=1)
        medians = values[:, n_rows // 2].astype(np.float64)
        origins, spreads = np.zeros(n_columns), np.zeros(n_columns)
        origins[columns] = medians
        ends = values[:, [cls.N_BEYOND_SPREAD, -1 - cls.N_BEYOND_SPREAD]]
        spreads[columns] = np.abs(ends - medians[:, None]).max(axis=1)
        return cls(origins, spreads)


@dataclass(frozen=True)
class Moments:
    """Weighted statistics of the columns that matter: the frequent first, then the rare."""

    n_features: int
    columns: np.ndarray
    n_frequent: int
    origins: np.ndarray
    spreads: np.ndarray
    density: np.ndarray  # of the rows that differ from the origin
    mean: np.ndarray  # of the deviations from the origin
    square: np.ndarray  # their mean square
    typical: np.ndarray  # the geometric mean size of those that are not 0

    @classmethod
    def of(cls, quantiles: Quantiles, means: np.ndarray, sparse: bool) -> "Moments":
        """`means` is from `column_means`: over all the rows, for weights of sum 1."""
        in_frequent = is_frequent(quantiles.origins, means[:, 0], sparse)
        [frequent], [rare] = in_frequent.nonzero(), (~in_frequent & (means[:, 0] > 0)).nonzero()
        columns = np.concatenate([frequent, rare])
        density, mean, square, logarithm = means[columns].T
        typical = np.exp2(logarithm / np.where(density > 0, density, 1))
        origins, spreads = quantiles.origins[columns], quantiles.spreads[columns]
        return cls(
            len(means), columns, len(frequent), origins, spreads, density, mean, square, typical
        )

    @classmethod
    def of_none(cls, n_features: int) -> "Moments":
        """Return moments that leave out every column."""
        return cls(n_features, np.empty(0, int), 0, *np.empty((6, 0)))

    def without(self, columns: np.ndarray) -> "Moments":
        """Leave out these of X's columns."""
        kept = ~np.isin(self.columns, columns)
        arrays = self.origins, self.spreads, self.density, self.mean, self.square, self.typical
        n_frequent = int(kept[: self.n_frequent].sum())
        return Moments(self.n_features, self.columns[kept], n_frequent, *(a[kept] for a in arrays))

    def without_rounding(self, dtype: np.dtype) -> "Moments":
        """Count a column as constant if its values differ only in their last three bits."""
        sizes = ROUNDING_UNITS * abs(self.origins)
        own, single = sizes * np.finfo(dtype).eps, sizes * np.finfo(np.float32).eps
        last_bits = np.maximum(own, np.minimum(single, MAX_FLOAT32_ROUNDING))
        with np.errstate(over="ignore"):
            rounding = self.square < self.density * last_bits**2
        if not rounding.any():
            return self
        density, mean, square = (
            np.where(rounding, 0, m) for m in (self.density, self.mean, self.square)
        )
        return replace(self, density=density, mean=mean, square=square)

    def as_given(self, constant: float = 1.0) -> "Standardisation":
        return Standardisation(
            self, np.zeros(self.n_frequent), np.ones(len(self.columns)), constant
        )

    def for_network(self, penalty: float, n_rows: float) -> "Standardisation":
        """Centre the frequent columns, and give each column's deviations a size near 1.

        So a rare flag stays a flag. `penalty` is any on the weights of the columns as given.
        """
        frequent = slice(self.n_frequent)
        with np.errstate(all="ignore"):  # Constant columns, and squares beyond float64's range.
            variance = self.square.copy()
            variance[frequent] -= self.mean[frequent] ** 2
            plain = np.sqrt(variance / self.density)
            plain = np.where(plain > 0, plain, self.typical)
            scales = np.minimum(plain, np.fmax(self.typical, self.spreads))  # despite outliers
        centres = (self.origins + self.mean * (scales / plain))[frequent]
        constant = (self.density == 0) & (self.origins != 0)
        scales[constant] = np.abs(self.origins[constant])
        self._widen_unsure(scales, n_rows)
        if len(scales) > self.n_frequent:
            scales /= idf_factors(self.density)
        return Standardisation(self, centres, np.hypot(scales, np.sqrt(penalty)), limit=MAX_INPUT)

    def _widen_unsure(self, scales: np.ndarray, n_rows: float) -> None:
        """Raise the small scales that few values set toward those of the other rare columns.

        A column's only value may be tiny by chance, and its next would then be a huge input.
        """
        if (rare := np.flatnonzero((self.density > 0) & (self.density < FREQUENT_DENSITY))).size:
            usual, counts = _median(scales[rare]), np.maximum(self.density[rare] * n_rows, 1)
            scales[rare] *= np.maximum(usual / scales[rare], 1) ** (2 / (counts + 1))

    def for_linear_model(self, penalty: float, intercept: bool) -> "Standardisation":
        """Like `for_network`, but any scales give the same model, so only speed decides them."""
        frequent, means = slice(self.n_frequent), self.origins + self.mean
        squares = self.square.copy()
        squares[frequent] -= self.mean[frequent] ** 2
        if not intercept:
            squares[frequent] += means[frequent] ** 2
        densities = np.where((self.origins == 0) & (self.density > 0), self.density, 1)
        scales = np.sqrt(squares.clip(0) / densities + penalty / MAX_PENALTY_CURVATURE)
        centres = means[frequent] if intercept else np.zeros(self.n_frequent)
        return Standardisation(self, centres, np.where(scales > 0, scales, 1), float(intercept))


@dataclass(frozen=True)
class ColumnStatistics:
    """The `Quantiles` and the `column_means` of every column, before any is called rare."""

    origins: np.ndarray
    spreads: np.ndarray
    means: np.ndarray
    dtype: np.dtype  # X's

    @property
    def density(self) -> np.ndarray:
        return self.means[:, 0]

    @np.errstate(all="ignore")
    def is_numeric(self) -> np.ndarray:
        """Mark the columns of more than two values: their deviations from the origin vary."""
        density, mean, square, _ = self.means.T
        all_alike = np.abs(mean**2 / (density * square) - 1) < ALIKE
        return (density > 0) & ~all_alike

    def take(self, columns: np.ndarray) -> "ColumnStatistics":
        """Return the statistics of a matrix of these columns alone."""
        origins, spreads = self.origins[columns], self.spreads[columns]
        return ColumnStatistics(origins, spreads, self.means[columns], self.dtype)

    def moments(self, sparse: bool) -> Moments:
        """Unless `sparse`, every column is frequent."""
        quantiles = Quantiles(self.origins, self.spreads)
        return Moments.of(quantiles, self.means, sparse).without_rounding(self.dtype)


def _median(values: np.ndarray) -> float:
    """NumPy's own takes ten times as long for a few values."""
    ordered = np.sort(values)
    return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def idf_factors(densities: np.ndarray) -> np.ndarray:
    """The rarer a word, the more it says and the less noise it adds to a step."""
    return np.where(densities > 0, FREQUENT_DENSITY / (densities + RARE), 1) ** RARITY_POWER


def is_frequent(origins: np.ndarray, densities: np.ndarray, sparse: bool) -> np.ndarray:
    if not sparse:
        return np.ones(len(origins), bool)
    return (origins != 0) | (densities >= FREQUENT_DENSITY)


class Standardisation:
    """The first layer's inputs: (x - centre) * factor, and a constant. A rare centre is 0."""

    n_ramps = 0  # so many of the first frequent inputs are a table's ramps

    def __init__(
        self,
        moments: Moments,
        centres: np.ndarray,
        scales: np.ndarray,
        constant: float = 1.0,
        limit: float = np.inf,
    ) -> None:
        self.moments, self.limit = moments, limit
        self.n_features, self.n_frequent = moments.n_features, moments.n_frequent
        frequent, rare = slice(self.n_frequent), slice(self.n_frequent, None)
        self.frequent, self.rare = moments.columns[frequent], moments.columns[rare]
        self.frequent_density, self.rare_density = moments.density[frequent], moments.density[rare]
        self.centres, self.constant = centres, constant
        self.frequent_factors = 1 / scales[frequent]
        self.rare_factors = (1 / scales[rare]).clip(*FLOAT32_RANGE).astype(np.float32)

    @property
    def rare_squares(self) -> np.ndarray:
        """The mean squares of the rare columns' inputs."""
        return self.moments.square[self.n_frequent :] * self.rare_factors.astype(float) ** 2

    @property
    def total_variance(self) -> float:
        """About that of all the inputs together."""
        return float(self.frequent_density.sum() + self.rare_squares.sum())

    def uncut(self) -> Self:
        """Return the inputs as a prediction reads them: training alone cuts them to `limit`."""
        inputs = copy(self)
        inputs.limit = np.inf
        return inputs

    def among(self, columns: np.ndarray) -> Self:
        """Return what `fold` needs to write only these rows, which include all that it writes."""
        places = np.empty(self.n_features, int)
        places[columns] = np.arange(len(columns))
        inputs = copy(self)
        inputs.n_features = len(columns)
        inputs.frequent, inputs.rare = places[self.frequent], places[self.rare]
        return inputs

    def features(self, X: Rows) -> Features:
        slots = np.full(self.n_features, -1, np.int32)
        columns = np.concatenate([self.frequent, self.rare])
        slots[columns] = np.arange(len(columns))
        rare = self.rare_columns()
        return Features(
            X, slots, self.centres, self.frequent_factors, rare, self.constant, self.limit
        )

    def rare_columns(self) -> np.ndarray:
        """Return each rare column's factor and rarity, as the kernels take them."""
        both = np.empty((len(self.rare_factors), 2), np.float32)
        both[:, 0] = self.rare_factors
        both[:, 1] = 1 / self.rare_density.clip(*FLOAT32_RANGE).astype(np.float32)
        return both

    def fold(self, frequent: np.ndarray, rare: np.ndarray, coef: np.ndarray) -> np.ndarray:
        """Write the weights for the columns as given into `coef`, and return their intercept."""
        weights = (frequent[:-1] * self.frequent_factors[:, None]).astype(coef.dtype, copy=False)
        coef[self.frequent] = weights
        for rows in row_blocks(*rare.shape):  # A whole copy would leave the cache.
            coef[self.rare[rows]] = rare[rows] * self.rare_factors[rows, None].astype(coef.dtype)
        intercept = self.constant * frequent[-1] - self.centres @ weights
        return intercept.astype(coef.dtype)

    def unfold(
        self, coef: np.ndarray, intercept: np.ndarray, frequent: np.ndarray, rare: np.ndarray
    ) -> None:
        """Write into `frequent` and `rare` what `fold` would turn into `coef` and `intercept`."""
        weights = coef[self.frequent]
        frequent[:-1] = weights / self.frequent_factors[:, None]
        if self.constant:
            frequent[-1] = (intercept + self.centres @ weights) / self.constant
        else:
            frequent[-1] = 0
        rare[:] = coef[self.rare] / self.rare_factors[:, None]
