"""Each field of `Model` as an entry of the manifest, and back.

Writing is the same for all: see `describe`. To add a field, add to `_OPTIONAL_PARTS` a function that reads
it. Kernels trust what they are given, so a reader checks every size and index.
"""

from collections.abc import Callable
from dataclasses import asdict, fields, is_dataclass, replace
from typing import Any, get_args

import numpy as np

from weald.forest.forest import Forest
from weald.forest.leaf_rows import LeafRows
from weald.forest.settings import Sampling
from weald.forest.tree import level_offsets
from weald.kernels.layouts.nodes import is_leaf
from weald.limits import MAX_CELL_LENGTH, MAX_CLASSES, MAX_ROWS
from weald.model.drift import COVERAGES, GAINS, Drift
from weald.model.file.archive import ArchiveEntry, ArchiveWriter, pack_array
from weald.model.file.tree_packing import pack_forest, read_forest
from weald.model.fingerprint import Fingerprint
from weald.model.linear import LinearFolds, LinearTerm
from weald.model.model import Model
from weald.model.record import FitRecord
from weald.model.terms import BaggedTerm, BoostedTerm, ForestTerm, Role
from weald.model.timeline import Timeline
from weald.model.uncertainty import ErrorQuantiles, Intervals, Sets
from weald.tables.schema import Schema
from weald.tasks.classification import Classification
from weald.tasks.links import Exp, Identity, Link, Logistic
from weald.tasks.regression import Regression
from weald.tasks.task import METRIC_TITLES, Task
from weald.validation import Damaged

_TEXT_TYPES: dict[str, Any] = {"O": object, "T": np.dtypes.StringDType(), "U": str}
_REQUIRED_PARTS = ("kind", "schema", "task", "terms")


def describe(value: Any, writer: ArchiveWriter) -> Any:
    """Write the arrays within a value, and return the rest as JSON. A dataclass is its kind and fields."""
    if isinstance(value, Schema):
        return value.to_json()
    if isinstance(value, FitRecord | Timeline):
        return asdict(value)
    if isinstance(value, Forest):
        return pack_forest(value, writer)
    if isinstance(value, np.ndarray) and value.dtype.kind in _TEXT_TYPES:
        length = value.itemsize // 4 if value.dtype.kind == "U" else 0
        writer.spend(4 * length * len(value))
        return {"dtype": value.dtype.kind, "length": length, "texts": value.tolist()}
    if isinstance(value, np.ndarray):
        return pack_array(value, writer)
    if isinstance(value, tuple | list):
        return [describe(item, writer) for item in value]
    if is_dataclass(value):
        members = {field.name: describe(getattr(value, field.name), writer) for field in fields(value)}
        return {"kind": type(value).__name__} | members
    return value


def describe_model(model: Model, writer: ArchiveWriter) -> dict[str, Any]:
    """A part that is None is left out, so that releases from before it can still read the file."""
    manifest = {name: part for name, part in describe(model, writer).items() if part is not None}
    links = {manifest["task"]["link"]["kind"]} - {link.__name__ for link in get_args(Link)}
    if unreadable := manifest.keys() - {*_REQUIRED_PARTS, *_OPTIONAL_PARTS} | links:
        raise TypeError(f"A model file has no place for {', '.join(sorted(unreadable))}.")
    return manifest


def read_model(manifest: ArchiveEntry) -> Model:
    manifest["kind"].choice(["Model"])
    manifest.allow_only({*_REQUIRED_PARTS, *_OPTIONAL_PARTS})
    model = Model(_read_schema(manifest["schema"]), _read_task(manifest["task"]))
    if entry := manifest.get("fingerprint"):
        model = replace(model, fingerprint=_read_fingerprint(entry, model))
    model = replace(model, terms=tuple(_read_term(entry, model) for entry in manifest["terms"].items(1)))
    for name, read in _OPTIONAL_PARTS.items():
        if name in manifest.value:
            model = replace(model, **{name: read(manifest[name], model)})
    return model


