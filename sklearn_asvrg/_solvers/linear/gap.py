"""How far a fit is proven to be from the optimum."""

from dataclasses import dataclass


@dataclass
class Gap:
    """The gap f - f*, by the best lower bound on f* so far. It is in `unit`, or relative to f."""

    tol: float
    unit: float | None = None
    negligible: float = 0.0  # an f that is 0 but for rounding, as under a constant target
    bound: float = 0.0
    unbounded: bool = False  # whether the weights can grow for ever, so that there is no optimum

    def scaled(self, difference: float, value: float) -> float:
        """Return a difference of objectives in the units of `tol`, where f is `value`."""
        if value <= self.negligible:
            return 0.0
        return difference / (self.unit or value)

    def at(self, value: float) -> float:
        return self.scaled(max(value - self.bound, 0), value)

    def allowed(self, value: float) -> float:
        """Return the f - f* that `tol` allows."""
        return self.tol * (self.unit or value)

    def is_met(self, value: float) -> bool:
        return self.at(value) <= self.tol

    def raise_to(self, bound: float) -> None:
        self.bound = max(self.bound, bound)
