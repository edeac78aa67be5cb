import numpy as np

from .sparse_rows import SparseRows

def gram(
    X: SparseRows,
    weights: np.ndarray,
    least: np.ndarray,
    offset: int,
    from_end: np.ndarray,
    origin: np.ndarray,
    out: np.ndarray,
    n_stripes: int,
    n_chunks: int,
    n_threads: int,
) -> None: ...