def _read_schema(entry: ArchiveEntry) -> Schema:
    try:
        return Schema.from_json(entry.value)
    except ValueError as error:
        raise Damaged(f"its columns cannot be read ({error})") from None


def _read_task(entry: ArchiveEntry) -> Task:
    names, link = tuple(name.of_type(str) for name in entry["names"].items(1)), entry["link"]
    if entry["kind"].choice(["Regression", "Classification"]) == "Regression":
        is_log = link["kind"].choice(["Identity", "Exp"]) == "Exp"
        lowest = saved.number() if (saved := link.get("lowest")) else None
        return Regression(names, Exp(link["offset"].number(), lowest) if is_log else Identity(lowest))
    classes = tuple(map(_read_labels, entry["classes"].items(len(names), len(names))))
    is_logistic = link["kind"].choice(["Identity", "Logistic"]) == "Logistic"
    link.require(len(names) == 1 or not is_logistic, "is for one target")
    return Classification(names, Logistic() if is_logistic else Identity(), classes)


def _read_labels(entry: ArchiveEntry) -> np.ndarray:
    kind = entry["dtype"].of_type(str)
    if kind in _TEXT_TYPES:
        texts = [text.of_type(str) for text in entry["texts"].items(1, MAX_CLASSES)]
        length = entry["length"].whole(max(map(len, texts)) if kind == "U" else 0, MAX_CELL_LENGTH)
        entry.reader.spend(4 * length * len(texts))
        try:
            labels = np.array(texts, f"U{length}" if kind == "U" else _TEXT_TYPES[kind])
        except UnicodeError:
            raise Damaged(f"{entry.place} is not valid text") from None
    else:
        labels = entry.array((np.generic,), None)
    entry.require(0 < len(labels) <= MAX_CLASSES, "has no labels, or too many")
    entry.require((labels[:-1] < labels[1:]).all(), "is not sorted and distinct")
    return labels


def _read_fingerprint(entry: ArchiveEntry, model: Model) -> Fingerprint:
    n_rows, hashes, ranges = entry["n_rows"].whole(1, MAX_ROWS), np.empty(0, np.uint32), np.empty((2, 0))
    if entry.get("hashes"):
        hashes, ranges = (
            entry["hashes"].array((np.uint32,), None),
            entry["ranges"].array((np.float64,), 2, None),
        )
    entry.require(
        len(hashes) <= n_rows and ranges.shape[1] in (0, model.schema.n_features), "has the wrong size"
    )
    return Fingerprint(n_rows, entry["digest"].of_type(str), hashes, ranges)


def _n_training_rows(entry: ArchiveEntry, model: Model) -> int:
    entry.require(model.fingerprint, "describes training rows that the model does not know")
    assert model.fingerprint
    return model.fingerprint.n_rows


def _read_term(entry: ArchiveEntry, model: Model) -> ForestTerm:
    forest = read_forest(entry["forest"], model.schema.level_counts, model.task.width)
    if entry["kind"].choice(["BaggedTerm", "BoostedTerm"]) == "BoostedTerm":
        folds = entry["folds"].indices(len(forest.trees), _n_training_rows(entry, model))
        entry.require(len(forest.trees) % (int(folds.max()) + 1) == 0, "has chains of unequal length")
        return BoostedTerm(forest, entry["weight"].number(), folds.astype(np.int32))
    saved = entry.get("sampling")
    sampling = _read_sampling(saved, _n_training_rows(saved, model)) if saved else None
    return BaggedTerm(forest, entry["weight"].number(), entry["role"].choice(get_args(Role)), sampling)


