import numpy as np

from ..loss.row_losses import Loss
from ..matrix.sparse_rows import SparseRows

RECORD: np.dtype

def describe(
    X: SparseRows,
    targets: np.ndarray,
    weights: np.ndarray,
    C: float,
    numbers: np.ndarray,
    scales: np.ndarray,
    intercept_scale: float,
    bounds: np.ndarray,
    records: np.ndarray,
    state: np.ndarray,
    cuts: np.ndarray,
    n_chunks: int,
    n_threads: int,
) -> None: ...
def split_sizes(
    squares: np.ndarray, counts: np.ndarray, least: float, n_threads: int
) -> tuple[np.ndarray, float, float]: ...
def responses(
    records: np.ndarray, state: np.ndarray, step: float, out: np.ndarray, n_threads: int
) -> None: ...
def margins(records: np.ndarray, state: np.ndarray, out: np.ndarray, n_threads: int) -> None: ...
def totals(
    loss: Loss,
    targets: np.ndarray,
    offsets: np.ndarray | None,
    records: np.ndarray,
    state: np.ndarray,
    stripe: int,
    n_threads: int,
) -> np.ndarray: ...
def momentum(step: float, most: float) -> float: ...
def recentre(
    weights: np.ndarray,
    shares: np.ndarray | None,
    places: np.ndarray | None,
    centre: np.ndarray,
    previous: np.ndarray,
    step: float,
    next_step: float,
    most_momentum: float,
    n_threads: int,
) -> np.ndarray: ...
