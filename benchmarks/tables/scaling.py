"""The tables of `scaling`."""

import numpy as np
from harness.results import matching
from scipy.optimize import nnls

from .cells import digits, name, rows, table

LATENCY = 25e-6  # of a message, as the projection assumes it


def threads():
    body = [
        [
            name(r),
            r["copies"],
            f"{r['l1_ratio']:g}",
            digits(r["one"]),
            digits(r["all"]),
            f"{r['one'] / r['all']:.2f}",
        ]
        for r in rows("threads")
    ]
    return table(["Data", "Copies", "l1_ratio", "One thread, s", "All, s", "Ratio"], body)


def neighbours():
    found = rows("neighbours")
    gains = {(row["neighbour"], row["job"]): f"{row['one'] / row['all']:.2f}" for row in found}
    jobs = list(dict.fromkeys(row["job"] for row in found))
    beside = dict.fromkeys(row["neighbour"] for row in found)
    body = [[neighbour, *(gains[neighbour, job] for job in jobs)] for neighbour in beside]
    return table(["Beside the fit", *jobs], body)


def click_network():
    head = ["Threads", "Update", "Epochs", "Fit, s", "An epoch, s", "Peak, GiB", "Held-out loss"]
    body = [
        [
            row["n_jobs"],
            row["update"],
            row["epochs"],
            digits(row["seconds"]),
            digits(row["epoch_seconds"]),
            digits(row["peak"]),
            row["loss"],
        ]
        for row in rows("click_network")
    ]
    return table(head, body)


def curve():
    found = [row for row in rows("curve") if "projected" in row]
    columns = [(2, "speed_up"), *((cores, "projected_speed_up") for cores in (2, 8, 16))]
    body = []
    for one in matching(found, cores=1):
        own = matching(found, data=one["data"], fit=one["fit"], copies=one["copies"])
        by_cores = {row["cores"]: row for row in own}
        speed_ups = [by_cores.get(cores, {}).get(field) for cores, field in columns]
        cells = ["" if speed_up is None else f"{speed_up:.1f}" for speed_up in speed_ups]
        body.append([name(one), one["fit"], digits(one["seconds"]), *cells])
    projected = [f"{cores}, projected" for cores, _ in columns[1:]]
    return table(["Data", "Fit", "One core, s", "2, measured", *projected], body)


def full_scale():
    body = [
        [
            name(row) + ", with an intercept" * row["intercept"],
            *(f"{size / 1e6:.1f} M" for size in row["shape"]),
            f"{row['values'] / 1e6:,.0f} M",
            f"{row['gib']:.1f}" + f", mapped into {row['memory_gib']}" * row["mapped"],
            digits(row["seconds"]),
            row["iterations"],
            digits(row["seconds"] / row["pass"]),
            f"{row['peak']:.1f}",
        ]
        for row in rows("full_scale", entrant="ours")
    ]
    sizes = "Rows", "Columns", "Stored values", "GiB of X"
    return table(["Shape", *sizes, "Seconds", "Epochs", "Bare passes", "Peak GiB"], body)


def traffic():
    entrants = "to_gap", "whole_fit", "lbfgs", "newton_cg"
    body = [[name(row), *(f"{row[e] / 1e6:,.0f}" for e in entrants)] for row in rows("traffic")]
    return table(["Data", "Ours", "Ours, the whole fit", "L-BFGS, 10 pairs", "Newton-CG"], body)


def link():
    found = rows("link")
    rates = list(dict.fromkeys(row["gigabits"] for row in found))
    body = [
        [f"`{data}`", *(digits(row["seconds"]) for row in matching(found, data=data))]
        for data in dict.fromkeys(row["data"] for row in found)
    ]
    return table(["Data", *(f"{g:g} Gb/s" if g else "Shared memory" for g in rates)], body)


def ranks():
    body, runs = [], rows("cost_model")
    for run in runs:
        ring = 4 * 8 * run["columns"] * (run["ranks"] - 1) / run["ranks"]
        body.append(
            [
                run["ranks"],
                f"{run['bytes'] / 1e6:.1f}",
                f"1/{ring / run['bytes']:.1f}" if ring else "",
                f"{1e3 * run['vectors']:.1f}",
                f"1/{runs[0]['vectors'] / run['vectors']:.1f}" if ring else "",
                *(f"{1e3 * run[part]:.1f}" for part in ("messages", "rows")),
            ]
        )
    sent = "MB sent and received", "Of a ring reduction's"
    work = "ms on vectors of weights", "Of one rank's", "ms on messages", "ms on rows"
    return table(["Ranks", *sent, *work], body)


def projection():
    """Rows and owned columns are in proportion to the stored values, so one rate covers both."""
    runs = rows("cost_model")
    terms = np.array([[run["values"] / run["ranks"], run["bytes"]] for run in runs])
    relative = terms / [[run["rows"] + run["vectors"] + run["messages"]] for run in runs]
    rates, most = nnls(relative, np.ones(len(runs)))[0], runs[-1]
    alone, many = terms[[0, -1]] / most["fraction"]
    waiting = most["headers"] * np.log2(most["ranks"]) * LATENCY
    body = [[1, "", digits(rates @ alone), 1]]
    for gigabits in (1, 10):  # A link sends and receives at once.
        seconds = rates @ many + many[1] / 2 * 8 / (gigabits * 1e9) + waiting
        body.append([most["ranks"], gigabits, digits(seconds), digits(rates @ alone / seconds)])
    return (
        "`{:.1f} ns * stored values / ranks + {:.1f} ns * bytes`".format(*1e9 * rates)
        + f" fits these runs to within {np.abs(relative @ rates - 1).max():.0%}.\n\n"
        + table(["Machines", "Gb/s", "Projected seconds an iteration", "Times as fast"], body)
    )
