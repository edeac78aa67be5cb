from typing import Any

import numpy as np

from ..loss.row_losses import Loss
from ..matrix.sparse_rows import SparseRows

SPARE_COLUMNS: int

def visit(
    loss: Loss,
    targets: np.ndarray,
    X: SparseRows,
    cuts: np.ndarray,
    bounds: np.ndarray,
    slots: np.ndarray,
    order: np.ndarray,
    records: np.ndarray,
    state: np.ndarray,
    copies: np.ndarray,
    step: float,
    capped: Any,
    offsets: np.ndarray | None,
) -> None: ...
