"""Multilayer perceptrons."""

from ._asvrg_classifier import MLPClassifierASVRG
from ._asvrg_regressor import MLPRegressorASVRG

__all__ = ["MLPClassifierASVRG", "MLPRegressorASVRG"]
