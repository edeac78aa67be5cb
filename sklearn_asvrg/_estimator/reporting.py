"""A fit's progress, as `history_`, as printed lines and as scikit-learn's callbacks."""

from collections.abc import Callable, Mapping
from itertools import chain
from time import perf_counter
from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRouter, process_routing

from .._engines.communicator import communicator_of
from .estimator import Estimator

SECONDS_BETWEEN_LINES = 0.5


def _route(estimator: Estimator, params: Mapping[str, Any], named: Mapping[str, Any]) -> Any:
    """Return what metadata routing gives to each of the estimator's parts, by its name."""
    given = {name: value for name, value in named.items() if value is not None} | dict(params)
    routes = given and get_config()["enable_metadata_routing"]
    if routes and isinstance(estimator.get_metadata_routing(), MetadataRouter):
        return process_routing(estimator, "fit", **given)
    if params:
        raise TypeError(
            f"{type(estimator).__name__} got the unexpected keyword arguments {sorted(params)}. "
            "To pass them to a callback takes scikit-learn 1.10 and "
            "sklearn.set_config(enable_metadata_routing=True)."
        )
    return {}


class Reporter:
    """Follows one fit of at most `max_steps` steps. Its clock starts when it is made.

    Callbacks may ask for the fit's `named` arguments, and for the `params` that it only passes on.
    """

    def __init__(
        self,
        estimator: Estimator,
        X: Any,
        y: Any,
        sample_weight: Any,
        max_steps: int | None,
        params: Mapping[str, Any],
        **named: Any,
    ) -> None:
        self.start, self.printed_at, self.mentioned_at = perf_counter(), -np.inf, 0.0
        self.communicator = communicator_of(estimator.engine)
        self.verbose = 0 if self.communicator.rank else estimator.verbose
        self.entries: list[dict[str, Any]] = []
        task = {"estimator": estimator, "X": X, "y": y}
        self.routed = _route(estimator, params, {"sample_weight": sample_weight, **named})
        begin = end = None if sample_weight is None else {"sample_weight": sample_weight}
        if hooks := self.routed.get("callback"):  # from scikit-learn 1.10 on
            begin, end = hooks.on_fit_task_begin, hooks.on_fit_task_end
        self.begin, self.end = task | {"metadata": begin}, task | {"metadata": end}
        self.context = estimator._init_callback_context(max_subtasks=max_steps)
        self.has_callbacks = bool(getattr(estimator, "_skl_callbacks", None))
        self.context.call_on_fit_task_begin(**self.begin)

    def step(self, entry: Mapping[str, Any], attributes: Callable[[], dict[str, Any]]) -> bool:
        """Record a row of `history_`, and return whether a callback on any rank asks for a stop.

        `attributes` gives the fitted attributes at this step, if a callback wants them. Then all
        ranks call it, as each may own a part of the model.
        """
        self.record(entry)
        if not self.has_callbacks and self.communicator.size == 1:
            return False
        context = self.context.subcontext(task_name="iteration")
        context.call_on_fit_task_begin(**self.begin)

        def ask_all() -> dict[str, Any]:
            self.communicator.sum((1.0, 0.0))
            return attributes()

        stop = context.call_on_fit_task_end(**self.end, reconstruction_attributes=ask_all)
        while (votes := self.communicator.sum((0.0, float(stop))))[0]:
            attributes()
        return votes[1] > 0

    def record(self, entry: Mapping[str, Any]) -> None:
        """Add a row to `history_`, of which no callback hears."""
        seconds = perf_counter() - self.start
        self.entries.append({**entry, "seconds": seconds})
        if self._is_due(seconds, self.printed_at):
            self._print_last()

    def passes_on(self, name: str) -> bool:
        """Tell whether a callback has asked for this argument of `fit`."""
        return any(name in (task["metadata"] or ()) for task in (self.begin, self.end))

    def announce(self, news: str) -> None:
        if self.verbose:
            print(f"[{self.context.estimator_name}] {news}", flush=True)

    def mention(self, news: Callable[[], str]) -> None:
        """Announce something that happens often, as often as `verbose` asks."""
        if self._is_due(seconds := perf_counter() - self.start, self.mentioned_at):
            self.mentioned_at = seconds
            self.announce(news())

    def finish(self) -> dict[str, np.ndarray]:
        """Return `history_`. Call it once the other fitted attributes are set."""
        if self.verbose and self.entries and self.entries[-1]["seconds"] > self.printed_at:
            self._print_last()
        self.context.call_on_fit_task_end(**self.end, reconstruction_attributes={})
        names = dict.fromkeys(chain.from_iterable(self.entries))
        return {name: np.array([row.get(name, np.nan) for row in self.entries]) for name in names}

    def _is_due(self, seconds: float, last: float) -> bool:
        if self.verbose == 1:
            return seconds > last + SECONDS_BETWEEN_LINES
        return self.verbose > 1

    def _print_last(self) -> None:
        entry = self.entries[-1]
        self.printed_at = entry["seconds"]
        cells = (
            f"{name} {value:.7g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in entry.items()
            if not (isinstance(value, float) and np.isnan(value))  # The fit had no need of it.
        )
        self.announce(f"{len(self.entries)}: {', '.join(cells)}")
