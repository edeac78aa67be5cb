import numpy as np

from .sparse_rows import SparseRows

WIDTH: int

def pack(
    weights: np.ndarray, kept: np.ndarray | None, packed: np.ndarray, n_threads: int
) -> None: ...
def product(
    X: SparseRows,
    packed: np.ndarray,
    slots: np.ndarray,
    intercepts: np.ndarray,
    bounds: np.ndarray,
    out: np.ndarray,
    n_threads: int,
) -> None: ...
def add_transposed_product(
    X: SparseRows,
    factors: np.ndarray,
    power: int,
    origin: np.ndarray | None,
    slots: np.ndarray,
    bounds: np.ndarray,
    column_bounds: np.ndarray,
    buffers: np.ndarray,
    last: np.ndarray | None,
    fresh: bool,
    n_threads: int,
) -> np.ndarray: ...
def drain(
    buffers: np.ndarray, kept: np.ndarray | None, out: np.ndarray, in_place: bool, n_threads: int
) -> None: ...
