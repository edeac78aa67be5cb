"""`LogisticRegressionCommDirCV` against `LogisticRegressionCV` with exact fits."""

import numpy as np
import pytest
from every_estimator import peak_bytes, threaded
from logistic_reference import clicks, table
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, ShuffleSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_asvrg import LogisticRegressionCommDirCV as Search


@parametrize_with_checks([Search(Cs=3, cv=3)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def accuracy_less_norm(model, X, y, sample_weight=None):
    return model.score(X, y, sample_weight) - np.abs(model.coef_).sum() / X.shape[1] / 100


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("make", "options"),
    [
        (clicks, {}),
        (table, {}),
        (table, {"refit": False}),
        (table, {"fit_intercept": False, "class_weight": {"a": 0.5, "b": 3}}),
        (table, {"scoring": "roc_auc_ovr", "cv": ShuffleSplit(2, random_state=0)}),
        (table, {"scoring": accuracy_less_norm}),
    ],
)
def test_it_agrees_with_scikit_learn(make, options, n_classes):
    X, y = make(400, n_classes=n_classes)
    y, weights = np.array(list("abc"))[y], np.random.default_rng(0).uniform(0.5, 2, len(y))
    options = {"Cs": [3.0, 0.003, 0.1], "cv": 3, "tol": 1e-12} | options
    ours = Search(**options).fit(X, y, weights)
    stock = {"scoring": "neg_log_loss", "solver": "newton-cg", "l1_ratios": [0]} | options
    stock = LogisticRegressionCV(**stock | {"tol": 1e-9}, use_legacy_attributes=False)
    stock.fit(X, y, weights)
    assert ours.n_iter_.shape == stock.n_iter_.shape
    # From 1.10 on, scikit-learn's scores count the classes' weights, and ours do not.
    scored = () if "class_weight" in options else ("C_", "scores_", "coef_", "intercept_")
    for name in ("Cs_", "coefs_paths_", *scored):
        np.testing.assert_allclose(
            getattr(ours, name), getattr(stock, name), atol=1e-4, strict=True
        )


def test_folds_on_threads_give_the_scores_of_one_thread():
    X, y = clicks(12_000)
    one, three = (Search(Cs=[0.01, 1], n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.scores_, three.scores_)


@threaded
def test_an_error_in_one_fold_ends_the_others():
    X, y = clicks(12_000)
    cv = [(np.arange(9000), [9001]), (np.flatnonzero(y), [0])]
    with pytest.raises(ValueError, match="fold 1"):
        Search(Cs=[1e5], tol=0, max_iter=10**9, cv=cv, n_jobs=2).fit(X, y)


def test_the_default_values_of_C():
    np.testing.assert_allclose(Search().fit(*table()).Cs_, np.logspace(-4, 4, 10))


def test_groups_reach_the_splitter():
    (X, y), groups = table(), np.arange(300) % 7
    by_groups = Search(Cs=2, cv=GroupKFold(3)).fit(X, y, groups=groups)
    by_rows = Search(Cs=2, cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    np.testing.assert_array_equal(by_groups.scores_, by_rows.scores_)


@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_class_that_one_fold_lacks_keeps_its_column():
    X, y = table(n_classes=3)
    y[7] = 3
    model = Search(Cs=[1e-4, 1.0]).fit(X, y)
    assert model.predict_proba(X).shape == (300, 4)
    assert np.isfinite(model.scores_).all()
    assert model.C_ == 1


def test_a_fold_of_one_class_is_named():
    X, y = table()
    with pytest.raises(ValueError, match=r"fold 0.*one class"):
        Search(cv=[(np.flatnonzero(y), np.flatnonzero(y == 0))]).fit(X, y)


def test_score_follows_scoring():
    X, y = table()
    model = Search(Cs=2).fit(X, y)
    assert model.score(X, y) == np.mean(model.predict(X) == y)
    model.set_params(scoring="neg_log_loss")
    assert model.score(X, y) == pytest.approx(-log_loss(y, model.predict_proba(X)))


def test_no_fold_copies_X():
    X, y = table(20_000, 200)
    peak = peak_bytes(lambda: Search(Cs=[0.1], cv=2, scoring="accuracy", n_jobs=2).fit(X, y))
    assert peak < X.nbytes / 3


@pytest.mark.parametrize(
    ("name", "value"), [("Cs", 0), ("Cs", []), ("Cs", [1, -1]), ("cv", 1), ("scoring", "best")]
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        Search(**{name: value}).fit(*table())
