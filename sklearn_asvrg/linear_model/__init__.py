"""Logistic regression."""

from ._commdir import LogisticRegressionCommDir

__all__ = ["LogisticRegressionCommDir"]
