"""Which rows each member of an ensemble holds out."""

from typing import Any, NamedTuple

import numpy as np

from .related_rows import find_families

# early_stopping="auto" holds out sqrt(HELD_ROWS * n) of n rows, and at most one of MAX_FOLDS folds.
# That balances the noise in their loss, as 1 / held, with the rows lost to training, as held / n.
HELD_ROWS, MAX_FOLDS = 64, 5
# Where neighbours are related, a member's held-out rows lie in at least so many runs, and a typical
# stratum's rows too. Longer runs would leave gaps in what the member learns.
MIN_RUNS = 10


class Split(NamedTuple):
    """The rows' weights in one member's training, and in its validation."""

    training: np.ndarray
    held: np.ndarray


class Holdout(NamedTuple):
    """What a fit asks for. Without a `fraction`, a rare stratum holds out more of its rows."""

    n_members: int
    fraction: float | None
    groups: np.ndarray | None  # each row's, numbered from 0

    def size(self, n_rows: int, n_strata: int = 1) -> float:
        """Return how many of a stratum's rows a member holds out."""
        if self.fraction is not None:
            return self.fraction * n_rows
        return min(n_rows / MAX_FOLDS, (HELD_ROWS * n_rows / n_strata) ** 0.5)


def split(
    X: Any,
    y: np.ndarray,
    strata: np.ndarray,
    weights: np.ndarray,
    holdout: Holdout,
    rng: np.random.Generator,
) -> list[Split]:
    """Deal the rows that have weight out to the members, a family of related rows at a time.

    Each side's weights are scaled to their stratum's total.
    """
    rows = np.flatnonzero(weights)
    if not len(rows):
        return [Split(weights, weights)] * holdout.n_members
    _, row_strata, sizes = np.unique(strata[rows], return_inverse=True, return_counts=True)
    if holdout.groups is None:
        longest_run = min(holdout.size(len(rows)), float(np.median(sizes))) / MIN_RUNS
        families = find_families(X, y, strata, rows, longest_run, rng.spawn(1)[0])
    else:
        families = holdout.groups[rows]
    families = np.cumsum(np.bincount(families) > 0)[families] - 1  # numbered without gaps
    held = _deal(families, row_strata, weights[rows], holdout, rng)

    totals, splits = np.bincount(row_strata, weights[rows]), []
    for chosen in held:
        sides = np.zeros((2, len(weights)))
        for side, on_side in zip(sides, (~chosen[families], chosen[families]), strict=True):
            own_rows, own_strata = rows[on_side], row_strata[on_side]
            sums = np.bincount(own_strata, weights[own_rows], len(totals))
            side[own_rows] = weights[own_rows] * (totals[own_strata] / sums[own_strata])
        splits.append(Split(*sides))
    return splits


def _deal(
    families: np.ndarray,
    strata: np.ndarray,
    weights: np.ndarray,
    holdout: Holdout,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a row for each member, which marks the families that it holds out.

    A family counts toward its rarest stratum, and a stratum too small to split keeps all its own.
    Families are dealt by weight, so that every member gets heavy ones.
    """
    sizes, family_weights = np.bincount(families), np.bincount(families, weights)
    by_rarity = np.argsort(np.bincount(strata), kind="stable")
    rarest = np.full(len(sizes), len(by_rarity))
    np.minimum.at(rarest, families, np.argsort(by_rarity)[strata])
    family_strata = by_rarity[rarest]

    order = rng.permutation(len(sizes))
    order = order[np.lexsort((family_weights[order], family_strata[order]))]
    piles = np.split(order, np.flatnonzero(np.diff(family_strata[order])) + 1)
    counts = []
    for pile in piles:
        n_rows = int(sizes[pile].sum())
        wanted = holdout.size(n_rows, len(piles)) * (len(pile) / n_rows)
        counts.append(min(round(wanted), len(pile) - 1))
    if not any(counts) and holdout.groups is not None and len(order) > 1:
        piles, counts = [order], [1]  # A few large groups can still spare one.

    held = np.zeros((holdout.n_members, len(sizes)), bool)
    for pile, count in zip(piles, counts, strict=True):
        if count:
            places = ((np.arange(count) + rng.random()) * len(pile) / count).astype(int)
            for member, marks in enumerate(held):
                marks[pile[(places + member) % len(pile)]] = True
    return held
