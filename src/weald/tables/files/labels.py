"""Text cells to labels that are spelled one way."""

import logging
import re
from unicodedata import is_normalized

import polars as pl

from weald.limits import MAX_CELL_LENGTH
from weald.tables.cells import MISSING_TEXT, fold, show

_FEW_LEVELS = 64
_NO_WORD = re.compile(
    r"(?is)true|false|[-+]?inf(?:inity)?|(?![a-z]+\d+$).*\d.*"
)  # A name such as V12 is a word.
_LONGEST_CODE = 2
_INITIALS = ({"y", "n"}, {"t", "f"}, {"m", "f"})


def needs_no_change(raw: pl.Series, is_guess: bool) -> bool:
    """A quick test for a few tidy labels, which saves a wide table many calls to polars.

    If the column's kind `is_guess`, they must also be plain words, each spelled one way.
    """
    first = set(raw.head(4 * _FEW_LEVELS).to_list())
    if len(first) > _FEW_LEVELS or not all(_is_tidy(label, is_guess) for label in first - {None}):
        return False
    levels = raw.unique().drop_nulls() if len(raw) > 4 * _FEW_LEVELS else first - {None}
    if len(levels) > _FEW_LEVELS or not all(_is_tidy(label, is_guess) for label in levels):
        return False
    return not is_guess or len(set(map(fold, levels))) == len(levels)


def _is_tidy(label: str, as_word: bool) -> bool:
    is_tidy = 0 < len(label) <= MAX_CELL_LENGTH and label == label.strip() and is_normalized("NFKC", label)
    return is_tidy and not (as_word and _NO_WORD.fullmatch(label))


def tidy_levels(raw: pl.Series) -> pl.Series:
    """Without padding or no-break spaces, and with accents in one Unicode form."""
    levels = raw.unique()
    tidy = levels.str.strip_chars().str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    tidy = tidy.replace("", None)
    changed = levels.ne_missing(tidy)
    return raw.replace(levels.filter(changed), tidy.filter(changed)) if changed.any() else raw


def merge_spellings(labels: pl.Series, name: str) -> pl.Series:
    """Labels that differ only in case or spacing, as people type them, take their commonest spelling."""
    if not _keys(labels.unique()).is_duplicated().any():
        return labels
    changes = usual_spellings(labels.alias("label").value_counts(), name)
    return labels.replace(changes) if changes else labels


def usual_spellings(counts: pl.DataFrame, name: str) -> dict[str, str]:
    """From the columns `label` and `count`, the labels that another spelling should replace. It says so."""
    levels = counts.filter(~pl.col("label").is_in(list(MISSING_TEXT)))
    levels = levels.with_columns(key=_keys(levels["label"]))
    rivals = levels.filter(levels["key"].is_duplicated())
    if rivals.is_empty() or _case_has_meaning(rivals["label"], levels["key"]):
        return {}
    rivals = rivals.sort("count", "label", descending=[True, False])
    pairs = rivals.select("label", usual=pl.first("label").over("key"))
    changes = {label: usual for label, usual in pairs.iter_rows() if label != usual}
    label, usual = map(show, next(iter(changes.items())))
    others = f", and {len(changes) - 1:,} more spellings likewise" if len(changes) > 1 else ""
    logging.getLogger("weald").warning(
        f"Column {name!r}: {label} is read as {usual}{others}. "
        "To keep them apart, name it with --categorical."
    )
    return changes


def _keys(levels: pl.Series) -> pl.Series:
    return levels.str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")


def _case_has_meaning(rivals: pl.Series, keys: pl.Series) -> bool:
    """As in a column of short codes (the genotypes AA, Aa and aa) or of generated ones (aXb and AxB)."""
    if (keys.str.len_chars() <= _LONGEST_CODE).all():
        return not any(set(keys) <= initials for initials in _INITIALS)
    return 4 * rivals.str.contains(r"(?:^|\s)\p{Ll}\S*\p{Lu}").sum() >= len(rivals)
