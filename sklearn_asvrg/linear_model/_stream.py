"""One call of `partial_fit`: from the stream's state and a chunk to the chunk's problem."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._data.chunk import Chunk, frequent_columns
from .._estimator.inputs import refuse_dask
from .._estimator.shards import Shard, Shards, open_shards
from .._model.posterior import LEAST_FACTOR, Posterior
from ._chunk_problem import ChunkProblem
from ._problem import Task
from ._responses import Response
from ._sparse_stream import SparseChunkProblem

# The most weights among which the posterior keeps the whole Hessian.
MAX_REMEMBERED = 1024


def can_stream(estimator: Any) -> bool:
    if np.any(estimator.engine != "auto"):
        raise AttributeError(f"partial_fit needs engine='auto', but it is {estimator.engine!r}.")
    if estimator.bounds is not None:
        raise AttributeError("partial_fit needs bounds=None, as its prior is a Gaussian.")
    if np.any(np.inf == estimator.C):
        raise AttributeError("partial_fit needs a finite C, as its first prior is the penalty.")
    return True


def has_model(estimator: Any) -> bool:
    return getattr(estimator, "coef_", None) is not None


def read_chunk(estimator: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> Shards:
    """A first chunk also sets what X says of the columns."""
    refuse_dask("X", X)
    reset = not (has_model(estimator) and hasattr(estimator, "n_features_in_"))
    options = estimator._input_options() | {"reset": reset, "offset": offset, "stream": True}
    with open_shards(estimator, X, y, sample_weight, **options) as shards:
        return shards


def stream_state(posteriors: list[Posterior]) -> dict[str, Any]:
    """Return what a pickle holds of a stream: plain values, and no private class."""
    states = [vars(posterior) for posterior in posteriors]
    return states[0] if len(states) == 1 else {"responses": states}


def chunk_problem(
    estimator: Any,
    task: Task,
    response: Response,
    position: int,
    n_responses: int,
    model: np.ndarray | None,
) -> ChunkProblem:
    """Pose the response at this `position`. `model` is the stream's so far, if it has one."""
    rows: Shard
    [rows] = task.rows.gather(lambda shard: shard)
    shape, weights = (rows.X.shape[1] + 1, response.n_outputs), rows.weights
    mean = np.zeros(shape) if model is None else response.part(model).reshape(shape)
    factors, l1_ratio = task.terms.factors, estimator.l1_ratio
    ridge = np.where(factors > LEAST_FACTOR, (1 - l1_ratio) * factors, LEAST_FACTOR) / estimator.C
    l1 = l1_ratio * factors / estimator.C
    fading = 0.5 ** (response.weight / (estimator.half_life or np.inf))

    # A model that was set by hand counts as much as this chunk.
    state = {} if model is None else getattr(estimator, "_stream", {"unmeasured": response.weight})
    state = state["responses"][position] if "responses" in state else state
    if "block" in state:
        if (prior := Posterior(**state)).intercept != estimator.fit_intercept:
            raise ValueError("fit_intercept cannot change between calls of partial_fit.")
        if not l1_ratio:
            prior, mean = replace(prior, slopes=np.empty(0)).faded(fading, ridge, mean)
        elif not len(prior.slopes):  # The earlier chunks had a ridge alone.
            prior = prior.at_optimum(ridge + l1, 0, mean)
            prior, mean = prior.faded_under_l1(fading, ridge, l1, mean)
        elif fading < 1:
            prior, mean = prior.faded_under_l1(fading, ridge, l1, mean)
        chunk = Chunk(rows.X, prior.columns, prior.origin, rows.n_jobs)
    else:
        most = int(MAX_REMEMBERED / n_responses**0.5)  # All their blocks take the room of one.
        is_coupled = response.n_outputs > 1 and mean.size <= most and not l1_ratio
        n_coupled = mean.size if is_coupled else 0
        columns = np.arange(len(mean) - 1) if n_coupled else frequent_columns(rows.X, most)
        chunk = Chunk(rows.X, columns, np.zeros(len(columns)), rows.n_jobs)
        if estimator.fit_intercept:
            chunk.centre(weights)
        prior = Posterior(
            columns,
            origin=chunk.origin,
            block=np.zeros((len(columns) + 1, len(columns) + 1)),
            diagonal=np.zeros(rows.X.shape[1]),
            coupled=np.zeros((n_coupled, n_coupled)),
            intercept=bool(estimator.fit_intercept),
            row_weight=float(weights[weights > 0].mean()),
            weight=0.0,
            unmeasured=float(state.get("unmeasured", 0) * fading),
        )
        if l1_ratio:
            prior = prior.at_optimum(ridge, l1, mean)
    if l1_ratio:
        return SparseChunkProblem(task, response, chunk, prior, mean, ridge, l1=l1)
    is_free = model is None and response.has_optimum and prior.intercept
    return ChunkProblem(task, response, chunk, prior, mean, ridge, is_free)
