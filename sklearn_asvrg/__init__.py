"""Fast linear models and multilayer perceptrons for scikit-learn."""

from ._display import ConvergenceDisplay, PathDisplay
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
    RegularizationPath,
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
    "PathDisplay",
    "RegularizationPath",
    "show_versions",
    "to_sklearn",
]