def _read_sampling(entry: ArchiveEntry, n_rows: int) -> Sampling:
    groups = entry["groups"].indices(n_rows, n_rows) if entry.get("groups") else None
    n_units = n_rows if groups is None else int(groups.max()) + 1
    chances = entry["chances"].floats(n_units) if entry.get("chances") else None
    entry.require(chances is None or (chances.min() >= 0 and chances.any()), "has impossible chances")
    replace = entry["replace"].of_type(bool)
    draws = entry["draws"].whole(0, 2**31 - 1 if replace else n_units)
    return Sampling(entry["n_rows"].whole(n_rows, n_rows), draws, replace, chances, groups)


def _read_linear(entry: ArchiveEntry, model: Model) -> LinearTerm:
    counts, width = model.schema.level_counts, model.task.width
    numeric = entry["numeric"].indices(len(counts), None).astype(np.int64)
    categorical = entry["categorical"].indices(len(counts), None).astype(np.int64)
    entry.require(not counts[numeric].any() and counts[categorical].all(), "mistakes a feature's kind")
    uses = np.bincount(np.append(numeric, categorical))
    entry.require((uses <= 2).all(), "names a feature too often")  # A trend may read one again.
    lengths = counts[categorical] + 1
    firsts = entry["firsts"].indices(2**62, len(categorical)).astype(np.int64)
    entry.require(np.array_equal(firsts, level_offsets(counts[categorical])), "misplaces its levels")
    lows, highs, centres = (entry[name].floats(len(numeric)) for name in ("lows", "highs", "centres"))
    slopes = entry["slopes"].floats(len(numeric), width)
    effects = entry["effects"].floats(lengths.sum(), width)
    linear = LinearTerm(numeric, lows, highs, centres, slopes, categorical, firsts, effects)
    if not any(term.is_traced for term in model.terms):
        return linear
    saved, n_rows = entry["by_fold"], _n_training_rows(entry, model)
    slopes = saved["slopes"].floats(None, *slopes.shape)
    folds = saved["folds"].indices(min(len(slopes), n_rows), n_rows).astype(np.int32)
    effects = saved["effects"].floats(len(slopes), *effects.shape)
    return replace(linear, by_fold=LinearFolds(folds, slopes, effects))


def _read_uncertainty(entry: ArchiveEntry, model: Model) -> tuple[Intervals | Sets, ...]:
    parts = entry.items(len(model.task.names), len(model.task.names))
    kind = "Sets" if isinstance(model.task, Classification) else "Intervals"
    entry.require(all(part["kind"].value == kind for part in parts), "is for another task")
    if isinstance(model.task, Classification):
        return tuple(map(_read_sets, parts, model.task.n_classes, strict=True))
    return tuple(_read_intervals(part, model) for part in parts)


def _read_sets(entry: ArchiveEntry, n_classes: int) -> Sets:
    saved = entry["by_class"].items() if entry.get("by_class") else []
    entry.require(len(saved) in (0, n_classes), "does not have quantiles for each class")
    later = _read_quantiles(entry["later"], -1.0) if entry.get("later") else None
    return Sets(
        _read_quantiles(entry["overall"], -1.0), tuple(_read_quantiles(own, -1.0) for own in saved), later
    )


def _read_intervals(entry: ArchiveEntry, model: Model) -> Intervals:
    scale = read_forest(entry["scale"], np.append(model.schema.level_counts, 0), 1)
    sizes = np.concatenate([tree.nodes["number"][is_leaf(tree.nodes["test"])] for tree in scale.trees])
    entry.require(sizes.min() >= 0 and sizes.max() <= 2, "has a scale that is out of range")
    bands = tuple(_read_quantiles(band, 0.0) for band in entry["bands"].items(1))
    edges = entry["edges"].rising()
    band_of_bin = entry["band_of_bin"].indices(len(bands), len(edges) + 1)
    lowest, highest = entry["lowest"].read(float | None), entry["highest"].read(float | None)
    entry.require(lowest is None or highest is None or lowest <= highest, "has limits that cross")
    overall = _read_quantiles(entry["overall"], 0.0)
    later = _read_quantiles(entry["later"], 0.0) if entry.get("later") else None
    return Intervals(edges, scale, overall, bands, band_of_bin, lowest, highest, later)


