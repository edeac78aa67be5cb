import numpy as np

def gather(
    X: np.ndarray, curvatures: np.ndarray, means: np.ndarray, rank: int, n_threads: int
) -> np.ndarray: ...
