"""A `ScoringMonitor` of the training rows, whose names changed in scikit-learn 1.10."""

from inspect import signature

from sklearn.callback import ScoringMonitor

SCORES_VALIDATION_ROWS = "scoring_val" in signature(ScoringMonitor).parameters


def training_monitor(scoring):
    if SCORES_VALIDATION_ROWS:
        return ScoringMonitor(scoring_train=scoring)
    return ScoringMonitor(scoring=scoring)


def training_log(monitor):
    log = monitor.get_logs()
    return log.train_scores if SCORES_VALIDATION_ROWS else log.data
