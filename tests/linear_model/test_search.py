"""`LogisticRegressionCommDirCV` against `LogisticRegressionCV` with exact fits."""

import numpy as np
import pytest
from every_estimator import peak_bytes, threaded
from logistic_reference import clicks, table
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import (
    brier_score_loss,
    log_loss,
    make_scorer,
    roc_auc_score,
)
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_asvrg import LogisticRegressionCommDirCV as Search
from sklearn_asvrg.linear_model._folds import Folds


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
def test_an_error_in_one_fold_ends_the_others(monkeypatch):
    def pose(folds, fold, *arguments, original=Folds.open):
        if fold:
            raise ValueError(f"fold {fold}")
        return original(folds, fold, *arguments)

    monkeypatch.setattr(Folds, "open", pose)
    X, y = clicks(12_000)
    cv = [(np.arange(9000), [9001])] * 2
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


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_fold_of_one_class_has_no_say(refit, n_classes):
    X, y = table(n_classes=n_classes)
    lone, sound = (np.flatnonzero(y == 1), np.arange(50)), (np.arange(200), np.arange(200, 300))
    model, reference = (
        Search(Cs=3, cv=cv, refit=refit).fit(X, y) for cv in ([lone, sound], [sound])
    )
    assert np.isnan(model.scores_[0]).all()
    np.testing.assert_array_equal(model.predict_proba(X), reference.predict_proba(X))
    with pytest.raises(ValueError, match="one class"):
        Search(cv=[lone]).fit(X, y)


def mean_auc(y, proba):
    seen = np.unique(y)
    among = proba[:, seen] / proba[:, seen].sum(axis=1, keepdims=True)
    return np.mean([roc_auc_score(y == label, p) for label, p in zip(seen, among.T, strict=True)])


def negated(metric):
    return lambda y, proba: -metric(y, proba, labels=np.arange(proba.shape[1]))


@pytest.mark.parametrize("n_classes", [3, 4])
@pytest.mark.parametrize(
    ("scoring", "metric"),
    [
        ("neg_brier_score", negated(brier_score_loss)),
        ("roc_auc_ovr", mean_auc),
        ("top_k_accuracy", lambda y, p: np.mean((p > p[np.arange(len(y)), y, None]).sum(1) < 2)),
        ("accuracy", lambda y, p: np.mean(p.argmax(axis=1) == y)),
        (
            make_scorer(log_loss, response_method="predict_proba", greater_is_better=False),
            negated(log_loss),
        ),
    ],
)
def test_held_out_rows_that_lack_a_class_are_scored(scoring, metric, n_classes):
    X, y = table(n_classes=n_classes)
    train, test = np.arange(200), 200 + np.flatnonzero(y[200:] != 1)
    model = Search(Cs=[0.1], cv=[(train, test)], scoring=scoring, tol=1e-12).fit(X, y)
    exact = LogisticRegression(C=0.1, solver="newton-cg", tol=1e-9).fit(X[train], y[train])
    assert model.scores_.item() == pytest.approx(
        metric(y[test], exact.predict_proba(X[test])), 1e-4
    )


@pytest.mark.parametrize("labels", [[1, 2], ["no", "yes"]])
def test_held_out_rows_of_one_class(labels):
    X, y = table()
    cv = [(np.arange(200), test) for test in (np.flatnonzero(y == 0), np.arange(200, 300))]
    named, plain = (
        Search(Cs=2, cv=cv, scoring="neg_brier_score").fit(X, y) for y in (np.array(labels)[y], y)
    )
    np.testing.assert_array_equal(named.scores_, plain.scores_)
    scores = Search(Cs=2, cv=cv, scoring="roc_auc").fit(X, y).scores_
    assert np.isnan(scores[0]).all() and (scores[1] > 0.5).all()


def test_a_scorers_own_error_is_not_hidden():
    X, y = table(n_classes=4)
    with pytest.raises(ValueError, match="average='binary'"):
        Search(Cs=2, cv=[(np.arange(300), np.flatnonzero(y))], scoring="f1").fit(X, y)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_without_refit_a_class_is_averaged_over_the_folds_that_have_it(fit_intercept):
    X, y = table(n_classes=3)
    cv = [(np.arange(300), np.arange(300)), (np.flatnonzero(y < 2), np.arange(300))]
    model = Search(Cs=[1.0], cv=cv, refit=False, fit_intercept=fit_intercept).fit(X, y)
    whole, part = model.coefs_paths_[:, 0, 0]
    mean = np.c_[model.coef_, model.intercept_][:, : whole.shape[1]]
    np.testing.assert_allclose(mean[1] - mean[0], (whole[1] - whole[0] + part[1] - part[0]) / 2)
    np.testing.assert_allclose(mean[2] - mean[:2].mean(axis=0), whole[2] - whole[:2].mean(axis=0))
    with pytest.warns(UserWarning, match=r"classes \[2\].*never predicted"):
        model.set_params(cv=cv[1:]).fit(X, y)
    assert model.predict_proba(X)[:, 2].max() < 1e-40


@pytest.mark.filterwarnings("error::UserWarning")
def test_groups_are_routed_to_a_splitter_that_asks_for_them():
    (X, y), groups = table(), np.arange(300) % 7
    expected = Search(Cs=2, cv=GroupKFold(3)).fit(X, y, groups=groups).scores_
    with config_context(enable_metadata_routing=True):
        renamed = GroupKFold(3).set_split_request(groups="towns")
        for search, name in [
            (Search(Cs=2, cv=GroupKFold(3)), "groups"),
            (Search(Cs=2, cv=GroupKFold(3)).set_fit_request(groups=True), "groups"),
            (Search(Cs=2, cv=renamed), "towns"),
        ]:
            make_pipeline(search).fit(X, y, **{name: groups})
            np.testing.assert_array_equal(search.scores_, expected)
        for inner in (2, GroupKFold(2)):
            outer = GridSearchCV(Search(Cs=2, cv=inner), {}, cv=GroupKFold(2), error_score="raise")
            assert outer.fit(X, y, groups=groups).best_score_ > 0.5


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
