"""Fast logistic regression and multilayer perceptrons for scikit-learn."""

from .linear_model import LogisticRegressionCommDir, LogisticRegressionCommDirCV
from .neural_network import MLPClassifierASVRG, MLPClassifierCommDir, MLPRegressorASVRG

__all__ = [
    "LogisticRegressionCommDir",
    "LogisticRegressionCommDirCV",
    "MLPClassifierASVRG",
    "MLPClassifierCommDir",
    "MLPRegressorASVRG",
]
