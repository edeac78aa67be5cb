"""What each heuristic buys: turn it off, and compare one thread's CPU time and the held-out error.

    python benchmarks/ablation.py                       # every heuristic
    python benchmarks/ablation.py momentum --seeds 5    # those whose names hold a word

A heuristic stays if turning it off costs 5% in time or 1% in error on some workload. The data is
generated or comes with scikit-learn, and tables/*.csv* under SKLEARN_ASVRG_DATA add to it: their
last column is the target, which is a class if it holds strings.
"""

import argparse
import os
import warnings
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import scipy.sparse as sp
from harness.clock import now
from harness.data import read_table
from papers.delay import Delayed
from sklearn import datasets
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

import sklearn_asvrg as ours

# The modules that rows patch.
SOLVER, SCHEDULE = "_solvers.svrg.solver.", "_solvers.svrg.schedule."
BASES, STEP = "_solvers.svrg.preconditioner.", "_solvers.svrg.step_size."
INPUTS, TABLE, PATH = "_data.standardisation.", "_data.table.", "_model.penalty_path."
MEMBERS, START = "_model.architectures.", "_model.parametrisation."
KFAC, GAUSS_NEWTON = "_solvers.commdir.kfac.", "_solvers.commdir.gauss_newton."

# A name: (the values within sklearn_asvrg that turn it off, the workloads that it affects).
LINEAR, DUAL = "_solvers.linear.", "_objectives.dual."
CAPS, NEWTON, CATALYST = (f"{LINEAR}dual.{name}." for name in ("capping", "newton", "solver"))
HEURISTICS = {
    "extrapolation": ({"_solvers.commdir.line_search.EXTRAPOLATION_RATIO": np.inf}, "newton"),
    "drift check": ({"_solvers.commdir.solver.MAX_DRIFT": np.inf}, "newton"),
    "renewal": ({LINEAR + "curvature.preconditioner.RENEWAL": np.inf}, "newton"),
    "trust damping": ({LINEAR + "curvature.preconditioner.TRUSTED_FRACTION": np.inf}, "newton"),
    "runs of rows": ({DUAL + "RUN": 1}, "dual"),
    "proximal term": ({CAPS + "PROXIMITY": 0}, "dual dual-weak"),
    "raw columns": ({CAPS + "RAW": 1e100}, "dual"),
    "relaxation": ({NEWTON + "RELAXATION": 1}, "dual dual-weak"),
    "secant": (
        {NEWTON + "CappedNewton.last": property(lambda _: None, lambda *_: None)},
        "dual dual-weak",
    ),
    "renumbering": ({"_data.sparse.SparseMatrix._renumber": lambda *_: None}, "dual"),
    "momentum's limit": ({CATALYST + "MAX_MOMENTUM": 1}, "dual-stiff"),
    "growing step": ({CATALYST + "CORRECTION": 0}, "dual dual-weak"),
    "halved batches": ({CATALYST + "TREND": 10**9}, "dual dual-weak"),
    "working set's growth": ({LINEAR + "proximal.working_set.GROWTH": 1e9}, "l1"),
    "preconditioner": ({BASES + "RANK": 0}, "asvrg-race asvrg-plain"),
    "eigenvalue floor": ({BASES + "LEVEL_FLOOR": 1e-6}, "asvrg-race asvrg-plain"),
    "power iterations": (
        {BASES + "POWER_ITERATIONS": 2, "_objectives.network.curvature.POWER_ITERATIONS": 1},
        "asvrg-race asvrg-delayed",
    ),
    "small batches": ({SCHEDULE + "MIN_BATCH": 144}, "asvrg-race"),
    "rows in flight": ({SCHEDULE + "MAX_ROWS_IN_FLIGHT": 10**9}, "asvrg-delayed"),
    "SGD epochs": ({SCHEDULE + "Schedule.is_svrg": lambda *_: True}, "asvrg-epoch asvrg-logistic"),
    "sampled start": ({SCHEDULE + "SAMPLE_ROWS": np.inf}, "asvrg-epoch"),
    "two batches' curvature": ({SCHEDULE + "CURVATURE_BATCHES": 1}, "asvrg-race"),
    "two passes": ({SCHEDULE + "SVRG_PASSES": 1}, "asvrg-race asvrg-logistic"),
    "least steps": ({SCHEDULE + "MIN_STEPS": 1}, "asvrg-race asvrg-logistic"),
    "gain over 1": ({SCHEDULE + "GAIN": 1}, "asvrg-race"),
    "linear decay": ({SCHEDULE + "DECAY_FRACTION": 1e-9}, "asvrg-delayed asvrg-logistic"),
    "clipping": ({SOLVER + "MAX_REDUCTION": 1e30}, "asvrg-deep asvrg-delayed"),
    "first curvature": ({STEP + "FIRST_CURVATURE": 0}, "asvrg-delayed-deep"),
    "backoff": ({STEP + "BACKOFF": 1}, "asvrg-delayed asvrg-logistic"),
    "momentum": ({SCHEDULE + "Schedule.accelerates": lambda *_: False}, "asvrg-logistic"),
    "chunks under a batch": ({SOLVER + "MIN_BATCH": 1}, "asvrg-stream"),
    "snapshot cache": ({"_objectives.network.loss.CACHE_BYTES": 0}, "asvrg-race"),
    "small start": ({START + "START_GAIN": 1}, "asvrg-race"),
    "second member": ({MEMBERS + "MIN_MEMBERS": 1}, "asvrg-tables"),
    "spare members": ({MEMBERS + "SPARE_ROWS": 0}, "asvrg-tables asvrg-small"),
    "member's width": ({MEMBERS + "MEMBER_WIDTH": 16}, "asvrg-tables"),
    "table model": (
        {"neural_network._training.architecture.Planner._tabular": lambda _: None},
        "asvrg-tables",
    ),
    "ramps' gain": ({TABLE + "RAMP_GAIN": 1}, "asvrg-tables"),
    "stacking's prior": ({"_solvers.ensemble.validation.PRIOR_DEVIATION": 1e-3}, "asvrg-tables"),
    "penalty path": ({PATH + "PATH_START": 0}, "asvrg-tables asvrg-small"),
    "penalty's decay": ({PATH + "PATH_DECAY": 1}, "asvrg-tables"),
    "few inputs' penalty": ({PATH + "FEW_INPUTS": 0}, "asvrg-tables asvrg-small"),
    "penalty's prior": ({PATH + "PRIOR": 0}, "asvrg-tables asvrg-small"),
    "cut inputs": ({INPUTS + "MAX_INPUT": np.inf}, "asvrg-outliers"),
    "idf factors": ({INPUTS + "RARITY_POWER": 0}, "asvrg-sparse"),
    "idf smoothing": ({INPUTS + "RARE": 1e-30}, "asvrg-sparse"),
    "penalty's curvature": ({INPUTS + "MAX_PENALTY_CURVATURE": 1}, "asvrg-logistic"),
    "K-FAC damping": ({KFAC + "DAMPING": 1e-3}, "kfac-wide kfac-sparse"),
    "K-FAC period": ({KFAC + "PERIOD": 1}, "kfac-race"),
    "K-FAC sampling": ({KFAC + "MIN_SAMPLE": 10**9}, "kfac-race"),
    "Gauss-Newton sampling": ({GAUSS_NEWTON + "SAMPLE_FRACTION": 1}, "gauss-newton"),
    "Gauss-Newton least sample": ({GAUSS_NEWTON + "MIN_SAMPLE": 0}, "gauss-newton"),
    "Gauss-Newton tolerance": ({GAUSS_NEWTON + "CG_TOLERANCE": 0}, "gauss-newton"),
    "Gauss-Newton product limit": ({GAUSS_NEWTON + "MAX_PRODUCTS": 10**4}, "gauss-newton"),
    "Gauss-Newton adaptive damping": ({GAUSS_NEWTON + "DAMPING_FACTOR": 1.0}, "gauss-newton"),
}

