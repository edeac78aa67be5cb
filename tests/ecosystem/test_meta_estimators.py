import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, HalvingGridSearchCV, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sklearn_asvrg._runtime.threads import thread_count


@pytest.mark.parametrize(
    "vectoriser",
    [CountVectorizer(), TfidfVectorizer(), HashingVectorizer(n_features=2**12)],
    ids=lambda vectoriser: type(vectoriser).__name__,
)
def test_a_pipeline_over_text_categories_and_numbers(estimator, vectoriser):
    rng = np.random.default_rng(0)
    happy, north, age = rng.random(500) < 0.5, rng.random(500) < 0.5, rng.normal(40, 10, 500)
    text = [f"{'good' if mood else 'poor'} word{rng.integers(40)}" for mood in happy]
    table = pd.DataFrame({"text": text, "site": np.where(north, "north", "south"), "age": age})
    value = happy + 1.0 * north + (age - 40) / 20 + rng.normal(0, 0.1, 500)
    y = np.where(value > 1, "yes", "no") if is_classifier(estimator) else value
    columns = make_column_transformer(
        (vectoriser, "text"), (OneHotEncoder(), ["site"]), ("passthrough", ["age"])
    )
    pipeline = make_pipeline(columns, estimator).fit(table[:400], y[:400])
    assert pipeline.score(table[400:], y[400:]) > 0.85


@pytest.mark.parametrize("search", [GridSearchCV, HalvingGridSearchCV])
def test_a_parallel_search_gives_the_serial_scores(estimator, task, search):
    options = {"min_resources": 150, "random_state": 0} if search is HalvingGridSearchCV else {}
    serial, parallel = (
        search(estimator, {"tol": [0.02, 0.01]}, cv=2, n_jobs=n, error_score="raise", **options)
        for n in (1, -1)
    )
    scores = [each.fit(*task).cv_results_["mean_test_score"] for each in (serial, parallel)]
    assert_allclose(*scores, atol=1e-6)
    assert parallel.score(*task) > 0.85


@pytest.mark.parametrize("n_jobs", [None, -1])
def test_a_parallel_search_divides_the_cores(estimator, task, n_jobs, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)  # joblib would pass it on.

    def threads(model, X, y):
        return thread_count(model.n_jobs, work=1e15)

    search = GridSearchCV(estimator, {"n_jobs": [n_jobs]}, scoring=threads, cv=2, n_jobs=-1)
    assert search.fit(*task).best_score_ * joblib.effective_n_jobs(-1) == joblib.cpu_count()


@pytest.mark.parametrize("method", ["sigmoid", "isotonic", "temperature"])
def test_calibration(classifier, blobs, method):
    X, y = blobs
    calibrated = CalibratedClassifierCV(classifier, method=method, cv=2).fit(X, y)
    assert log_loss(y, calibrated.predict_proba(X)) < 0.3


def test_one_against_the_rest_is_a_fit_for_each_class(probabilistic, blobs):
    X, y = blobs
    alone = np.column_stack(
        [clone(probabilistic).fit(X, y == k).predict_proba(X)[:, 1] for k in range(3)]
    )
    assert_allclose(OneVsRestClassifier(probabilistic).fit(X, np.eye(3)[y]).predict_proba(X), alone)
    shared = OneVsRestClassifier(probabilistic).fit(X, y).predict_proba(X)
    assert_allclose(shared, alone / alone.sum(axis=1, keepdims=True))


def test_selection_by_the_weights(linear, blobs):
    selector = SelectFromModel(linear).fit(*blobs)
    assert_array_equal(selector.get_support(), [True, True, False, False])


def test_sample_weights_are_routed_to_fit_and_score(estimator, task, answers):
    X, y = task
    weights = np.random.default_rng(0).exponential(size=len(y))
    train, test = np.arange(200), np.arange(200, 300)
    direct = clone(estimator).fit(X[train], y[train], weights[train])
    with sklearn.config_context(enable_metadata_routing=True):
        estimator.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        unchanged = StandardScaler(with_mean=False, with_std=False)
        pipeline = make_pipeline(unchanged.set_fit_request(sample_weight=False), estimator)
        results = cross_validate(
            pipeline,
            X,
            y,
            cv=[(train, test)],
            params={"sample_weight": weights},
            return_estimator=True,
        )
    assert_allclose(answers(results["estimator"][0], X), answers(direct, X))
    assert_allclose(results["test_score"], direct.score(X[test], y[test], weights[test]))
    assert not np.allclose(answers(clone(direct).fit(X[train], y[train]), X), answers(direct, X))
