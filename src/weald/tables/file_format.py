"""What the user says about a file, and what a fit remembers about it."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any

SEPARATORS = (",", ";", "\t", "|")
DECIMAL_MARKS = (".", ",")
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class ReadOptions:
    """Each settles what a file may leave open. None lets the file decide."""

    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    separator: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise ValueError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, *DATE_ORDERS):
            raise ValueError(f"--date-order must be dmy, mdy or ymd, not {self.date_order!r}.")
        if self.separator in ("tab", "\\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise ValueError(
                f"--separator must be one character such as ';', or tab, not {self.separator!r}."
            )
        if not _is_encoding(self.encoding):
            raise ValueError(f"--encoding must name one such as cp1252, not {self.encoding!r}.")


@dataclass
class FileFormat:
    """How the training file spelled its values, by column. It settles what a later file leaves open."""

    separator: str | None = None
    decimals: dict[str, str] = field(default_factory=dict)
    date_orders: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    code_page: str | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, record: Any) -> "FileFormat":
        """The inverse of `to_json`. Raises ValueError for anything that it could not have written."""
        if not (
            isinstance(record, dict)
            and record.keys() == {entry.name for entry in fields(cls)}
            and isinstance(record["separator"], str | None)
            and _maps_to_text(record["decimals"], DECIMAL_MARKS)
            and _maps_to_text(record["date_orders"], DATE_ORDERS)
            and _maps_to_text(record["units"])
            and _is_encoding(record["code_page"])
        ):
            raise ValueError("The saved file format is damaged. Fit the model again.")
        return cls(**record)


def _is_encoding(name: Any) -> bool:
    try:
        "".encode("utf-8" if name is None else name)
    except (LookupError, TypeError, ValueError):
        return False
    return True


def _maps_to_text(mapping: Any, allowed: tuple[str, ...] | None = None) -> bool:
    return isinstance(mapping, dict) and all(
        isinstance(value, str) and (allowed is None or value in allowed) for value in mapping.values()
    )
