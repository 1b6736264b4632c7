"""What `weald fit` keeps in a model's notes."""

import math
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from weald.insight.metrics import TITLES, Assessment
from weald.model.model import Model
from weald.tables.files import FileFormat
from weald.validation import Entry

_KEY = "cli"


@dataclass(frozen=True)
class Record:
    """The defaults stand for a model that was saved from Python."""

    forest: str | None = None
    forest_reason: str | None = None
    task_reason: str | None = None
    id: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    rows: int | None = None
    rows_without_target: int = 0
    baseline: list[float] = field(default_factory=list)  # The target's mean, or the classes' shares.
    errors: list[Assessment] = field(default_factory=list)
    importances: dict[str, float] = field(default_factory=dict)  # By permutation, the highest first.
    importance_measure: str | None = None
    row_ids: list[str] = field(default_factory=list)
    leaks: dict[str, float] = field(default_factory=dict)  # The share of the target that each explains alone.
    time_order: str | None = None  # A date column that the rows follow, if --time was not given.
    file_format: FileFormat = field(default_factory=FileFormat)

    def keep_in(self, model: Model) -> None:
        model.notes[_KEY] = asdict(self)

    @classmethod
    def of(cls, model: Model) -> "Record":
        """A field that the file lacks takes its default, so that older files stay readable."""
        saved = model.notes.get(_KEY, {})
        _require(isinstance(saved, dict) and saved.keys() <= {entry.name for entry in fields(cls)})
        for entry in fields(cls):
            if entry.name in saved and entry.name not in _READERS:
                _require(isinstance(saved[entry.name], entry.type))  # type: ignore[arg-type]
        record = cls(**saved | {name: read(saved[name]) for name, read in _READERS.items() if name in saved})
        _require(len(record.baseline) in (0, sum(model.outputs.n_classes) or 1))
        _require(all(error.rare_class in (None, *range(len(record.baseline))) for error in record.errors))
        return record


def _require(holds: bool) -> None:
    if not holds:
        raise ValueError("The model's record of its fit is damaged, or from a newer weald. Fit it again.")


def _numbers(saved: Any) -> list[float]:
    _require(isinstance(saved, list) and all(type(x) is float and math.isfinite(x) for x in saved))
    return saved


def _names(saved: Any) -> list[str]:
    _require(isinstance(saved, list) and all(isinstance(name, str) for name in saved))
    return saved


def _named_numbers(saved: Any) -> dict[str, float]:
    _require(isinstance(saved, dict))
    _numbers(list(saved.values()))
    return saved


def _assessments(saved: Any) -> list[Assessment]:
    _require(isinstance(saved, list))
    for entry in saved:
        _require(isinstance(entry, dict) and entry.keys() == {entry.name for entry in fields(Assessment)})
        _require(isinstance(entry["rare_class"], int | None))
        _require(isinstance(entry["method"], str) and isinstance(entry["rows"], int))
        for figures in entry["model"], entry["baseline"]:
            _require(_named_numbers(figures).keys() <= TITLES.keys())
    return [Assessment(**entry) for entry in saved]


_READERS: dict[str, Any] = {
    "baseline": _numbers,
    "row_ids": _names,
    "importances": _named_numbers,
    "leaks": _named_numbers,
    "errors": _assessments,
    "file_format": lambda saved: Entry(saved, "file_format").read(FileFormat),
}
