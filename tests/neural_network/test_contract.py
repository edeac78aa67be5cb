"""What scikit-learn's networks do for their users."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits, make_classification, make_multilabel_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

from sklearn_asvrg import MLPClassifierASVRG, MLPRegressorASVRG

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X, Y = make_classification(300, 8, n_informative=5, n_classes=3, random_state=0)
TASKS = {
    "binary": (MLPClassifierASVRG(), np.array(["no", "yes"])[Y % 2]),
    "multiclass": (MLPClassifierASVRG(), Y),
    "multilabel": (MLPClassifierASVRG(), (X[:, :3] > 0).astype(int)),
    "regression": (MLPRegressorASVRG(), 1e3 * X[:, 0] + 5e4),
    "outputs": (MLPRegressorASVRG(), X[:, :2] * [1e-3, 1e3]),
    "poisson": (MLPRegressorASVRG(loss="poisson"), 50 * np.exp(X[:, 0] / 3)),
}


@pytest.fixture(params=TASKS)
def task(request):
    model, y = TASKS[request.param]
    return clone(model).set_params(hidden_layer_sizes=(16,), random_state=0), y


def classifier(**parameters):
    return MLPClassifierASVRG((16,), **{"random_state": 0} | parameters)


@parametrize_with_checks(
    [MLPClassifierASVRG((16,), max_iter=8), MLPRegressorASVRG((16,), max_iter=8)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "Minibatches are drawn at random."
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("hidden", [(), (16,), (8, 8)])
def test_to_sklearn_is_the_same_model(task, hidden):
    model, y = task
    frame = pd.DataFrame(X).add_prefix("x")
    stock = model.set_params(hidden_layer_sizes=hidden).fit(frame, y).to_sklearn()
    assert type(stock).__module__.startswith("sklearn.")
    assert model.score(frame, y) == pytest.approx(stock.score(frame, y))
    assert model.score(frame, y) > 0.55
    method = "predict_proba" if hasattr(model, "classes_") else "predict"
    assert_allclose(getattr(model, method)(frame), getattr(stock, method)(frame), atol=1e-12)


def test_a_pickle_holds_no_private_class(task):
    model, y = task
    assert b"sklearn_asvrg" not in pickle.dumps(vars(model.fit(X, y)))


def test_partial_fit_learns_from_chunks(task):
    model, y = task
    options = {"classes": np.unique(y)} if hasattr(model, "class_weight") else {}
    for rows in 25 * np.split(np.arange(300), 5):
        model.partial_fit(X[rows], y[rows], **options)
    assert model.score(X, y) > 0.85
    assert (len(model.loss_curve_), model.t_) == (125, 25 * 300)


def test_partial_fit_learns_from_single_rows():
    model, y = classifier(), X[:, 0] > 0
    for row in range(300):
        model.partial_fit(X[[row]] + 1e3, y[[row]], classes=[False, True])
    assert model.score(X + 1e3, y) > 0.9


def test_partial_fit_keeps_the_columns_that_a_chunk_lacks():
    rows, y = sp.eye_array(200, format="csr"), np.arange(200) % 2
    model = classifier().fit(rows[:100], y[:100])
    before = model.coefs_[0].copy()
    model.partial_fit(rows[100:], y[100:])
    assert_allclose(model.coefs_[0][:100], before[:100], rtol=1e-4)
    assert not before[100:].any()
    assert model.coefs_[0][100:].any(axis=1).all()


def test_a_warm_start_begins_where_the_last_fit_ended(task):
    model, y = task
    before = model.set_params(early_stopping=False).fit(X, y).loss_
    coefs, n_iter = model.coefs_, model.n_iter_
    model.set_params(warm_start=True, max_iter=1, step_size=1e-12).fit(X, y)
    assert_allclose(model.coefs_[0], coefs[0], atol=1e-5)
    assert model.loss_ == pytest.approx(before, rel=0.05)
    assert len(model.loss_curve_) == n_iter + 1


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("preconditioner", ["auto", None])
@pytest.mark.parametrize("batch_size", ["auto", 50])
def test_a_numeric_alpha_means_what_it_does_to_adam(container, preconditioner, batch_size):
    rows = X * np.geomspace(1e-2, 10, 8) * (np.abs(X) > np.linspace(0, 3, 8))
    options = dict(alpha=0.5, preconditioner=preconditioner, random_state=0, max_iter=5)
    options |= dict(batch_size=batch_size, early_stopping=False)
    for model, y in [(MLPClassifierASVRG(**options), Y), (MLPRegressorASVRG(**options), 30 * Y)]:
        model.fit(container(rows), y, sample_weight=np.full(300, 2.0))
        if hasattr(model, "classes_"):
            loss = log_loss(y, model.predict_proba(rows))
        else:
            loss = np.mean((model.predict(rows) - y) ** 2) / 2
        penalty = 0.5 / ({"auto": 200}.get(batch_size, batch_size) * 2.0)
        penalty *= sum(np.sum(coef**2) for coef in model.coefs_) / 2
        assert model.loss_ == pytest.approx(loss + penalty, rel=1e-5)


def test_early_stopping_keeps_the_best_epoch_of_the_users_rows():
    model = classifier(early_stopping=True)
    model.fit(X[:100], Y[:100], X_val=sp.csr_array(X[100:]), y_val=Y[100:])
    losses = model.history_["validation_loss"]
    assert log_loss(Y[100:], model.predict_proba(X[100:])) == pytest.approx(losses.min(), rel=1e-5)
    assert model.best_validation_score_ == pytest.approx(model.score(X[100:], Y[100:]))
    assert losses.argmin() < len(losses) - 1 == len(model.validation_scores_) - 1


def test_early_stopping_trains_on_a_class_too_small_to_split():
    rows, y = np.vstack([X, np.full(8, 6.0)]), np.r_[Y, 3]
    model = classifier(early_stopping=True, class_weight="balanced").fit(rows, y)
    assert model.predict(rows[-1:]) == [3]


def test_a_class_with_no_weight_keeps_its_column():
    model = classifier(warm_start=True).fit(X, Y, sample_weight=Y != 1)
    assert model.predict_proba(X)[:, 1].max() < 1e-12
    assert model.fit(X, Y).score(X, Y) > 0.9


def test_log_probabilities_stay_finite(task):
    model, y = task
    if hasattr(model, "predict_proba"):
        assert np.isfinite(model.fit(X, y).predict_log_proba(1e4 * X)).all()
        assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))


def test_multilabel_targets_may_be_sparse():
    rows, y = make_multilabel_classification(200, random_state=0)
    assert classifier(early_stopping=False).fit(rows, sp.csr_array(y)).score(rows, y) > 0.9


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_float32_in_gives_float32_out(task, container):
    model, y = task
    model.fit(container(X.astype(np.float32)), y)
    assert {a.dtype for a in model.coefs_ + model.intercepts_} == {np.dtype(np.float32)}


def test_wide_indices_and_repeated_indices_give_the_same_model():
    clean = sp.csr_array(X.round())
    halves = np.repeat(clean.data, 2) / 2, np.repeat(clean.indices, 2), 2 * clean.indptr
    odd = sp.csr_array(halves, clean.shape)
    odd.indices, odd.indptr = odd.indices.astype(np.int64), odd.indptr.astype(np.int64)
    first, second = (classifier(max_iter=1).fit(rows, Y) for rows in (clean, odd))
    assert_allclose(first.coefs_[0], second.coefs_[0], atol=1e-3)


def test_one_thread_repeats_exactly():
    digits = load_digits(return_X_y=True)
    first, second = (classifier(n_jobs=1, max_iter=4).fit(*digits) for _ in range(2))
    assert_array_equal(first.coefs_[0], second.coefs_[0])


def test_history_has_a_row_for_each_epoch():
    with pytest.warns(ConvergenceWarning, match="max_iter=4"):
        model = classifier(max_iter=4, early_stopping=False).fit(X, Y)
    history = pd.DataFrame(model.history_)
    assert history["objective"].tolist() == model.loss_curve_
    assert (history[["passes", "seconds"]].diff()[1:] > 0).all(axis=None)
    assert history["gradient_norm"].notna().tolist() == [False, True, True, False]


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({"hidden_layer_sizes": (4, 0)}, {}, "hidden_layer_sizes"),
        ({"hidden_layer_sizes": (5,)}, {}, "same hidden_layer_sizes"),
        ({"update": "locked"}, {}, "update"),
        ({"engine": "cloud"}, {}, "engine"),
        ({}, {"y": Y % 2}, "same classes"),
        ({}, {"X": X[:, :3]}, "features"),
        ({}, {"X": np.where(X > 3, np.inf, X)}, "infinity"),
        ({}, {"sample_weight": -np.ones(300)}, "Negative"),
        ({}, {"sample_weight": np.zeros(300)}, "zero"),
        ({"early_stopping": False}, {"X_val": X, "y_val": Y}, "early_stopping"),
        ({"early_stopping": True}, {"X_val": X}, "both"),
        ({"early_stopping": True}, {"X_val": X, "y_val": Y + 1}, "not among the classes"),
        ({"early_stopping": True, "validation_fraction": 0.0}, {}, "leaves none"),
    ],
)
def test_a_refused_fit_leaves_the_model_as_it_was(parameters, arguments, message):
    model = classifier(warm_start=True, max_iter=1).fit(X, Y).set_params(**parameters)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": Y} | arguments)
    assert pickle.dumps(model) == before


def test_a_model_too_large_for_memory_is_refused_at_once():
    with pytest.raises(MemoryError):
        MLPClassifierASVRG((10**8, 10**8)).fit(X, Y)
