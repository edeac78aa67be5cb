"""Rules for hyperparameters. scikit-learn's own are private, and change with its releases."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Rule:
    """The values that a parameter may take. `a | b` allows those of either rule."""

    description: str
    allows: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.allows(value) or other.allows(value),
        )


def one_of(*options: str | None) -> Rule:
    return Rule(
        " or ".join(map(repr, options)),
        lambda value: isinstance(value, str | None) and value in options,
    )


def integer(least: int) -> Rule:
    return Rule(
        f"an integer of at least {least}",
        lambda value: isinstance(value, Integral) and int(value) >= least,
    )


def number(description: str, allows: Callable[[float], bool]) -> Rule:
    return Rule(description, lambda value: isinstance(value, Real) and allows(float(value)))


def list_of(rule: Rule, description: str) -> Rule:
    def allows(value: Any) -> bool:
        is_flat_array = isinstance(value, np.ndarray) and value.ndim == 1
        is_listed = isinstance(value, list | tuple) or is_flat_array
        return is_listed and len(value) > 0 and all(map(rule.allows, value))

    return Rule(f"a list of {description}", allows)


BOOLEAN = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
POSITIVE = number("a finite number above 0", lambda value: 0 < value < np.inf)
NOT_NEGATIVE = number("a finite number of at least 0", lambda value: 0 <= value < np.inf)
CLASS_WEIGHT = one_of(None, "balanced") | Rule("a dict", lambda value: isinstance(value, Mapping))

COMMON_RULES = {
    "tol": NOT_NEGATIVE,
    "max_iter": integer(1),
    "warm_start": BOOLEAN,
    "verbose": integer(0) | BOOLEAN,
    "n_jobs": one_of(None)
    | Rule("an integer other than 0", lambda value: isinstance(value, Integral) and value != 0),
    "random_state": one_of(None)
    | integer(0)
    | Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState)),
}


def check_parameters(estimator: Any, rules: Mapping[str, Rule]) -> None:
    for name, rule in rules.items():
        if not rule.allows(value := getattr(estimator, name)):
            raise ValueError(
                f"The {name!r} parameter of {type(estimator).__name__} must be "
                f"{rule.description}. Got {value!r} instead."
            )
