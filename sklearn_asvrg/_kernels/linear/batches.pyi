from typing import Any

import numpy as np

from ..matrix.sparse_rows import SparseRows

SPARE_COLUMNS: int

def visit(
    X: SparseRows,
    cuts: np.ndarray,
    bounds: np.ndarray,
    slots: np.ndarray,
    order: np.ndarray,
    records: np.ndarray,
    state: np.ndarray,
    weights: np.ndarray,
    step: float,
    capped: Any,
    offsets: np.ndarray | None,
) -> None: ...
