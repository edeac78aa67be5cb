"""What a fit trains, and how that becomes the one plain network that it returns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol
from zlib import crc32

import numpy as np

from .._data.holdout import MAX_FOLDS
from .._data.standardisation import Standardisation
from .._data.table import Table, TableInputs, usual_bounds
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
# A step's work grows with the inputs that it reads for each row, so more of those get fewer
# members, down to one. Members read about so many together, and more if the rows are few.
MEMBERS_INPUTS = 1536
# Beside a linear model, the members have about so many weights for X's columns together: 24 MB in
# float32. More columns get narrower members, and then fewer. Click models do as well with MIN_WIDTH
# units as with 100. A width is a multiple of WIDTH_STEP, so that it fills the processor's vectors.
MEMBERS_WEIGHTS, MIN_WIDTH, WIDTH_STEP = 6_000_000, 16, 8
# A linear model's outputs widen every layer. It may always have so many, and beside several members
# as many as have MAX_LINEAR_WEIGHTS weights.
FEW_OUTPUTS, MAX_LINEAR_WEIGHTS = 8, 2**25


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

    def returned(self, members: list[np.ndarray]) -> list[np.ndarray]:
        """Of a part's members, return those whose mean the network holds."""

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
        self.parts, self.factors = [part], np.ones(1)

    def returned(self, members: list[np.ndarray]) -> list[np.ndarray]:
        return members[-1:]

    def network(self, parts: list[Trained], constant: np.ndarray) -> Model:
        [part] = parts
        coefs, intercepts = part.model.to_model(part.members[-1])
        if part.factor != 1:
            coefs[-1] *= part.factor
            centre = part.model.output.model_outputs(constant)
            intercepts[-1] += (1 - part.factor) * (centre - intercepts[-1])
        return coefs, intercepts

    def state(self, parts: list[Trained], network: Model) -> None:
        return None


class TableShape(NamedTuple):
    """What sets the size of a table's model."""

    n_rows: int
    n_inputs: float  # that a step reads for a row: the frequent ones, and its rare ones
    n_columns: int  # that have weights
    n_outputs: int
    has_ramps: bool
    has_rare: bool


