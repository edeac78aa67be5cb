"""The logistic loss and the probabilities against SciPy."""

from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import log_softmax, rel_entr, softmax
from strategies import assert_sum_close, float_types, generators, sizes, some_weights, thread_counts

from sklearn_asvrg._kernels.linear.probabilities import probabilities
from sklearn_asvrg._kernels.loss.row_losses import RowLosses
from sklearn_asvrg.linear_model._responses import logistic_loss

scales = st.sampled_from([1, 1e-6, 30, 1e4])
output_counts = st.sampled_from([1, 2, 3, 11])


def by_class(margins):
    """One output is the second class's margin, and the first class's is 0."""
    return np.vstack([0 * margins, margins]) if len(margins) == 1 else margins


@st.composite
def losses(draw):
    rng, n_rows, n_outputs = draw(generators), draw(st.just(0) | sizes(600)), draw(output_counts)
    labels = rng.integers(max(n_outputs, 2), size=n_rows, dtype=np.int32)
    loss = RowLosses(
        logistic_loss(n_outputs), labels, weights := some_weights(rng, n_rows), draw(thread_counts)
    )
    loss.margins[:] = draw(scales) * rng.normal(size=loss.margins.shape)
    z = by_class(loss.margins)
    own = np.arange(len(z))[:, np.newaxis] == labels
    return SimpleNamespace(
        loss=loss, value=loss.update(), z=z, own=own, weights=weights, p=softmax(z, axis=0),
        directions=rng.normal(size=(4, n_outputs, n_rows)), slots=rng.permutation(4)[:3], rng=rng,
        of=lambda z: -(weights * own * log_softmax(z, axis=0)).sum(),
    )  # fmt: skip


@given(losses())
def test_value_and_derivatives(case):
    loss, n_outputs, weights = case.loss, len(case.loss.margins), case.weights
    assert_sum_close(case.value, case.of(case.z), case.value + weights.sum())
    assert_sum_close(
        loss.residuals, (weights * (case.p - case.own))[-n_outputs:], weights + 0 * loss.margins
    )
    second = (weights * case.p * (1 - case.p))[-n_outputs:]
    assert_sum_close(loss.second_derivatives(), second, weights + second)


@given(losses())
def test_curvature_and_slopes(case):
    u = np.array([by_class(direction) for direction in case.directions[case.slots]])
    centred = u - (case.p * u).sum(axis=1, keepdims=True)
    hessian = np.einsum("aki,bki,ki->ab", centred, centred, case.weights * case.p)
    slopes = np.einsum("aki,ki->a", u, case.weights * (case.p - case.own))
    answer = case.loss.curvature(case.directions, case.slots)
    assert_sum_close(answer, np.vstack([np.tril(hessian), slopes]), 10 * case.weights.sum())


@given(losses(), scales)
def test_change(case, length):
    step = length * case.rng.normal(size=3)
    after = case.of(case.z + by_class(np.tensordot(step, case.directions[case.slots], 1)))
    change = case.loss.change(case.directions, case.slots, step)
    assert_sum_close(change, after - case.value, 100 * (after + case.value + case.weights.sum()))


@given(losses(), st.sampled_from([1e-12, 1e-3, 0.3, 5, 1e4]))
def test_the_tangent_gives_probabilities_and_bounds_their_divergence(case, length):
    shifts, weights = length * case.directions[0], case.weights
    divergence = case.loss.tangent_residuals(shifts, residuals := np.empty_like(shifts))
    if len(shifts) == 1:
        residuals = np.vstack([-residuals, residuals])
    q = case.own + residuals / np.where(weights > 0, weights, 1)
    assert (q > -1e-14 * max(length, 1)).all()  # The shifts have so much rounding.
    assert_allclose(q.sum(axis=0), 1)
    true = (weights * rel_entr(q.clip(0), case.p.clip(1e-100))).sum()
    assert true <= divergence + 1e-12 * (weights.sum() + case.value)
    if length <= 1e-3:
        moved = by_class(shifts) - (case.p * by_class(shifts)).sum(axis=0)
        assert_sum_close(residuals, weights * (case.p * (1 + moved) - case.own), weights + 0 * q)
        assert divergence <= 1.1 * true + 1e-12 * (weights.sum() + case.value)


@given(sizes(300), output_counts, scales, float_types, thread_counts, generators)
def test_probabilities(n_rows, n_outputs, scale, dtype, n_threads, rng):
    margins = (scale * rng.normal(size=(n_rows, n_outputs))).astype(dtype)
    answer = probabilities(margins, n_threads)
    assert answer.dtype == dtype
    expected = softmax(by_class(margins.T.astype(float)), axis=0).T
    assert_allclose(answer, expected, rtol=400 * np.finfo(dtype).eps, atol=1e-37)
