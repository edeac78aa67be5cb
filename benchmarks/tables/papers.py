"""The tables of `papers`."""

from harness.results import matching
from scipy.stats import gmean

from .cells import digits, name, rows, table

PUBLISHED = ["grad", "step", "bfgs"]


def _cell(row):
    """Seconds and rounds to the gap, or in brackets the gap at the limit of rounds."""
    if row["seconds"] is None:
        return f"({row['gap']:.0e} / {row['rounds']:.0f})"
    return f"{row['seconds']:.2f}" + f" / {row['rounds']:.0f}" * bool(row["rounds"])


def _by_problem(found):
    problems = sorted(dict.fromkeys((row["data"], row["C"]) for row in found), key=lambda p: p[1])
    return [{row["method"]: row for row in matching(found, data=d, C=C)} for d, C in problems]


def _methods_table(found, methods):
    body = [
        [name(own["bfgs"]), f"{own['bfgs']['C']:g}", *(_cell(own[method]) for method in methods)]
        for own in _by_problem(found)
    ]
    return table(["Data", "C", *methods], body)


def commdir():
    found = [row for row in rows("commdir") if "memory" not in row["method"]]
    ratios = [
        own["auto"]["rounds"] / min(own[m]["rounds"] for m in PUBLISHED if own[m]["seconds"])
        for own in _by_problem(found)
    ]
    return _methods_table(found, list(dict.fromkeys(row["method"] for row in found))) + (
        f"\n\n`auto` takes at most {max(ratios):.2f} times the rounds of the best published choice,"
        f" and {gmean(ratios):.2f} times in the geometric mean."
    )


def commdir_memory():
    found = [row for row in rows("commdir", C=1) if row["method"].startswith(("step", "bfgs"))]
    return _methods_table(found, sorted({row["method"] for row in found}))


def asvrg_passes():
    body = [
        [
            row["network"],
            row["step"],
            f"{row['sgd_step']:g}, {row['sgd_decay']:g}",
            *(
                f"{row[method][-1]:.4f} ({min(row[method]):.4f})"
                for method in ("svrg", "sgd", "constant_sgd")
            ),
        ]
        for row in rows("asvrg_passes")
    ]
    head = ["Network", "SVRG's step", "SGD's step, decay", "SVRG", "SGD, tuned"]
    return table([*head, "SGD at SVRG's step"], body)


def _by_workers(file, lines):
    """A column for each count of workers. `lines` maps a line's label to its field."""
    found = rows(file)
    counts = sorted({row["workers"] for row in found})
    body = []
    for network in dict.fromkeys(row["network"] for row in found):
        own = {row["workers"]: row for row in matching(found, network=network)}
        for label, field in lines.items():
            places = 4 if field == "step" else 3
            cells = [digits(own[n].get(field), places) if n in own else "not run" for n in counts]
            body.append([network, label, *cells])
    return table(["Network", "Figure", *(f"{n} workers" for n in counts)], body)


def asvrg_delays():
    lines = {
        "speed-up at the best step": "at_best",
        "the largest step that holds": "step",
        "speed-up at that step": "iterations",
        "the same, over one thread's best": "over_best",
    }
    return _by_workers("asvrg_delays", lines)


def asvrg_defaults():
    return _by_workers("asvrg_defaults", {"speed-up": "iterations"})


def asvrg_threads():
    found, body = rows("asvrg_threads"), []
    for wild in matching(found, update="wild"):
        key = {field: wild[field] for field in ("network", "algorithm", "n_jobs")}
        (atom,) = matching(found, update="atom", **key)
        cells = [digits(row[kind], 3) for kind in ("iterations", "time") for row in (wild, atom)]
        body.append([*key.values(), *cells])
    head = ["Iterations, wild", "Iterations, atom", "Time, wild", "Time, atom"]
    return table(["Network", "Algorithm", "Threads", *head], body)


def asvrg_updates():
    body = [
        [
            row["network"],
            row["n_jobs"],
            *(digits(1000 * row[team], 3) for team in ("alone", "wild", "atom")),
            f"{row['wild'] / row['atom']:.2f}",
        ]
        for row in rows("asvrg_updates")
    ]
    head = ["One thread, ms", "Wild, ms", "Atom, ms", "Wild over atom"]
    return table(["Network", "Threads", *head], body)


ASGD_HEAD = ["Method", "Step", "Decay", "First tenth", "Third tenth", "Last tenth", "Loss"]


def _asgd_cells(row):
    squares = [f"{row[when]:.1e}" for when in ("early", "middle", "late")]
    return [row["method"], row["step"], row["decay"], *squares, f"{row['loss']:.3f}"]


def asgd_tuning():
    return table(ASGD_HEAD, [_asgd_cells(row) for row in rows("asgd_tuning")])


def asgd():
    body = [
        [
            row["place"],
            *_asgd_cells(row),
            digits(row["seconds"]) if row["seconds"] else "",
        ]
        for row in sorted(rows("asgd"), key=lambda row: row["place"].zfill(12), reverse=True)
    ]
    return table(["Workers", *ASGD_HEAD, "Seconds"], body)
