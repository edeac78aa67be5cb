from typing import Any

import numpy as np

from ..loss.row_losses import RowLosses
from ..matrix.sparse_rows import SparseRows

SPARE_COLUMNS: int

def owners(columns: np.ndarray, n_tasks: int) -> np.ndarray: ...
def visit(
    rows: RowLosses,
    X: SparseRows,
    cuts: np.ndarray,
    bounds: np.ndarray | None,
    slots: np.ndarray,
    order: np.ndarray,
    records: np.ndarray,
    state: np.ndarray,
    weights: np.ndarray,
    step: float,
    capped: Any,
    offsets: np.ndarray | None,
) -> None: ...
