"""The tables of `races`."""

from functools import partial
from operator import itemgetter

import numpy as np
from scipy.stats import gmean

from .cells import digits, name, ratio, rows, summary, table, versus

WIDE = ["criteo", "urls", "kdd2010_algebra05", "news20_binary"]
DENSE = ["a9a", "adult", "credit_default", "covtype", "clinc150"]
UNTUNED = ["purchases", "articles", "sensors", "clusters"]
GOALS = {"to_accuracy": "test accuracy", "to_loss": "training loss"}


def logistic_rows(among, intercept=True, l1=False, suffix=""):
    found = rows("logistic" + suffix, among, intercept=intercept)
    return [row for row in found if bool(row["l1_ratio"]) == l1]


def logistic(among, intercept=True, l1=False):
    found, extra = logistic_rows(among, intercept, l1), ["C", "l1_ratio"] * l1
    head = ["Data", *extra, "Peers", "The fastest", "Ours, s", "Its time, s", "Ratio"]
    body = [
        [name(row), *(f"{row[k]:g}" for k in extra), row["peers"], row["peer"], *versus(row)]
        for row in found
    ]
    return table(head, body) + summary(found)


def losses():
    parts = []
    for loss in dict.fromkeys(row["loss"] for row in rows("losses")):
        found = rows("losses", loss=loss)
        body = [[name(row), row["peer"], *versus(row)] for row in found]
        head = [f"Data, for `{loss}`", "The fastest peer", "Ours, s", "Its time, s", "Ratio"]
        parts.append(table(head, body) + summary(found))
    return "\n\n".join(parts)


def defaults():
    found = rows("defaults", search=False)
    body = [[name(row), *versus(row), f"{row['their_gap']:.0e}"] for row in found]
    return table(["Data", "Ours, s", "scikit-learn, s", "Ratio", "Its gap"], body) + summary(found)


def search():
    body = [[name(row), *versus(row)] for row in rows("defaults", search=True)]
    return table(["Data", "Ours, s", "scikit-learn, s", "Ratio"], body)


def small():
    body = [
        [name(row), digits(1e3 * row["ours"]), digits(1e3 * row["theirs"]), digits(ratio(row))]
        for row in rows("dropin", race="logistic", l1=None)
    ]
    return table(["Data", "Ours, ms", "scikit-learn, ms", "Ratio"], body)


def mechanisms():
    body = [
        [row["mechanism"], row["inputs"], digits(row["mean"]), digits(row["least"])]
        for row in rows("mechanisms")
    ]
    return table(["Mechanism", "Its kind of input", "Mean gain", "Least gain"], body)


def paths():
    head = ["Data", "Loss", "Ours", "glmnet", "adelie", "Speed-up", "glmnet's gap"]
    body = [
        [
            name(row),
            row["loss"].replace("_", " "),
            *(digits(row[each]) for each in ("ours", "glmnet", "adelie")),
            digits(ratio(row)),
            f"{row['their_gap']:.0e}",
        ]
        for row in rows("paths")
    ]
    return table(head, body)


def labels():
    head = ["Data", "Labels", "One fit", "A loop of our fits", "scikit-learn"]
    body = [
        [
            name(row) + (" as TF-IDF" if row["tfidf"] else ""),
            row["labels"],
            *(digits(row[each]) for each in ("ours", "apart", "theirs")),
        ]
        for row in rows("labels")
    ]
    return table(head, body)


def everyday():
    head = ["Job", "Ours, s", "scikit-learn, s", "Ratio", "Our score", "Its score"]
    found = rows("everyday")
    body = [
        [name(row), *versus(row), f"{row['our_score']:.3f}", f"{row['their_score']:.3f}"]
        for row in found
    ]
    return table(head, body) + summary(found)


def stream():
    head = ["Data", "C", "`fit`", "`partial_fit`", "`SGDClassifier`", "Our time over `fit`'s"]
    body = [
        [
            name(row),
            f"{row['C']:g}",
            *(row[f"{each}_loss"] for each in ("fit", "stream", "sgd")),
            digits(row["stream_seconds"] / row["fit_seconds"]),
        ]
        for row in rows("stream")
    ]
    return table(head, body)


def image_rows(suffix=""):
    """For each data set and goal, each entrant's median over the seeds."""
    found, file = [], "networks" + suffix
    for data in dict.fromkeys(row["data"] for row in rows(file, entrant="ours")):
        for goal, label in GOALS.items():
            times = {
                e: np.median([r[goal] or np.inf for r in rows(file, data=data, entrant=e)])
                for e in ("ours", "scikit-learn", "pytorch")
            }
            theirs = min(times["scikit-learn"], times["pytorch"])
            found.append({"data": data, "goal": label, "theirs": theirs} | times)
    return found


def images():
    entrants = "ours", "scikit-learn", "pytorch"
    body = [
        [name(row), row["goal"], *(digits(row[e]) for e in entrants), digits(ratio(row))]
        for row in image_rows()
    ]
    return table(["Data", "Goal", "Ours, s", "scikit-learn, s", "PyTorch, s", "Ratio"], body)


