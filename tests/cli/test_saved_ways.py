"""One table, saved in each way that people save it, gives one model and one set of predictions."""

import gzip
import io

import polars as pl
import pytest

FIT = "--target price --id id --ignore dear --trees 3"


def text(table, encoding="utf-8", before="", **options):
    return (before + table.write_csv(**options)).encode(encoding)


def binary(write):
    write(file := io.BytesIO())
    return file.getvalue()


def with_marks(table, thousands, decimal):
    marks = str.maketrans(",.", thousands + decimal)
    return table.with_columns(
        pl.Series(name, [f"{number:,}".translate(marks) for number in table[name]])
        for name in ("area", "noise", "price")
    )


def with_towns(table, change):
    """Every tenth."""
    towns = [change(town) if row % 10 == 0 else town for row, town in enumerate(table["town"])]
    return table.with_columns(pl.Series("town", towns))


WAYS = {
    "German": lambda t: text(with_marks(t, ".", ","), "cp1252", separator=";", date_format="%d.%m.%Y"),
    "French": lambda t: text(with_marks(t, "\xa0", ","), "utf-8-sig", separator=";", date_format="%d/%m/%Y"),
    "American": lambda t: text(with_marks(t, ",", "."), line_terminator="\r\n", date_format="%-m/%-d/%y"),
    "Unicode text": lambda t: text(t, "utf-16", separator="\t", line_terminator="\r\n"),
    "UTF-16 without a mark": lambda t: text(t, "utf-16-be"),
    "old Mac": lambda t: text(t, line_terminator="\r", date_format="%d %b %Y"),
    "title and empty rows": lambda t: text(t, before="Sales, 2024\n\n").replace(
        b"\n0007", b"\n,,,,,,\n\n0007"
    ),
    "padded": lambda t: text(t).replace(b",", b" , "),
    "capital header": lambda t: text(t.rename({"town": "TOWN ", "area": "Area"})),
    "capital levels": lambda t: text(with_towns(t, str.upper)),
    "spaced levels": lambda t: text(with_towns(t, lambda town: town.replace(" ", "  "))),
    "gzip": lambda t: gzip.compress(text(t)),
    "Parquet": lambda t: binary(with_towns(t, str.lower).write_parquet),
    "Arrow": lambda t: binary(t.write_ipc),
    "Arrow stream": lambda t: binary(t.write_ipc_stream),
    "xlsx": lambda t: binary(t.write_excel),
}


@pytest.mark.parametrize("way", WAYS)
def test_fit_and_predict_give_the_clean_files_result(run, sales, tmp_path, way):
    (tmp_path / "saved").write_bytes(WAYS[way](sales))
    run(f"fit train.csv {FIT} -o clean")
    run(f"fit saved {FIT} -o other")
    expected = run("predict clean train.csv").out
    for line in ("predict clean saved", "predict other train.csv", "predict other saved"):
        assert run(f"{line} --strict").out == expected


def test_the_fit_settles_what_a_later_file_leaves_open(run, refused, sales, tmp_path):
    early = sales.filter(pl.col("sold").dt.day() <= 12).with_columns(
        pl.col("town").replace("São Paulo", "Győr")
    )
    early.write_csv("clean")
    (tmp_path / "open").write_bytes(text(early, "cp1250", date_format="%d/%m/%Y"))
    assert "--date-order 'dmy' for" in refused(f"fit open {FIT} -o m")
    run(f"fit open {FIT} --date-order dmy --encoding cp1250 -o m")
    assert run("predict m open --strict").out == run("predict m clean --strict").out
