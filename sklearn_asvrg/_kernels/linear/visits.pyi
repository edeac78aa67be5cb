import numpy as np

from ..matrix.sparse_rows import SparseRows

def plan(
    X: SparseRows,
    records: np.ndarray,
    runs: np.ndarray,
    run_length: int,
    stripe: int,
    least_curvature: float,
    visits_per_gap: float,
    row_overhead: float,
    epoch: int,
    size: int,
    n_copies: int,
    tasks_per_copy: int,
) -> np.ndarray: ...
