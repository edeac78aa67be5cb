"""Which rows early stopping holds out together, so that a network does not memorise them."""

import numpy as np
import pytest
import scipy.sparse as sp
from every_estimator import fit
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline

from sklearn_asvrg import MLPClassifierASVRG, MLPClassifierCommDir, MLPRegressorASVRG
from sklearn_asvrg._data.holdout import Holdout, split


def patients(count, visits, spread, seed=0):
    """Return each visit's measurements, its patient's noisy label, and that patient's number."""
    rng = np.random.default_rng(seed)
    traits, groups = rng.normal(size=(count, 10)), np.repeat(np.arange(count), visits)
    labels = traits[:, 0] + traits[:, 1] + rng.logistic(size=count) > 0
    return traits[groups] + spread * rng.normal(size=(len(groups), 10)), labels[groups], groups


def held_rows(X, y, groups=None):
    weights, rng = np.ones(len(y)), np.random.default_rng(0)
    return split(X, y[:, None], y.astype(int), weights, Holdout(1, None, groups), rng)[0].held > 0


@pytest.mark.parametrize(
    ("network", "hidden"),
    [(MLPClassifierASVRG, "auto"), (MLPClassifierCommDir, "auto"), (MLPClassifierASVRG, 100)],
)
@pytest.mark.parametrize("kind", ["copies", "neighbours", "groups"])
def test_related_rows_are_not_memorised(network, hidden, kind):
    X, y, groups = patients(400, 5, 0 if kind == "copies" else 0.2)
    order = np.arange(2000) if kind == "neighbours" else np.random.default_rng(0).permutation(2000)
    names = np.char.add("patient ", groups[order].astype(str)) if kind == "groups" else None
    model = fit(network(hidden, random_state=0), X[order], y[order], groups=names)
    X_new, y_new, _ = patients(3000, 1, 0.2, seed=1)
    linear = LogisticRegression().fit(X, y)
    ours, theirs = (log_loss(y_new, each.predict_proba(X_new)) for each in (model, linear))
    assert ours < 1.15 * theirs
    assert model.best_validation_score_ < 0.85


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_oversampled_rows_go_with_their_originals(container):
    X, y, _ = patients(1000, 1, 0)
    rows = np.r_[:1000, np.random.default_rng(0).choice(np.flatnonzero(y), 1500)]
    held = held_rows(container(X[rows]), y[rows])
    assert 300 < held.sum() < 500
    assert not set(rows[held]) & set(rows[~held])


@pytest.mark.parametrize("in_order", [False, True])
def test_rows_that_repeat_by_chance_hide_no_category(in_order):
    levels = np.random.default_rng(0).integers(100, size=4000)
    levels = np.sort(levels) if in_order else levels
    held = held_rows(np.eye(100)[levels], levels % 2)
    assert len(set(levels[held])) > 90
    assert len(set(levels[~held])) == 100


def test_rows_sorted_by_a_column_or_by_class_are_dealt_singly():
    X, y, _ = patients(3000, 1, 0)
    for order in np.argsort(X[:, 0]), np.argsort(y):
        held = held_rows((X + 3 * y[:, None])[order], y[order])
        assert (held[1:] & held[:-1]).sum() < 0.3 * held.sum()


def test_members_hold_out_other_rows_and_keep_each_stratums_weight():
    rng = np.random.default_rng(0)
    strata, weights = np.repeat([0, 1, 2], [20_000, 30, 1]), rng.lognormal(size=20_031)
    X = rng.normal(size=(20_031, 2))
    splits = split(X, strata[:, None], strata, weights, Holdout(3, None, None), rng)
    assert (sum(held > 0 for _, held in splits) <= 1).all()
    for training, held in splits:
        assert ((training > 0) != (held > 0)).all()
        assert np.bincount(strata, held > 0).tolist() == [653, 6, 0]
        assert np.bincount(strata, training) == pytest.approx(np.bincount(strata, weights))
        assert np.bincount(strata, held)[:2] == pytest.approx(np.bincount(strata, weights)[:2])


@pytest.mark.parametrize("n_groups", [2, 3, 50])
def test_groups_of_mixed_classes_are_held_out_whole(n_groups):
    X, y, _ = patients(600, 1, 0)
    groups = np.arange(600) % n_groups
    held = held_rows(X, y, groups)
    assert 0 < held.sum() <= 300
    assert not set(groups[held]) & set(groups[~held])


def test_routing_hands_a_splitters_groups_to_the_network_too():
    X, y, groups = patients(60, 5, 0.2)
    model, cv = MLPRegressorASVRG(random_state=0), GroupKFold(2)
    with config_context(enable_metadata_routing=True):
        options = {"cv": cv, "params": {"groups": groups}, "return_estimator": True}
        routed = cross_validate(make_pipeline(model), X, y, **options)["estimator"][0]
    rows = next(cv.split(X, y, groups))[0]
    assert_array_equal(
        routed.predict(X), model.fit(X[rows], y[rows], groups=groups[rows]).predict(X)
    )
    assert (routed.predict(X) != model.fit(X[rows], y[rows]).predict(X)).any()


@pytest.mark.parametrize(
    "groups",
    [range(39), np.zeros((40, 2)), [np.nan, *range(39)], [None, *"abc" * 13], np.zeros(40)],
    ids=["short", "wide", "NaN", "None", "one group"],
)
def test_bad_groups_are_refused_by_name(groups):
    X, y, _ = patients(40, 1, 0)
    with pytest.raises(ValueError, match="groups"):
        MLPClassifierASVRG().fit(X, y, groups=groups)
