"""An estimator of ours that fits for a drop-in, and shows the user only that drop-in."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sklearn.callback import CallbackContext, CallbackSupportMixin


def state_of(estimator: Any) -> dict[str, Any]:
    """Return all but the parameters."""
    return {name: v for name, v in vars(estimator).items() if "_" in (name[0], name[-1])}


class StandIn:
    """A mixin. `warnings` collects what the drop-in then raises from the user's line."""

    _encodes = False  # A parent takes neither categories nor missing numbers.
    model: Any  # the drop-in
    warnings: list[Warning]

    def __init_subclass__(cls, shown_as: str | None = None, **options: Any) -> None:
        """scikit-learn's checks of the input name an estimator by its class."""
        super().__init_subclass__(**options)
        cls.__name__ = shown_as or cls.__name__

    def standing_in_for(self, model: Any) -> Any:
        """Take the drop-in's fitted state and its callbacks."""
        vars(self).update(state_of(model), model=model, warnings=[])
        return self

    def _step_name(self) -> str:
        """Return the `task_name` by which a program finds the steps in a callback's log."""
        return "iteration"

    def _init_callback_context(self, **options: Any) -> "_Context":
        return _Context(CallbackSupportMixin._init_callback_context(self.model, **options), self)


@dataclass
class _Context:
    """A callback context that gives its hooks the drop-in, whichever estimator calls them."""

    context: CallbackContext
    stand_in: StandIn

    @property
    def estimator_name(self) -> str:
        return self.context.estimator_name

    def subcontext(self, **options: Any) -> "_Context":
        options["task_name"] = self.stand_in._step_name()
        return _Context(self.context.subcontext(**options), self.stand_in)

    def call_on_fit_task_begin(self, *, estimator: Any, **task: Any) -> None:
        self.context.call_on_fit_task_begin(estimator=self.stand_in.model, **task)

    def call_on_fit_task_end(
        self,
        *,
        estimator: Any,
        reconstruction_attributes: dict[str, Any] | Callable[[], dict[str, Any]],
        **task: Any,
    ) -> bool:
        def attributes() -> dict[str, Any]:
            latest = reconstruction_attributes
            return state_of(self.stand_in) | (latest() if callable(latest) else latest)

        return self.context.call_on_fit_task_end(
            estimator=self.stand_in.model, reconstruction_attributes=attributes, **task
        )
