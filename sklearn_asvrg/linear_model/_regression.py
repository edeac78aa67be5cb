"""A linear regressor's targets and predictions."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import linear_model
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from .._estimator.labels import LabelledShard
from .._estimator.lazy import blockwise
from .._estimator.parameters import number, one_of
from .._estimator.scoring import explained_deviance
from .._estimator.shards import Shard, Shards
from ._model import LinearModel, ReadTargets, add_offset
from ._responses import Amounts, mean_at

# The power of the mean with which each loss's variance goes. That of "tweedie" is a parameter.
POWERS = {"squared_error": 0.0, "poisson": 1.0, "gamma": 2.0}

REGRESSION_RULES = {
    "loss": one_of(*POWERS, "tweedie"),
    "power": number("a number from 1 to 2", lambda value: 1 <= value <= 2),
}


def _means(power: float, is_flat: bool, margins: np.ndarray, offset: Any) -> np.ndarray:
    means = mean_at(power, add_offset(margins, offset, softmax=False))
    return means[:, 0] if is_flat else means


def with_amounts(shard: Shard, loss: str, power: float) -> LabelledShard:
    """Return the rows with a column of float64 for each target, all within the loss's range."""
    y = shard.y
    try:
        if y.dtype.kind in "mM":
            raise TypeError(f"its type is {y.dtype}")
        y = y.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"A regressor needs a y of numbers: {error}.") from None
    if not np.isfinite(y).all():
        raise ValueError("Input y contains NaN or infinity.")
    if power and (outside := y <= 0 if power == 2 else y < 0).any():
        raise ValueError(
            f"y is out of the range of loss={loss!r}, which needs values "
            f"{'above 0' if power == 2 else 'of 0 or more'}, but row "
            f"{np.argwhere(outside)[0, 0]} has {y[outside][0]:g}."
        )
    return LabelledShard.of(shard, y if y.ndim == 2 else y[:, np.newaxis], shard.weights)


def _totals(shard: Shard, targets: Amounts) -> np.ndarray:
    return targets.totals(shard.y, shard.weights)


class LinearRegressor(RegressorMixin, LinearModel):
    loss: str
    power: float
    _weight: float  # of the rows that were fitted

    _cause_of_no_optimum = "some group of rows has no target above 0"

    @blockwise
    def predict(self, X: Any, offset: ArrayLike | None = None) -> np.ndarray:
        """Return the mean of y in each row.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
        offset : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            A fixed part of each margin, such as the logarithm of an exposure.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
        """
        margins = self._margins(X)
        return self._from_margins()(margins, offset)

    def score(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        offset: ArrayLike | None = None,
    ) -> float:
        """Return D², the fraction of the loss's deviance that the model explains.

        For least squares that is R², as a mean over the targets.
        """
        self._require_offset(offset)
        return explained_deviance(self, X, y, sample_weight, offset, self._power)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self.loss == "squared_error"
        tags.target_tags.positive_only = self.loss != "squared_error"
        return tags

    def _input_options(self) -> dict[str, Any]:
        return {"multi_output": self.loss == "squared_error"}

    @property
    def _power(self) -> float:
        return POWERS.get(self.loss, self.power)

    def _from_margins(self) -> Callable[[np.ndarray, Any], np.ndarray]:
        return partial(_means, self._power, self.coef_.ndim == 1)

    def _amounts(self, shards: Shards) -> ReadTargets:
        rows = shards.rows.map(with_amounts, self.loss, self._power)
        targets = Amounts(self._power, shards.y_shape)
        return rows, targets, np.sum(rows.gather(_totals, targets), axis=0)

    def _read_targets(self, shards: Shards) -> ReadTargets:
        rows, targets, totals = self._amounts(shards)
        if not totals[0]:
            raise ValueError("The weights are all zero: at least one weight must be non-zero.")
        if self.fit_intercept and not targets.can_be_fitted(totals):
            raise ValueError(
                f"y is 0 in every row that has weight, so loss={self.loss!r} has no finite optimum."
            )
        self._weight = float(totals[0])
        return rows, targets, totals

    def _stock_with(self, C: float, l1_ratio: float) -> Any:
        """All but `Ridge` penalise the mean loss, so their alpha depends on the rows' weight."""
        alpha = 1 / (C * getattr(self, "_weight", 1))
        shared = {"alpha": alpha, "fit_intercept": self.fit_intercept}
        if self.loss == "poisson":
            return linear_model.PoissonRegressor(**shared)
        if self.loss == "gamma":
            return linear_model.GammaRegressor(**shared)
        if self.loss == "tweedie":
            return linear_model.TweedieRegressor(power=self.power, link="log", **shared)
        if l1_ratio:
            return linear_model.ElasticNet(l1_ratio=l1_ratio, **shared)
        return linear_model.Ridge(1 / C, fit_intercept=self.fit_intercept)

    def _stock_model(self) -> Any:
        model = holding(self._unfitted_stock(), self._dense_coef().copy(), copy(self.intercept_))
        model.n_iter_ = int(np.max(self.n_iter_))
        return model


def holding(stock: Any, coef: np.ndarray, intercept: Any) -> Any:
    """Give scikit-learn's regressor these weights."""
    if not isinstance(stock, linear_model.Ridge | linear_model.ElasticNet):
        stock.fit(np.zeros((2, 1)), np.ones(2))  # Only a fit gives it its link.
    stock.coef_, stock.intercept_, stock.n_features_in_ = coef, intercept, coef.shape[-1]
    return stock
