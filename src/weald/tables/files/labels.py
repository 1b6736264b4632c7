"""Text cells to labels that are spelled one way."""

import logging
import re
from collections.abc import Collection, Mapping
from unicodedata import normalize

import polars as pl

from weald.tables.cells import MISSING_TEXT, show

_SHORT_COLUMN = 500  # Up to here a call to polars costs more than it saves.
_INITIALS = ({"y", "n"}, {"t", "f"}, {"m", "f"})


def tidy_labels(raw: pl.Series, name: str, merge: bool) -> tuple[pl.Series, dict[str, str]]:
    """The labels without padding and with accents in one Unicode form, and those that `merge` respelled."""
    distinct = list(set((raw.unique() if len(raw) > _SHORT_COLUMN else raw).to_list()) - {None})
    tidy = [normalize("NFC", label.strip()).replace("\xa0", " ") or None for label in distinct]
    labels = raw if tidy == distinct else raw.replace_strict(distinct, tidy, return_dtype=pl.String)
    if not merge or len(set(map(_key, filter(None, tidy)))) == len(set(tidy) - {None}):
        return labels, {}
    changes = usual_spellings(dict(labels.drop_nulls().value_counts().rows()), name)
    return labels.replace(changes), changes


def usual_spellings(counts: Mapping[str, int], name: str) -> dict[str, str]:
    """Labels that differ only in case or spacing, as people type them, take the commonest. It says so."""
    usual: dict[str, str] = {}
    labels = sorted(counts.keys() - MISSING_TEXT, key=lambda label: (-counts[label], label))
    changes = {label: first for label in labels if (first := usual.setdefault(_key(label), label)) != label}
    if not changes or _case_has_meaning({*changes, *changes.values()}, usual):
        return {}
    label, first = map(show, next(iter(changes.items())))
    others = f", and {len(changes) - 1:,} more spellings likewise" if len(changes) > 1 else ""
    logging.getLogger("weald").warning(
        f"Column {name!r}: {label} is read as {first}{others}. "
        "To keep them apart, name it with --categorical."
    )
    return changes


def _key(label: str) -> str:
    return " ".join(normalize("NFKC", label).lower().split())


def _case_has_meaning(rivals: set[str], keys: Collection[str]) -> bool:
    """As in a column of short codes (the genotypes AA, Aa and aa) or of generated ones (aXb and AxB)."""
    if all(len(key) <= 2 for key in keys):
        return not any(set(keys) <= initials for initials in _INITIALS)
    return 4 * sum(bool(re.search(r"(?:^|\s)[a-z]\S{0,99}[A-Z]", label)) for label in rivals) >= len(rivals)
