"""ASVRG against ASGD on the synthetic regression of Fang and Lin (AAAI 2017).

    python benchmarks papers/asgd tuning simulated threads mpi --plot curves.png

`tuning` tries every step, and every decay of ASGD's, for a whole run on 12 simulated workers. The
others take the settings that left the least gradient, from the saved rows if there are any. They
run under a simulated delay, on this machine's wild threads, and on --ranks MPI ranks around a
parameter server. The launcher is $MPIEXEC, or else mpiexec.
"""

import argparse
import json
import sys
from itertools import product

import numpy as np
from harness.clock import THREADS, on_ranks, timed
from harness.results import Results, make_parser, matching
from scipy.special import expit

from sklearn_asvrg import MLPRegressorASVRG

from .delay import Delayed

TEACHER = 400, 100, 50, 20, 10
STEPS = 0.0001, 0.0004, 0.0016, 0.0064, 0.0256
DECAYS = {"ASGD": (0, 0.3), "ASVRG": (0,)}
TUNING_WORKERS = 12
PASSES_PER_EPOCH = {"ASGD": 1, "ASVRG": 3}


class Regressor(Delayed, MLPRegressorASVRG):
    """Records `curve_`: seconds and |gradient|^2. ASGD is not charged for measuring it."""

    def _inner_loop(self, objective):
        (run_epoch, n_workers), self.curve_ = super()._inner_loop(objective), []

        def measured(x, rates, size, rule):
            seconds = timed(run_epoch, x, rates, size, rule)[0]
            snapshot, answer = timed(objective.loss_and_gradient, x)
            seconds += snapshot * self.variance_reduction
            so_far = self.curve_[-1][0] if self.curve_ else 0
            self.curve_.append((so_far + seconds, float(answer.gradient @ answer.gradient)))

        return measured, n_workers


def teacher_rows(n_rows):
    rng = np.random.default_rng(0)
    X = y = rng.standard_normal((n_rows, TEACHER[0]), np.float32)
    for layer, width in enumerate(TEACHER[1:]):
        y = (expit(y) if layer else y) @ rng.standard_normal((y.shape[1], width))
    return X, y + rng.standard_normal(y.shape)


def fit(X, y, method, step, decay, passes, workers=None, **parameters):
    epochs = passes // PASSES_PER_EPOCH[method]
    model = Regressor(TEACHER[1:-1], "logistic", alpha=0, preconditioner=None, random_state=0)
    model.set_params(batch_size=50, step_size=step, step_decay=decay)
    model.set_params(variance_reduction=method == "ASVRG")
    model.set_params(max_iter=epochs, tol=0, n_iter_no_change=epochs, **parameters)
    model.workers = workers
    return model.fit(X, y)


def summary(model, y):
    """Return the median |gradient|^2 in three parts of a run, and its last loss over a constant's.

    A network that has learned nothing can have a small gradient, so it takes both to judge a run.
    """
    tenths = np.array_split(np.array(model.curve_)[:, 1], 10)
    figures = {"early": tenths[0], "middle": tenths[2], "late": tenths[-1]}
    figures = {when: np.median(squares) for when, squares in figures.items()}
    return figures | {"loss": model.loss_ / (y.var(axis=0).sum() / 2)}


def tune(X, y, method, passes, results):
    rows = []
    for step, decay in product(STEPS, DECAYS[method]):
        model = fit(X, y, method, step, decay, passes, TUNING_WORKERS, n_jobs=1)
        key = {"method": method, "step": step, "decay": decay}
        rows.append(results.add(key, passes=passes, **summary(model, y)))
    return rows


def be_a_rank(X, y, method, step, decay, passes):
    from mpi4py.MPI import COMM_WORLD as ranks

    rows = X[ranks.rank :: ranks.size], y[ranks.rank :: ranks.size]
    model = fit(*rows, method, float(step), float(decay), passes, engine="mpi", n_jobs=1)
    if ranks.rank == 0:
        print(json.dumps([model.curve_, summary(model, y)]))


def runs(X, y, settings, passes, args):
    """Yield each place, with the curve and the summary of a run there."""
    if "simulated" in args.experiments:
        for workers in args.workers:
            model = fit(X, y, *settings, passes, workers, n_jobs=1)
            yield f"{workers} simulated", model.curve_, summary(model, y)
    if "threads" in args.experiments:
        model = fit(X, y, *settings, passes, n_jobs=THREADS)
        yield "threads", model.curve_, summary(model, y)
    if "mpi" in args.experiments:
        yield "MPI", *on_ranks(args.ranks, *sys.argv, "--rank", *settings)


def plot(curves, path):
    import matplotlib.figure

    figure = matplotlib.figure.Figure((9, 3), layout="constrained")
    threads, ranks, simulated = figure.subplots(1, 3, sharey=True)
    for (method, place), curve in curves.items():
        style, (seconds, squares) = "--" if method == "ASGD" else "-", np.transpose(curve)
        if place.endswith("simulated"):
            passes = PASSES_PER_EPOCH[method] * np.arange(1, len(curve) + 1)
            simulated.semilogy(passes, squares, style, lw=1, label=f"{method}, {place.split()[0]}")
        else:
            (ranks if place == "MPI" else threads).semilogy(seconds, squares, style, label=method)
    threads.set(xlabel="seconds", ylabel="squared gradient norm", title="Threads")
    ranks.set(xlabel="seconds", title="MPI")
    simulated.set(xlabel="passes over the data", title="Simulated workers")
    threads.legend(), simulated.legend(fontsize="x-small", ncols=2)
    figure.savefig(path, dpi=90)


def main():
    parser = make_parser(__doc__)
    parser.add_argument("experiments", nargs="+", choices=["tuning", "simulated", "threads", "mpi"])
    parser.add_argument("--workers", type=int, nargs="+", default=[8, 12, 20])
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--plot", help="an image file for the curves")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--rank", nargs=3, help=argparse.SUPPRESS)
    args = parser.parse_args()
    (X, y), passes = (teacher_rows(200), 30) if args.quick else (teacher_rows(40_000), 120)
    if args.rank:
        return be_a_rank(X, y, *args.rank, passes)
    curves, results, tuning = {}, Results("asgd", args.save), Results("asgd_tuning", args.save)
    for method in PASSES_PER_EPOCH:
        tried = matching(tuning.saved(), method=method, passes=passes)
        if "tuning" in args.experiments or not tried:
            tried = tune(X, y, method, passes, tuning)
        best = min(tried, key=lambda row: row["late"])
        settings = {name: best[name] for name in ("step", "decay")}
        for place, curve, figures in runs(X, y, (method, *settings.values()), passes, args):
            curves[method, place] = curve
            seconds = None if place.endswith("simulated") else curve[-1][0]
            results.add({"method": method, "place": place}, **settings, **figures, seconds=seconds)
    if args.plot:
        plot(curves, args.plot)
