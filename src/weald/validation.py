"""The one validator of saved JSON. A file may be damaged, so each way to read a value also checks it."""

import sys
from collections.abc import Collection
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace
from types import UnionType
from typing import Any, Literal, Self, Union, get_args, get_origin

_LARGEST = 2**63 - 1


class Damaged(ValueError):
    """Says what is wrong inside a file."""


def require(condition: Any, problem: str) -> None:
    if not condition:
        raise Damaged(problem)


@dataclass(frozen=True)
class Entry:
    """A JSON value and its place, such as `model.terms[0]`, which a refusal names."""

    value: Any
    place: str

    def require(self, condition: Any, problem: str) -> None:
        require(condition, f"{self.place} {problem}")

    def of_type(self, kind: type) -> Any:
        self.require(type(self.value) is kind, f"is not of type {kind.__name__}")
        return self.value

    def __getitem__(self, key: str) -> Self:
        self.require(key in self.of_type(dict), f"lacks {key!r}")
        return replace(self, value=self.value[key], place=f"{self.place}.{key[:40]}")

    def get(self, key: str) -> Self | None:
        """None if the key is absent or null."""
        return None if self.of_type(dict).get(key) is None else self[key]

    def allow_only(self, keys: Collection[str]) -> None:
        for key in self.of_type(dict):
            self.require(key in keys, f"has a part, {key[:40]!r}, that is unknown to this version of weald")

    def items(self, least: int = 0, most: int = _LARGEST) -> list[Self]:
        self.require(least <= len(self.of_type(list)) <= most, "has the wrong length")
        return [replace(self, value=item, place=f"{self.place}[{at}]") for at, item in enumerate(self.value)]

    def whole(self, least: int = 0, most: int = _LARGEST) -> int:
        self.require(least <= self.of_type(int) <= most, "is out of range")
        return self.value

    def number(self) -> float:
        is_number = type(self.value) in (int, float)
        self.require(is_number and abs(self.value) <= sys.float_info.max, "is not finite")
        return float(self.value)

    def choice(self, choices: Collection[str]) -> Any:
        self.require(self.of_type(str) in choices, "is unknown to this version of weald")
        return self.value

    def read(self, kind: Any) -> Any:
        """The value as an annotation describes it, such as `list[str]`, `float | None` or a dataclass.

        A dataclass's field that the file lacks takes its default, so a new field needs no migration.
        """
        origin, arguments = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType):
            return None if self.value is None else self.read(arguments[0])
        if origin is Literal:
            return self.choice(arguments)
        if origin is list and arguments[0] in (str, int):  # These can have millions of items.
            self.require(set(map(type, self.of_type(list))) <= {*arguments}, "has an item of the wrong type")
            return list(self.value)
        if origin is list:
            return [item.read(arguments[0]) for item in self.items()]
        if origin is dict:
            return {key: self[key].read(arguments[1]) for key in self.of_type(dict)}
        if isinstance(kind, type) and is_dataclass(kind):
            self.allow_only([field.name for field in fields(kind)])
            required = {f.name for f in fields(kind) if f.default is f.default_factory is MISSING}
            wanted = required.union(self.value)
            values = {f.name: self[f.name].read(f.type) for f in fields(kind) if f.name in wanted}
            try:
                return kind(**values)
            except ValueError as problem:
                raise Damaged(f"{self.place} is not valid ({problem})") from None
        return self.number() if kind is float else self.of_type(kind)
