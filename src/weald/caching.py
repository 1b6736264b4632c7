"""A property that is computed once. This file can go when Python 3.12 is the oldest supported."""

import functools
from typing import Any, TypeVar

Value = TypeVar("Value")


class cached_property(functools.cached_property[Value]):
    """In Python 3.11, all instances share one lock. A child that was forked while it was held would hang."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return vars(instance).setdefault(self.attrname, self.func(instance))  # type: ignore[arg-type]
