from typing import Any

from .row_losses import Loss

class ScalarLoss(Loss):
    def __init__(self, *args: Any, **kwargs: Any) -> None: ...

class PythonLoss(ScalarLoss): ...
