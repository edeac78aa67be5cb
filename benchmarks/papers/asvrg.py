"""The experiments on images of Fang and Lin (AAAI 2017).

    python benchmarks papers/asvrg passes --plot curves.png    # one thread, beside SGD
    python benchmarks papers/asvrg delays      # iteration speed-ups under a simulated delay
    python benchmarks papers/asvrg defaults    # the same, with our defaults
    python benchmarks papers/asvrg threads     # speed-ups on this machine's cores
    python benchmarks papers/asvrg updates     # an epoch's time, wild against atom

The goal is the least objective of one thread, in --epochs epochs at its best constant step. Both
are taken from the saved rows of `passes`, if those are for the same problem.

MNIST and CIFAR-10 are at https://www.csie.ntu.edu.tw/~cjlin/libsvmtools/datasets/multiclass.html;
see harness/data.py. --quick runs on scikit-learn's digits instead, in seconds.
"""

from functools import cached_property
from itertools import product
from math import ceil
from typing import NamedTuple

import numpy as np
from harness.clock import THREADS
from harness.data import split
from harness.results import Results, make_parser, matching
from sklearn.datasets import load_digits

from sklearn_asvrg import MLPClassifierASVRG

from .delay import Delayed


class Network(NamedTuple):
    data: str
    hidden: tuple[int, ...]
    activation: str
    penalty: float
    steps: tuple[float, ...]  # to tune among


# The 7-layer network's widths are ours, as are the activations and the penalties. The proof needs
# smooth units. The penalties bring a short run near a minimum, where SGD's noise holds it back.
NETWORKS = {
    "mnist": Network("mnist", (100,), "logistic", 1e-3, (3.2, 1.6, 0.8)),
    "cifar10": Network("cifar10_sample", (100,), "logistic", 1e-2, (0.4, 0.2, 0.1, 0.05)),
    "deep": Network("mnist", (100,) * 5, "tanh", 3e-2, (0.2, 0.1, 0.05, 0.025)),
}
BATCH, AUTO_BATCH = 100, 200  # what `alpha` is divided by
SVRG_PASSES = 3  # in an epoch: the snapshot's, and 2n rows of steps
# SGD is tuned among these multiples of SVRG's best step, and these decays.
SGD_FACTORS, SGD_DECAYS = (1, 2, 4), (0.03, 0.1, 0.3)
# A run has not reached the goal once it has taken this many times one thread's epochs.
PATIENCE = 3
# A step holds for T workers if their iteration speed-up is at least this fraction of T.
EFFICIENCY = 0.8
MAX_HALVINGS = 6
# The goal of our defaults is their own objective after this many epochs, of which two are SGD's.
DEFAULT_EPOCHS = 8
TIMED_EPOCHS = 5


class Cost(NamedTuple):
    epochs: float
    passes: float
    seconds: float


class Classifier(Delayed, MLPClassifierASVRG):
    """Stops at the objective `goal`."""

    goal = -np.inf

    def _after_step(self, step, *arguments):
        return super()._after_step(step, *arguments) or step.entry["objective"] <= self.goal


