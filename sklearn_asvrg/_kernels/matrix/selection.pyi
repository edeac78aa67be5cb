import numpy as np

from .sparse_rows import SparseRows

def bytes_per_value(X: SparseRows) -> int: ...
def select(
    X: SparseRows, columns: np.ndarray, value_bytes: int, n_chunks: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
def select_dense(
    X: np.ndarray, columns: np.ndarray, n_chunks: int, n_threads: int
) -> np.ndarray: ...
def renumber(
    indices: np.ndarray, columns: np.ndarray, n_features: int, n_threads: int
) -> np.ndarray: ...
