"""What the user says about a file, and what a fit remembers about it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]


@dataclass(frozen=True)
class ReadOptions:
    """Each settles what a file may leave open. None lets the file decide."""

    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None
    missing: Sequence[str] = ()
    header: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, *get_args(DecimalMark)):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, *get_args(DateOrder)):
            raise ValueError(f"--date-order must be dmy, mdy or ymd, not {self.date_order!r}.")
        separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator)
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise ValueError(f"--separator must be one character, tab or space, not {separator!r}.")
        _check_encoding(self.encoding, "--encoding must name one such as cp1252")
        words = [self.missing] if isinstance(self.missing, str | int | float) else self.missing or ()
        object.__setattr__(self, "separator", separator)
        object.__setattr__(self, "missing", tuple(str(word).strip() for word in words))


@dataclass
class FileFormat:
    """How the training file spelled its values, by column. It settles what a later file leaves open."""

    separator: str | None = None
    decimals: dict[str, DecimalMark] = field(default_factory=dict)
    date_orders: dict[str, DateOrder] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    code_page: str | None = None
    missing: list[str] = field(default_factory=list)
    spellings: dict[str, list[str]] = field(default_factory=dict)  # Those that a commoner one replaced.
    header: bool | None = None
    # Without a header, the names of all columns but the target, for a later file that lacks only that.
    unlabelled: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        _check_encoding(self.code_page, "The saved file format must name a known code page")


def _check_encoding(name: str | None, demand: str) -> None:
    try:
        "".encode("utf-8" if name is None else name)
    except LookupError, ValueError:
        raise ValueError(f"{demand}, not {name!r}.") from None
