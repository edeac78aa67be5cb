import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

from sklearn_asvrg._kernels.simd import openmp


def test_the_generator_is_seeded_skewed_and_noisy(script, tmp_path):
    generate = script("harness.synthetic").generate
    (X, y), (mapped, same) = generate("criteo", 5000), generate("criteo", 5000, folder=tmp_path)
    assert (mapped != X).nnz == 0 and np.array_equal(y, same)
    assert not mapped.data.flags.writeable and not mapped.indices.flags.writeable
    assert (generate("criteo", 5000, seed=1)[0] != X).nnz
    assert X.has_canonical_format and X.nnz == 5000 * 1790 * 10 // 458
    counts = X.getnnz(axis=0)
    assert counts.max() > 30 * np.median(counts) and 0.15 < y.mean() < 0.3


def test_hardness_is_counted_on_both_sides(run):
    [row] = run("harness/synthetic criteo", "hardness")
    assert row["real"] > 3 and row["synthetic"] > 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_bare_passes_compute_both_products(script, dtype):
    X = sp.random_array((50, 20), density=0.3, format="csr", dtype=dtype, rng=0)
    _, result = script("harness.bare").both_passes(X, 2, 2)
    np.testing.assert_allclose(result, X.T @ (X @ np.ones(20)))


def test_the_memory_formula_is_a_bound(run):
    rows = run("scaling/memory --rows 2000", "memory")
    assert len(rows) == 8
    assert not [row for row in rows if not 0 < row["peak"] <= row["formula"]]


def test_full_scale(run, tmp_path):
    command = f"scaling/full_scale criteo --rows 2000 --intercept --folder {tmp_path}"
    [row] = run(command, "full_scale")
    assert row["shape"] == [2000, 1500] and row["gap"] <= 1e-4


def test_copies_share_only_their_common_columns(run, script):
    X, y = script("harness.data").load("criteo")
    larger, labels = script("scaling.threads").enlarged("criteo", 3)
    counts = X.getnnz(axis=0)
    assert larger.shape[1] == np.sum(counts >= 20) + 3 * np.sum((counts > 0) & (counts < 20))
    assert larger.nnz == 3 * X.nnz and np.array_equal(labels[-len(y) :], y)
    assert run("scaling/threads criteo --copies 2 --rounds 1", "threads")[0]["copies"] == 2


def test_the_curve_doubles_up_to_all_the_cores(run, script):
    assert [script("scaling.curve").doublings(n) for n in (1, 4, 6)] == [
        [1],
        [1, 2, 4],
        [1, 2, 4, 6],
    ]
    rows = run("scaling/curve criteo --rounds 1", "curve")
    assert rows[0]["speed_up"] == 1 and rows[-1]["cores"] == script("harness.clock").THREADS


SIMULATED_FITS = """
import numpy as np
from scaling import simulator
simulator.preload()
from harness.synthetic import generate
from sklearn_asvrg import LogisticRegressionCommDir

X, y = generate("criteo", 20_000)
for l1_ratio in (0, 1):
    model = LogisticRegressionCommDir(C=0.1, l1_ratio=l1_ratio, n_jobs=2)
    real = model.fit(X, y).coef_
    with simulator.simulation() as so_far:
        np.testing.assert_array_equal(model.fit(X, y).coef_, real)
        tally = so_far()
    assert tally.teams > 0 and tally.serial > 0
    assert tally.work / 2 <= tally.longest < tally.work
    assert (tally.bytes > 0) == (tally.waits > tally.teams * 10) == (l1_ratio == 0)
"""


def test_a_simulated_fit_is_the_real_one(script):
    if not openmp.version() or "libgomp" not in Path("/proc/self/maps").read_text():
        pytest.skip("the simulator stands in for GNU's OpenMP")
    folder = Path(script("scaling").__file__).parents[1]
    subprocess.run([sys.executable, "-c", SIMULATED_FITS], cwd=folder, check=True)


def test_the_click_network(run):
    [row] = run("scaling/click_network --rows 5000 --max-iter 3 --n-jobs 1", "click_network")
    assert row["shape"] == [5000, 1500] and row["epochs"] == 3 and row["loss"] < np.log(2)
