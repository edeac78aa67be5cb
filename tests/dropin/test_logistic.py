"""What scorers, callbacks and warnings see of a drop-in logistic regression."""

import numpy as np
import pytest
from logistic_reference import table
from monitors import training_log, training_monitor
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.callback import FitCallback
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import f1_score, make_scorer, recall_score

from sklearn_asvrg import LogisticRegressionCommDirCV
from sklearn_asvrg.dropin import LogisticRegression, LogisticRegressionCV

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")

X, y = table(200, 5, 2)
SEARCH = {"Cs": [0.01, 1, 100], "cv": 2}


class Mine(LogisticRegression):
    pass


@pytest.mark.parametrize(
    "scoring",
    [
        "f1",
        "average_precision",
        "roc_auc",
        make_scorer(f1_score),
        make_scorer(recall_score, zero_division=0),
        lambda model, X, y: np.log(model.C) + np.mean(y),
    ],
    ids=lambda scoring: getattr(scoring, "__name__", str(scoring)),
)
def test_a_scorer_sees_the_parents_model_and_positive_class(scoring):
    model = LogisticRegressionCV(scoring=scoring, tol=1e-8, use_legacy_attributes=False, **SEARCH)
    reference = model._parent(**model.get_params()).fit(X, y + 1)
    assert hasattr(model.fit(X, y + 1), "history_")
    assert_allclose(model.scores_, reference.scores_, rtol=1e-6)


def test_our_own_search_shows_a_scorer_the_penalty_too():
    def ratio(model, X, y):
        return model.l1_ratio

    search = LogisticRegressionCommDirCV(scoring=ratio, l1_ratios=[0, 0.5], **SEARCH).fit(X, y)
    assert search.l1_ratio_ == 0.5


@pytest.mark.parametrize(
    "model", [Mine(tol=1e-9, max_iter=1), LogisticRegressionCV(tol=1e-9, max_iter=1, **SEARCH)]
)
def test_a_warning_names_the_users_class_tol_and_line(model):
    expected = f"{type(model).__name__} did not reach tol=1e-09 in max_iter=1 "
    with pytest.warns(ConvergenceWarning, match=expected) as caught:
        model.fit(X, y)
    assert {each.filename for each in caught if each.category is ConvergenceWarning} == {__file__}


def test_a_monitors_log_has_the_parents_task_names():
    def names(kind):
        monitor = training_monitor("accuracy")
        kind().set_callbacks(monitor).fit(X, y)
        return {(row["estimator_name"], row["task_name"]) for row in training_log(monitor)}

    assert names(LogisticRegression) == names(linear_model.LogisticRegression)


def test_callbacks_get_the_users_estimator():
    events = []

    class Watcher(FitCallback):
        def setup(self, estimator, context):
            events.append(("setup", estimator, context.estimator_name))

        def teardown(self, estimator, context):
            events.append(("teardown", estimator, context.estimator_name))

        def on_fit_task_begin(self, estimator, context):
            events.append(("begin", estimator, context.estimator_name))

        def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
            assert type(fitted_estimator) is Mine and fitted_estimator.score(X, y) > 0.6
            events.append(("end", estimator, context.estimator_name))

    model = Mine().set_callbacks(Watcher())
    assert hasattr(model.fit(X, y), "history_") and not hasattr(model, "_callback_fit_ctx")
    steps = [step for step, _, _ in events]
    assert steps == ["setup", "begin", *["begin", "end"] * model.n_iter_[0], "end", "teardown"]
    assert all(estimator is model and name == "Mine" for _, estimator, name in events)
