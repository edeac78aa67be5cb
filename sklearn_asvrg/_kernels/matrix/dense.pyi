import numpy as np

def room(X: np.ndarray, n_outputs: int, dtype: type, n_threads: int) -> np.ndarray: ...
def gram_room(size: int, dtype: type, n_threads: int) -> np.ndarray: ...
def product(
    X: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    work: np.ndarray,
    n_chunks: int,
    n_threads: int,
) -> None: ...
def add_transposed_product(
    X: np.ndarray,
    factors: np.ndarray,
    origin: np.ndarray | None,
    out: np.ndarray,
    work: np.ndarray,
    n_chunks: int,
    n_threads: int,
) -> None: ...
def gram(
    X: np.ndarray,
    weights: np.ndarray,
    least: np.ndarray,
    offset: int,
    columns: np.ndarray,
    origin: np.ndarray,
    out: np.ndarray,
    work: np.ndarray,
    n_chunks: int,
    n_threads: int,
) -> None: ...
