from .row_losses import Loss

class Softmax(Loss):
    def __init__(self, n_classes: int) -> None: ...
