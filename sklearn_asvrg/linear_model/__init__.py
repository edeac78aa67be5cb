"""Logistic regression."""

from ._commdir import LogisticRegressionCommDir
from ._search import LogisticRegressionCommDirCV

__all__ = ["LogisticRegressionCommDir", "LogisticRegressionCommDirCV"]
