"""Linear models: logistic regression, support vector machines, and regression."""

from ._asvrg import LogisticRegressionASVRG
from ._commdir import LinearRegressorCommDir, LinearSVCCommDir, LogisticRegressionCommDir
from ._path import RegularizationPath
from ._search import LinearRegressorCommDirCV, LogisticRegressionCommDirCV

__all__ = [
    "LinearRegressorCommDir",
    "LinearRegressorCommDirCV",
    "LinearSVCCommDir",
    "LogisticRegressionASVRG",
    "LogisticRegressionCommDir",
    "LogisticRegressionCommDirCV",
    "RegularizationPath",
]
