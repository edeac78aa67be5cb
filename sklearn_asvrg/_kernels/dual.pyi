import numpy as np

from .sparse_rows import SparseRows

RECORD: np.dtype

def describe(
    X: SparseRows,
    labels: np.ndarray,
    weights: np.ndarray,
    C: float,
    records: np.ndarray,
    n_threads: int,
) -> None: ...
def shuffle(order: np.ndarray, seed: int) -> None: ...
def visit(
    X: SparseRows,
    records: np.ndarray,
    order: np.ndarray,
    pull: float,
    intercept_pull: float,
    weights: np.ndarray,
) -> None: ...
def totals(records: np.ndarray, n_threads: int) -> list[float]: ...
def recentre(
    weights: np.ndarray,
    centre: np.ndarray,
    previous: np.ndarray,
    pull: float,
    next_pull: float,
    momentum: float,
    n_threads: int,
) -> tuple[float, float]: ...
def scaled_shares(
    records: np.ndarray, negative: float, positive: float, out: np.ndarray, n_threads: int
) -> float: ...
