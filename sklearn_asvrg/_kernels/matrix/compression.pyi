import numpy as np

def count_nonzeros(X: np.ndarray, n_chunks: int, n_threads: int) -> np.ndarray: ...
def copy_nonzeros(
    X: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    n_chunks: int,
    n_threads: int,
) -> None: ...
