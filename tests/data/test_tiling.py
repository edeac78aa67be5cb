"""Many threads divide a sparse pass only so far as they do not repeat most of its work."""

import numpy as np
import pytest
import scipy.sparse as sp

from sklearn_asvrg._data.sparse import SparseMatrix
from sklearn_asvrg._data.tiling import most_stripes, tiles_for_sums

N_ROWS = 100_000


def test_short_rows_are_not_cut_into_ranges():
    assert tiles_for_sums(N_ROWS, 15 * N_ROWS, (1, 500_000, 1), True, 64)[1] == 1


def test_long_rows_of_a_wide_matrix_are_cut_into_fewer_ranges_than_threads():
    n_groups, n_ranges = tiles_for_sums(N_ROWS, 400 * N_ROWS, (1, 20_000_000, 1), True, 64)
    assert n_ranges > 1
    assert n_groups * n_ranges <= 16


@pytest.mark.parametrize("n_threads", [2, 8, 64])
def test_a_narrow_matrix_has_a_group_of_rows_for_each_thread(n_threads):
    assert tiles_for_sums(N_ROWS, 15 * N_ROWS, (1, 100, 1), True, n_threads) == (n_threads, 1)


def test_more_tasks_share_a_block_the_more_of_it_a_row_stores():
    assert most_stripes(N_ROWS, 10_000, per_row=200, in_block=5) == 2
    assert most_stripes(N_ROWS, 10_000, per_row=200, in_block=200) > 64


@pytest.mark.parametrize("n_threads", [2, 5, 64])
@pytest.mark.parametrize("density", [0.02, 0.4])
def test_tasks_that_share_a_block_give_its_products(n_threads, density):
    rng = np.random.default_rng(0)
    X = sp.random_array((60, 400), density=density, format="csr", rng=rng)
    weights, columns = rng.uniform(size=(1, 60)), np.arange(0, 400, 2)
    [found] = SparseMatrix([X], n_threads).gram(weights, np.zeros(1), columns, np.zeros(200))
    block = np.c_[X[:, columns].toarray(), np.ones(60)]
    np.testing.assert_allclose(np.tril(found), np.tril(block.T * weights @ block), atol=1e-12)
