"""Each field of `Model` as an entry of the manifest, and back.

Writing is the same for all: see `describe`. To add a field, add to `_PARTS` a function that reads and
checks it. To add a link, add one to `_LINKS`.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np

from weald.forest.forest import Forest
from weald.forest.leaf_rows import LeafRows
from weald.limits import MAX_CELL_LENGTH, MAX_CLASSES
from weald.model.archive import Damaged, Writer
from weald.model.calibration import Logistic
from weald.model.lineage_packing import read_lineage
from weald.model.linear import Linear
from weald.model.model import Model
from weald.model.outputs import Exp, Identity, Link, Outputs
from weald.model.packing import Entry, pack_array
from weald.model.tree_packing import pack_forest, read_forest
from weald.model.uncertainty import Intervals, Ladder, Sets
from weald.tables.schema import Schema

_TEXT_TYPES: dict[str, Any] = {"O": object, "T": np.dtypes.StringDType(), "U": str}
_REQUIRED = ("schema", "outputs", "forests", "weights", "link")


def describe(value: Any, writer: Writer) -> Any:
    """Write the arrays within a value, and return the rest as JSON. A dataclass is its kind and fields."""
    if isinstance(value, Schema):
        return value.to_json()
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


def describe_model(model: Model, writer: Writer) -> dict[str, Any]:
    """A part that is None is left out, so that releases from before it can still read the file."""
    manifest = {name: part for name, part in describe(model, writer).items() if part is not None}
    unreadable = manifest.keys() - {"kind", *_REQUIRED, *_PARTS} | {manifest["link"]["kind"]} - _LINKS.keys()
    if unreadable:
        raise TypeError(f"A model file has no place for {', '.join(sorted(unreadable))}.")
    return manifest


def read_model(manifest: Entry) -> Model:
    manifest["kind"].choice(("Model",))
    for name in manifest.value.keys() - {"kind", *_REQUIRED, *_PARTS}:
        raise Damaged(f"it has a part, {name[:40]!r}, that is unknown to this version of weald")
    schema, outputs = _read_schema(manifest["schema"]), _read_outputs(manifest["outputs"])
    forests = tuple(
        read_forest(entry, schema.level_counts, outputs.width) for entry in manifest["forests"].items(1)
    )
    weights = tuple(entry.number() for entry in manifest["weights"].items(len(forests), len(forests)))
    model = Model(schema, outputs, forests, weights)
    for name, read in _PARTS.items():
        if name in manifest.value or name in _REQUIRED:
            model = replace(model, **{name: read(manifest[name], model)})
    return model


def _read_schema(entry: Entry) -> Schema:
    try:
        return Schema.from_json(entry.value)
    except ValueError as error:
        raise Damaged(f"its columns cannot be read ({error})") from None


def _read_outputs(entry: Entry) -> Outputs:
    names = tuple(name.of_type(str) for name in entry["names"].items(1))
    classes = entry["classes"].items()
    entry.require(len(classes) in (0, len(names)), "does not have classes for each output")
    return Outputs(names, tuple(map(_read_labels, classes)))


def _read_labels(entry: Entry) -> np.ndarray:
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


def _read_exp(entry: Entry, model: Model) -> Exp:
    entry.require(not model.outputs.classes, "is for regression")
    return Exp(entry["offset"].number())


def _read_logistic(entry: Entry, model: Model) -> Logistic:
    entry.require(len(model.outputs.classes) == 1, "is for one output of classes")
    return Logistic()


def _read_linear(entry: Entry, model: Model) -> Linear:
    counts, width = model.schema.level_counts, model.outputs.width
    numeric, categorical = (
        entry[name].indices(len(counts), None).astype(np.int64) for name in ("numeric", "categorical")
    )
    entry.require(not counts[numeric].any() and counts[categorical].all(), "mistakes a feature's kind")
    entry.require((np.bincount(np.append(numeric, categorical)) <= 1).all(), "names a feature twice")
    lengths = counts[categorical] + 1
    firsts = entry["firsts"].indices(2**62, len(categorical)).astype(np.int64)
    entry.require(np.array_equal(firsts, lengths.cumsum() - lengths), "misplaces its levels")
    lows, highs, centres = (entry[name].floats(len(numeric)) for name in ("lows", "highs", "centres"))
    slopes, effects = (
        entry["slopes"].floats(len(numeric), width),
        entry["effects"].floats(lengths.sum(), width),
    )
    return Linear(numeric, lows, highs, centres, slopes, categorical, firsts, effects)


def _read_uncertainty(entry: Entry, model: Model) -> tuple[Intervals | Sets, ...]:
    kind = "Sets" if model.outputs.classes else "Intervals"
    parts = entry.items(len(model.outputs.names), len(model.outputs.names))
    entry.require(all(part["kind"].value == kind for part in parts), "is for another task")
    return tuple(
        Sets(_read_ladder(part["ladder"], -1.0)) if model.outputs.classes else _read_intervals(part, model)
        for part in parts
    )


def _read_intervals(entry: Entry, model: Model) -> Intervals:
    spread = read_forest(entry["spread"], np.append(model.schema.level_counts, 0), 1)
    sizes = np.concatenate([tree.nodes["number"][tree.nodes["test"] == 0] for tree in spread.trees])
    entry.require(sizes.min() >= 0 and sizes.max() <= 2, "has a spread that is out of range")
    bands = tuple(_read_ladder(band, 0.0) for band in entry["bands"].items(1))
    edges = entry["edges"].floats(None)
    band_of_grade = entry["band_of_grade"].indices(len(bands), len(edges) + 1)
    entry.require(_rises(edges), "has edges that are not sorted")
    lowest, highest = (
        None if entry[end].value is None else entry[end].number() for end in ("lowest", "highest")
    )
    entry.require(lowest is None or highest is None or lowest <= highest, "has limits that cross")
    return Intervals(edges, spread, _read_ladder(entry["ladder"], 0.0), bands, band_of_grade, lowest, highest)


def _read_ladder(entry: Entry, least_miss: float) -> Ladder:
    coverages = entry["coverages"].floats(None)
    misses = entry["misses"].floats(len(coverages))
    entry.require(len(misses) and _rises(coverages) and _rises(misses), "is empty or not sorted")
    entry.require(coverages[0] >= 0 and coverages[-1] < 1 and misses[0] >= least_miss, "is out of range")
    return Ladder(coverages, misses)


def _read_leaf_rows(entry: Entry, model: Model) -> LeafRows:
    is_plain = len(model.forests) == len(model.outputs.names) == 1 and not model.outputs.classes
    entry.require(is_plain, "is for one forest and one numeric output")
    targets = entry["targets"].floats(None)
    weights, trees = entry["weights"].floats(len(targets)), model.forests[0].trees
    entry.require(0 < len(targets) < 2**31 and _rises(targets), "has no targets, or they are not sorted")
    entry.require(weights.min() > 0 and weights.max() <= 1, "has a weight that is out of range")
    leaves = []
    for tree, item in zip(trees, entry["leaves"].items(len(trees), len(trees)), strict=True):
        leaves.append(item.indices(len(tree.nodes), len(targets)))
        is_filled = np.zeros(len(tree.nodes), bool)
        is_filled[leaves[-1]] = True
        item.require(np.array_equal(is_filled, tree.nodes["test"] == 0), "does not fill its tree's leaves")
    return LeafRows(targets, weights, tuple(leaves))


def _rises(numbers: np.ndarray) -> bool:
    return bool((numbers[:-1] <= numbers[1:]).all())


# Each reader gets its entry, and the model as read so far.
_LINKS: dict[str, Callable[[Entry, Model], Link]] = {
    "Identity": lambda entry, model: Identity(),
    "Exp": _read_exp,
    "Logistic": _read_logistic,
}
_PARTS: dict[str, Callable[[Entry, Model], Any]] = {
    "intercept": lambda entry, model: entry.floats(model.outputs.width),
    "leaf_rows": _read_leaf_rows,
    "linear": _read_linear,
    "lineage": read_lineage,
    "link": lambda entry, model: _LINKS[entry["kind"].choice(_LINKS)](entry, model),
    "notes": lambda entry, model: entry.of_type(dict),
    "uncertainty": _read_uncertainty,
}
