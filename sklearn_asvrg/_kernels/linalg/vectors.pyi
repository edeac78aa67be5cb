import numpy as np

def clear(vector: np.ndarray, n_threads: int) -> None: ...
def add_scaled(target: np.ndarray, source: np.ndarray, scale: float, n_threads: int) -> float: ...
def inner_products(
    basis: np.ndarray,
    slots: np.ndarray,
    gradient: np.ndarray,
    weights: np.ndarray,
    n_threads: int,
) -> np.ndarray: ...
def take_step(
    basis: np.ndarray,
    slots: np.ndarray,
    step: np.ndarray,
    into: int,
    position: np.ndarray,
    n_threads: int,
) -> None: ...
def squared_norm(vector: np.ndarray, n_threads: int) -> float: ...
def ridge_residuals(
    products: np.ndarray, point: np.ndarray, ridge: float, noise: np.ndarray | None, n_threads: int
) -> tuple[float, float]: ...