class Problem:
    """One network on its rows. Every fit starts from the same seed."""

    def __init__(self, name, args):
        self.network, self.epochs = NETWORKS[name], args.epochs
        X, y = load_digits(return_X_y=True) if args.quick else split(self.network.data)[::2]
        self.X, self.y = (X[: args.rows] / X.max()).astype(np.float32), y[: args.rows]
        self.key = {"network": name}
        self.size = {"rows": len(self.y), "epochs": args.epochs, "penalty": self.network.penalty}

    def train(self, step, epochs, goal=-np.inf, workers=None, **changes):
        """Return the history. A numeric step is the published algorithm, and "auto" is ours."""
        network = self.network
        model = Classifier(network.hidden, network.activation, alpha=network.penalty * AUTO_BATCH)
        model.set_params(max_iter=ceil(epochs), tol=0, n_iter_no_change=ceil(epochs))
        model.set_params(step_size=step, early_stopping=False, n_jobs=1, random_state=0)
        if step != "auto":
            model.set_params(preconditioner=None, batch_size=BATCH, alpha=network.penalty * BATCH)
        model.workers, model.goal = workers, goal
        return model.set_params(**changes).fit(self.X, self.y).history_

    def cost(self, step, epochs, goal, **changes):
        """Return the cost of the goal, interpolated within an epoch, or else infinities."""
        history = self.train(step, epochs, goal, **changes)
        least = np.minimum.accumulate(history["objective"])
        if least[-1] > goal:
            return Cost(np.inf, np.inf, np.inf)
        spent = np.arange(1, len(least) + 1), history["passes"], history["seconds"]
        return Cost(*(np.interp(-goal, -least[-2:], each[-2:]) for each in spent))

    def tune(self):
        """Return the constant step that ends lowest on one thread, and its objectives."""
        curves = {step: self.train(step, self.epochs)["objective"] for step in self.network.steps}
        return min(curves.items(), key=lambda pair: pair[1][-1])

    @cached_property
    def best(self):
        """The best step, and the goal."""
        for row in matching(Results("asvrg_passes", False).saved(), **self.key, **self.size):
            return row["step"], min(row["svrg"])
        step, curve = self.tune()
        return step, curve.min()

    def alone(self, step):
        """Return one thread's cost. A shorter step gets as many times more epochs."""
        best_step, goal = self.best
        return self.cost(step, PATIENCE * self.epochs * best_step / step, goal)

    def default_goal(self):
        return self.train("auto", DEFAULT_EPOCHS)["objective"].min()


def against_sgd(problem):
    """Return the steps and the objectives of SVRG, of tuned SGD, and of SGD at SVRG's step."""

    def sgd(step, decay):
        epochs = SVRG_PASSES * problem.epochs
        return problem.train(step, epochs, step_decay=decay, variance_reduction=False)["objective"]

    step, svrg = problem.tune()
    grid = product([factor * step for factor in SGD_FACTORS], SGD_DECAYS)
    curves = {settings: sgd(*settings) for settings in grid}
    sgd_step, sgd_decay = min(curves, key=lambda settings: curves[settings].min())
    kept = {"svrg": svrg, "sgd": curves[sgd_step, sgd_decay], "constant_sgd": sgd(step, 0)}
    steps = {"step": step, "sgd_step": sgd_step, "sgd_decay": sgd_decay}
    return steps | {name: curve.round(5).tolist() for name, curve in kept.items()}


def plot(rows, path):
    import matplotlib.figure

    figure = matplotlib.figure.Figure((9, 3), layout="constrained")
    labels = {"constant_sgd": "SGD at SVRG's step", "sgd": "SGD, tuned", "svrg": "SVRG"}
    for row, axes in zip(rows, figure.subplots(1, len(rows), squeeze=False)[0], strict=True):
        n_passes = SVRG_PASSES * row["epochs"]
        for name, label in labels.items():
            at = np.linspace(0, n_passes, len(row[name]) + 1)[1:]
            axes.plot(at, row[name], lw=1.2, label=label)
        least = min(min(row[name]) for name in labels)  # The methods part only near the end.
        axes.set(title=row["network"], xlabel="passes over the data")
        axes.set_ylim(0.99 * least, 1.2 * least)
    figure.axes[0].set_ylabel("objective")
    figure.axes[0].legend(fontsize="small")
    figure.savefig(path, dpi=90)


def passes(problems, args):
    results = Results("asvrg_passes", args.save)
    rows = [results.add(each.key, **each.size, **against_sgd(each)) for each in problems]
    if args.plot:
        plot(rows, args.plot)


