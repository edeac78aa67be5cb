import numpy as np

TASK_ROWS: int

def matmul(A: np.ndarray, B: np.ndarray, transpose_left: bool, n_threads: int) -> np.ndarray: ...
