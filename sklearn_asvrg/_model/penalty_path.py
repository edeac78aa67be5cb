"""The L2 penalty of each row of a network's weights, from step to step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.standardisation import idf_factors
from .parametrisation import Parametrisation

# The path starts at this many standard errors of a gradient's entry, and falls by this each step.
# Without it a table's error is 7% higher.
PATH_START, PATH_DECAY = 2.0, 0.85
# A linear model's weights feel the penalty once, and a network's in each layer. So a linear model's
# path falls faster, to pass through as many strengths before early stopping ends it.
LINEAR_DECAY = 0.5
# Among labels that are all noise, a rare column's penalty grows as its idf factor to this power. At
# 2 the factor is undone. A network gets more, so that it finds the frequent columns' interactions
# before it memorises the rare ones.
LINEAR_RARITY_POWER, NETWORK_RARITY_POWER = 2, 3
# Inputs of less total variance than this leave little room to overfit, and need long weights to
# bend. The path starts lower for them, or it would flatten a sine or two moons into a line.
FEW_INPUTS = 10
# A classifier's path ends at PRIOR over the rows, or separable ones would make it ever surer. With
# no rows to watch, that is any network's penalty, up to MAX_PENALTY.
PRIOR, MAX_PENALTY = 5.0, 2e-4
# An input's weights count as at least this fraction of the usual length, so none is divided by 0.
MIN_LENGTH = 1.5e-8


class Standing(NamedTuple):
    """How far a fit has come, which a warm start goes on from."""

    n_steps: int = 0
    unexplained: float = 1.0  # the validation loss over a constant model's


RowPenalties = Callable[[np.ndarray, Standing], np.ndarray]  # of the parameters


def fixed(penalties: np.ndarray) -> RowPenalties:
    return lambda parameters, standing: penalties


def prior(model: Parametrisation, n_rows: float) -> RowPenalties:
    """A fixed normal prior on the standardised weights, against the evidence of `n_rows`."""
    return fixed(model.penalties(min(PRIOR / n_rows, MAX_PENALTY) / model.gain**2, True))


class PenaltyPath:
    """A penalty that falls with each step, so that early stopping chooses its strength too.

    Across two layers L2 acts as L1 on the hidden units (Neyshabur, Tomioka and Srebro, 2015), so
    it has the lasso's scale, sqrt(noise / n_rows). Dividing each input's penalty by the length of
    its weights makes it a group lasso (Yuan and Lin, 2006), which drops the inputs that only fit
    noise. No row's penalty ever rises, and so neither does the objective,
    except that a sparse X's rare columns wait for the first step to show the labels' noise.
    """

    def __init__(self, model: Parametrisation, n_rows: float, variance: float) -> None:
        """`variance` is the targets', on average over the outputs."""
        inputs, depth = model.inputs, max(len(model.layout.widths) - 1, 1)
        room = inputs.total_variance / (inputs.total_variance + FEW_INPUTS)
        discount = (room / depth / model.gain) ** 2
        self.start = discount * PATH_START * (variance / n_rows) ** 0.5
        is_linear = len(model.layout.widths) == 1
        # The rare columns' penalties have further to fall, so they hasten a network's path.
        rare_share = inputs.rare_squares.sum() / max(inputs.total_variance, 1)
        self.decay = LINEAR_DECAY if is_linear else PATH_DECAY ** (1 + rare_share)
        self.rarity_power = LINEAR_RARITY_POWER if is_linear else NETWORK_RARITY_POWER
        self.end = 0 if model.output.numeric else discount * PRIOR / n_rows
        self.model, self.idf_factors = model, idf_factors(inputs.rare_density).astype(np.float32)
        self.ceilings = model.penalties(max(self.start, self.end), True)
        model.layout.split_rows(self.ceilings)[-1][:] = np.inf

    def __call__(self, parameters: np.ndarray, standing: Standing) -> np.ndarray:
        model, (n_steps, unexplained) = self.model, standing
        strength = self.start * unexplained**0.5 * self.decay**n_steps
        penalties = model.penalties(max(strength, self.end), True)
        frequent, *_, rare = model.layout.split_rows(penalties)
        if not n_steps:
            return penalties
        rare *= self.idf_factors ** (self.rarity_power * unexplained)
        first, variances = model.layout.split(parameters)[0][:-1], model.inputs.frequent_density
        squares = np.einsum("ij,ij->i", first, first, dtype=float)
        if (total := squares @ variances) > 0:
            lengths = np.sqrt(squares * (variances.sum() / total))
            frequent[:-1] /= np.maximum(lengths, MIN_LENGTH)
        self.ceilings = np.minimum(penalties, self.ceilings)
        return self.ceilings