MAX_ROWS = 5000


def teacher(X, n_classes, noise=0.3):
    """Label X by a random network. With no classes, the target is its one output."""
    rng = np.random.default_rng(0)
    sums = X @ rng.normal(size=(X.shape[1], 8))
    z = np.tanh(sums / np.median(abs(sums))) @ rng.normal(size=(8, max(n_classes, 1)))
    z += noise * rng.gumbel(size=z.shape)
    return X, z.argmax(axis=1) if n_classes else z[:, 0]


def correlated(n_rows, n_columns, tails=np.inf):
    """Columns with a power-law spectrum, in rows whose lengths have Student's tails."""
    rng = np.random.default_rng(0)
    mixing = rng.normal(size=(n_columns, n_columns)) / np.arange(1, n_columns + 1)[:, None] ** 0.7
    lengths = rng.standard_t(tails, (n_rows, 1)) if tails < np.inf else 1
    return lengths * rng.normal(size=(n_rows, n_columns)) @ mixing


def words(n_rows, n_columns, per_row):
    columns = (n_columns * np.random.default_rng(0).random(n_rows * per_row) ** 4).astype(int)
    rows = np.arange(n_rows).repeat(per_row)
    return sp.csr_array((np.ones(len(rows)), (rows, columns)), (n_rows, n_columns))


