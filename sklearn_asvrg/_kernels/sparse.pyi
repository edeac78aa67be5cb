import numpy as np

from .sparse_rows import SparseRows

WIDTH: int

def pack(
    weights: np.ndarray, kept: np.ndarray | None, packed: np.ndarray, n_threads: int
) -> None: ...
def product(
    X: SparseRows,
    packed: np.ndarray,
    intercepts: np.ndarray,
    bounds: np.ndarray,
    out: np.ndarray,
    n_threads: int,
) -> None: ...
def transposed_product(
    X: SparseRows,
    factors: np.ndarray,
    power: int,
    origin: np.ndarray | None,
    kept: np.ndarray | None,
    bounds: np.ndarray,
    buffers: np.ndarray,
    out: np.ndarray,
    n_threads: int,
) -> None: ...