class TableSize(NamedTuple):
    """How many networks a table gets, of how many units, and whether as many linear models."""

    n_members: int
    width: int
    has_linear: bool

    @classmethod
    def of(cls, shape: TableShape) -> "TableSize":
        spare = min(round(SPARE_ROWS / shape.n_rows), MAX_FOLDS - MIN_MEMBERS)
        affordable = round((1 + spare) * MEMBERS_INPUTS / max(shape.n_inputs, 1))
        least = MIN_MEMBERS if spare > 1 else 1  # One member of few rows would stop on too few.
        # Many rows of pixels or of dense flags gain nothing from a linear model.
        if shape.n_outputs <= FEW_OUTPUTS:
            has_linear = affordable > 1 or shape.has_ramps or shape.has_rare or spare > 0
        else:
            has_linear = affordable > 1 and shape.n_columns * shape.n_outputs <= MAX_LINEAR_WEIGHTS
        if not has_linear:
            return cls(least, MEMBER_WIDTH if least > 1 else PLAIN_WIDTH, has_linear)

        n_units = MEMBERS_WEIGHTS // max(shape.n_columns, 1)
        n_members = max(min(affordable, n_units // MIN_WIDTH, MIN_MEMBERS + spare), least)
        width = max(n_units // n_members // WIDTH_STEP * WIDTH_STEP, MIN_WIDTH)
        return cls(n_members, min(width, MEMBER_WIDTH if n_members > 1 else PLAIN_WIDTH), True)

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
        # The columns that have weights. A hashed X has many times as many.
        self.used = np.sort(np.r_[table.encoded, others.moments.columns])
        # The other columns' weights go into the model as they are, so biases fit their rounding.
        own_dtype = np.dtype(float) if len(table.encoded) == self.n_columns else dtype
        bounds = usual_bounds(len(table.encoded))
        self.parts = [Part(TableInputs(table, bounds, others), [size.width], own_dtype, [])]
        self.factors = np.array([1.0])
        if size.has_linear:
            inputs = TableInputs(table.without_ramps(), table.reach, others)
            self.parts.append(Part(inputs, [], own_dtype, []))
            self.factors = np.array([1.0, 0.0])

    def returned(self, members: list[np.ndarray]) -> list[np.ndarray]:
        return members

    @staticmethod
    def table_of(state: dict[str, Any], network: Model) -> Table | None:
        """Return the table that gave this network, unless the network has been changed since."""
        n_encoded = len(state["table"]["centres"])
        before_0_3 = {"encoded": np.arange(n_encoded), "reach": usual_bounds(n_encoded)}
        table = Table(**(before_0_3 | state["table"]))
        shape = network[0][0].shape
        if state.get("shape", shape) != shape or n_encoded > shape[0]:
            return None
        return table if state["checksums"] == _checksums(network, table) else None

    @classmethod
    def resumed(
        cls, state: dict[str, Any], network: Model, table: Table, others: Standardisation
    ) -> "Tabular":
        """Every linear model goes on from the linear models' mean in the other columns."""
        networks, *linear = state["members"]
        n_members, width = len(networks), len(networks[0][1][0])
        first = network[0][0]
        self = cls(table, others, TableSize(n_members, width, bool(linear)), first.dtype)
        of_others: list[list[Any]] = [[0] * n_members] * 2
        if len(table.encoded) < self.n_columns:
            # The first layer has two units for each encoded column, and then the members' sums.
            starts = 2 * len(table.encoded) + width * np.arange(n_members + 1)
            _, *sums, straight = np.split(first, starts, axis=1)
            of_others[0] = sums
            if linear:
                kept, scale = state["outputs"]
                mean = np.zeros((self.n_columns, len(scale)), first.dtype)
                mean[:, kept] = straight[:, : len(kept)] * scale[kept]
                of_others[1] = [mean] * n_members
        self.parts = [
            part._replace(previous=list(map(self._whole, members, rest)))
            for part, members, rest in zip(self.parts, state["members"], of_others, strict=False)
        ]
        self.factors, self.used = state["factors"], np.arange(self.n_columns)
        return self

    def state(self, parts: list[Trained], network: Model) -> dict[str, Any]:
        """The members' weights for the other columns are left out, as `network` has them."""
        output = parts[0].model.output
        return {
            "table": vars(self.table),
            "members": [list(map(self._own, self._on_used(part).models)) for part in parts],
            "factors": np.array([part.factor for part in parts]),
            "outputs": (output.kept, output.scale),
            "shape": network[0][0].shape,
            "checksums": _checksums(network, self.table),
        }

    def network(self, parts: list[Trained], constant: np.ndarray) -> Model:
        """The last hidden layer holds the networks' units side by side, and then relu(z) and
        relu(-z) for each output z of the linear models' mean."""
        parts = list(map(self._on_used, parts))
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
            coef = coef.astype(units[0][0].dtype, copy=False)
            straight = [(coef, intercept), (0 - coef, -intercept)]  # -0.0 would not pack
            last = np.vstack([last, unit, -unit])

        table = replace(self.table, encoded=self._encoded_places)
        layers = hidden_layers(table, len(self.used), units, straight)
        layers.append(output.to_model(last, bias))
        coefs = [coef.astype(self.dtype, copy=False) for coef, _ in layers]
        if len(self.used) < self.n_columns:
            first = np.zeros((self.n_columns, coefs[0].shape[1]), self.dtype)
            first[self.used], coefs[0] = coefs[0], first
        return coefs, [intercept.astype(self.dtype) for _, intercept in layers]

    def _on_used(self, part: Trained) -> Trained:
        """Return a part whose models have no rows for the unused columns."""
        if len(self.used) == self.n_columns:
            return part
        inputs = part.model.inputs
        inputs = inputs.among(np.r_[self.used, self.n_columns : inputs.n_features])
        return replace(part, model=replace(part.model, inputs=inputs))

    @property
    def _encoded_places(self) -> np.ndarray:
        """Where the encoded columns are among the used ones."""
        return np.searchsorted(self.used, self.table.encoded)

    def _own(self, member: Model) -> Model:
        """Keep the rows of a member's first layer that its encoded columns and ramps have."""
        [first, *later], intercepts = member
        return [first[np.r_[self._encoded_places, len(self.used) : len(first)]], *later], intercepts

    def _whole(self, member: Model, of_others: Any) -> Model:
        """Undo `_own`, given a row of weights for each of X's columns."""
        [own, *later], intercepts = member
        encoded = self.table.encoded
        first = np.empty((self.n_columns + len(own) - len(encoded), own.shape[1]), own.dtype)
        first[: self.n_columns] = of_others
        first[np.r_[encoded, self.n_columns : len(first)]] = own
        return [first, *later], intercepts


def _checksums(network: Model, table: Table) -> list[int]:
    """Of all but the other columns' weights, which a later fit reads from the network itself."""
    [first, *later], intercepts = network
    return list(map(_checksum, [first[table.encoded], *later, *intercepts]))


def _checksum(array: np.ndarray) -> int:
    return crc32(np.ascontiguousarray(array, float).tobytes())
