"""Multilayer perceptrons."""

from ._asvrg_classifier import MLPClassifierASVRG
from ._asvrg_regressor import MLPRegressorASVRG
from ._commdir import MLPClassifierCommDir

__all__ = ["MLPClassifierASVRG", "MLPClassifierCommDir", "MLPRegressorASVRG"]
