"""From a fit's arguments to a checked shard of the rows on each worker, whatever the engine."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state

from .._engines.interface import Sharded
from .._engines.local import Local
from .._runtime.threads import jobs_within
from .._runtime.work import BLOCK_VALUES
from .inputs import check_rows, check_weights, is_dask

# What ranks may set as they like. The first rank's `random_state` serves all, and `cv` splits
# a rank's own rows.
OWN_PARAMETERS = {"n_jobs", "verbose", "random_state", "cv"}


@dataclass(frozen=True)
class Shard:
    """One worker's rows."""

    blocks: list[Any]  # of X: all dense or all sparse
    y: np.ndarray
    weights: np.ndarray
    number: int
    n_jobs: int | None
    compressed: Any = field(default=None, kw_only=True)  # a CSR copy of a dense X

    @property
    def operands(self) -> list[Any]:
        """The blocks that a linear objective multiplies."""
        return self.blocks if self.compressed is None else [self.compressed]

    @property
    def X(self) -> Any:
        """The rows as one matrix. Joining several blocks copies them, once."""
        self.blocks[:] = [_stack(self.blocks)]
        return self.blocks[0]


@dataclass(frozen=True)
class Shards:
    """All the rows of a fit."""

    rows: Sharded[Shard]
    n_shards: int
    n_rows: int
    n_features: int
    dtype: np.dtype
    sparse: bool
    y_shape: tuple[int, ...]  # of one row's y
    n_jobs: int | None  # for the solver's own work


def make_generator(random_state: Any, rows_seen: int = 0) -> np.random.Generator:
    """A fit that continues another must not draw the same minibatches again."""
    return np.random.default_rng([check_random_state(random_state).randint(2**31 - 1), rows_seen])


def new_seed(rng: np.random.Generator) -> int:
    """Shards draw unequal amounts, so each seeds its own generator with this plus its number."""
    return int(rng.integers(2**63))


class _Given(NamedTuple):
    blocks: list[Any]  # of (X, y, sample_weight)
    number: int
    n_jobs: int | None


class _Checked(NamedTuple):
    shard: Shard
    names: list[str] | None


class _Form(NamedTuple):
    n_rows: int
    n_features: int
    names: list[str] | None
    dtype: np.dtype
    sparse: bool
    y_shape: tuple[int, ...]


@contextmanager
def open_shards(
    estimator: Any, X: Any, y: Any, sample_weight: Any, **options: Any
) -> Iterator[Shards]:
    """Check the rows where they are, and set `n_features_in_` and `feature_names_in_`.

    `options` go to `check_rows`, so `reset=False` checks those attributes instead. `weights_name`
    is what errors call `sample_weight`.
    """
    n_jobs, rows = estimator.n_jobs, [(X, y, sample_weight)]
    if estimator.engine == "mpi":
        from .._engines.mpi import OnRanks, world

        ranks = world()
        _check_same_parameters(ranks.gather(_shared_parameters(estimator)))
        given = _receive(n_jobs, rows, ranks.rank, ranks.cores)
        n_jobs = min(ranks.gather(given.n_jobs))  # Threads change the solver's rounding.
        yield _agree(estimator, OnRanks(ranks, given), "rank", n_jobs, options)
    elif is_dask(X):
        from .._engines.dask.blocks import Table
        from .._engines.dask.sharded import OnWorkers
        from .._engines.dask.workers import dask_workers

        table = X if isinstance(X, Table) else Table(X, y, sample_weight)
        with dask_workers(partial(_receive, n_jobs), table) as workers:
            # The client's other threads would only take cores from workers on its machine.
            yield _agree(estimator, OnWorkers(workers), "shard", 1, options)
    else:
        shard = _check_shard(_Given(rows, 0, n_jobs), estimator, **options)
        X, y = shard.X, shard.y
        yield Shards(
            Local(shard), 1, len(y), X.shape[1], X.dtype, sp.issparse(X), y.shape[1:], n_jobs
        )


def in_one_graph(training: tuple[Any, ...], validation: tuple[Any, ...]) -> tuple[Any, Any]:
    """Return what to open in place of X and X_val, given (X, y, sample_weight) of each.

    Two runs of a random split would leave some rows in both sets.
    """
    if not (is_dask(training[0]) and is_dask(validation[0])):
        return training[0], validation[0]
    from .._engines.dask.blocks import Table

    first, second = Table(*training), Table(*validation)
    first.companions.append(second)
    return first, second


def _shared_parameters(estimator: Any) -> dict[str, str]:
    parameters = estimator.get_params(deep=False).items()
    return {name: _spell(value) for name, value in parameters if name not in OWN_PARAMETERS}


def _spell(value: Any) -> str:
    """Return the same text for equal values. A function need not pickle, and its address varies."""
    if isinstance(value, Mapping):
        return ", ".join(sorted(f"{_spell(key)}: {_spell(item)}" for key, item in value.items()))
    if isinstance(value, list | tuple | np.ndarray):
        return f"[{', '.join(map(_spell, value))}]"
    if isinstance(value, Real):
        return str(float(value)).removesuffix(".0")
    return re.sub(r" at 0x\w+", "", str(value))


