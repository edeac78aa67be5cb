"""From a fit's arguments to a checked shard of the rows on each worker, whatever the engine."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state

from .._engines.interface import Sharded
from .._engines.local import Local
from .._runtime.threads import jobs_within
from .._runtime.work import BLOCK_VALUES
from .frames.encoding import Encoding
from .frames.split import Split
from .frames.survey import Survey, merge, survey
from .inputs import check_offset, check_weights, is_dask, read_rows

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
    offsets: np.ndarray | None = field(default=None, kw_only=True)  # with one column or more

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
    offset_width: int = 0  # 0 if there are no offsets


def make_generator(random_state: Any, rows_seen: int = 0) -> np.random.Generator:
    """A fit that continues another must not draw the same minibatches again."""
    draw = _seed_of_number if isinstance(random_state, int) else _seed_of
    return np.random.default_rng([draw(random_state), rows_seen])


def _seed_of(random_state: Any) -> int:
    return check_random_state(random_state).randint(2**31 - 1)


# To seed a RandomState takes longer than a small chunk's steps.
_seed_of_number = lru_cache(_seed_of)


def new_seed(rng: np.random.Generator) -> int:
    """Shards draw unequal amounts, so each seeds its own generator with this plus its number."""
    return int(rng.integers(2**63))


class _Given(NamedTuple):
    blocks: list[Any]  # of (X, y, sample_weight, offset)
    number: int
    n_jobs: int | None


class _Block(NamedTuple):
    """Rows that are checked, but not yet encoded."""

    rows: Split
    y: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray | None


class _Form(NamedTuple):
    """What the other workers need to know of a shard."""

    n_rows: int
    n_features: int
    names: list[str] | None
    dtype: np.dtype
    sparse: bool
    y_shape: tuple[int, ...]
    offset_width: int
    surveys: list[Survey]


class _Checked(NamedTuple):
    given: _Given
    blocks: list[_Block]
    estimator: Any  # a blank one that knows X's columns


@contextmanager
def open_shards(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    reset: bool,
    offset: Any = None,
    stream: bool = False,
    validation: bool = False,
    **options: Any,
) -> Iterator[Shards]:
    """Check and encode the rows where they are.

    With `reset` the estimator learns X's columns, and otherwise X must have those that it knows.
    The rows are one chunk of a `stream`, a fit's `validation` rows, or else all that it trains on.
    With `sparse_y` among the `options`, a sparse y stays so. The others go to `read_rows`.
    """
    n_jobs, rows = estimator.n_jobs, [(X, y, sample_weight, offset)]
    if reset:
        vars(estimator).pop("_encoding_fields", None)
    options |= {"reset": reset, "by_type": reset and estimator._encodes, "validation": validation}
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

        table = X if isinstance(X, Table) else Table(X, y, sample_weight, offset)
        with dask_workers(partial(_receive, n_jobs), table) as workers:
            # The client's other threads would only take cores from workers on its machine.
            yield _agree(estimator, OnWorkers(workers), "shard", 1, options)
    else:
        given = _Given(rows, 0, n_jobs)
        checked = _Checked(given, _check_blocks(given, estimator, **options), estimator)
        if options["by_type"]:
            in_parts = "partial_fit" if stream else None
            estimator._encoding_fields = vars(merge(_survey_blocks(checked), estimator, in_parts))
        shard = _encode(checked, estimator._encoding, validation)
        X, y = shard.X, shard.y
        form = X.shape[1], X.dtype, sp.issparse(X), y.shape[1:]
        yield Shards(Local(shard), 1, y.shape[0], *form, n_jobs, _width(shard.offsets))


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
    for name in {"n_features_in_", "feature_names_in_", "_encoding_fields"} & vars(
        estimator
    ).keys():
        setattr(blank, name, getattr(estimator, name))
    checked = given.map(_check_any_shard, blank, options)
    forms = checked.gather(_describe, options["by_type"])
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
        if form.n_rows and form.offset_width != first.offset_width:
            raise ValueError(f"offset has other columns on {noun} {number} than {where}.")

    estimator.n_features_in_ = first.n_features
    vars(estimator).pop("feature_names_in_", None)
    if first.names is not None:
        estimator.feature_names_in_ = np.array(first.names, object)
    if options["by_type"]:
        surveys = [each for form in filled for each in form.surveys]
        estimator._encoding_fields = vars(merge(surveys, estimator, "A fit on MPI or Dask"))
    encoding = estimator._encoding
    dtype = np.result_type(*(form.dtype for form in filled))
    sparse = any(form.sparse for form in filled) or (encoding is not None and encoding.sparse)
    rows = checked.map(_encode_alike, encoding, options["validation"], sparse, first.y_shape)
    n_rows, n_encoded = sum(form.n_rows for form in forms), estimator._n_encoded
    return Shards(
        rows,
        len(forms),
        n_rows,
        n_encoded,
        dtype,
        sparse,
        first.y_shape,
        n_jobs,
        first.offset_width,
    )


def _width(offsets: np.ndarray | None) -> int:
    return 0 if offsets is None else offsets.shape[1]


# The rest runs on each worker.


def _receive(n_jobs: int | None, blocks: list[Any], number: int, cores: int) -> _Given:
    return _Given(blocks, number, jobs_within(n_jobs, cores))


def _check_blocks(
    given: _Given,
    estimator: Any,
    reset: bool,
    validation: bool,
    sparse_y: bool = False,
    **options: Any,
) -> list[_Block]:
    weights_name = "sample_weight_val" if validation else "sample_weight"
    blocks: list[_Block] = []
    for X, y, weights, offset in given.blocks:
        rows, y = read_rows(estimator, X, y, reset=reset and not blocks, **options)
        y = y.toarray() if sp.issparse(y) and not sparse_y else y
        weights = check_weights(weights, y.shape[0], weights_name)
        blocks.append(_Block(rows, y, weights, check_offset(offset, len(weights))))
    given.blocks.clear()  # Dask may now spill what was copied.
    return blocks


def _survey_blocks(checked: _Checked) -> list[Survey]:
    return [survey(block.rows, checked.estimator) for block in checked.blocks if len(block.weights)]


def _encode(checked: _Checked, encoding: Encoding | None, validation: bool) -> Shard:
    splits, *columns, offsets = zip(*checked.blocks, strict=True)
    checked.blocks.clear()  # What is copied here may then be freed.
    y, weights = map(_stack, columns)
    if encoding is None:
        blocks = [rows.numbers for rows in splits]
    elif not len(weights):  # The columns of a shard with no rows may be of any type.
        blocks = [np.empty((0, encoding.width), splits[0].numbers.dtype)]
    else:
        blocks = [encoding.matrix(rows, checked.estimator, not validation) for rows in splits]
    large = sum(X.size for X in blocks) >= BLOCK_VALUES * len(blocks)  # or they are joined
    in_place = all(sp.issparse(X) or X.flags.forc for X in blocks)
    alike = len({(sp.issparse(X), X.dtype, X.shape[1]) for X in blocks}) == 1
    kept = blocks if large and in_place and alike else [_stack(blocks)]
    joined = None if offsets[0] is None else _stack(offsets)
    return Shard(kept, y, weights, checked.given.number, checked.given.n_jobs, offsets=joined)


def _stack(blocks: Sequence[Any]) -> Any:
    if len(blocks) == 1:
        return blocks[0]
    if any(map(sp.issparse, blocks)):
        return sp.vstack([sp.csr_array(block) for block in blocks], format="csr")
    return np.concatenate(blocks)


def _check_any_shard(given: _Given, estimator: Any, options: Any) -> _Checked:
    """Among several shards, one may have no rows."""
    estimator.n_jobs = given.n_jobs
    X, y, *_ = given.blocks[0]
    if getattr(X, "shape", ())[:1] == (0,) and not np.size(y):
        rows, _ = read_rows(estimator, X, by_type=True, reset=True, ensure_min_samples=0)
        return _Checked(given, [_Block(rows, np.empty(0), np.empty(0), None)], estimator)
    return _Checked(given, _check_blocks(given, estimator, **options), estimator)


def _describe(checked: _Checked, with_surveys: bool) -> _Form:
    matrices = [block.rows.numbers for block in checked.blocks]
    names = getattr(checked.estimator, "feature_names_in_", None)
    return _Form(
        n_rows=sum(len(block.weights) for block in checked.blocks),
        n_features=checked.estimator.n_features_in_,
        names=None if names is None else list(names),
        dtype=np.result_type(*{X.dtype for X in matrices}),
        sparse=any(map(sp.issparse, matrices)),
        y_shape=checked.blocks[0].y.shape[1:],
        offset_width=_width(checked.blocks[0].offsets),
        surveys=_survey_blocks(checked) if with_surveys else [],
    )


def _encode_alike(
    checked: _Checked,
    encoding: Encoding | None,
    validation: bool,
    sparse: bool,
    y_shape: tuple[int, ...],
) -> Shard:
    """Objectives leave out unused columns only if they are sparse, so all are or none is."""
    shard = _encode(checked, encoding, validation)
    if sp.issparse(shard.blocks[0]) != sparse:
        shard.blocks[:] = [sp.csr_array(X) if sparse else X.toarray() for X in shard.blocks]
    return replace(shard, y=shard.y.reshape(len(shard.weights), *y_shape))
