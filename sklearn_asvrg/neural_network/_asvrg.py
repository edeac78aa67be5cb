"""Fitting a network by ASVRG: what the classifier and the regressor share."""

from collections.abc import Callable
from typing import Any, Self

from .._estimator.asvrg import ASVRGMixin
from .._estimator.inputs import refuse_dask
from .._estimator.reporting import Reporter
from .._estimator.shards import Shards
from .._model.outputs import Output
from ._training.estimator import TrainedNetwork
from ._training.fit import Fit
from ._training.methods import ASVRGMethod
from ._training.rows import TargetRows, has_weight


class NetworkASVRG(ASVRGMixin, TrainedNetwork):
    def _method(self, chunk: bool = False) -> ASVRGMethod:
        return ASVRGMethod(self, self._inner_loop, chunk)

    def _partial_fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        find_output: Callable[[Shards, bool], Output],
        params: dict[str, Any],
    ) -> Self:
        if self.early_stopping not in (False, "auto"):
            raise ValueError("partial_fit does not support early_stopping=True.")
        warm = self._adopt_model()
        reporter = Reporter(self, X, y, sample_weight, 1, params)
        self._seen = dict(getattr(self, "_seen", {})) if warm else {}
        rng = self._generator(warm)
        with self._open(X, y, sample_weight, reset=not warm, stream=True) as shards:
            if warm and not has_weight(shards):
                reporter.finish()
                return self
            rows, method = TargetRows(shards, find_output(shards, warm)), self._method(chunk=True)
            fit = Fit(self, method, rows, None, self._previous(warm), self._seen, rng, chunk=True)
            return self._train(fit, warm, reporter, warn=False)

    def _open(self, X: Any, *args: Any, **options: Any) -> Any:
        refuse_dask("X", X)  # A round trip through Dask takes longer than a minibatch.
        return super()._open(X, *args, **options)
