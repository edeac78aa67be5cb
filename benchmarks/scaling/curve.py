"""Your own scaling curve: a default fit's time on 1, 2, 4 and so on up to all of your cores.

    python benchmarks scaling/curve
    python benchmarks scaling/curve criteo urls --copies 4 --fit l1
    python benchmarks scaling/curve synthetic-kddb --project 8 16

The names synthetic-url, synthetic-kddb and synthetic-criteo need no file. They have a tenth of the
rows of the papers' data sets.

--project also runs all of a fit's tasks on one core, and projects its time on so many cores from
what simulator.py counts. It projects the measured points too, which shows how far to trust it.
"""

from functools import partial

from harness.clock import THREADS, in_turns
from harness.results import Results, make_parser
from harness.synthetic import SHAPES, generate

from sklearn_asvrg import LogisticRegressionCommDir, MLPClassifierASVRG

from . import simulator
from .threads import enlarged

FITS = {
    "l2": LogisticRegressionCommDir,
    "l1": partial(LogisticRegressionCommDir, l1_ratio=1, C=0.1),
    "network": partial(MLPClassifierASVRG, max_iter=3, random_state=0),
}


def data_named(name, copies):
    shape = name.removeprefix("synthetic-")
    if shape == name:
        return enlarged(name, copies)
    return generate(shape, copies * SHAPES[shape].n_rows // 10)


def doublings(most):
    return [2**power for power in range((most - 1).bit_length())] + [most]


def tally_of(fit):
    with simulator.simulation() as so_far:
        model = fit()
        return so_far(), model


def project(fits, rounds):
    """Return the figures of each number of cores, from its quickest simulation."""
    runs = [{cores: tally_of(fit) for cores, fit in fits.items()} for _ in range(rounds)]
    figures = {}
    for cores in fits:
        tally = min((run[cores][0] for run in runs), key=lambda each: each.seconds(cores))
        figures[cores] = {"projected": tally.seconds(cores)} | tally._asdict()
        figures[cores]["iterations"] = len(runs[0][cores][1].history_["objective"])
    return figures


def main():
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="*", default=["synthetic-url"])
    parser.add_argument("--fit", choices=FITS, default="l2")
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--project", type=int, nargs="+", default=[], metavar="CORES")
    args = parser.parse_args()
    if args.project:
        simulator.preload()
    measured = doublings(THREADS)
    for name in args.names:
        X, y = data_named(name, args.copies)
        all_cores = sorted({*measured, *args.project})
        fits = {cores: partial(FITS[args.fit](n_jobs=cores).fit, X, y) for cores in all_cores}
        times, _ = in_turns([fits[cores] for cores in measured], args.rounds)
        figures = project(fits, args.rounds) if args.project else {cores: {} for cores in fits}
        for cores, seconds in zip(measured, times, strict=True):
            figures[cores] |= {"seconds": seconds, "speed_up": times[0] / seconds}
        for cores, own in figures.items():
            if args.project:
                own["projected_speed_up"] = figures[1]["projected"] / own["projected"]
            key = {"data": name, "copies": args.copies, "fit": args.fit, "cores": cores}
            Results("curve", args.save).add(key, **own)
