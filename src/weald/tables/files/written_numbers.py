"""Numbers as people write them: 1,234.5 and 1.234,5, (12) and 12-, $5 and 5 kg."""

import polars as pl

_UNIT = r"^[-+(\u2212]?(\p{Sc})|[\d.,]\s?(\p{Sc}|%)\)?$|\d\s([\p{L}°][\p{L}²³/]{0,3})$"
# With a point for the mark, the same digits could be thousands, as in 1.234.
COULD_BE_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"


def parse_numbers(text: pl.Series, decimal: str) -> pl.Series:
    """Int64 if every number is whole, else Float64; null where a cell is no number with this mark."""
    if decimal == ".":
        plain = _cast(text)
        if plain.null_count() == text.null_count():
            return plain
    group = "[, '\u2019]" if decimal == "." else "[. '\u2019]"
    whole = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}|\d*"
    pattern = rf"(?i)^[-+]?(?:(?:{whole})(?:[{decimal}]\d*)?(?:e[-+]?\d+)?|inf|infinity)$"
    pattern = pattern.replace(r"\d", "[0-9]")  # \d would let through the digits of other scripts.
    if not text.str.contains(pattern).all():
        text = _with_plain_signs(text)
    digits = text.str.replace_all(group, "").str.replace(",", ".", literal=True)
    return _cast(digits.set(text.str.contains(pattern).not_().fill_null(False), None))


def commonest_unit(text: pl.Series) -> str | None:
    """The currency sign, % or short word that most often stands beside the numbers."""
    found = text.str.extract_groups(_UNIT).struct.unnest().select(pl.coalesce(pl.all())).to_series()
    return found.drop_nulls().mode().sort().first()  # type: ignore[return-value]


def without_unit(text: pl.Series, unit: str | None) -> pl.Series:
    if unit is None:
        return text
    unit = pl.escape_regex(unit)
    return text.str.replace(rf"^([-+(\u2212]?){unit}\s?(.)|(.)\s?{unit}(\)?)$", "$1$2$3$4").str.strip_chars()


def _with_plain_signs(text: pl.Series) -> pl.Series:
    text = text.str.replace_all(r"\s", " ").str.replace(r"^[\u2212\u2013]", "-")
    text = text.str.replace_many([chr(0xFF10 + i) for i in range(10)] + ["\uff0e"], list("0123456789."))
    return text.str.replace(r"^\((.+)\)$|^(.+)-$", "-$1$2")


def _cast(text: pl.Series) -> pl.Series:
    reals = text.cast(pl.Float64, strict=False)
    wholes = text.cast(pl.Int64, strict=False)
    return wholes if wholes.null_count() == reals.null_count() else reals
