from .scalar import ScalarLoss

class SquaredError(ScalarLoss): ...

class Tweedie(ScalarLoss):
    power: float
    def __init__(self, power: float) -> None: ...
