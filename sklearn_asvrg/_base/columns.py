"""The statistics of X's columns, over all the workers' rows."""

from typing import Any

import numpy as np

from .._engines.local import Engine
from .._objectives.network_columns import Guide, is_head
from .._objectives.network_minibatches import draw


def find_guide(X: Any, weights: np.ndarray, rng: np.random.Generator) -> Guide:
    """Look at a few rows. Any worker's guide will do, as long as all use the same one."""
    return Guide.of(X[draw(weights, Guide.N_ROWS, rng)])


def column_means(engine: Engine, origins: np.ndarray, sparse: bool) -> np.ndarray:
    """Return the (n_features, 4) means of deviations that `Moments.of` takes."""
    means = engine.sum("stored_sums") if sparse else np.zeros((len(origins), 4))
    head = np.flatnonzero(is_head(origins, means[:, 0], sparse))
    means[head] = engine.sum("head_sums", head, origins[head])
    return means
