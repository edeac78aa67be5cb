"""Class labels and class weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.multiclass import check_classification_targets

from .._data.labels import distinct_labels
from .._engines.interface import Sharded
from .inputs import check_targets
from .shards import Shard

ClassWeight = Mapping[Any, float] | str | None

# So few classes are quick to fit, whatever they stand for.
MAX_THIN_CLASSES = 100


@dataclass(frozen=True)
class LabelledShard(Shard):
    """Rows whose `y` has been read: as positions among all the classes, or as numbers.

    Its `weights` take in any class weights.
    """

    sample_weights: np.ndarray  # without those

    @staticmethod
    def of(shard: Shard, y: np.ndarray, weights: np.ndarray) -> "LabelledShard":
        own = shard.number, shard.n_jobs, shard.weights
        return LabelledShard(shard.blocks, y, weights, *own, offsets=shard.offsets)


class Labelled(NamedTuple):
    rows: Sharded[LabelledShard]
    classes: np.ndarray
    totals: np.ndarray  # each class's weight


class _Encoded(NamedTuple):
    shard: Shard
    classes: np.ndarray  # its own
    labels: np.ndarray  # each row's position among them


def check_class_totals(classes: np.ndarray, totals: np.ndarray) -> None:
    """Raise ValueError unless two classes have weight. `totals` is each one's sum of weights."""
    if len(classes) < 2:
        raise ValueError(f"A classifier needs at least 2 classes, but y has one class: {classes}.")
    if not totals.any():
        raise ValueError("The weights are all zero: at least one weight must be non-zero.")
    if np.count_nonzero(totals) < 2:
        raise ValueError(
            "A classifier needs at least 2 classes of non-zero weight, "
            f"but only one class has any: {classes[totals > 0]}."
        )