def delays(problems, args):
    """More workers never hold a longer step, so each count's search goes on from the last one's."""
    results = Results("asvrg_delays", args.save)
    for problem in problems:
        best_step, goal = problem.best
        step = best_step
        alone = best_alone = problem.alone(step)
        for workers in sorted(args.workers):
            at_best = problem.cost(best_step, PATIENCE * best_alone.epochs, goal, workers=workers)
            figures = {"best_step": best_step, "at_best": speed_up(best_alone, at_best, workers)}
            while np.isfinite(alone.epochs):
                held = problem.cost(step, alone.epochs / EFFICIENCY, goal, workers=workers)
                if speed_up(alone, held, workers) >= EFFICIENCY * workers:
                    figures["step"], figures["iterations"] = step, speed_up(alone, held, workers)
                    figures["over_best"] = speed_up(best_alone, held, workers)
                    break
                if step <= best_step / 2**MAX_HALVINGS:
                    break
                step /= 2
                alone = problem.alone(step)
            results.add(problem.key | {"workers": workers}, **figures)


def speed_up(alone, together, workers):
    """The paper's iteration speed-up, which is NaN if the workers did not reach the goal."""
    return workers * alone.passes / together.passes if np.isfinite(together.passes) else np.nan


def defaults(problems, args):
    results = Results("asvrg_defaults", args.save)
    for problem in problems:
        run = "auto", PATIENCE * DEFAULT_EPOCHS, problem.default_goal()
        alone = problem.cost(*run)
        for workers in args.workers:
            iterations = speed_up(alone, problem.cost(*run, workers=workers), workers)
            results.add(problem.key | {"workers": workers}, goal=run[2], iterations=iterations)


def threads(problems, args):
    """Entrants take turns, and each keeps its quickest fit.

    The published algorithm takes half its best step, which leaves room for a short delay.
    """
    results = Results("asvrg_threads", args.save)
    counts = range(2, max(2, THREADS) + 1)
    teams = [{"n_jobs": n, "update": update} for n in counts for update in ("wild", "atom")]
    for problem, algorithm in product(problems, args.algorithms):
        if algorithm == "published":
            run = problem.best[0] / 2, 2 * PATIENCE * problem.epochs, problem.best[1]
        else:
            run = "auto", PATIENCE * DEFAULT_EPOCHS, problem.default_goal()
        turns = [[problem.cost(*run, **team) for team in [{}, *teams]] for _ in range(args.repeats)]
        alone, *others = (
            min(tries, key=lambda cost: cost.seconds) for tries in zip(*turns, strict=True)
        )
        for team, cost in zip(teams, others, strict=True):
            results.add(
                problem.key | {"algorithm": algorithm} | team,
                step=run[0],
                iterations=speed_up(alone, cost, team["n_jobs"]),
                time=alone.seconds / cost.seconds,
            )


def updates(problems, args):
    """The work of an epoch is fixed, so its time shows what sharing the weights costs."""
    results = Results("asvrg_updates", args.save)
    n_jobs = max(2, THREADS)
    teams = {"alone": {}} | {each: {"n_jobs": n_jobs, "update": each} for each in ("wild", "atom")}
    for problem in problems:
        seconds = {name: [] for name in teams}
        for _, name in product(range(args.repeats), teams):
            history = problem.train(min(problem.network.steps), TIMED_EPOCHS, **teams[name])
            seconds[name].extend(np.diff(history["seconds"]))
        medians = {name: np.median(each) for name, each in seconds.items()}
        results.add(problem.key | {"n_jobs": n_jobs}, **medians)


def main():
    experiments = {each.__name__: each for each in (passes, delays, defaults, threads, updates)}
    algorithms = ["published", "default"]
    parser = make_parser(__doc__)
    parser.add_argument("experiments", nargs="+", choices=experiments)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--rows", type=int, default=8000, help="the most images to train on")
    parser.add_argument("--epochs", type=int, default=20, help="of one thread, to the goal")
    parser.add_argument("--workers", type=int, nargs="+", default=[4, 8, 12, 16, 20])
    parser.add_argument("--algorithms", nargs="+", choices=algorithms, default=algorithms)
    parser.add_argument("--repeats", type=int, default=1, help="of each timed fit")
    parser.add_argument("--plot", help="an image file for the curves of `passes`")
    parser.add_argument("--quick", action="store_true")
    args = parser.parse_args()
    problems = [Problem(name, args) for name in args.networks]
    for name in args.experiments:
        experiments[name](problems, args)
