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


def asvrg_threads():
    body = [
        [
            row["network"],
            row["update"],
            row["n_jobs"],
            digits(row["iterations"], 3),
            digits(row["time"], 3),
        ]
        for row in rows("asvrg_threads", step="auto")
    ]
    return table(["Network", "Update", "Threads", "Iteration speed-up", "Time speed-up"], body)


def asvrg_delays():
    found = rows("asvrg_delays")
    counts = sorted({row["workers"] for row in found})
    body = [
        [network, step]
        + [
            digits(row["iterations"] or None, 3)
            for row in matching(found, network=network, step=step)
        ]
        for network, step in dict.fromkeys((row["network"], row["step"]) for row in found)
    ]
    return table(["Network", "Step", *(f"{count} threads" for count in counts)], body)


def asgd():
    moments = "early", "middle", "late"
    body = [
        [
            row["place"],
            row["method"],
            *(f"{row[when]:.1e}" if row[when] else "diverged" for when in moments),
            digits(row["seconds"]) if row["seconds"] else "",
        ]
        for row in sorted(rows("asgd"), key=lambda row: row["place"].zfill(12), reverse=True)
    ]
    return table(["Workers", "Method", "After 1/20", "After 1/4", "At the end", "Seconds"], body)