def thinned(path):
    X, y = read_table(path)
    rows = np.random.default_rng(0).permutation(len(y))[:MAX_ROWS]
    return X[rows], y[rows]


@cache
def data(kind):
    """Return pairs of X and y. A y of floats is a regression's."""
    if kind == "tables":
        folder = os.environ.get("SKLEARN_ASVRG_DATA")
        paths = sorted(Path(folder).glob("tables/*.csv*")) if folder else []
        cancer = datasets.load_breast_cancer(return_X_y=True)
        return [cancer, teacher(correlated(3000, 12), 0), *map(thinned, paths)]
    if kind == "small":
        return [(X[:400], y[:400]) for X, y in [*data("tables")[:2], *data("dense")]] + [
            datasets.make_moons(400, noise=0.1, random_state=0)
        ]
    if kind == "dense":
        return [teacher(correlated(*shape), k) for *shape, k in [(8000, 200, 10), (2000, 600, 3)]]
    if kind == "tall":
        return [teacher(correlated(60_000, 200), 10)]
    if kind == "logs":
        shapes = (30_000, 100_000, 12, 2), (12_000, 20_000, 80, 2), (8000, 10_000, 25, 6)
        (X, y), *others = [teacher(words(*shape), k) for *shape, k in shapes]
        price = np.random.default_rng(0).lognormal(3 + y)[:, np.newaxis]
        repeated = sp.vstack([X, X[:30]], "csr"), np.r_[y, 1 - y[:30]]
        return [repeated, (sp.hstack([X, price], "csr"), y), *others]
    if kind == "outliers":
        return [teacher(correlated(3000, 30, tails), k) for tails, k in [(1, 3), (2, 0), (2, 2)]]
    return [teacher(words(8000, 5000, 20), 2), teacher(words(5000, 2000, 60), 5)]


class Classifier(Delayed, ours.MLPClassifierASVRG):
    workers = 16


class Regressor(Delayed, ours.MLPRegressorASVRG):
    workers = 16


def fit(classifier, regressor=None, chunk=None, **parameters):
    """Return a function that fits a model, or gives None if there is none for its y."""

    def run(X, y, seed):
        if not (kind := regressor if y.dtype.kind == "f" else classifier):
            return None
        model = kind(n_jobs=1, **parameters)
        model.set_params(**{"random_state": seed} if hasattr(model, "random_state") else {})
        if not chunk:
            return model.fit(X, y)
        classes = {} if kind is regressor else {"classes": np.unique(y)}
        for at in range(0, 30 * chunk, chunk):
            model.partial_fit(X[at : at + chunk], y[at : at + chunk], **classes)
        return model

    return run


