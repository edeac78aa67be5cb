"""Saved rows, and Markdown for them."""

import numpy as np
from harness import results
from harness.results import matching
from scipy.stats import gmean

UNMEASURED = "This has not been measured on this version."


def rows(file, among=None, **fields):
    found = matching(results.read(file)["rows"], **fields)
    return found if among is None else [row for n in among for row in matching(found, data=n)]


def digits(value, count=2):
    if value is None:
        return "not reached"
    return np.format_float_positional(value, count, fractional=False, trim="-")


def table(head, body):
    lines = [head, ["---"] * len(head), *body]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines) if body else UNMEASURED


def name(row):
    return f"`{row['data']}`"


def ratio(row):
    """Theirs over ours. Where no peer arrived, it is a lower bound."""
    return (row["theirs"] or row["limit"]) / row["ours"]


def versus(row):
    """Our seconds, the peer's, and the ratio."""
    over = "" if row["theirs"] else "over "
    theirs = over + digits(row["theirs"] or row["limit"])
    return digits(row["ours"]), theirs, over + digits(ratio(row))


def summary(found):
    if not found:
        return ""
    over, ratios = "" if all(row["theirs"] for row in found) else "over ", list(map(ratio, found))
    mean, worst = digits(gmean(ratios)), digits(min(ratios))
    return f"\n\nThe geometric mean is {over}{mean}, and the worst is {worst}."
