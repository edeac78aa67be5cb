import numpy as np

NOISE: float

def centre_squares(
    squares: np.ndarray, means: np.ndarray, origin: np.ndarray, totals: np.ndarray, n_threads: int
) -> None: ...
def precondition(
    gradient: np.ndarray,
    means: np.ndarray,
    variances: np.ndarray,
    ridge: float,
    columns: np.ndarray,
    solved: np.ndarray,
    out: np.ndarray,
    steps_intercept: bool,
    n_threads: int,
) -> None: ...
