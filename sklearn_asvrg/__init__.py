"""Fast linear models and multilayer perceptrons for scikit-learn."""

from importlib import import_module
from typing import NoReturn

from ._runtime import affinity  # noqa: F401  (loads OpenMP, which has to come before any kernel)

# isort: split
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


def __getattr__(name: str) -> NoReturn:
    """Point scikit-learn's names to `dropin`. An import would hide an AttributeError's words."""
    if name[0].isupper() and name in import_module(".dropin", __name__).__all__:
        raise ImportError(f"{name} is a drop-in class: from sklearn_asvrg.dropin import {name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
