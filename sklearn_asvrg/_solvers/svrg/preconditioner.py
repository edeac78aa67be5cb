"""ASVRG's preconditioner: each layer's gradient is shrunk along its inputs' leading directions."""

import numpy as np

from ..._data.sampling import POWER_ITERATIONS
from ..._model.layout import Layout
from ..._objectives.protocols import MinibatchLoss

# Without these directions an epoch is 10% shorter, and six end at an objective 57% higher.
RANK = 16
# No direction is shrunk below this fraction of the mean eigenvalue: the inputs may have a low rank.
# Without the floor six epochs end 13% higher.
LEVEL_FLOOR = 0.1
# A squared singular value under this fraction of the largest is rounding. None is taken as 0.
NOISE_FRACTION, MIN_SQUARE = 1e-14, 1e-300


def no_bases(layout: Layout) -> list[np.ndarray]:
    return [np.empty((n_inputs, 0), layout.dtype) for n_inputs, _ in layout.shapes[:-1]]


def find_bases(
    objective: MinibatchLoss,
    layout: Layout,
    parameters: np.ndarray,
    first_layer: int,
    leading: dict[int, np.ndarray],
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """For each layer from `first_layer` on, return B such that its preconditioner is I - BB'.

    That brings the top eigenvalues of the inputs' second moments down to the level of the next.
    `leading` keeps each layer's vectors, which the next call refines by one subspace iteration.
    """
    sizes = [n_inputs for n_inputs, _ in layout.shapes[first_layer:-1]]
    mean_values = objective.take_sample(parameters, first_layer) if sizes else np.empty(0)
    bases = []
    for layer, (size, mean_value) in enumerate(zip(sizes, mean_values, strict=True)):
        warm = (key := first_layer + layer) in leading
        vectors = leading[key] if warm else rng.standard_normal((size, min(RANK + 1, size)))
        for _ in range(1 if warm else POWER_ITERATIONS):
            product = objective.moments_times(layer, vectors.astype(layout.dtype))
            values, vectors = _orthonormalise(product)
        leading[key] = vectors
        level = max(values[-1], LEVEL_FLOOR * mean_value)
        rank = np.count_nonzero(values > level)
        basis = vectors[:, :rank] * np.sqrt(1 - level / values[:rank])
        bases.append(basis.astype(layout.dtype))
    return bases


def _orthonormalise(tall: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the singular values and left vectors, far sooner than an SVD. Noise is left short."""
    gram = tall.T @ tall
    squares, rotation = np.linalg.eigh(gram if np.isfinite(gram).all() else np.nan_to_num(gram))
    values = np.sqrt(np.maximum(squares[::-1], max(NOISE_FRACTION * squares[-1], MIN_SQUARE)))
    return values, tall @ (rotation[:, ::-1] / values)