asvrg = partial(fit, ours.MLPClassifierASVRG, ours.MLPRegressorASVRG)
commdir = partial(fit, ours.MLPClassifierCommDir)
# Early stopping hides a weak optimiser, so in a race the error is the objective after a few steps.
RACE = {"hidden_layer_sizes": 100, "early_stopping": False, "max_iter": 6}
LONG_RACE = RACE | {"max_iter": 30}
WORKLOADS = {
    "asvrg-race": (asvrg(**RACE), "tables dense sparse"),
    "asvrg-epoch": (asvrg(**RACE | {"max_iter": 1}), "tall"),
    "asvrg-plain": (asvrg(hidden_layer_sizes=100), "tables dense sparse"),
    "asvrg-tables": (asvrg(), "tables"),
    "asvrg-small": (asvrg(hidden_layer_sizes=100), "small"),
    "asvrg-sparse": (asvrg(), "sparse"),
    "asvrg-deep": (asvrg(hidden_layer_sizes=(48, 48, 48)), "tables dense"),
    "asvrg-outliers": (asvrg(hidden_layer_sizes=100), "outliers"),
    "asvrg-stream": (asvrg(chunk=8), "tables"),
    "asvrg-delayed": (fit(Classifier, Regressor, **RACE), "tables dense"),
    "asvrg-delayed-deep": (
        fit(Classifier, **RACE | {"hidden_layer_sizes": (64,) * 5}),
        "tables dense",
    ),
    "asvrg-logistic": (fit(ours.LogisticRegressionASVRG), "tables dense sparse"),
    "kfac": (commdir(), "tables"),
    "kfac-race": (commdir(**LONG_RACE), "tables dense sparse"),
    "kfac-wide": (commdir(hidden_layer_sizes=(100, 50)), "dense"),
    "kfac-sparse": (commdir(hidden_layer_sizes=30), "sparse"),
    "kfac-outliers": (commdir(hidden_layer_sizes=100), "outliers"),
    "gauss-newton": (commdir(**LONG_RACE, directions="gauss-newton"), "tables"),
    "newton": (fit(ours.LogisticRegressionCommDir), "tables dense outliers"),
    "dual": (fit(ours.LogisticRegressionCommDir), "logs"),
    "dual-weak": (fit(ours.LogisticRegressionCommDir, C=100), "logs"),
    "dual-stiff": (fit(ours.LogisticRegressionCommDir, C=1e4), "logs"),
    "l1": (fit(ours.LogisticRegressionCommDir, C=0.3, l1_ratio=1), "tables outliers sparse"),
}


def measure(workload, patches, seed, X, y):
    """Return one fit's seconds and error, which are infinite if it fails."""
    X, X_test, y, y_test = train_test_split(X, y, random_state=seed)
    with ExitStack() as stack:
        for name, value in patches.items():
            stack.enter_context(patch(f"sklearn_asvrg.{name}", value))
        start = now(cpu=True)
        try:
            model = WORKLOADS[workload][0](X, y, seed)
        except (ValueError, ArithmeticError):
            return np.inf, np.inf
        seconds = now(cpu=True) - start
    if model is None:
        return None
    if getattr(model, "early_stopping", None) is False:
        return seconds, model.loss_
    if y.dtype.kind == "f":
        return seconds, mean_squared_error(y_test, model.predict(X_test)) ** 0.5
    return seconds, log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)


def compare(workload, heuristics, seeds):
    """Print each heuristic's changes. All take turns on each problem, so they share any drift."""
    problems = [pair for kind in WORKLOADS[workload][1].split() for pair in data(kind)]
    settings = [{}, *(HEURISTICS[name][0] for name in heuristics)]
    for problem in problems:  # A first fit also pays for imports, and for fresh memory.
        measure(workload, {}, 0, *problem)
    runs = [
        [measure(workload, patches, seed, *problem) for patches in settings]
        for problem in problems
        for seed in range(seeds)
    ]
    logs = np.log([run for run in runs if run[0]])
    for number, name in enumerate(heuristics, 1):
        changes = logs[:, number] - logs[:, 0]
        means, errors = np.expm1(changes.mean(axis=0)), changes.std(axis=0) / len(changes) ** 0.5
        cells = [f"{mean:+.1%} ± {error:.1%} |" for mean, error in zip(means, errors, strict=True)]
        worst = np.expm1(changes[:, 1].max())
        print(f"| {name} | {workload} |", *cells, f"{worst:+.0%} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("words", nargs="*", default=[""])
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    names = [name for name in HEURISTICS if any(word in name for word in args.words)]
    print("| without | on | time | error | worst error |\n|---|---|---|---|---|")
    with threadpool_limits(1):
        for workload in args.workloads:
            if heuristics := [name for name in names if workload in HEURISTICS[name][1].split()]:
                compare(workload, heuristics, args.seeds)


if __name__ == "__main__":
    main()
