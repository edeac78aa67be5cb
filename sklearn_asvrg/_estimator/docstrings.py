"""Text that several docstrings share."""

import re
from collections.abc import Mapping
from textwrap import indent
from typing import TypeVar

Class = TypeVar("Class", bound=type)


class SharedText:
    """A decorator that replaces each line `$name` of a class's docstring by that entry."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        self.entries = entries

    def __call__(self, estimator: Class) -> Class:
        if estimator.__doc__:  # `python -OO` drops docstrings.
            estimator.__doc__ = self._expand(estimator.__doc__)
        return estimator

    def _expand(self, text: str) -> str:
        def entry(line: re.Match[str]) -> str:
            return indent(self._expand(self.entries[line["name"]].strip()), line["margin"])

        return re.sub(r"^(?P<margin> *)\$(?P<name>\w+)$", entry, text, flags=re.MULTILINE)
