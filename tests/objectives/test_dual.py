"""Dual coordinate ascent against the dual's definition in NumPy."""

import numpy as np
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from logistic_reference import clicks
from numpy.testing import assert_allclose
from scipy.special import entr, expit
from strategies import (
    float_types,
    generators,
    matrices,
    sizes,
    some_weights,
    sparse_layouts,
    thread_counts,
)

from sklearn_asvrg._kernels.linear import dual as kernel
from sklearn_asvrg._kernels.linear import visits
from sklearn_asvrg._objectives.dual import RUN, Dual
from sklearn_asvrg._objectives.linear import LinearObjective
from sklearn_asvrg.linear_model._responses import logistic_loss

NO_CAPS = np.zeros(0, np.int64), np.zeros(1), np.zeros(1)


def dual_of(X, labels, weights, n_classes, C, n_threads, deals=False, capped=NO_CAPS):
    problem = LinearObjective(
        [X], logistic_loss(1 if n_classes == 2 else n_classes), labels, weights, 1
    )
    return Dual(problem, problem.column_counts()[:-1], C, *capped, n_threads, deals)


def probabilities(dual, own):
    if dual.n_outputs > 1:
        return dual.state[:-1, 1]
    return own + dual.records["slope"][:-1, np.newaxis] * [-1, 1]


@given(
    matrices(sparse_layouts, scales=(1, 1e-3, 30)), st.sampled_from([2, 3, 8, 9, 30]),
    st.sampled_from([1e-3, 1, 100]), thread_counts, st.booleans(), st.integers(1, 5), generators,
)  # fmt: skip
def test_epochs_keep_the_weights_of_the_rows_probabilities(
    case, n_classes, C, n_threads, deals, batch, rng
):
    (X, values), step = case, 0.3
    labels = rng.integers(n_classes, size=len(values), dtype=np.int32)
    weights, own = some_weights(rng, len(values)), np.eye(n_classes)[labels]
    capped = np.flatnonzero(rng.random(X.shape[1]) < 0.1)[:200]
    scales = np.ones(X.shape[1] + 1)
    scales[rows := np.append(capped, -1)] = rng.random(len(capped) + 1)
    damped = np.append(np.sqrt(scales[capped] * rng.random(len(capped)) / len(rows)), 0)
    caps, metric = (capped, scales[rows], damped), np.diag(scales[rows]) - np.outer(damped, damped)
    dual = dual_of(X, labels, weights, n_classes, C, n_threads, deals and n_classes == 2, caps)
    whole, costs = np.c_[values, np.ones(len(values))], C * weights[:, np.newaxis]
    assert_allclose(dual.records["norm"][:-1], whole**2 @ scales, rtol=1e-6)

    ends, sums = np.zeros((2, len(rows), dual.n_outputs))
    noise = 1e-12 * costs.sum() * abs(whole).max()
    for _ in range(4):
        ends, moved = dual.epoch(step, batch, ends)
        sums += moved
        assert_allclose((q := probabilities(dual, own)).sum(axis=1), 1)
        assert_allclose(dual.totals.entropy, (costs * entr(q)).sum(), atol=1e-12 * costs.sum())
        expected = step * (whole.T @ (costs * (own - q)))[:, -dual.n_outputs :]
        assert_allclose(sums, expected[rows], atol=noise)
        assert_allclose(ends, metric @ expected[rows], atol=noise)
        expected[rows] = 0
        assert_allclose(dual.weights[: X.shape[1], : dual.n_outputs], expected[:-1], atol=noise)


@given(
    sparse_layouts, float_types, thread_counts, st.booleans(), st.sampled_from([400, 2_000_000]),
    generators,
)  # fmt: skip
def test_rows_of_every_length_and_kind_are_solved_against_their_margins(
    layout, dtype, n_threads, deals, n_columns, rng
):
    """The rows share no column and there is no intercept, so each has an equation of its own."""
    lengths = rng.choice([0, 1, 3, 4, 5, 15, 16, 17, 32, 127, 128, 129, 300], 60)
    n_columns += lengths.sum()
    columns = np.split(rng.choice(n_columns, lengths.sum(), replace=False), lengths.cumsum()[:-1])
    values = [rng.normal(size=n if rng.random() < 0.5 else 1) * np.ones(n) / 9 for n in lengths]
    X = sp.csr_array(
        (np.hstack(values).astype(dtype), np.hstack(columns), np.r_[0, lengths.cumsum()]),
        (len(lengths), n_columns),
    )
    if layout != "messy":
        X.sort_indices()
    X.indices, X.indptr = (
        a.astype("i8" if layout == "csr64" else "i4") for a in (X.indices, X.indptr)
    )
    labels = rng.integers(2, size=len(lengths), dtype=np.int32)
    dual = dual_of(X, labels, np.ones(len(labels)), 2, 1, n_threads, deals)
    for _ in range(12):
        dual.epoch(1, 3, np.zeros((1, 1)))
    q, weights = probabilities(dual, np.eye(2)[labels])[:, 1], dual.weights[:n_columns, 0]
    assert_allclose(weights, X.T @ (labels - q), atol=1e-12)
    assert_allclose(q, expit(X @ weights), atol=1e-6)


@given(st.sampled_from([2, 5]), st.sampled_from([1e-2, 1, 100]))
def test_one_row_at_a_time_raises_the_dual(n_classes, C):
    X, y = clicks(100, n_classes=n_classes)
    dual, values = dual_of(X, y.astype(np.int32), np.ones(len(y)), n_classes, C, 1), [0]
    for _ in range(3):
        dual.epoch(1, 1, np.zeros((1, dual.n_outputs)))
        values.append(dual.totals.entropy - np.square(dual.weights).sum() / 2)
    assert (np.diff(values) > -1e-3 * values[-1]).all()  # A row is solved only roughly.
    assert values[-1] > 0


@given(sizes(600), st.sampled_from([0, 1, 1e9]), thread_counts, st.integers(0, 9), generators)
def test_a_plan_visits_the_rows_with_a_cost_each_in_one_task(n, extra, n_tasks, epoch, rng):
    X, weights = clicks(600)[0][:n], some_weights(rng, n)
    dual = dual_of(X, np.ones(n, np.int32), weights, 2, 1, n_tasks)
    dual.records["gap"], runs = 1, rng.permutation(-(-n // RUN))
    sampling = 0, extra, 1, epoch
    by_task = visits.plan(dual.rows, dual.records, runs, RUN, dual.stripe, *sampling, 3, n_tasks)
    assert (by_task[:, -4:] == n).all()
    counts = np.array([np.bincount(own.ravel(), minlength=n + 1)[:n] for own in by_task])
    np.testing.assert_array_equal((counts > 0 if extra else counts).sum(axis=0), weights > 0)


@given(sizes(600), thread_counts, st.sampled_from([1, 3]), generators)
def test_recentre(n, n_threads, n_outputs, rng):
    own, centre, previous = rng.normal(size=(3, n, n_outputs))
    start = centre + 0.3 * (own - centre)
    lead, weights = start + 0.6 * (start - previous), start.copy()
    norms = kernel.recentre(weights, None, centre, previous, 0.3, 0.2, 0.6, n_threads)
    assert_allclose(norms, [(own**2).sum(), ((own - start) ** 2).sum()])
    assert_allclose([previous, centre, weights], [start, lead, lead + 0.2 * (own - lead)])
