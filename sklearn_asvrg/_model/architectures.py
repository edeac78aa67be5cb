"""What a fit trains, and how that becomes the one plain network that it returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol
from zlib import crc32

import numpy as np

from .._data.holdout import MAX_FOLDS
from .._data.standardisation import Standardisation
from .._data.table import Table, TableInputs, usual_bounds
from .._runtime.work import row_blocks
from .merging import hidden_layers
from .parametrisation import Model, Parametrisation

# A network alone has as many hidden units as scikit-learn's, and each of several has fewer.
PLAIN_WIDTH = 100
MEMBER_WIDTH = 64
# Few rows gain most from more networks, and pay least for them. So a fit adds as many as take
# SPARE_ROWS rows together: folds for a plain network, and members for a table. They save 3% of
# the error, and a second member 1%.
SPARE_ROWS = 2500
MIN_MEMBERS = 2
# Each member has weights for every input, so a wider X has fewer members, down to one. They have
# about so many inputs together, and more if the rows are few.
MEMBERS_INPUTS = 1536
# One network has a linear model beside it only up to so many outputs, as those widen every layer.
MAX_LINEAR_OUTPUTS = 8


def hidden_sizes(setting: Any, previous: Model | None = None) -> list[int]:
    """Return the sizes of a plain network. "auto" is the last fit's, or scikit-learn's default."""
    if not isinstance(setting, str):
        return [int(width) for width in np.atleast_1d(setting)]
    if previous:
        return [coef.shape[1] for coef in previous[0][:-1]]
    return [PLAIN_WIDTH]


class Part(NamedTuple):
    """The plan of one ensemble. The first of an architecture's is the one that a fit reports."""

    inputs: Standardisation
    hidden: list[int]
    dtype: np.dtype  # of `previous`
    previous: list[Model]


@dataclass(frozen=True)
class Trained:
    """A part's members. The model adds their mean's distance from a constant, times `factor`."""

    model: Parametrisation
    members: list[np.ndarray]
    factor: float

    @cached_property
    def models(self) -> list[Model]:
        return [self.model.to_model(each, number) for number, each in enumerate(self.members)]


class Architecture(Protocol):
    n_members: int
    n_folds: int  # so many of the members hold rows out
    parts: list[Part]
    factors: np.ndarray  # unless validation rows choose others
    predicts_as_trained: bool  # or else the network leaves out training's cut of outlying inputs

    def network(self, parts: list[Trained], constant: np.ndarray) -> Model: ...

    def state(self, parts: list[Trained], network: Model) -> dict[str, Any] | None:
        """Return what a later fit needs beyond the network, as plain numbers and arrays."""


