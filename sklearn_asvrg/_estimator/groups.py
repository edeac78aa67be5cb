"""The `groups` of a fit: which rows belong together."""

from typing import Any

import numpy as np

from .._engines.local import Local
from .shards import Shards


def numbered_groups(groups: Any, shards: Shards) -> np.ndarray | None:
    """Return each row's group as a number from 0."""
    if groups is None:
        return None
    if not isinstance(shards.rows, Local):
        raise ValueError(
            "groups needs all the rows in one process, not on MPI or Dask. Hold some groups out "
            "yourself, and pass their rows as X_val and y_val."
        )
    labels = np.asarray(groups)
    if labels.shape not in [(shards.n_rows,), (shards.n_rows, 1)]:
        raise ValueError(
            f"groups has the shape {labels.shape}, but needs one label for each of X's "
            f"{shards.n_rows} rows."
        )
    try:
        distinct, numbers = np.unique(labels.ravel(), return_inverse=True)
        complete = all(label is not None and label == label for label in distinct.tolist())
    except TypeError:  # None or NaN among strings cannot be sorted.
        complete = False
    if not complete:
        raise ValueError("groups must be all numbers or all strings, with none missing.")
    return numbers
