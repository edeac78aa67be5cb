"""One process, which is also the interface of MPI's ranks and Dask's workers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Protocol


class SharesRebuilt(Exception):
    """A worker was lost. Its share is back, and every objective is as new: start again."""


class Engine(Protocol):
    """Calls a method of every worker's objective."""

    def sum(self, method: str, *args: Any) -> Any:
        """Return the sum of the answers. It is the caller's to change until the next such call."""

    def tell(self, method: str, *args: Any) -> None:
        """Call a method that has no answer. It may run, and read `args`, at the next `sum`."""


class Workers(Protocol):
    """Hold a share of the rows each. Functions are called as `function(share, *args)`.

    They and their arguments must pickle, and do the same when they are repeated on a rebuilt share.
    """

    def gather(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """Return each share's small answer. The function may change the share."""

    def read(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        """The same for a function that changes nothing, and so need not be kept to be repeated."""

    def engine(self, build: Callable[..., Any], *args: Any) -> Engine:
        """Return the engine over the objectives that `build` makes."""


class LocalEngine:
    def __init__(self, objective: Any) -> None:
        self.objective = objective

    def sum(self, method: str, *args: Any) -> Any:
        return getattr(self.objective, method)(*args)

    def tell(self, method: str, *args: Any) -> None:
        getattr(self.objective, method)(*args)


class LocalWorker:
    def __init__(self, share: Any) -> None:
        self.share = share

    def gather(self, function: Callable[..., Any], *args: Any) -> list[Any]:
        return [function(self.share, *args)]

    read = gather

    def engine(self, build: Callable[..., Any], *args: Any) -> Engine:
        return LocalEngine(build(self.share, *args))


class Team:
    """The processes that run the same `fit`. Unless they are MPI's ranks, there is one."""

    rank, size = 0, 1

    @contextmanager
    def together(self) -> Iterator[None]:
        """If one process raises inside, they all do."""
        yield

    def sum(self, value: Any) -> Any:
        return value

    def gather(self, value: Any) -> list[Any]:
        return [value]

    def first(self, value: Any) -> Any:
        """Return the first process's value."""
        return value


def team_of(engine: object) -> Team:
    if not isinstance(engine, str) or engine != "mpi":
        return Team()
    from .mpi import world

    return world()


def name_the_place(error: BaseException, place: str) -> Exception:
    """Return an error that pickles, and that is caught as bad input if the original would be."""
    for kind in (ValueError, TypeError):
        if isinstance(error, kind):
            return kind(f"On {place}: {error}")
    return RuntimeError(f"On {place}: {type(error).__name__}: {error}")
