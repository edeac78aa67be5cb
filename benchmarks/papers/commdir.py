"""The experiments of Lee, Wang, Chen and Lin (SDM 2017): the gap against time and against rounds.

    python benchmarks papers/commdir --plots doc/plots

The data sets come from SKLEARN_ASVRG_DATA. The paper's criteo, url, kddb and news20.binary are at
https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/binary.html. With `--traces`, a run that
is already there is not repeated. All runs together take about half an hour.
"""

from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from harness.data import load
from harness.results import Results, make_parser
from matplotlib.figure import Figure
from PIL import Image

from sklearn_asvrg._runtime.threads import serial_blas

from .commdir_traces import BASELINES, Run, baseline, commdir

GAP = 1e-6
CS = ["0.001", "1", "1000"]
LIBLINEAR_EPSILONS = [1e-2, 1e-3, 1e-4]
# Every other run is measured from the optimum that this one proves.
REFERENCE = "auto, one process"
METHODS = {name: partial(commdir, directions=name) for name in ("grad", "step", "bfgs")}
METHODS["auto"] = partial(commdir, directions="auto", tol=GAP)  # Its budget depends on tol.
METHODS |= {name: partial(baseline, name=name) for name in BASELINES}
MEMORIES = {
    f"{name}, memory={memory}": partial(commdir, directions=name, memory=memory)
    for name, memories in {"step": (2, 30), "bfgs": (1, 15)}.items()
    for memory in memories
}
SECONDS, ROUNDS, VALUE, GRADIENT_NORM = range(4)


def kept(path, compute):
    """Return a trace from its file, if there is one. Otherwise compute it, and write the file."""
    if path and path.exists():
        return np.load(path)
    trace = np.array(compute())
    if path:
        np.save(path, trace)
    return trace


def experiment(X, y, C, methods, rounds, stem=None):
    """Return each method's trace, with gaps for values, and where LIBLINEAR would stop."""

    def trace_of(name, method, target):
        path = stem and Path(f"{stem} {name}.npy")
        limit = rounds / 4 if name == "grad" else rounds  # Where it needs more, it is far behind.
        return kept(path, lambda: method(Run(X, y, C, target, limit)))

    proven = partial(commdir, directions="auto", dual=True, tol=GAP / 30)
    traces = {REFERENCE: trace_of(REFERENCE, proven, 0)}
    target = (1 + GAP) * traces[REFERENCE][-1, VALUE] / (1 + GAP / 30)
    traces |= {name: trace_of(name, method, target) for name, method in methods.items()}
    optimum = min(trace[-1, VALUE] for trace in traces.values())
    for trace in traces.values():
        trace[:, VALUE] = trace[:, VALUE] / optimum - 1
    newton = traces["trust-region Newton"]
    unit = min(y.mean(), 1 - y.mean()) * newton[0, GRADIENT_NORM]
    met = (newton[newton[:, GRADIENT_NORM] <= eps * unit, VALUE] for eps in LIBLINEAR_EPSILONS)
    stops = [gaps[0] for gaps in met if len(gaps)]
    return {"traces": traces, "stops": stops}


def results_of(name, rounds, folder):
    X, y = load(name)
    X = X[:, np.flatnonzero(X.getnnz(axis=0))]  # L-CommDir would drop them, but SciPy would not.
    with serial_blas():
        return {
            C: experiment(X, y, float(C), methods, rounds, folder and folder / f"{name} {C}")
            for C in CS
            for methods in [METHODS | (MEMORIES if C == "1" else {})]
        }


def arrival(trace):
    """Return the seconds and rounds to the gap, or else the gap at the limit of rounds."""
    arrived = trace[trace[:, VALUE] <= GAP]
    seconds, rounds, gap, _ = arrived[0] if len(arrived) else trace[-1]
    return {"seconds": seconds if len(arrived) else None, "rounds": rounds, "gap": gap}


def plot(results, Cs, methods, column, path):
    figure = Figure((2.9 * len(results), 2.3 * len(Cs) + 0.6), layout="constrained")
    for C, line in zip(Cs, figure.subplots(len(Cs), len(results), squeeze=False), strict=True):
        for (name, result), axes in zip(results.items(), line, strict=True):
            for method in methods:
                trace = result[C]["traces"][method]
                style = "--" if method in BASELINES else "-"
                axes.semilogy(trace[:, column], trace[:, VALUE] + GAP / 100, style, label=method)
            for gap in result[C]["stops"]:
                axes.axhline(gap, color="grey", linestyle=":", linewidth=1)
            end = max(result[C]["traces"][m][-1][column] for m in methods if m != REFERENCE)
            axes.set(title=f"{name}, C = {C}", xlim=(0, end), ylim=(GAP, None))
            axes.set_xlabel("seconds" if column == SECONDS else "rounds")
        line[0].set_ylabel("(f - f*) / f*")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=75)
    # A palette makes the file several times smaller.
    Image.open(path).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE).save(path)


def main():
    parser = make_parser(__doc__)
    samples = ["criteo", "urls", "kdd2010_algebra05", "news20_binary"]
    parser.add_argument("names", nargs="*", default=samples)
    parser.add_argument("--rounds", type=float, default=10_000, help="the most for each run")
    parser.add_argument("--quick", dest="rounds", action="store_const", const=20)
    parser.add_argument("--traces", type=Path, help="a folder that keeps the measurements")
    parser.add_argument("--plots", type=Path, help="a folder for the plots")
    args = parser.parse_args()
    results = {name: results_of(name, args.rounds, args.traces) for name in args.names}
    memories = sorted(["step", "bfgs", *MEMORIES])
    for name, C in product(results, CS):
        for method, trace in results[name][C]["traces"].items():
            key = {"data": name, "C": float(C), "method": method}
            Results("commdir", args.save).add(key, **arrival(trace))
    if args.plots:
        plot(results, CS, [*METHODS, REFERENCE], SECONDS, args.plots / "commdir_seconds.png")
        plot(results, CS, METHODS, ROUNDS, args.plots / "commdir_rounds.png")
        plot(results, ["1"], memories, ROUNDS, args.plots / "commdir_memory.png")