class Plain:
    """One network on the standardised columns.

    A few rows can spare too few to stop on. Given their number as `cross_validated`, copies of the
    network each hold out a fold, and stop a last one that trains on them all.
    """

    def __init__(self, part: Part, cross_validated: int = 0) -> None:
        n_folds = min(SPARE_ROWS // cross_validated, MAX_FOLDS) if cross_validated else 1
        self.n_folds, self.n_members = (n_folds, n_folds + 1) if n_folds > 1 else (1, 1)
        self.parts, self.factors, self.predicts_as_trained = [part], np.ones(1), False

    def network(self, parts: list[Trained], constant: np.ndarray) -> Model:
        [part] = parts
        model, parameters, factor = part.model, part.members[-1], part.factor
        if factor != 1:
            layers = model.layout.split(parameters := parameters.copy())
            for last in model.layout.feeding_outputs(layers):
                last *= factor
            layers[-2][-1] += (1 - factor) * constant
        return model.to_model(parameters)

    def state(self, parts: list[Trained], network: Model) -> None:
        return None


class TableSize(NamedTuple):
    """How many networks a table gets, of how many units, and whether as many linear models."""

    n_members: int
    width: int
    has_linear: bool

    @classmethod
    def of(cls, n_rows: int, n_inputs: int, n_outputs: int, has_ramps: bool) -> "TableSize":
        """Many rows of flags or words gain nothing from a linear model: its error is the same."""
        spare = min(round(SPARE_ROWS / n_rows), MAX_FOLDS - MIN_MEMBERS)
        affordable = round((1 + spare) * MEMBERS_INPUTS / n_inputs)
        least = MIN_MEMBERS if spare > 1 else 1  # One member of few rows would stop on too few.
        n_members = min(max(affordable, least), MIN_MEMBERS + spare)
        few_outputs = n_outputs <= MAX_LINEAR_OUTPUTS
        has_linear = affordable > 1 or (few_outputs and (has_ramps or spare > 0))
        return cls(n_members, MEMBER_WIDTH if n_members > 1 else PLAIN_WIDTH, has_linear)

    @property
    def is_plain(self) -> bool:
        """Whether this is the plain network, unless some columns are encoded."""
        return self.n_members == 1 and not self.has_linear


class Tabular:
    """Networks on a table's piecewise-linear inputs and X's `others` columns, and linear models."""

    def __init__(
        self, table: Table, others: Standardisation, size: TableSize, dtype: np.dtype
    ) -> None:
        self.table, self.dtype, self.n_columns = table, dtype, others.n_features
        self.n_folds = self.n_members = size.n_members
        self.predicts_as_trained = len(table.encoded) == self.n_columns
        # The other columns' weights go into the model as they are, so biases fit their rounding.
        own_dtype = np.dtype(float) if len(table.encoded) == self.n_columns else dtype
        bounds = usual_bounds(len(table.encoded))
        self.parts = [Part(TableInputs(table, bounds, others), [size.width], own_dtype, [])]
        self.factors = np.array([1.0])
        if size.has_linear:
            inputs = TableInputs(table.without_ramps(), table.reach, others)
            self.parts.append(Part(inputs, [], own_dtype, []))
            self.factors = np.array([1.0, 0.0])

    @staticmethod
    def table_of(state: dict[str, Any], network: Model) -> Table | None:
        """Return the table that gave this network, unless the network has been changed since."""
        if state["checksums"] != _checksums(network):
            return None
        n_encoded = len(state["table"]["centres"])
        before_0_3 = {"encoded": np.arange(n_encoded), "reach": usual_bounds(n_encoded)}
        return Table(**(before_0_3 | state["table"]))

    @classmethod
    def resumed(
        cls, state: dict[str, Any], network: Model, table: Table, others: Standardisation
    ) -> "Tabular":
        networks, *linear = state["members"]
        width = len(networks[0][1][0])
        size = TableSize(len(networks), width, has_linear=bool(linear))
        self = cls(table, others, size, network[0][0].dtype)
        # Beside other columns, the first layer has two units for each encoded one, then the sums.
        sums, whole = network[0][0][:, 2 * len(table.encoded) :], []
        for number, ([own, last], intercepts) in enumerate(networks):
            first = np.zeros((self.n_columns + len(table.columns), width), own.dtype)
            if len(table.encoded) < self.n_columns:
                first[: self.n_columns] = sums[:, number * width : (number + 1) * width]
            first[self._own_rows] = own
            whole.append(([first, last], intercepts))
        pairs = zip(self.parts, [whole, *linear], strict=True)
        self.parts = [part._replace(previous=members) for part, members in pairs]
        self.factors = state["factors"]
        return self

    def state(self, parts: list[Trained], network: Model) -> dict[str, Any]:
        """The networks' weights for the other columns are left out, as `network` has them."""
        networks, *linear = (part.models for part in parts)
        networks = [([first[self._own_rows], last], biases) for (first, last), biases in networks]
        return {
            "table": vars(self.table),
            "members": [networks, *linear],
            "factors": np.array([part.factor for part in parts]),
            "checksums": _checksums(network),
        }

    def network(self, parts: list[Trained], constant: np.ndarray) -> Model:
        """The last hidden layer holds the networks' units side by side, and then relu(z) and
        relu(-z) for each output z of the linear models' mean."""
        networks, output = parts[0], parts[0].model.output
        units = [(coefs[0], intercepts[0]) for coefs, intercepts in networks.models]
        lasts = [networks.model.layout.split(member)[1] for member in networks.members]
        factor = networks.factor / len(lasts)
        last = np.vstack([factor * layer[:-1] for layer in lasts])
        bias = constant + factor * sum(layer[-1] - constant for layer in lasts)

        straight = []
        for linear in parts[1:]:
            pairs = [output.from_model(coef, intercept) for [coef], [intercept] in linear.models]
            coef, intercept = (np.mean(arrays, axis=0) for arrays in zip(*pairs, strict=True))
            intercept, unit = intercept - constant, linear.factor * np.eye(len(constant))
            straight = [(coef, intercept), (-coef, -intercept)]
            last = np.vstack([last, unit, -unit])

        layers = hidden_layers(self.table, self.n_columns, units, straight)
        layers.append(output.to_model(last, bias))
        coefs = [coef.astype(self.dtype, copy=False) for coef, _ in layers]
        return coefs, [intercept.astype(self.dtype) for _, intercept in layers]

    @property
    def _own_rows(self) -> np.ndarray:
        """The rows of a network's first layer that the table's inputs have."""
        return np.r_[self.table.encoded, self.n_columns + np.arange(len(self.table.columns))]


def _checksums(network: Model) -> list[int]:
    return [_checksum(array) for arrays in network for array in arrays]


def _checksum(array: np.ndarray) -> int:
    """Of its values as float64, without a copy of them all."""
    checksum = 0
    for rows in row_blocks(len(array), array.size / len(array)):
        checksum = crc32(np.ascontiguousarray(array[rows], float).data, checksum)
    return checksum
