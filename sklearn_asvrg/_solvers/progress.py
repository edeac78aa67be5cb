"""What L-CommDir and its first stages report."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass
class Progress:
    """The state after one iteration. NaN stands for what the solver had no need to compute."""

    stage: str
    objective: float
    gradient_norm: float
    gap: float  # an estimate of (f - f*) / f
    passes: int
    point: Callable[[], np.ndarray]  # the solver's own flat vector, until the next iteration
