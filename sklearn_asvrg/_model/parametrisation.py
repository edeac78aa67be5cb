"""Between a model's `coefs_` and `intercepts_` and the vector that a solver works on."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from .._data.standardisation import Standardisation
from .._runtime.memory import require_memory
from .layout import Layout
from .outputs import Constant, Output

Model = tuple[list[np.ndarray], list[np.ndarray]]  # coefs_ and intercepts_

# Rare columns start from this many random rows, over and over. To draw millions takes an epoch.
RARE_PATTERN = 1021
# The spread of the first layer's sums at the start, and the factor on Glorot's weights in the last.
# The first layer's curvature grows with those, so small ones allow longer steps: at 1, six epochs
# end 10% higher.
START_GAIN = 0.4
# A curve in one input needs units that bend sharply, and all along it: gradient steps move a bend
# only slowly. So the first layer starts this much steeper, and the next as much flatter. More
# inputs leave room to overfit, and the excess fades as their total variance to this negative power.
ONE_INPUT_STEEPNESS, STEEPNESS_POWER = 6.0, 1.5
# A uniform input of variance 1 reaches this far from its mean.
UNIFORM_REACH = 3**0.5
# The logistic function has a quarter of the other activations' slope.
LOGISTIC_GAIN = 4.0
# A tiny column's penalty is cut to this, which float32 can still multiply by a weight.
MAX_ROW_PENALTY = 1e30


@dataclass(frozen=True)
class Parametrisation:
    """The solver's network sees standardised inputs and targets, and the user's sees them raw."""

    inputs: Standardisation
    layout: Layout
    output: Output
    dtype: np.dtype  # the model's
    previous: list[Model]  # the members that the fit continues, if any

    @property
    def gain(self) -> float:
        """How much longer than usual the hidden units' activation needs their weights."""
        has_hidden_units = len(self.layout.widths) > 1
        return LOGISTIC_GAIN if has_hidden_units and self.layout.activation == "logistic" else 1

    def check_memory(self, n_threads: int) -> None:
        layout = self.layout
        # Two points and their gradients. A thread holds its part of a gradient, an update and a
        # copy, but of the dense weights alone.
        solver = 4 * layout.size + 3 * n_threads * layout.n_dense
        model = layout.n_dense + self.inputs.n_features * layout.widths[0]
        size = solver * np.dtype(layout.dtype).itemsize + model * self.dtype.itemsize
        require_memory(size, f"a network of {layout.size:,} weights")

    def start(
        self, member: int, rng: np.random.Generator, constant: Constant | None, steep: bool = False
    ) -> np.ndarray:
        """Return the member's previous parameters, or Glorot's uniform ones.

        Given the best `constant` model, fit those to the data and start near it. `steep` is for
        a network that must make its own bends, by gradient steps.
        """
        parameters = np.empty(self.layout.size, self.layout.dtype)
        *layers, rare = self.layout.split(parameters)
        if self.previous:
            self._restore(self.previous[member], layers, rare)
            return parameters
        for layer in layers:
            fan = len(layer) - 1 + layer.shape[1] + (len(rare) if layer is layers[0] else 0)
            layer[:] = rng.uniform(-1, 1, layer.shape) * np.sqrt(6 / fan)
        fan = self.layout.n_frequent + len(rare) + rare.shape[1]
        pattern = rng.uniform(-1, 1, rare[:RARE_PATTERN].shape) * np.sqrt(6 / fan)
        np.take(pattern.astype(rare.dtype), np.arange(len(rare)) % RARE_PATTERN, 0, rare, "clip")
        if constant is not None:
            self._adapt(layers, rare, constant, rng)
            if steep and len(layers) > 1 and self.inputs.frequent_density.any():
                self._spread_bends(*layers[:2])
        return parameters

    def _adapt(
        self,
        layers: list[np.ndarray],
        rare: np.ndarray,
        constant: Constant,
        rng: np.random.Generator,
    ) -> None:
        inputs, first = self.inputs, layers[0]
        # Rows seldom correct a rare column's random weights, and never a constant one's.
        first[:-1] *= np.sqrt(inputs.frequent_density)[:, None]
        rare *= np.sqrt(inputs.rare_density)[:, None].astype(rare.dtype)
        if variance := inputs.frequent_density @ (first[:-1] ** 2).mean(axis=1):
            # The frequent columns give their part of the spread, and biases stay within that.
            part = inputs.frequent_density.sum() / inputs.total_variance
            spread = START_GAIN * (part * self.gain) ** 0.5
            first *= spread / variance**0.5
            first[-1] = rng.uniform(-spread, spread, first.shape[1])
        for layer in layers[1:-1]:  # so that a deep network's signal does not fade (He and others)
            layer[:-1] *= 2**0.5 if self.layout.activation == "relu" else self.gain
        # A linear model needs no random start, and constant targets no more than their constant.
        is_random = len(layers) > 1 and constant.loss > 0
        for last in self.layout.feeding_outputs([*layers, rare]):
            last *= START_GAIN if is_random else 0
            last *= self.output.spreads[self.output.kept]
        layers[-1][-1] = constant.outputs

    def _spread_bends(self, first: np.ndarray, second: np.ndarray) -> None:
        """Make the first layer's units equally steep, and on few inputs steeper."""
        variance = max(self.inputs.total_variance, 1)
        steepness = 1 + (ONE_INPUT_STEEPNESS - 1) / variance**STEEPNESS_POWER
        slopes = np.sqrt(self.inputs.frequent_density @ first[:-1] ** 2)
        first[:-1] *= steepness * np.sqrt(np.mean(slopes**2)) / slopes
        first[-1] *= steepness * (1 + (UNIFORM_REACH - 1) / variance)
        second[:-1] /= steepness

    def _restore(self, model: Model, layers: list[np.ndarray], rare: np.ndarray) -> None:
        sizes = self.inputs.n_features, *self.layout.widths[:-1], self.output.n_outputs
        wanted = list(pairwise(sizes)), [(size,) for size in sizes[1:]]
        for name, arrays, shapes in zip(("coefs_", "intercepts_"), model, wanted, strict=True):
            if (found := [array.shape for array in arrays]) != shapes:
                raise ValueError(
                    "warm_start and partial_fit need the same hidden_layer_sizes, features and "
                    f"outputs as the model. {name} has the shapes {found}, but needs {shapes}."
                )
        pairs = list(zip(*model, strict=True))
        pairs[-1] = self.output.from_model(*pairs[-1])
        self.inputs.unfold(*pairs[0], layers[0], rare)
        for layer, (coef, intercept) in zip(layers[1:], pairs[1:], strict=True):
            layer[:-1], layer[-1] = coef, intercept

    def penalties(self, strength: float, standardised: bool) -> np.ndarray:
        """Return each row of weights' penalty: `strength` on the solver's, or on the model's."""
        joined = np.full(sum(n_rows for n_rows, _ in self.layout.shapes), float(strength))
        rows = self.layout.split_rows(joined)
        if not standardised:
            rows[0][:-1] *= self.inputs.frequent_factors**2
            rows[-1] *= self.inputs.rare_factors.astype(np.float64) ** 2
            for last in self.layout.feeding_outputs(rows):
                last *= self.output.scale[0] ** 2
            joined /= self.output.unit
        for layer in rows[:-1]:
            layer[-1] = 0  # the biases
        return np.minimum(joined, MAX_ROW_PENALTY).astype(self.layout.dtype)

    @np.errstate(over="ignore", invalid="ignore")
    def to_model(self, parameters: np.ndarray, member: int = 0) -> Model:
        frequent, *layers, rare = self.layout.split(parameters)
        # Columns that these rows do not hold keep their weights, or get none.
        if self.previous:
            coef, intercept = (arrays[0] for arrays in self.previous[member])
            coef = coef if layers else self.output.from_model(coef, intercept)[0]
            coef = coef.astype(self.dtype)
        else:
            coef = np.zeros((self.inputs.n_features, frequent.shape[1]), self.dtype)
        pairs = [(coef, self.inputs.fold(frequent, rare, coef))]
        pairs += [(w[:-1].astype(self.dtype), w[-1].astype(self.dtype)) for w in layers]
        pairs[-1] = self.output.to_model(*pairs[-1])
        return [coef for coef, _ in pairs], [intercept for _, intercept in pairs]
