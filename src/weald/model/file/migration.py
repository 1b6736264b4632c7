"""Reads earlier formats, by rewriting their manifests as today's."""

from dataclasses import replace
from typing import Any

from weald.kernels.layouts.nodes import is_leaf
from weald.model.file.archive import ArchiveEntry
from weald.model.file.manifest import read_model
from weald.model.model import Model
from weald.model.terms import BoostedTerm

_RENAMED = {"ladder": "overall", "misses": "values", "spread": "scale", "band_of_grade": "band_of_bin"}


def read_any_format(manifest: ArchiveEntry, version: int) -> Model:
    if version > 1:
        return read_model(manifest)
    model = read_model(replace(manifest, value=_from_format_1(manifest)))
    # Format 1 averaged boosting rounds like any trees, and so held each leaf multiplied by their number.
    for term in (term for term in model.terms if isinstance(term, BoostedTerm)):
        for tree in term.forest.trees:
            if len(tree.values):
                tree.values[:] /= term.n_rounds
            else:
                tree.nodes["number"][is_leaf(tree.nodes["test"])] /= term.n_rounds
    return model


def _from_format_1(old: ArchiveEntry) -> dict[str, Any]:
    moved = ("outputs", "link", "forests", "weights", "lineage")
    new = {key: value for key, value in old.of_type(dict).items() if key not in moved}
    kind = "Classification" if old["outputs"]["classes"].items() else "Regression"
    new["task"] = old["outputs"].value | {"kind": kind, "link": old["link"].value}
    notes = new["notes"] = dict(old["notes"].of_type(dict))
    record = old["notes"]["cli"].of_type(dict) if "cli" in notes else {}
    new["record"] = record | {"search": notes.get("summary")}

    forests, lineage = old["forests"].items(1), old.get("lineage")
    weights = old["weights"].items(len(forests), len(forests))
    roles = old["notes"]["roles"].of_type(list) if "roles" in notes else ["main"] * len(forests)
    samplings: list[Any] = (lineage and lineage["samplings"].items()) or [None] * len(forests)
    old.require(len(roles) == len(samplings) == len(forests), "does not describe each of its forests")
    new["terms"] = list(map(_term, forests, weights, roles, samplings, strict=True))
    for key in ("cli", "summary", "roles"):
        notes.pop(key, None)

    if lineage:
        new["fingerprint"] = {"n_rows": lineage["n_rows"].value, "digest": lineage["rows_digest"].value}
    if linear := old.get("linear"):
        new["linear"] = linear.of_type(dict) | {"by_fold": lineage and lineage["linear_folds"].value}
    if uncertainty := old.get("uncertainty"):
        new["uncertainty"] = list(map(_renamed, uncertainty.items()))
    return new


def _term(forest: ArchiveEntry, weight: ArchiveEntry, role: Any, sampling: ArchiveEntry | None) -> dict:
    common = {"forest": forest.value, "weight": weight.value}
    if role == "boosted" and sampling:  # Its sampling drew every fold but one.
        return common | {"kind": "BoostedTerm", "folds": sampling["groups"].value}
    return common | {"kind": "BaggedTerm", "role": role, "sampling": sampling and sampling.value}


def _renamed(entry: ArchiveEntry) -> dict[str, Any]:
    new = {_RENAMED.get(key, key): value for key, value in entry.of_type(dict).items()}
    if "ladder" in entry.value:
        new["overall"] = _renamed(entry["ladder"])
    if "bands" in entry.value:
        new["bands"] = list(map(_renamed, entry["bands"].items()))
    return new
