"""The installed scikit-learn's own classes, with this package's `fit`."""

from ._liblinear import LinearSVC
from ._logistic import LogisticRegression, LogisticRegressionCV
from ._networks import MLPClassifier, MLPRegressor
from ._regression import ElasticNet, GammaRegressor, Lasso, PoissonRegressor, TweedieRegressor
from ._ridge import Ridge, RidgeClassifier

__all__ = [
    "ElasticNet",
    "GammaRegressor",
    "Lasso",
    "LinearSVC",
    "LogisticRegression",
    "LogisticRegressionCV",
    "MLPClassifier",
    "MLPRegressor",
    "PoissonRegressor",
    "Ridge",
    "RidgeClassifier",
    "TweedieRegressor",
]
