"""Fast linear models and multilayer perceptrons for scikit-learn."""

from ._display import ConvergenceDisplay
from ._estimator.estimator import VERSION
from ._export import to_sklearn
from ._versions import show_versions
from .linear_model import (
    LinearRegressorCommDir,
    LinearRegressorCommDirCV,
    LinearSVCCommDir,
    LogisticRegressionASVRG,
    LogisticRegressionCommDir,
    LogisticRegressionCommDirCV,
)
from .neural_network import MLPClassifierASVRG, MLPClassifierCommDir, MLPRegressorASVRG

__version__ = VERSION
__all__ = [
    "ConvergenceDisplay",
    "LinearRegressorCommDir",
    "LinearRegressorCommDirCV",
    "LinearSVCCommDir",
    "LogisticRegressionASVRG",
    "LogisticRegressionCommDir",
    "LogisticRegressionCommDirCV",
    "MLPClassifierASVRG",
    "MLPClassifierCommDir",
    "MLPRegressorASVRG",
    "show_versions",
    "to_sklearn",
]