def _read_quantiles(entry: ArchiveEntry, least: float) -> ErrorQuantiles:
    coverages = entry["coverages"].rising()
    values = entry["values"].rising(len(coverages))
    is_in_range = len(values) and coverages[0] >= 0 and coverages[-1] < 1 and values[0] >= least
    entry.require(is_in_range, "is empty or out of range")
    return ErrorQuantiles(coverages, values)


def _read_leaf_rows(entry: ArchiveEntry, model: Model) -> LeafRows:
    is_plain = len(model.terms) == model.task.width == 1 and isinstance(model.task, Regression)
    entry.require(is_plain, "is for one forest and one numeric target")
    targets = entry["targets"].rising()
    weights, trees = entry["weights"].floats(len(targets)), model.forest.trees
    entry.require(0 < len(targets) < 2**31, "has no targets, or too many")
    entry.require(weights.min() > 0 and weights.max() <= 1, "has a weight that is out of range")
    leaves = []
    for tree, item in zip(trees, entry["leaves"].items(len(trees), len(trees)), strict=True):
        leaves.append(item.indices(len(tree.nodes), len(targets)))
        is_filled = np.zeros(len(tree.nodes), bool)
        is_filled[leaves[-1]] = True
        item.require((is_filled == is_leaf(tree.nodes["test"])).all(), "does not fill its tree's leaves")
    return LeafRows(targets, weights, tuple(leaves))


def _read_timeline(entry: ArchiveEntry, model: Model) -> Timeline:
    timeline: Timeline = entry.read(Timeline)
    entry.require(timeline.horizon > 0 and 0 <= timeline.growth <= 1, "is out of range")
    if clock := timeline.clock:
        counts, most = model.schema.level_counts, 3 if clock.kind == "calendar" else 1
        is_sound = 0 < len(clock.features) <= most and all(
            0 <= index < len(counts) for index in clock.features
        )
        n_months = counts[clock.features[1]] if is_sound and clock.features[1:] else 0
        is_sound = is_sound and len(clock.months) == n_months and set(clock.months) <= set(range(13))
        entry.require(is_sound, "has a clock that does not match the schema")
    return timeline


def _read_drift(entry: ArchiveEntry, model: Model) -> Drift:
    width, n_targets = model.task.width, len(model.task.names)
    errors = entry["errors"].floats(None, n_targets)
    weights = entry["weights"].floats(len(errors))
    entry.require((weights >= 0).all(), "has a negative weight")
    biases = (
        entry["bias"].floats(width),
        entry["biases"].floats(len(GAINS), width),
        entry["losses"].floats(len(GAINS)),
    )
    return Drift(
        entry["n_rows"].whole(), *biases, errors, weights, entry["shifts"].floats(len(COVERAGES), n_targets)
    )


def _read_record(entry: ArchiveEntry, model: Model) -> FitRecord:
    record: FitRecord = entry.read(FitRecord)
    entry.require(len(record.baseline) in (0, len(model.task.outputs)), "has a baseline for another task")
    for error in record.errors:
        entry.require(error.rare_class in (None, *range(len(record.baseline))), "names an unknown class")
        entry.require(
            {*error.model, *error.baseline, *error.naive, *error.ranges} <= METRIC_TITLES.keys(),
            "names an unknown metric",
        )
    return record


# Each reader gets its entry, and the model as read so far.
_OPTIONAL_PARTS: dict[str, Callable[[ArchiveEntry, Model], Any]] = {
    "drift": _read_drift,
    "timeline": _read_timeline,
    "fingerprint": lambda entry, model: model.fingerprint,  # The terms needed it first.
    "intercept": lambda entry, model: entry.floats(model.task.width),
    "leaf_rows": _read_leaf_rows,
    "linear": _read_linear,
    "notes": lambda entry, model: entry.of_type(dict),
    "record": _read_record,
    "uncertainty": _read_uncertainty,
}
