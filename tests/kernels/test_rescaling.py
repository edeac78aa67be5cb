"""A chunk's margins, block and rescaled copy, against NumPy."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_asvrg._data.chunk import Chunk


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.parametrize("dtype, index", [(np.float32, np.int64), (np.float64, np.int32)])
def test_a_chunk_is_split_and_rescaled(dtype, index, n_outputs):
    """Rows are empty, or longer than the kernel's stretch. They repeat columns, in no order."""
    rng = np.random.default_rng(0)
    starts = np.cumsum([0, *rng.choice([0, 1, 7, 256, 257, 700], 600)]).astype(index)
    values, columns = rng.normal(size=starts[-1]), 2 * rng.integers(400, size=starts[-1])
    X = sp.csr_array((values.astype(dtype), columns.astype(index), starts), (600, 800))
    dense, point = X.astype(float).toarray(), rng.normal(size=(801, n_outputs))
    in_block, origin = np.arange(0, 800, 50), rng.normal(size=16)
    scaled = np.setdiff1d(columns, in_block)

    for rows, others in (X, scaled), (dense, np.delete(np.arange(800), in_block)):
        chunk = Chunk(rows, in_block, origin, 2)
        assert_array_equal(chunk.others, others)
        block = np.c_[dense[:, in_block] - origin, np.ones(600)]
        assert_allclose(chunk.block, block, atol=1e-5)

        scales, basis = rng.random(len(others)), rng.normal(size=(17, 17))
        copy, margins = chunk.rescaled(scales, basis, point)
        expected = np.hstack([dense[:, others] * scales, block @ basis])
        assert_allclose(sp.csr_array(copy).toarray(), expected, atol=1e-4)
        assert_allclose(margins, dense @ point[:-1] + point[-1], atol=1e-4)