def sparse_networks():
    def arrival(row, seconds, loss):
        if not row[seconds]:
            return [f"not reached: {row[loss]}", ""]
        return [digits(row[seconds]), digits(row["theirs"] / row[seconds])]

    head = ["Data", "Seed", "PyTorch's loss", "Its time, s"]
    head += ["100 units, s", "Ratio", "Default, s", "Ratio"]
    body = [
        [
            name(row),
            row["seed"],
            row["their_loss"],
            digits(row["theirs"]),
            *arrival(row, "ours", "our_loss"),
            *arrival(row, "default", "default_loss"),
        ]
        for row in sorted(rows("networks", entrant="pytorch"), key=itemgetter("data", "seed"))
        if "their_loss" in row
    ]
    return table(head, body)


def sparse_quality():
    head = ["Data", "Logistic regression", "The network", "Its worst seed", "Fit, s", "Pickle, MB"]
    found = rows("sparse_quality")
    body = [
        [
            name(row) + (f", {row['labels']} labels" if row["labels"] else ""),
            *(row[loss] for loss in ("linear_loss", "loss", "worst_loss")),
            digits(row["seconds"]),
            digits(row["pickle_mb"]),
            f"{float(digits(row['rows_a_second'])):,.0f}",
        ]
        for row in found
    ]
    precisions = [
        f"\n\nOn the {row['labels']} labels, the network's mean average precision is "
        f"{row['precision']:.3f}, and logistic regression's is {row['linear_precision']:.3f}."
        for row in found
        if row["labels"]
    ]
    return table([*head, "Rows predicted a second"], body) + "".join(precisions)


def against(peer, few, figure):
    """A peer's figure over ours, for each table."""
    mine = {row["data"]: row[figure] for row in rows("tables", entrant="ours", few=few)}
    return [row[figure] / mine[row["data"]] for row in rows("tables", entrant=peer, few=few)]


def total_seconds(entrant, few):
    return sum(row["seconds"] for row in rows("tables", entrant=entrant, few=few))


def tables():
    peers = {
        "network": "scikit-learn's network, stopped early",
        "boosting": "`HistGradientBoosting`, stopped early",
        "lightgbm": "LightGBM",
        "linear": "a linear model",
    }
    body = [
        [
            label,
            "300" if few else "all",
            f"{gmean(errors):.2f}",
            f"{min(errors):.2f}",
            digits(gmean(against(peer, few, "seconds"))),
            digits(total_seconds(peer, few) / total_seconds("ours", few)),
        ]
        for peer, label in peers.items()
        for few in (False, True)
        if (errors := against(peer, few, "error"))
    ]
    head = ["Peer", "Rows", "Its error over ours", "At worst", "Its time over ours", "In total"]
    return table(head, body)


def dropin_networks():
    body = []
    for n_rows in sorted({row["rows"] for row in rows("dropin", race="networks")}):
        found = rows("dropin", race="networks", rows=n_rows)
        pairs = [(ratio(row), 1 / row["error"]) for row in found]
        (time, error), worst = gmean(pairs), np.min(pairs, axis=0)
        body.append(
            [f"{n_rows:,}", digits(time), digits(worst[0]), f"{error:.2f}", f"{worst[1]:.2f}"]
        )
    head = [
        "Most rows",
        "The parent's time over ours",
        "At worst",
        "Its error over ours",
        "At worst",
    ]
    return table(head, body)


def lbfgs():
    body = [[name(r), f"{r['rows']:,}", r["goal"], *versus(r)] for r in rows("lbfgs")]
    return table(["Data", "Rows", "L-BFGS runs", "Ours, s", "L-BFGS, s", "Ratio"], body)


def dask_ml():
    body = [
        [name(row), f"{row['shape'][0]:,}", row["shape"][1], row["solver"], *versus(row)]
        for row in rows("dask_ml")
    ]
    return table(["Data", "Rows", "Columns", "Its solver", "Ours, s", "Its time, s", "Ratio"], body)


def avx2():
    races = {
        "Wide sparse data": partial(logistic_rows, WIDE, False),
        "The same with an intercept": partial(logistic_rows, WIDE),
        "Tables and embeddings": partial(logistic_rows, DENSE),
        "Generated data": partial(logistic_rows, UNTUNED),
        "Networks on images": image_rows,
    }
    body = []
    for label, found in races.items():
        if narrow := found(suffix="_avx2"):
            means = [gmean(list(map(ratio, each))) for each in (found(), narrow)]
            worst = digits(min(map(ratio, narrow)))
            body.append([label, *map(digits, means), f"{means[1] / means[0]:.0%}", worst])
    return table(["Race", "Mean ratio", "With AVX2", "Kept", "The worst with AVX2"], body)


wide, wide_intercept = partial(logistic, WIDE, intercept=False), partial(logistic, WIDE)
dense, untuned = partial(logistic, DENSE), partial(logistic, UNTUNED)
l1_wide, l1_dense = partial(logistic, WIDE, l1=True), partial(logistic, DENSE, l1=True)
