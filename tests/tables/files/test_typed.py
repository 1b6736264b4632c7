import gzip
import tracemalloc
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter

from weald.tables.files import read_batches, read_for_fit, read_table

TABLE = pl.DataFrame(
    {"id": ["007", "NA"] * 20, "x": [1.234, None] * 20, "n": [1, 2] * 20, "day": [date(2024, 3, 4)] * 40}
)
KINDS = {"id": "text", "x": "number", "n": "number", "day": "date"}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("write", ["write_parquet", "write_ipc", "write_ipc_stream", "write_excel"])
def test_typed_files_are_known_by_content_and_keep_their_values(saved, small_blocks, write, pack):
    path = saved(b"")
    with path.open("wb") as file:
        getattr(TABLE, write)(file)
    content = path.read_bytes()
    assert read_table(saved(pack(content))).equals(TABLE)
    assert read_table(path, columns=["n"], categorical=["n"])["n"].to_list() == ["1", "2"] * 20
    assert pl.concat(read_batches(path, KINDS)).equals(TABLE)
    assert pl.concat(read_batches(path, {"id": "text"})).equals(TABLE[["id"]])
    with pytest.raises(ValueError, match="damaged"):
        read_table(saved(pack(content[: len(content) // 2])))


def test_text_in_a_typed_file_is_read_as_the_model_expects(tmp_path):
    pl.DataFrame({"x": ["1,5", "two"], "day": ["31.01.2024", None]}).write_parquet(tmp_path / "t")
    assert next(read_batches(tmp_path / "t", {"day": "date"}))["day"].to_list() == [date(2024, 1, 31), None]
    with pytest.raises(ValueError, match="row 2, column 'x': 'two'"):
        list(read_batches(tmp_path / "t", {"x": "number"}))


def test_a_workbook_is_read_below_its_title_from_the_chosen_sheet(tmp_path):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Blank")
        for name, last in (("Good", 0.1234567890123), ("Bad", "oops")):
            sheet = book.add_worksheet(name)
            for i, row in enumerate([["Sales"], [], ["a", "b"], [1, 2], [], [3, 4], [5, last]]):
                sheet.write_row(i, 1, row)
    with pytest.raises(ValueError, match=r"--sheet one of \['Good', 'Bad'\]"):
        read_table(path)
    assert read_table(path, sheet="Good").rows() == [(1, 2), (3, 4), (5, 0.1234567890123)]
    with pytest.raises(ValueError, match="sheet 'Bad', row 7, column 'b': 'oops'"):
        read_table(path, sheet="Bad")
    with pytest.raises(ValueError, match=r"no sheet 'Ugly'.*Good"):
        read_table(path, sheet="Ugly")


def test_a_sheet_of_notes_is_passed_over(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("Read me").write_column(0, 0, ["Sales", "See the next sheet"])
        TABLE.write_excel(book, "Data")
    assert read_table(tmp_path / "book.xlsx").equals(TABLE)


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_an_arrow_stream_is_read_as_it_arrives(saved, small_blocks, compression):
    table = pa.table({"x": range(90), "town": pa.array(["a", "b", "c"] * 30).dictionary_encode()})
    path = saved(b"")
    with pa.ipc.new_stream(
        path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)
    ) as file:
        file.write_table(table, max_chunksize=20)
    kinds = {"x": "number", "town": "category"}
    assert pl.concat(read_batches(path, kinds)).to_dicts() == table.to_pylist()
    batches = read_batches(saved(path.read_bytes()[:-30]), kinds)
    assert next(batches)["x"][0] == 0
    with pytest.raises(ValueError, match="cut short"):
        list(batches)


def test_a_serial_number_is_a_date_where_dates_are_expected(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["mixed", date(2024, 1, 30), 45322, date(2024, 2, 1)])
        sheet.write_column(0, 1, ["serial", 45321, 45322, 45323])
        sheet.write_column(0, 2, ["year", 2024, 2024, 2024])
    days = [date(2024, 1, 30), date(2024, 1, 31), date(2024, 2, 1)]
    table = read_table(tmp_path / "t")
    assert (table["mixed"].to_list(), table["serial"][0]) == (days, 45321)
    assert next(read_batches(tmp_path / "t", {"serial": "date"}))["serial"].to_list() == days
    with pytest.raises(ValueError, match="'2024' is not a date"):
        next(read_batches(tmp_path / "t", {"year": "date"}))


def workbook_of_shares(path, cells, shown):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 1, ["x", "y"])
        sheet.write_column(2, 1, cells, book.add_format({"num_format": shown}))
        sheet.write_column(2, 2, [0.25] * len(cells))
    return path


@pytest.mark.parametrize(
    ("shown", "cells"),
    [(9, [0.53, 0.07]), ("0.0%", [0.53, 0.07]), ("0.00%;[Red]-0.00%", [0.53, 0.07]), ('0"%"', [53, 7])],
)
def test_a_percentage_is_the_same_in_a_workbook_and_a_csv(saved, tmp_path, shown, cells):
    book, text = workbook_of_shares(tmp_path / "book", cells, shown), saved("x,y\n53%,0.25\n7%,0.25\n")
    assert read_table(book).rows() == read_table(text).rows() == [(53, 0.25), (7, 0.25)]
    for fitted, given in [(text, book), (book, book), *[(book, text)] * (cells[0] < 1)]:
        assert next(read_batches(given, {"x": "number"}, read_for_fit(fitted)[1]))["x"].to_list() == [53, 7]


def test_a_model_that_was_fitted_on_fractions_gets_fractions(saved, tmp_path):
    _, learned = read_for_fit(saved("x,y\n0.53,1\n"))
    book = workbook_of_shares(tmp_path / "book", [0.53], "0%")
    assert next(read_batches(book, {"x": "number"}, learned))["x"].to_list() == [0.53]


def test_a_sheet_loses_its_totals_and_notes_and_keeps_its_times(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book") as book:
        sheet, clock = book.add_worksheet(), book.add_format({"num_format": "[h]:mm"})
        rows = [
            ["town", "x", "took"],
            *(["Oslo", n + 0.5] for n in range(10)),
            ["Summe", 50],
            [],
            ["Source: county"],
        ]
        for i, row in enumerate(rows):
            sheet.write_row(i, 0, row)
        sheet.write_column(1, 2, [n / 8 for n in range(10)], clock)
    assert read_table(tmp_path / "book").rows() == [("Oslo", n + 0.5, n * 10_800) for n in range(10)]


@pytest.mark.parametrize("index", [[5, 1, 9], ["a", "b", "c"], [(1, 2), (1, 3), (2, 2)], [0.5, 1.5, 2.5]])
def test_a_pandas_index_is_no_column(tmp_path, index):
    pd.DataFrame({"x": [1, 2, 3]}, pd.Index(index)).to_parquet(tmp_path / "t")
    assert read_table(tmp_path / "t").columns == ["x"]
    assert read_table(tmp_path / "t", verbatim=["__index_level_0__"]).width == 2


def test_json_lines_may_lack_a_key_for_many_rows(saved, small_blocks):
    path = saved('{"a": 1, "b": "x"}\n' + '{"a": 2.5}\n' * 30)
    expected = [(1, "x"), *[(2.5, None)] * 30]
    assert read_table(path).rows() == expected
    assert [
        row for batch in read_batches(path, {"a": "number", "b": "category"}) for row in batch.rows()
    ] == expected


def test_json_lines_may_hold_nan_and_markers_as_python_writes_them(saved):
    path = saved('{"a": NaN, "b": 1.5}\n{"a": 2, "b": "n.a."}\n{"a": 0.5, "b": 3}\n')
    assert read_table(path).fill_nan(None).rows() == [(None, 1.5), (2, None), (0.5, 3)]


@pytest.mark.parametrize("kind", ["parquet", "ipc"])
def test_a_file_on_disk_is_not_copied_into_memory(tmp_path, kind):
    getattr(pl.DataFrame({"x": np.random.default_rng(0).random(10**6)}), f"write_{kind}")(tmp_path / "t")
    next(read_batches(tmp_path / "t", {"x": "number"}))  # Imports and caches.
    tracemalloc.start()
    try:
        assert sum(map(len, read_batches(tmp_path / "t", {"x": "number"}))) == 10**6
        assert tracemalloc.get_traced_memory()[1] < (tmp_path / "t").stat().st_size / 2
    finally:
        tracemalloc.stop()
