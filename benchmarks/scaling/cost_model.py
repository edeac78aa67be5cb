"""An iteration's cost to one of 1 to 32 MPI ranks.

    python benchmarks scaling/cost_model

The data is a tenth of the rows of kddb's synthetic shape, with the columns that those use. The
ranks may outnumber the cores, so this measures counts and CPU time outside waits. The manual
projects them onto the full size.
"""

import argparse
import json
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp
from harness.clock import on_ranks
from harness.results import Results, make_parser
from harness.synthetic import SHAPES, generate

from sklearn_asvrg import LogisticRegressionCommDir

ARRAYS = "data", "indices", "indptr"


def write_rows(folder, fraction):
    """Return the numbers of stored values and of used columns."""
    X, y = generate("kddb", int(fraction * SHAPES["kddb"].n_rows))
    used = np.zeros(X.shape[1], bool)
    used[X.indices] = True
    X.indices = (used.cumsum(dtype=np.int32) - 1)[X.indices]
    np.savez(folder / "labels", y=y, width=used.sum())
    for name in ARRAYS:
        np.save(folder / name, getattr(X, name))
    return X.nnz, int(used.sum())


def be_a_rank(folder, n_iterations):
    """Print each rank's means for an iteration, from the end of the first to that of the last."""
    from .meter import Enough, metered, ranks

    world, labels = ranks.world(), np.load(folder / "labels.npz")
    data, indices, starts = (np.load(folder / f"{name}.npy", "r") for name in ARRAYS)
    first, last = (len(starts[1:]) * rank // world.size for rank in (world.rank, world.rank + 1))
    own = slice(starts[first], starts[last])
    arrays = data[own].copy(), indices[own].copy(), starts[first : last + 1] - own.start
    X = sp.csr_array(arrays, (last - first, labels["width"]))
    model = LogisticRegressionCommDir(engine="mpi", n_jobs=1)
    # So many ranks on a few cores must sleep while they wait. One alone would use the dual stage.
    with (
        patch.object(ranks, "pause", lambda: time.sleep(1e-5 * world.size)),
        patch("sklearn_asvrg._solvers.linear.route.dual_caps", lambda *_: None),
        metered(n_iterations + 1) as meter,
        suppress(Enough),
    ):
        model.set_callbacks(meter).fit(X, labels["y"][first:last])
    start, *between, end = meter.readings
    means = world.gather({key: (end[key] - start[key]) / (len(between) + 1) for key in end})
    if world.rank == 0:
        print(json.dumps(means))


def measure(n_ranks, folder, n_iterations):
    """Return the busiest rank's figure of each kind."""
    means = on_ranks(n_ranks, "scaling/cost_model", "--iterations", n_iterations, "--rank", folder)
    return {key: max(own[key] for own in means) for key in means[0]}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 8, 32], help="and 1")
    parser.add_argument("--fraction", type=float, default=0.1, help="of kddb's rows")
    parser.add_argument("--iterations", type=int, default=24)
    parser.add_argument("--rank", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.rank:
        return be_a_rank(args.rank, args.iterations)
    with tempfile.TemporaryDirectory() as name:
        n_stored, n_used = write_rows(folder := Path(name), args.fraction)
        sizes = {"fraction": args.fraction, "values": n_stored, "columns": n_used}
        for size in sorted({1, *args.ranks}):
            figures = measure(size, folder, args.iterations)
            Results("cost_model", args.save).add({"ranks": size}, **sizes, **figures)
