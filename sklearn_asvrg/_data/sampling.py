"""Drawing rows by their weights."""

import numpy as np

# Enough rows for a column's quantiles, or the few leading directions of a layer's inputs.
SAMPLE_ROWS = 2000
# A sample's top eigenvalues are noisy, so a few steps of the power method find them well enough.
POWER_ITERATIONS = 3


def draw(weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Return positions in proportion to their weights, as evenly as can be, in a random order."""
    return Urn(weights, rng).draw(size)


class Urn:
    """Draws from the same weights many times. It is systematic sampling (Madow, 1949)."""

    def __init__(self, weights: np.ndarray, rng: np.random.Generator) -> None:
        self.cumulative, self.rng = weights.cumsum(), rng
        self.all_equal = bool((weights == weights[:1]).all())

    def draw(self, size: int, n_passes: int = 1) -> np.ndarray:
        """Return `size` positions for each pass in turn, in a random order within the pass."""
        if not (n_rows := len(self.cumulative)) or not size:
            return np.empty(0, np.int64)
        marks = (np.arange(size) + self.rng.random((n_passes, 1))) / size
        if self.all_equal:
            positions = (marks * n_rows).astype(np.int64)
        else:
            positions = np.searchsorted(self.cumulative, marks * self.cumulative[-1], "right")
        np.minimum(positions, n_rows - 1, out=positions)  # A mark may round up to 1.
        return self.rng.permuted(positions, axis=1, out=positions).ravel()
