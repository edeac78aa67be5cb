"""`partial_fit`, against Laplace's recursion written out in NumPy, and against one fit."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from logistic_reference import clicks, logits, table
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.metrics import log_loss
from sklearn.model_selection import learning_curve
from sklearn.multiclass import OneVsRestClassifier
from sklearn.utils import gen_batches

from sklearn_asvrg import LinearSVCCommDir, LogisticRegressionCommDir
from sklearn_asvrg._model.posterior import TEMPERING

pytestmark = pytest.mark.filterwarnings("error")


def streamed(X, y, size, weights=None, model=None, **parameters):
    model = model or LogisticRegressionCommDir(**parameters)
    for start in range(0, len(y), size):
        rows = slice(start, start + size)
        model.partial_fit(
            X[rows], y[rows], np.unique(y), None if weights is None else weights[rows]
        )
    return model


def curvature_of(rows, weights, z, block):
    """By (column, output). Only the columns of `block` are coupled, and only a narrow softmax."""
    n_classes, p = z.shape[1], softmax(z, 1)
    if n_classes > 2 and block.all() and len(block) < 100:
        classes = p[:, :, None] * np.eye(n_classes) - p[:, :, None] * p[:, None]
        terms = weights, rows.toarray(), classes, rows.toarray()
        return sp.csr_array(
            np.einsum("i,ij,ikl,im->jkml", *terms).reshape(2 * [p[0].size * len(block)])
        )

    def shared(z):
        factors = weights * (1 - np.sum(softmax(z, 1) ** 2, 1)) / max(n_classes - 1, 2)
        return rows.T @ (rows * factors[:, None])

    part = sp.diags_array(1.0 * block)
    each = part @ shared(z) @ part + sp.diags_array(shared(TEMPERING * z).diagonal() * ~block)
    return sp.kron(each, sp.eye_array(1 if n_classes == 2 else n_classes), "csr")


def recursion(X, y, weights, size, C, block, intercept=True, fading=1.0):
    """Return the weights, the intercepts last."""
    A = sp.hstack([sp.csr_array(X), np.full((len(y), 1), 1.0 * intercept)], format="csr")
    block = np.isin(np.arange(A.shape[1]), [*block, X.shape[1]])
    n_outputs, hot = y.max() + (y.max() > 1), np.eye(y.max() + 1)[y]
    ridge = sp.diags_array(np.repeat(np.r_[np.full(X.shape[1], 1 / C), 0], n_outputs))

    def value(w, at, precision, shift):
        z, s = logits(A[at], w.reshape(-1, n_outputs).T, 0), weights[at, None]
        slope = A[at].T @ (s * (softmax(z, 1) - hot[at]))[:, -n_outputs:]
        loss = -np.vdot(s * hot[at], log_softmax(z, 1))
        return loss + w @ (precision @ w / 2 - shift), slope.ravel() + precision @ w - shift

    # The earlier rows' loss is w' curvature w / 2 - shift' w.
    curvature, shift, mean = 0 * ridge, np.zeros(ridge.shape[0]), np.zeros(ridge.shape[0])
    for at in gen_batches(len(y), size):
        curvature, options = fading * curvature, {"ftol": 0, "gtol": 1e-8, "maxiter": 5000}
        arguments = at, curvature + ridge, fading * shift
        mean = minimize(value, mean, arguments, "L-BFGS-B", jac=True, options=options).x
        z = logits(A[at], mean.reshape(-1, n_outputs).T, 0)
        curvature = curvature + curvature_of(A[at], weights[at], z, block)
        shift = (curvature + ridge) @ mean
    return mean.reshape(-1, n_outputs)


@pytest.mark.parametrize("half_life", [None, 700])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("problem", [table, clicks])
def test_it_follows_the_recursion(problem, n_classes, intercept, half_life):
    X, y = problem(1500, n_classes=n_classes)
    weights = np.tile([0, 0.5, 1, 1.5, 2], 300)
    options = {"fit_intercept": intercept, "half_life": half_life, "tol": 1e-10}
    model = streamed(X, y, 500, weights, C=0.3, **options)
    fading = 0.5 ** (500 / (half_life or np.inf))
    expected = recursion(X, y, weights, 500, 0.3, model._stream["columns"], intercept, fading)
    assert_allclose(model.coef_, expected[:-1].T, atol=1e-4)
    assert_allclose(model.intercept_, expected[-1], atol=1e-4)
    assert model.dual_gap_ <= 1e-10
    assert problem is table or "dual" in model.history_["stage"]


def test_dense_columns_beyond_the_block_follow_it_too():
    X, y = table(120, 1030)
    model = streamed(X, y, 60, C=0.01, tol=1e-10)
    expected = recursion(X, y, np.ones(120), 60, 0.01, range(1024))
    assert_allclose(model.coef_, expected[:-1].T, atol=1e-4)


@pytest.mark.parametrize("problem", [table, clicks])
def test_a_first_call_is_a_fit(problem):
    X, y = problem(n_classes=3)
    options = {"class_weight": {0: 3}, "tol": 1e-10}
    expected = LogisticRegressionCommDir(**options).fit(X, y)
    model = streamed(X, y, len(y), **options)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-4)


def excess(model, X, y, n_rows):
    """The loss on the rows from `n_rows` on, over that of one fit on those before."""
    whole = LogisticRegressionCommDir(C=model.C).fit(X[:n_rows], y[:n_rows])
    ours, best = (log_loss(y[n_rows:], each.predict_proba(X[n_rows:])) for each in (model, whole))
    return ours / best - 1


@pytest.mark.parametrize(("n_rows", "size", "most"), [(2100, 300, 0.01), (200, 1, 0.03)])
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("problem", [table, clicks])
def test_one_pass_is_nearly_one_fit(problem, n_classes, n_rows, size, most):
    X, y = problem(5000, n_classes=n_classes)
    assert excess(streamed(X[:n_rows], y[:n_rows], size, C=0.1), X, y, n_rows) < most


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_timestamps_and_a_raw_column_cost_nothing(form):
    X, y = table(4000)
    X = np.c_[1.7e9 + 1e6 * X[:, 0], 1.7e9 + 1e6 * X[:, 0] + 1e3 * X[:, 1], 100 + X[:, 2:]]
    assert excess(streamed(form(X[:2000]), y[:2000], 100), X, y, 2000) < 0.002


def test_a_softmax_on_raw_columns_recovers_from_separable_first_chunks():
    X, y = table(6000, 20, n_classes=7)
    X *= np.geomspace(1, 1000, 20)
    assert excess(streamed(X[:3000], y[:3000], 100), X, y, 3000) < 0.02


def test_chunks_of_one_class_add_up():
    X, y = table(4000)
    order = np.argsort(np.arange(2000) // 8 + y[:2000] / 2, kind="stable")
    model = LogisticRegressionCommDir()
    for rows in np.split(order, np.flatnonzero(np.diff(y[order])) + 1):
        model.partial_fit(X[rows], y[rows], classes=[0, 1])
    assert excess(model, X, y, 2000) < 0.01


@pytest.mark.parametrize("size", [5, 200])
@pytest.mark.parametrize("problem", [table, clicks])
def test_it_goes_on_from_a_fit_and_a_new_fit_forgets_it(problem, size):
    X, y = problem(5000)
    model = LogisticRegressionCommDir(C=0.1).fit(X[:1800], y[:1800])
    assert excess(streamed(X[1800:2000], y[1800:2000], size, model=model), X, y, 2000) < 0.003
    fresh = LogisticRegressionCommDir(C=0.1)
    for each in (model, fresh):
        each.fit(X[:300], y[:300]).partial_fit(X[300:600], y[300:600])
    assert_array_equal(model.coef_, fresh.coef_)


@pytest.mark.parametrize("problem", [table, clicks])
def test_a_half_life_follows_a_change(problem):
    X, y = problem(6000)
    X, y, test = X[:4000], np.r_[1 - y[:2000], y[2000:4000]], (X[4000:], y[4000:])
    lasting, fading = (streamed(X, y, 250, C=0.1, half_life=life) for life in (None, 400))
    recent = LogisticRegressionCommDir(C=0.1).fit(X[3000:], y[3000:])
    losses = [log_loss(test[1], each.predict_proba(test[0])) for each in (fading, recent, lasting)]
    assert losses[0] < 1.03 * losses[1] < losses[2]


def test_a_pickle_goes_on_alike_and_does_not_grow():
    X, y = clicks(3000)
    model = streamed(X[:300], y[:300], 100)
    stored = pickle.dumps(model)
    opened = streamed(X[300:], y[300:], 100, model=pickle.loads(stored))
    assert_array_equal(opened.coef_, streamed(X[300:], y[300:], 100, model=model).coef_)
    assert b"sklearn_asvrg._model" not in stored
    assert len(pickle.dumps(opened)) < 1.02 * len(stored)


def test_every_form_of_a_chunk_gives_the_same():
    X, y = clicks(600)
    wide, shuffled = X.copy(), X.copy()
    wide.indices, wide.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    for start, stop in zip(X.indptr, X.indptr[1:], strict=False):
        for array in (shuffled.indices, shuffled.data):
            array[start:stop] = array[start:stop][::-1].copy()
    shuffled.has_sorted_indices = False
    expected = streamed(X, y, 200, tol=1e-10)
    for form in (wide, shuffled, X.astype(np.float32), X.tocsc()):
        model = streamed(form, np.array(["no", "yes"])[y], 200, tol=1e-10)
        assert_allclose(model.coef_, expected.coef_, atol=1e-4)


def test_threads_give_the_same():
    X, y = clicks(12_000, per_row=30)
    one, three = (streamed(X, y, 6000, C=0.1, tol=1e-10, n_jobs=n) for n in (1, 3))
    assert_allclose(one.coef_, three.coef_, atol=1e-4)


def test_a_chunk_with_no_values_moves_the_intercept_alone():
    model = LogisticRegressionCommDir().partial_fit(sp.csr_array((4, 3)), [0, 1, 1, 1], [0, 1])
    model.partial_fit(sp.csr_array((4, 3)), [0, 1, 1, 1])
    assert not model.coef_.any()
    assert_allclose(model.intercept_, np.log(3), atol=1e-4)


X, Y = table(60)


@pytest.mark.parametrize(
    ("parameters", "arguments", "message"),
    [
        ({}, (X, Y + 1), r"not among the classes \[0 1\]: \[2\]"),
        ({}, (X, Y, [0, 1, 2]), "not the same as on last call"),
        ({}, (X[:, :2], Y), "X has 2 features"),
        ({}, (1e200 * X, Y), "overflows"),
        ({"class_weight": "balanced"}, (X, Y), "needs all of y"),
        ({"fit_intercept": False}, (X, Y), "fit_intercept cannot change"),
        ({"half_life": 0}, (X, Y), "'half_life' parameter"),
    ],
)
def test_a_bad_chunk_is_named_and_changes_nothing(parameters, arguments, message):
    model = streamed(X, Y, 30).set_params(**parameters)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(*arguments)
    assert pickle.dumps(model) == before


def test_a_first_call_needs_the_classes():
    with pytest.raises(ValueError, match="classes must be passed"):
        LogisticRegressionCommDir().partial_fit(X, Y)


@pytest.mark.parametrize(
    "parameters", [{"bounds": (0, 1)}, {"C": np.inf}, {"engine": "mpi"}], ids=str
)
def test_there_is_no_partial_fit_where_it_cannot_work(parameters):
    with pytest.raises(AttributeError) as caught:
        LogisticRegressionCommDir(**parameters).partial_fit(X, Y, [0, 1])
    assert next(iter(parameters)) in str(caught.value.__cause__)


def test_scikit_learns_incremental_tools_take_it():
    X, y = table(900, n_classes=3)
    model = LogisticRegressionCommDir()
    curves = [
        learning_curve(model, X, y, exploit_incremental_learning=on)[2] for on in (True, False)
    ]
    assert_allclose(*(curve.mean(axis=1) for curve in curves), atol=0.02)
    rest = OneVsRestClassifier(model).partial_fit(X[:450], y[:450], [0, 1, 2])
    expected = OneVsRestClassifier(model).fit(X, y).predict_proba(X)
    assert_allclose(rest.partial_fit(X[450:], y[450:]).predict_proba(X), expected, atol=0.02)


def test_a_chunk_of_no_weight_changes_nothing_and_cannot_begin_a_stream():
    for model in (streamed(X, Y, 30), LogisticRegressionCommDir().fit(X, Y)):
        before = pickle.dumps(model)
        assert pickle.dumps(model.partial_fit(X, Y, sample_weight=0 * Y)) == before
    with pytest.raises(ValueError, match="weights are all zero"):
        LogisticRegressionCommDir().partial_fit(X, Y, [0, 1], 0 * Y)


def test_a_chunk_that_lacks_a_class_leaves_its_support_vectors_in_play():
    X, y = table(600, 4, 3)
    model = LinearSVCCommDir().partial_fit(X, y, classes=[0, 1, 2])
    before = model.predict(X)
    model.partial_fit(X[y < 2][:5], y[y < 2][:5])
    assert (before == 2).mean() > 0.1 and (model.predict(X) == before).mean() > 0.95


def test_the_earlier_chunks_precondition_a_softmax():
    """Without their coupled Hessian, each of the last chunks takes eight iterations or more."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 10))
    y = (X @ rng.normal(size=(10, 5)) * 3 + rng.gumbel(size=(4000, 5))).argmax(axis=1)
    model, n_iter = LogisticRegressionCommDir(), []
    for rows in np.split(np.arange(4000), 20):
        n_iter.append(model.partial_fit(X[rows], y[rows], classes=range(5)).n_iter_[0])
    assert np.mean(n_iter[10:]) <= 3
