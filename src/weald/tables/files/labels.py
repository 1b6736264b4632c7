"""Text cells to labels that are spelled one way."""

import polars as pl

from weald.tables.cells import MISSING_TEXT

_LONGEST_CODE = 2
_INITIALS = ({"y", "n"}, {"t", "f"}, {"m", "f"})


def tidy_levels(raw: pl.Series) -> pl.Series:
    """Without padding or no-break spaces, and with accents in one Unicode form."""
    levels = raw.unique()
    tidy = levels.str.strip_chars().str.normalize("NFC").str.replace_all("\xa0", " ", literal=True)
    tidy = tidy.replace("", None)
    changed = levels.ne_missing(tidy)
    return raw.replace(levels.filter(changed), tidy.filter(changed)) if changed.any() else raw


def merge_spellings(labels: pl.Series) -> pl.Series:
    """Labels that differ only in case or spacing, as people type them, take their commonest spelling."""
    levels = labels.unique().drop_nulls()
    levels = levels.filter(~levels.is_in(list(MISSING_TEXT)))
    keys = levels.str.to_lowercase().str.replace_all(r"\s+", " ")
    shared = keys.is_duplicated()
    if not shared.any() or _case_has_meaning(levels.filter(shared), keys):
        return labels
    rivals = (
        pl.DataFrame({"label": levels, "key": keys})
        .filter(shared)
        .join(labels.alias("label").value_counts(), on="label")
        .sort("count", "label", descending=[True, False])
        .with_columns(usual=pl.first("label").over("key"))
    )
    return labels.replace(rivals["label"], rivals["usual"])


def _case_has_meaning(rivals: pl.Series, keys: pl.Series) -> bool:
    """As in a column of short codes (the genotypes AA, Aa and aa) or of generated ones (aXb and AxB)."""
    if (keys.str.len_chars() <= _LONGEST_CODE).all():
        return not any(set(keys) <= initials for initials in _INITIALS)
    return 4 * rivals.str.contains(r"(?:^|\s)\p{Ll}\S*\p{Lu}").sum() >= len(rivals)
