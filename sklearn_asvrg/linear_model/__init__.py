"""Logistic regression."""

from ._asvrg import LogisticRegressionASVRG
from ._commdir import LogisticRegressionCommDir
from ._search import LogisticRegressionCommDirCV

__all__ = ["LogisticRegressionASVRG", "LogisticRegressionCommDir", "LogisticRegressionCommDirCV"]