def class_factors(class_weight: ClassWeight, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Return the factor on each class's rows. `totals` is each one's sum of sample weights."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):  # "balanced"
        present = totals > 0
        even = totals.sum() / max(present.sum(), 1)
        return np.divide(even, totals, out=np.zeros(len(classes)), where=present)
    factors, named, strays = np.ones(len(classes)), np.zeros(len(classes), bool), []
    for label, factor in class_weight.items():
        # As in scikit-learn, the key 1 also names the label "1".
        if not (match := (classes == label) | (classes == str(label))).any():
            strays.append(label)
        factors[match], named[match] = factor, True
    # Either alone is fine: these rows may lack a class, and a class that is left out has factor 1.
    if strays and not named.all():
        raise ValueError(
            f"The classes, {classes[~named].tolist()}, are not in class_weight, "
            f"and its keys {strays} are not labels of y."
        )
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative, got {class_weight}.")
    return factors


def find_classes(rows: Sharded[Shard]) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes of all shards, and each one's sum of sample weights."""
    return _count_classes(rows.map(_encode))


def _count_classes(encoded: Sharded[_Encoded]) -> tuple[np.ndarray, np.ndarray]:
    answers = encoded.gather(_class_sums)
    classes, (totals, counts) = _join_classes([found for found in answers if len(found[0])])
    if _are_measurements(classes, counts):
        raise ValueError(
            f"y has {len(classes)} different numbers in {counts.sum():.0f} rows, and most rows "
            "share theirs with no other, so it looks like a regression target. If they are "
            "classes, pass them as strings."
        )
    return classes, totals


def _are_measurements(classes: np.ndarray, counts: np.ndarray) -> bool:
    """Tell whether whole numbers are rounded measurements rather than classes.

    The fraction of rows that are alone in their class is the Good-Turing estimate of how often a
    new row brings a new class. Above a half, any classifier is mostly wrong. But numbers that
    repeat and leave no gap are an encoder's, however thin their tail.
    """
    if classes.dtype.kind not in "iuf" or len(classes) <= MAX_THIN_CLASSES:
        return False
    encoded = counts.max() > 1 and (np.diff(classes) == 1).all()
    return not encoded and 2 * np.count_nonzero(counts == 1) > counts.sum()


def _join_classes(found: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    if len(found) == 1:
        return found[0]
    if len({isinstance(some[0], str) for some, _ in found}) > 1:  # NumPy would cast them.
        raise ValueError("y has strings on some workers, and numbers on others.")
    classes, positions = np.unique(np.hstack([some for some, _ in found]), return_inverse=True)
    sums = np.hstack([sums for _, sums in found])
    return classes, np.array([np.bincount(positions, row) for row in sums])


def agree_on_classes(rows: Sharded[Shard], class_weight: ClassWeight) -> Labelled:
    classes, totals = _count_classes(encoded := rows.map(_encode))
    factors = class_factors(class_weight, classes, totals)
    check_class_totals(classes, totals := totals * factors)
    return Labelled(encoded.map(_relabel, classes, factors), classes, totals)


def declared_classes(given: Any, known: np.ndarray | None) -> np.ndarray:
    """Return a stream's classes, from those `given` to this call and those of earlier ones."""
    if given is None:
        if known is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return known
    classes, _ = distinct_labels(np.ravel(check_targets(given, "classes")))
    if known is not None and not np.array_equal(classes, known):
        raise ValueError(
            f"`classes={classes!r}` is not the same as on last call to partial_fit, was: {known!r}"
        )
    if known is None:
        check_classification_targets(np.tile(classes, 2))
    if len(classes) < 2:
        raise ValueError(f"A classifier needs at least 2 classes, but classes has one: {classes}.")
    return classes


def refuse_balanced(class_weight: ClassWeight) -> None:
    if class_weight == "balanced":
        raise ValueError('class_weight="balanced" needs all of y. Give partial_fit a dict.')


# The rest runs on each worker.


def labelled_among(shard: Shard, classes: np.ndarray, class_weight: ClassWeight) -> LabelledShard:
    """Read a chunk of a stream, whose classes were declared."""
    refuse_balanced(class_weight)
    own, labels = distinct_labels(shard.y)
    positions = {label: position for position, label in enumerate(classes.tolist())}
    if strays := [label for label in own.tolist() if label not in positions]:
        raise ValueError(f"y has labels that are not among the classes {classes}: {strays[:5]}.")
    labels = np.array([positions[label] for label in own.tolist()], np.int32)[labels]
    weights = shard.weights * class_factors(class_weight, classes, np.ones(len(classes)))[labels]
    return LabelledShard.of(shard, labels, weights)


def _encode(shard: Shard) -> _Encoded:
    classes, labels = distinct_labels(y := shard.y)
    if 2 * len(classes) > len(y):
        check_classification_targets(y)
    elif classes.dtype.kind not in "biuUO":  # Those are labels, and the check outlasts a small fit.
        check_classification_targets(np.tile(classes, 2))  # as good as y, and far shorter
    return _Encoded(shard, classes, labels)


def _class_sums(encoded: _Encoded) -> tuple[np.ndarray, np.ndarray]:
    """Return the shard's classes, and a row each of their weights and their counts."""
    shard, classes, labels = encoded
    if len(classes) == 2:  # With so few bins, each of `bincount`'s additions waits for the last.
        members = labels == 0, labels == 1
        sums = [np.einsum("i,i", shard.weights, own) for own in members]
        return classes, np.array([sums, list(map(np.count_nonzero, members))])
    labels = labels.astype(np.intp)  # as each count would
    return classes, np.array([np.bincount(labels, w, len(classes)) for w in (shard.weights, None)])


def _relabel(encoded: _Encoded, classes: np.ndarray, factors: np.ndarray) -> LabelledShard:
    shard, own, y = encoded
    if 0 < len(own) < len(classes):
        y = np.searchsorted(classes, own).astype(np.int32)[y]
    weights = shard.weights * factors[y] if (factors != 1).any() else shard.weights
    return LabelledShard.of(shard, y, weights)
