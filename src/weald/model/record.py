"""What a fit measured and found. It is saved with the model, for its summary."""

from dataclasses import dataclass, field
from typing import Literal

from weald.tables.file_format import FileFormat

Together = Literal["groups", "copies", "near copies"]


@dataclass(frozen=True)
class Assessment:
    """A model's metrics on some rows, beside those of the best guess that ignores the features."""

    method: str  # How the rows were kept from the trees, such as "out of bag".
    rows: int
    model: dict[str, float]
    baseline: dict[str, float]
    rare_class: int | None = None  # Of two imbalanced classes, the one that PR-AUC and F1 describe.
    # On later rows, the metrics are means over several origins.
    origins: int = 0
    ranges: dict[str, list[float]] = field(default_factory=dict)  # What to expect in the next period.
    naive: dict[str, float] = field(default_factory=dict)
    naive_title: str | None = None


@dataclass(frozen=True)
class FitRecord:
    # What the fit was given. Only a fit on a file knows the names of columns that are not features.
    forest: str | None = None
    forest_reason: str | None = None
    task_reason: str | None = None
    id: str | None = None
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    rows: int | None = None
    rows_without_target: int = 0
    missing_cells: dict[str, int] | None = None  # By feature column, where there are any.
    file_format: FileFormat = field(default_factory=FileFormat)
    # What it measured.
    search: str | None = None  # What AutoForest tried and chose, in words.
    cut_short: bool = False  # By a time limit.
    baseline: list[float] = field(default_factory=list)  # The target's mean, or the classes' shares.
    errors: list[Assessment] = field(default_factory=list)
    importances: dict[str, float] = field(default_factory=dict)  # By permutation, the highest first.
    importance_measure: str | None = None
    row_ids: list[str] = field(default_factory=list)
    leaks: dict[str, float] = field(default_factory=dict)  # The share of the target that each explains alone.
    late_columns: dict[str, float] = field(default_factory=dict)  # Likewise, by merely being filled in.
    time_order: str | None = None  # The columns that hold the time.
    trend: float | None = None  # How far the score's trend moves over the training period.
    together: Together | None = None  # Why rows were held out in groups.
    n_groups: int = 0
    has_loose_copies: bool = False  # Copies that were not held out together.
