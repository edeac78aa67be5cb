import numpy as np
import pytest
from monitors import SCORES_VALIDATION_ROWS, training_monitor
from sklearn import config_context
from sklearn.base import is_regressor
from sklearn.callback import ProgressBar, ScoringMonitor
from sklearn.metrics import accuracy_score, make_scorer, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_asvrg._estimator import reporting


@pytest.mark.parametrize("routing", [False, True])
def test_a_scoring_monitor_sees_every_iteration(estimator, task, routing):
    X, y = task
    weights = 1 + np.arange(len(y)) % 3
    metric, scores = r2_score if is_regressor(estimator) else accuracy_score, []

    def recorded(truth, predicted, sample_weight=None):
        scores.append(metric(truth, predicted, sample_weight=sample_weight))
        return scores[-1]

    with config_context(enable_metadata_routing=routing):
        scorer = make_scorer(recorded)
        if routing:
            scorer.set_score_request(sample_weight=True)
        estimator.set_callbacks(training_monitor(scorer)).fit(X, y, weights)
    assert len(scores) == len(estimator.history_["seconds"]) + 1  # and once for the whole fit
    assert scores[-1] == pytest.approx(estimator.score(X, y, weights))
    # Early stopping may keep a step before the last.
    assert scores[-2] == pytest.approx(scores[-1], abs=0.02 * hasattr(estimator, "coefs_"))


@pytest.mark.skipif(not SCORES_VALIDATION_ROWS, reason="needs scikit-learn 1.10")
@pytest.mark.parametrize("call", ["fit", "no early stopping", "partial_fit"])
def test_a_scoring_monitor_gets_the_validation_rows(estimator, task, call):
    (X, y), options = task, {}
    if not hasattr(estimator, call.replace("no early stopping", "early_stopping")):
        pytest.skip("It has no such thing.")
    if call == "no early stopping":
        estimator.set_params(early_stopping=False)
    if call == "partial_fit" and not is_regressor(estimator):
        options = {"classes": np.unique(y)}
    with config_context(enable_metadata_routing=True):
        monitor = ScoringMonitor(
            scoring_val=(name := "r2" if is_regressor(estimator) else "accuracy")
        )
        method = getattr(estimator.set_callbacks(monitor), call, estimator.fit)
        method(X[40:], y[40:], X_val=X[:40], y_val=y[:40], **options)
    scores = [row[name] for row in monitor.get_logs().val_scores]
    assert len(scores) == len(estimator.history_["seconds"]) + 1
    assert estimator.score(X[:40], y[:40]) in scores


def test_an_argument_that_nothing_takes_is_named(estimator, task):
    for routing in (False, True):
        with (
            config_context(enable_metadata_routing=routing),
            pytest.raises(TypeError, match="wait"),
        ):
            estimator.fit(*task, sample_wait=1)


def test_a_progress_bar_ends_full(estimator, task, capsys):
    estimator.set_callbacks(ProgressBar()).fit(*task)
    shown = capsys.readouterr().out
    assert type(estimator).__name__ in shown
    assert "100%" in shown


@pytest.mark.parametrize("outer", ["pipeline", "search"])
def test_a_progress_bar_reaches_a_nested_fit(estimator, task, outer, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    if outer == "pipeline":
        whole = make_pipeline(StandardScaler(), estimator)
    else:
        whole = GridSearchCV(estimator, {"tol": [0.01]}, cv=2)
    whole.set_callbacks(ProgressBar(max_propagation_depth=None)).fit(*task)
    assert f"{type(estimator).__name__} - fit" in capsys.readouterr().out


@pytest.mark.parametrize("long", [False, True])
def test_verbose_prints_a_long_fit_as_it_goes(estimator, task, long, capsys, monkeypatch):
    monkeypatch.setattr(reporting, "SECONDS_BETWEEN_LINES", 0 if long else 3600)
    estimator.fit(*task)
    assert not capsys.readouterr().out
    n_rows = len(estimator.set_params(verbose=1).fit(*task).history_["seconds"])
    lines = [line for line in capsys.readouterr().out.splitlines() if "objective" in line]
    assert len(lines) == (n_rows if long else min(n_rows, 2))
    assert lines[-1].startswith(f"[{type(estimator).__name__}] {n_rows}:")
    assert not any(" nan" in line for line in lines)
