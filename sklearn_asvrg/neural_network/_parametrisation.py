"""Between a model's `coefs_` and `intercepts_` and the vector that a solver works on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._objectives.network_columns import Standardisation
from .._objectives.network_layout import Layout
from ._outputs import Output

Model = tuple[list[np.ndarray], list[np.ndarray]]  # coefs_ and intercepts_

# The tail starts from this many random rows, over and over. Drawing millions takes an epoch's time.
TAIL_PATTERN = 1021


@dataclass(frozen=True)
class Parametrisation:
    """The solver's network sees standardised inputs and targets, and the user's sees them raw."""

    inputs: Standardisation
    layout: Layout
    output: Output
    dtype: np.dtype  # the model's
    previous: Model | None  # the model that the fit continues

    def check_memory(self, n_threads: int) -> None:
        """Raise MemoryError now, or the system would end the process once the pages are in use."""
        layout = self.layout
        solver = 4 * layout.size + 3 * n_threads * layout.n_dense
        model = layout.n_dense + self.inputs.n_features * layout.widths[0]
        size = solver * np.dtype(layout.dtype).itemsize + model * self.dtype.itemsize
        np.empty(min(size, 2**62), np.uint8)

    def start(self, rng: np.random.Generator, standardised: bool) -> np.ndarray:
        """Return the previous model's parameters, or Glorot's uniform ones."""
        parameters = np.empty(self.layout.size, self.layout.dtype)
        *layers, tail = self.layout.split(parameters)
        if self.previous:
            self._restore(self.previous, layers, tail)
            return parameters
        for layer in layers:
            fan = len(layer) - 1 + layer.shape[1] + (len(tail) if layer is layers[0] else 0)
            layer[:] = rng.uniform(-1, 1, layer.shape) * np.sqrt(6 / fan)
        fan = self.layout.n_head + len(tail) + tail.shape[1]
        pattern = rng.uniform(-1, 1, tail[:TAIL_PATTERN].shape) * np.sqrt(6 / fan)
        np.take(pattern.astype(tail.dtype), np.arange(len(tail)) % TAIL_PATTERN, 0, tail, "clip")
        # Rows seldom correct a rare column's random weights, and never a constant one's.
        head_share, tail_share = self.inputs.head_share, self.inputs.tail_share
        if standardised:
            layers[0][:-1] *= np.sqrt(head_share)[:, None]
            tail *= np.sqrt(tail_share)[:, None].astype(tail.dtype)
        return parameters

    def _restore(self, model: Model, layers: list[np.ndarray], tail: np.ndarray) -> None:
        pairs = list(zip(*model, strict=True))
        sizes = [len(intercept) for _, intercept in pairs]
        if sizes != (wanted := [*self.layout.widths[:-1], self.output.n_outputs]):
            raise ValueError(
                "warm_start and partial_fit need the same hidden_layer_sizes and outputs as the "
                f"previous fit. Its layers had {sizes} units, and now they have {wanted}."
            )
        pairs[-1] = self.output.from_model(*pairs[-1])
        self.inputs.unfold(*pairs[0], layers[0], tail)
        for layer, (coef, intercept) in zip(layers[1:], pairs[1:], strict=True):
            layer[:-1], layer[-1] = coef, intercept

    def penalties(self, strength: float, standardised: bool) -> np.ndarray:
        """Return each row of weights' penalty: `strength` on the solver's, or on the model's."""
        rows = [np.full(n_rows, strength) for n_rows, _ in self.layout.shapes]
        if not standardised:
            rows[0][:-1] *= self.inputs.head_factors**2
            rows[-1] *= self.inputs.tail_factors.astype(np.float64) ** 2
            for last in rows[-2:] if len(rows) == 2 else rows[-2:-1]:
                last *= self.output.scale[0] ** 2
        for layer in rows[:-1]:
            layer[-1] = 0  # the biases
        joined = np.concatenate(rows) / (1 if standardised else self.output.unit)
        return joined.clip(max=1e30).astype(self.layout.dtype)

    def attributes(self, parameters: np.ndarray) -> dict[str, Any]:
        """Return the fitted attributes that prediction needs."""
        head, *layers, tail = self.layout.split(parameters)
        # Columns that these rows do not hold keep their weights, or get none.
        if self.previous:
            coef, intercept = self.previous[0][0], self.previous[1][0]
            coef = (coef if layers else self.output.from_model(coef, intercept)[0]).astype(
                self.dtype
            )
        else:
            coef = np.zeros((self.inputs.n_features, head.shape[1]), self.dtype)
        pairs = [(coef, self.inputs.fold(head, tail, coef))]
        pairs += [(w[:-1].astype(self.dtype), w[-1].astype(self.dtype)) for w in layers]
        pairs[-1] = self.output.to_model(*pairs[-1])
        return {
            "coefs_": [coef for coef, _ in pairs],
            "intercepts_": [intercept for _, intercept in pairs],
            "n_layers_": len(pairs) + 1,
            "n_outputs_": self.output.n_outputs,
            "out_activation_": self.output.activation,
        }
