"""From class labels to numbers."""

import numpy as np


def distinct_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each row's position among them."""
    if y.dtype.kind in "biuf" and len(y) and (low := y.min()) < (high := y.max()):
        upper = y == high
        if (upper | (y == low)).all():  # Two classes need no sorting, which takes ten times longer.
            return np.array([low, high]), upper.astype(np.int32)
    if y.dtype != object:
        return (classes := np.unique(y)), np.searchsorted(classes, y).astype(np.int32)
    try:  # To sort millions of objects would take seconds, and not hear Ctrl-C.
        positions = {label: position for position, label in enumerate(sorted(set(y)))}
    except TypeError as error:
        raise ValueError(f"y mixes labels of several types: {error}") from None
    if others := [label for label in positions if not isinstance(label, str)]:
        raise ValueError(
            f"Unknown label type: y holds objects such as {others[0]!r}. "
            "Pass strings, booleans or integers of up to 64 bits."
        )
    return np.fromiter(positions, object), np.fromiter(map(positions.get, y), np.int32, len(y))


def numbers_among(present: np.ndarray) -> np.ndarray:
    """Return each class's number among those that have weight. The others have any."""
    return np.maximum(present.cumsum(dtype=np.int32) - 1, 0)
