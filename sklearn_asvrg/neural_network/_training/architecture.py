"""Which architecture a network's settings and rows ask for."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from ..._data.sampling import SAMPLE_ROWS
from ..._data.standardisation import (
    ColumnStatistics,
    Moments,
    Quantiles,
    Standardisation,
    is_frequent,
)
from ..._data.table import Table
from ..._data.table_columns import Encoded, choose_encoded
from ..._estimator.shards import new_seed
from ..._model.architectures import (
    Architecture,
    Part,
    Plain,
    TableShape,
    TableSize,
    Tabular,
    hidden_sizes,
)
from ..._model.parametrisation import Model
from ..._solvers.columns import column_means, find_quantiles
from ..._solvers.recovery import repeated
from .methods import Method
from .rows import TargetRows

# In the size of a table, a numeric column counts as so many more columns.
NUMERIC_COST = 2


class Planner:
    """`seen` is `Fit.seen`. `n_seen` counts these rows and those of a stream's earlier chunks."""

    def __init__(
        self,
        settings: Any,
        method: Method,
        rows: TargetRows,
        seen: dict[str, Any],
        n_seen: float,
        rng: np.random.Generator,
    ) -> None:
        self.settings, self.method, self.rows = settings, method, rows
        self.seen, self.n_seen, self.rng = seen, n_seen, rng

    def architecture(self, previous: Model | None, guarded: bool, folds: bool) -> Architecture:
        """A `guarded` fit has rows to stop on, and with `folds` it may cross-validate."""
        if not isinstance(self.settings.hidden_layer_sizes, str):
            tabular = None
        elif previous:
            tabular = self._resumed(previous)
        else:  # Without rows to stop on, ramps would only memorise.
            tabular = self._tabular() if guarded else None
        return tabular or self._plain(previous, guarded and folds)

    def _tabular(self) -> Tabular | None:
        """Ramps are ReLU units on standardised columns."""
        if self.settings.activation != "relu" or not self.method.standardises:
            return None
        rows, statistics = self.rows, self._statistics
        encoded = choose_encoded(statistics, rows.n_rows, partial(rows.sample, self.rng))
        size = TableSize.of(self._shape(encoded))
        if size.is_plain and not len(encoded.columns):
            return None
        inputs = statistics.take(encoded.columns).moments(sparse=False).for_network(0, self.n_seen)
        # A sum grows with its amounts' tails. Probabilities level off, and counts would explode.
        follows_tails = rows.output.activation == "identity"
        table = Table.of(encoded.columns, inputs, encoded.n_ramps, encoded.sample, follows_tails)
        return Tabular(table, self._other_columns(table), size, rows.shards.dtype)

    def _shape(self, encoded: Encoded) -> TableShape:
        rows, statistics = self.rows, self._statistics
        frequent = is_frequent(statistics.origins, statistics.density, rows.shards.sparse)
        frequent[encoded.columns] = True
        rare = statistics.density[~frequent]
        n_numeric = np.count_nonzero(statistics.take(np.flatnonzero(frequent)).is_numeric())
        return TableShape(
            n_rows=rows.n_rows,
            n_inputs=frequent.sum() + NUMERIC_COST * n_numeric + rare.sum(),
            n_columns=int(frequent.sum() + np.count_nonzero(rare)),
            n_outputs=len(rows.output.kept),
            has_ramps=bool(encoded.n_ramps.any()),
            has_rare=bool(rare.any()),
        )

    def _resumed(self, previous: Model) -> Tabular | None:
        state = self.seen.get("architecture")
        if not state or not (table := Tabular.table_of(state, previous)):
            return None
        return Tabular.resumed(state, previous, table, self._other_columns(table))

    def _other_columns(self, table: Table) -> Standardisation:
        shards = self.rows.shards
        if len(table.encoded) == shards.n_features:
            return self._standardised(Moments.of_none(shards.n_features))
        return self._standardised(self._statistics.moments(shards.sparse).without(table.encoded))

    def _plain(self, previous: Model | None, folds: bool) -> Plain:
        shards = self.rows.shards
        inputs = self._standardised(self._statistics.moments(shards.sparse))
        hidden = hidden_sizes(self.settings.hidden_layer_sizes, previous)
        part = Part(inputs, hidden, shards.dtype, [previous] if previous else [])
        return Plain(part, self.rows.n_rows if folds else 0)

    def _standardised(self, moments: Moments) -> Standardisation:
        if not self.method.standardises:
            return moments.as_given()
        strength = 0 if self.settings.alpha == "auto" else self.method.strength(self.rows)
        return moments.for_network(strength / self.rows.output.unit, self.n_seen)

    @cached_property
    def _statistics(self) -> ColumnStatistics:
        """Those of these rows, and of the rows that earlier chunks brought."""
        rows, seen = self.rows, self.seen
        is_first = "origins" not in seen
        if is_first:
            seen["origins"] = self._renew_spreads().origins
        means = repeated(partial(column_means, rows.whole(), seen["origins"], rows.shards.sparse))
        if not is_first and self._spreads_are_stale(mean_squares=means[:, 2]):
            self._renew_spreads()
        if "means" in seen:
            means = seen["means"] + rows.weight / seen["weight"] * (means - seen["means"])
        seen["means"] = means
        return ColumnStatistics(seen["origins"], seen["spreads"], means, rows.shards.dtype)

    def _renew_spreads(self) -> Quantiles:
        """They are from a few rows anyway, so a stream's small chunks share them."""
        quantiles = find_quantiles(self.rows.rows, new_seed(self.rng))
        self.seen["spreads"] = quantiles.spreads
        self.seen["spreads_due"] = self.n_seen + min(self.n_seen, SAMPLE_ROWS)
        return quantiles

    @np.errstate(over="ignore")
    def _spreads_are_stale(self, mean_squares: np.ndarray) -> bool:
        """Tell whether they are due, or a column of these rows has outgrown its own."""
        if self.n_seen >= self.seen.get("spreads_due", 0):
            return True
        spreads = self.seen["spreads"]
        return bool(((spreads > 0) & (mean_squares > spreads**2)).any())
