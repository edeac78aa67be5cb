"""The engine of one process, which is also the interface of the others."""

from typing import Any, Protocol


class Engine(Protocol):
    """Calls a method of every worker's objective."""

    def sum(self, method: str, *args: Any) -> Any:
        """Return the sum of the answers. It is the caller's to change until the next such call."""

    def tell(self, method: str, *args: Any) -> None:
        """Call a method that has no answer. It has run before the next `sum` does."""


class LocalEngine:
    def __init__(self, objective: Any) -> None:
        self.objective = objective

    def sum(self, method: str, *args: Any) -> Any:
        return getattr(self.objective, method)(*args)

    def tell(self, method: str, *args: Any) -> None:
        getattr(self.objective, method)(*args)
