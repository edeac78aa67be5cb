"""Fast logistic regression and multilayer perceptrons for scikit-learn."""

from .linear_model import LogisticRegressionCommDir

__all__ = ["LogisticRegressionCommDir"]
