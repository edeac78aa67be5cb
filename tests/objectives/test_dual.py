"""Dual coordinate ascent against the dual's definition in NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from logistic_reference import clicks
from numpy.testing import assert_allclose
from scipy.special import entr, expit
from scipy.stats import binom
from strategies import (
    float_types,
    generators,
    matrices,
    sizes,
    some_weights,
    sparse_layouts,
    thread_counts,
)

from sklearn_asvrg._data.sparse import SparseMatrix
from sklearn_asvrg._kernels.linear import dual as kernel
from sklearn_asvrg._kernels.linear import visits
from sklearn_asvrg._kernels.linear.lanes import LaneLosses
from sklearn_asvrg._objectives.dual import RUN, Division, Dual
from sklearn_asvrg._objectives.lanes import LaneObjective
from sklearn_asvrg._objectives.linear import LinearObjective
from sklearn_asvrg.linear_model._responses import logistic_loss

NO_CAPS = np.zeros(0, np.int64), np.zeros(1)
copy_counts = st.sampled_from([1, 2, 3])


def dual_of(X, labels, weights, n_classes, C, n_tasks, n_copies=1, capped=NO_CAPS):
    problem = LinearObjective(
        [X], logistic_loss(1 if n_classes == 2 else n_classes), labels, weights, 1
    )
    return Dual(problem, problem.matrix.counts, C, *capped, Division(n_copies, n_tasks))


def shares_of(counts, n_copies):
    """One over the number of copies that so many random rows are expected to fall in."""
    return 1 / (n_copies * binom.sf(0, np.maximum(counts, 1), 1 / n_copies))


def probabilities(dual, own):
    if dual.n_outputs > 1:
        return dual.state[:-1, 1]
    return own + dual.records["slope"][:-1] * [-1, 1]


@given(
    matrices(sparse_layouts, scales=(1, 1e-3, 30)), st.sampled_from([2, 3, 8, 9, 30]),
    st.sampled_from([1e-3, 1, 100]), thread_counts, copy_counts, st.integers(1, 5), generators,
)  # fmt: skip
def test_epochs_keep_the_weights_of_the_rows_probabilities(
    case, n_classes, C, n_threads, n_copies, batch, rng
):
    (X, values), step = case, 0.3
    labels = rng.integers(n_classes, size=len(values), dtype=np.int32)
    weights, own = some_weights(rng, len(values)), np.eye(n_classes)[labels]
    capped = np.flatnonzero(rng.random(X.shape[1]) < 0.1)[:200]
    scales = np.ones(X.shape[1] + 1)
    scales[rows := np.append(capped, -1)] = rng.random(len(capped) + 1)
    n_copies = n_copies if n_classes == 2 else 1
    dual = dual_of(X, labels, weights, n_classes, C, n_threads, n_copies, (capped, scales[rows]))
    shares = shares_of(dual.matrix.counts, n_copies)[:, np.newaxis]
    whole, costs = np.c_[values, np.ones(len(values))], C * weights[:, np.newaxis]
    assert_allclose(dual.records["norm"][:-1, 0], whole**2 @ scales, rtol=1e-6)

    ends, sums = np.zeros((2, len(rows), dual.n_outputs))
    noise = 1e-12 * costs.sum() * abs(whole).max()
    rtol = 1e-7 if n_copies == 1 else 1e-6  # The copies' shares are float32.
    for _ in range(4):
        ends, moved = dual.epoch(step, batch, ends)
        sums += moved
        assert_allclose((q := probabilities(dual, own)).sum(axis=1), 1)
        assert_allclose(dual.totals.entropy, (costs * entr(q)).sum(), atol=1e-12 * costs.sum())
        expected = step * (whole.T @ (costs * (own - q)))[:, -dual.n_outputs :]
        assert_allclose(sums, expected[rows], atol=noise)
        assert_allclose(n_copies * ends, scales[rows, np.newaxis] * expected[rows], rtol, noise)
        expected[rows] = 0
        found = dual.weights[: X.shape[1], : dual.n_outputs]
        assert_allclose(found, shares * expected[:-1], rtol, noise)


@given(
    matrices(sparse_layouts, scales=(1, 1e-3, 30)), st.sampled_from([1, 2, 8, 9, 24]),
    thread_counts, st.integers(1, 9), generators,
)  # fmt: skip
def test_each_lane_keeps_the_weights_and_the_entropy_of_its_own_rows(
    case, n_lanes, n_tasks, batch, rng
):
    (X, values), step = case, 0.3
    targets = rng.integers(2, size=(n_lanes, len(values)))
    offsets = rng.normal(size=(len(values), n_lanes))
    weights = np.array([some_weights(rng, len(values)) for _ in targets])
    rows = LaneLosses(logistic_loss(1), 1.0 * targets, weights, False, 1)
    lanes = LaneObjective(matrix := SparseMatrix([X], 1), rows, offsets)
    dual = Dual(lanes, matrix.counts, 1, *NO_CAPS, Division(1, n_tasks))
    for _ in range(3):
        dual.epoch(step, batch, np.zeros((1, n_lanes)))
        slopes, margins = dual.records["slope"][:-1], dual.records["margin"][:-1]
        residuals, q = weights.T * slopes, expit(margins)
        assert_allclose(residuals, weights.T * (q - targets.T), atol=1e-12)
        noise = 1e-12 * weights.sum() * abs(values).max(initial=1)
        found = dual.weights[: X.shape[1], :n_lanes]
        assert_allclose(found, -step * values.T @ residuals, atol=noise)
        entropy = weights.T * (entr(q) + entr(1 - q)) + residuals * offsets
        assert_allclose(dual.totals.entropy, entropy.sum(), atol=1e-10 * weights.sum())


@given(
    sparse_layouts, float_types, thread_counts, copy_counts, st.sampled_from([400, 2_000_000]),
    generators,
)  # fmt: skip
def test_rows_of_every_length_and_kind_are_solved_against_their_margins(
    layout, dtype, n_threads, n_copies, n_columns, rng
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
    dual = dual_of(X, labels, np.ones(len(labels)), 2, 1, n_threads, n_copies)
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


def plan_of(dual, extra, epoch, size, rng):
    runs, sampling = rng.permutation(-(-dual.matrix.n_rows // RUN)), (0, extra, 1, epoch)
    rows = dual.rows, dual.records, runs, RUN, dual.stripe
    return visits.plan(*rows, *sampling, size, *dual.division)


@given(
    sizes(600), st.sampled_from([0, 1, 1e9]), thread_counts, copy_counts, st.integers(0, 9),
    generators,
)  # fmt: skip
def test_a_plan_visits_the_rows_with_a_cost_each_in_one_task(
    n, extra, n_tasks, n_copies, epoch, rng
):
    X, weights = clicks(600)[0][:n], some_weights(rng, n)
    dual = dual_of(X, np.ones(n, np.int32), weights, 2, 1, n_tasks, n_copies)
    dual.records["gap"] = 1
    by_task = plan_of(dual, extra, epoch, 3, rng)
    assert (by_task[:, -4:] == n).all()
    counts = np.array([np.bincount(own.ravel(), minlength=n + 1)[:n] for own in by_task])
    np.testing.assert_array_equal((counts > 0 if extra else counts).sum(axis=0), weights > 0)


def test_each_epoch_deals_the_rows_evenly_and_anew_among_the_copies():
    (X, y), rng = clicks(12_800), np.random.default_rng(0)
    dual = dual_of(X, y.astype(np.int32), np.ones(len(y)), 2, 1, 1, 4)
    first, second = (np.unique(plan_of(dual, 0, epoch, 8, rng)[0])[:-1] for epoch in (1, 2))
    assert len(first) == len(second) == len(y) / 4
    assert np.isin(first, second).mean() == pytest.approx(1 / 4, abs=0.15)


def test_extra_visits_seldom_bring_neighbours_into_one_batch_of_a_copy():
    X, y = clicks(6400)
    dual = dual_of(X, y.astype(np.int32), np.ones(len(y)), 2, 1, 1, 2)
    dual.records["gap"][:RUN] = 1e9
    order = plan_of(dual, 1, 2, 16, np.random.default_rng(0))
    assert RUN < np.sum(order < RUN) < order.shape[1] / 2


@given(sizes(600), thread_counts, st.sampled_from([1, 3]), st.booleans(), generators)
def test_recentre(n, n_threads, n_outputs, has_shares, rng):
    own, centre, previous = rng.normal(size=(3, n, n_outputs))
    shares = rng.uniform(0.1, 5, n).astype("f4") if has_shares and n_outputs == 1 else None
    steps = [[0.3, 0.2]] if shares is None else np.outer(shares.astype(float), [0.3, 0.2])
    step, next_step = np.minimum(steps, 1).T[..., np.newaxis]
    start = centre + step * (own - centre)
    proximal = np.sum((1 / step - 1) * (start - centre) ** 2) / 2
    momentum = np.minimum((1 - next_step**0.5) / (1 + next_step**0.5), 0.6)
    lead, weights = start + momentum * (start - previous), start.copy()
    norms = kernel.recentre(weights, shares, None, centre, previous, 0.3, 0.2, 0.6, n_threads)
    assert_allclose(norms, [(own**2).sum(), ((own - start) ** 2).sum(), proximal], atol=1e-12)
    assert_allclose([previous, centre, weights], [start, lead, lead + next_step * (own - lead)])