def _check_same_parameters(ranks: list[dict[str, str]]) -> None:
    for rank, parameters in enumerate(ranks):
        for name, first in ranks[0].items():
            if (value := parameters.get(name)) != first:
                raise ValueError(f"{name} is {value} on rank {rank}, but {first} on rank 0.")


def _agree(estimator: Any, given: Sharded[_Given], noun: str, n_jobs: int, options: Any) -> Shards:
    # Checks need an estimator, but not its model, its callbacks or a scorer, which may not pickle.
    parameters = estimator.get_params(deep=False).items()
    blank = type(estimator)(**{name: None if callable(v) else v for name, v in parameters})
    for name in {"n_features_in_", "feature_names_in_"} & vars(estimator).keys():
        setattr(blank, name, getattr(estimator, name))
    checked = given.map(_check_any_shard, blank, options)
    forms = checked.gather(_describe)
    filled = [form for form in forms if form.n_rows]
    if not filled:
        raise ValueError(f"X has no rows on any {noun}.")
    first, where = filled[0], f"on {noun} {forms.index(filled[0])}"
    for number, form in enumerate(forms):
        if form.n_features != first.n_features:
            raise ValueError(
                f"X has {form.n_features} features on {noun} {number}, "
                f"but {first.n_features} {where}."
            )
        if form.n_rows and form.names != first.names:
            raise ValueError(f"X has other column names on {noun} {number} than {where}.")
        if form.n_rows and form.y_shape != first.y_shape:
            raise ValueError(f"y has other columns on {noun} {number} than {where}.")

    estimator.n_features_in_ = first.n_features
    vars(estimator).pop("feature_names_in_", None)
    if first.names is not None:
        estimator.feature_names_in_ = np.array(first.names, object)
    dtype = np.result_type(*(form.dtype for form in filled))
    sparse = any(form.sparse for form in filled)
    rows = checked.map(_conform, sparse, first.y_shape)
    n_rows = sum(form.n_rows for form in forms)
    return Shards(rows, len(forms), n_rows, first.n_features, dtype, sparse, first.y_shape, n_jobs)


# The rest runs on each worker.


def _receive(n_jobs: int | None, blocks: list[Any], number: int, cores: int) -> _Given:
    return _Given(blocks, number, jobs_within(n_jobs, cores))


def _check_shard(
    given: _Given,
    estimator: Any,
    reset: bool = True,
    weights_name: str = "sample_weight",
    **options: Any,
) -> Shard:
    checked: list[Any] = []
    for X, y, weights in given.blocks:
        X, y = check_rows(estimator, X, y, reset=reset and not checked, **options)
        y = y.toarray() if sp.issparse(y) else y
        checked.append((X, y, check_weights(weights, len(y), weights_name)))
    blocks, *columns = zip(*checked, strict=True)
    y, weights = map(_stack, columns)
    large = sum(X.size for X in blocks) >= BLOCK_VALUES * len(blocks)  # or they are joined
    in_place = all(sp.issparse(X) or X.flags.forc for X in blocks)
    alike = len({(sp.issparse(X), X.dtype, X.shape[1]) for X in blocks}) == 1
    given.blocks.clear()  # Dask may now spill what was copied.
    kept = list(blocks) if large and in_place and alike else [_stack(blocks)]
    return Shard(kept, y, weights, given.number, given.n_jobs)


def _stack(blocks: Sequence[Any]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sp.issparse, blocks)):
        return sp.vstack([sp.csr_array(block) for block in blocks], format="csr")
    return np.concatenate(blocks)


def _check_any_shard(given: _Given, estimator: Any, options: Any) -> _Checked:
    """Among several shards, one may have no rows."""
    estimator.n_jobs = given.n_jobs
    X, y, _ = given.blocks[0]
    if getattr(X, "shape", ())[:1] == (0,) and not np.size(y):
        X = check_rows(estimator, X, reset=True, ensure_min_samples=0)
        shard = Shard([X], np.empty(0), np.empty(0), given.number, given.n_jobs)
    else:
        shard = _check_shard(given, estimator, **options)
    names = getattr(estimator, "feature_names_in_", None)
    return _Checked(shard, None if names is None else list(names))


def _describe(checked: _Checked) -> _Form:
    X, y = checked.shard.blocks[0], checked.shard.y
    return _Form(len(y), X.shape[1], checked.names, X.dtype, sp.issparse(X), y.shape[1:])


def _conform(checked: _Checked, sparse: bool, y_shape: tuple[int, ...]) -> Shard:
    """Objectives leave out unused columns only if they are sparse, so all are or none is."""
    shard = checked.shard
    if sp.issparse(shard.blocks[0]) != sparse:
        shard.blocks[:] = [sp.csr_array(X) if sparse else X.toarray() for X in shard.blocks]
    return replace(shard, y=shard.y.reshape(len(shard.y), *y_shape))
