import numpy as np

from .rows import Rows

def survey(
    X: Rows, columns: np.ndarray, block: np.ndarray, n_chunks: int, n_threads: int
) -> tuple[np.ndarray, np.ndarray]: ...
def centre_block(X: np.ndarray, origin: np.ndarray, block: np.ndarray, n_threads: int) -> None: ...
def fill(
    X: Rows,
    others: np.ndarray,
    terms: np.ndarray,
    block: np.ndarray,
    starts: np.ndarray,
    margins: np.ndarray,
    n_chunks: int,
    n_threads: int,
) -> tuple[np.ndarray, np.ndarray]: ...
