"""Class labels and class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets

ClassWeight = Mapping[Any, float] | str | None


def encode_labels(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted classes, and each row's position among them."""
    try:
        classes = np.unique(y)
    except TypeError as error:
        raise ValueError(f"y mixes labels of several types, or has missing ones: {error}") from None
    # Each class twice is as good as y to tell labels from measurements, and far shorter.
    check_classification_targets(y if 2 * len(classes) > len(y) else np.tile(classes, 2))
    return classes, np.searchsorted(classes, y).astype(np.int32)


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
    if class_weight == "balanced":
        present = totals > 0
        share = totals.sum() / max(present.sum(), 1)
        return np.divide(share, totals, out=np.zeros(len(classes)), where=present)
    factors = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative, got {class_weight}.")
    return factors
