"""What the user says about a file, and what a fit remembers about it."""

from dataclasses import dataclass, field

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

    def __post_init__(self) -> None:
        is_known = {*self.decimals.values()} <= {*DECIMAL_MARKS} and _is_encoding(self.code_page)
        if not is_known or not {*self.date_orders.values()} <= {*DATE_ORDERS}:
            raise ValueError("The saved file format is damaged. Fit the model again.")


def _is_encoding(name: str | None) -> bool:
    try:
        "".encode("utf-8" if name is None else name)
    except (LookupError, ValueError):
        return False
    return True
