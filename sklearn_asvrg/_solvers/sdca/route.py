"""Whether a logistic fit starts with the dual stage. It needs all its rows in this process."""

import numpy as np

from ..._objectives.dual import Dual, column_sizes, has_dual
from ..._runtime.work import MAX_BLOCK
from ..commdir.hessian.blocks import Hessian
from .capping import choose_caps
from .solver import Catalyst


def quicker_dual(hessian: Hessian, point: np.ndarray, warm: bool) -> Catalyst | None:
    """Return the dual stage, if it is a quicker route than L-CommDir alone."""
    objective = hessian.objective
    # The whole Hessian of fewer columns is soon affordable, and then L-CommDir is quicker.
    if not (
        hessian.penalty.factors is None and len(hessian.counts) > MAX_BLOCK and has_dual(objective)
    ):
        return None
    C, sizes = 1 / hessian.ridge, column_sizes(objective, hessian.counts, MAX_BLOCK)
    caps = choose_caps(sizes, C, hessian.n_outputs, objective.n_threads, hessian.fit_intercept)
    if caps is None:
        return None
    dual = Dual(objective, hessian.counts, C, caps.rows[:-1], caps.scales)
    return Catalyst(dual, caps, hessian, point, warm)
