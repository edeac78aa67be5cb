import numpy as np

NOISE: float

def choose_origin(
    squares: np.ndarray,
    means: np.ndarray,
    guess: np.ndarray,
    totals: np.ndarray,
    columns: np.ndarray,
    factor: float,
) -> tuple[np.ndarray, bool]: ...
def couple_classes(pairs: np.ndarray, n_classes: int) -> np.ndarray: ...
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
