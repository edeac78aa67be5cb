"""Prediction's products against NumPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_asvrg._model.activations import linear_map
from sklearn_asvrg._runtime.threads import serial_blas

LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[::-1, ::2],
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("types", ["ff", "fd", "df", "dd"])
@pytest.mark.parametrize(("n", "d", "k"), [(1, 1, 1), (5, 1, 3), (3000, 100, 1), (200, 300, 260)])
def test_a_linear_map_is_a_product(layout, types, n, d, k):
    rng = np.random.default_rng(0)
    X = layout(rng.normal(size=(n, d)).astype(types[0]))
    weights = rng.normal(size=(k, d)).astype(types[1]).T
    with serial_blas():
        product = linear_map(X, weights, 2)
    assert_allclose(product, X @ weights, atol=1e-4 if types == "ff" else 1e-12, strict=True)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("depth", [0, 3, 8])
def test_weights_for_another_width_are_refused(layout, depth):
    with pytest.raises(ValueError, match="match"):
        linear_map(layout(np.ones((5, 4))), np.ones((depth, 2)), 1)


@pytest.mark.parametrize("dtype", [np.float16, np.longdouble, int, object])
def test_weights_of_any_type_are_multiplied(dtype):
    product = linear_map(np.ones((5, 4), dtype), np.full((4, 2), 3, dtype), 1)
    assert (product == 12).all()
