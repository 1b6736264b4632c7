import json
import re
from dataclasses import asdict
from datetime import UTC, date, datetime

import numpy as np
import polars as pl
import pytest

from weald.tables.features import column_of
from weald.tables.files import (
    FileFormat,
    ReadOptions,
    read_batches,
    read_for_fit,
    read_table,
)
from weald.tables.schema import Schema
from weald.validation import Entry


@pytest.fixture
def column(saved):
    """Saves cells as the column x of a file with semicolons."""
    return lambda *cells: saved("n;x\n" + "".join(f"{i};{cell}\n" for i, cell in enumerate(cells)))


def predicted(path, kind, *format_and_options):
    batches = read_batches(path, {"x": kind}, *format_and_options)
    return [value for batch in batches for value in batch["x"]]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", "NA", "N/A", "null", "?", "2"], [1, None, None, None, None, 2]),
        (["1,234.5", "1,234"], [1234.5, 1234]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1\u202f234,5", "1'000", "0,125"], [1234.5, 1000, 0.125]),
        (["1,234,567", "12,34,567"], [1234567, 1234567]),
        (["(12)", "12-", "\u221212", "\uff11\uff12"], [-12, -12, -12, 12]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["12 kg", "3,5 kg"], [12, 3.5]),
        (["1e3", "inf"], [1000, float("inf")]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["TRUE", "false", ""], [True, False, None]),
        (["007", "12"], ["007", "12"]),
        (["NA", "None", "cat", ""], ["NA", "None", "cat", None]),
        (["1234", "5678", "9012", "AB1", "CD2"], ["1234", "5678", "9012", "AB1", "CD2"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["31/01/2024", "03/04/2025"], [date(2024, 1, 31), date(2025, 4, 3)]),
        (["1/31/24", "3/4/99"], [date(2024, 1, 31), date(1999, 3, 4)]),
        (["31.01.2024", "2024/2/3", "NA"], [date(2024, 1, 31), date(2024, 2, 3), None]),
        (["3 Feb 2024", "February 3rd, 2024", "03-FEB-24"], [date(2024, 2, 3)] * 3),
        (
            ["1/31/2024 12:05 AM", "1/31/2024 5:30 pm"],
            [datetime(2024, 1, 31, 0, 5), datetime(2024, 1, 31, 17, 30)],
        ),
        (["2024-01-31T10:00:01.25+05:30"], [datetime(2024, 1, 31, 4, 30, 1, 250_000, UTC)]),
    ],
)
def test_cells_are_read_as_people_mean_them(column, cells, expected):
    assert read_table(column(*cells))["x"].to_list() == expected


@pytest.mark.parametrize(
    ("cell", "option", "readings"),
    [
        ("1,234", "decimal", {".": 1234, ",": 1.234}),
        ("1.234", "decimal", {".": 1.234, ",": 1234}),
        (
            "03/04/05",
            "date_order",
            {"dmy": date(2005, 4, 3), "mdy": date(2005, 3, 4), "ymd": date(2003, 4, 5)},
        ),
    ],
)
def test_an_ambiguous_column_names_the_option_that_settles_it(column, cell, option, readings):
    path = column(cell, cell)
    with pytest.raises(ValueError, match=f"line 2, column 'x': '{cell}' is ambiguous.*--{option[:4]}"):
        read_table(path)
    assert {way: read_table(path, **{option: way})["x"][0] for way in readings} == readings


def test_other_columns_or_the_separator_settle_an_ambiguous_one(saved):
    assert read_table(saved("a;b\n1.234;0,5\n")).row(0) == (1234, 0.5)
    assert read_table(saved('a,b\n"1,234",0.5\n')).row(0) == (1234, 0.5)
    assert read_table(saved("a,b\n1.234,5\n")).row(0) == (1.234, 5)
    assert read_table(saved("a,b\n03/04/2025,13/04/2025\n"))["a"][0] == date(2025, 4, 3)


@pytest.mark.parametrize("n_rows", [3, 3000])
def test_a_stray_word_is_an_error_unless_its_column_is_labels_or_unread(column, n_rows):
    path = column(*range(n_rows), "ten")
    with pytest.raises(ValueError, match=rf"\.csv, line {n_rows + 2}, column 'x': 'ten'.*--categorical"):
        read_table(path)
    assert read_table(path, categorical=["X"])["x"][-2:].to_list() == [str(n_rows - 1), "ten"]
    assert read_table(path, ignore=["x"]).columns == read_table(path, columns=["n"]).columns == ["n"]


def test_late_rows_have_their_say_in_a_columns_type(column):
    assert read_table(column(*range(50_000), "0.5"))["x"][-1] == 0.5
    assert read_table(column(*[""] * 5000, "0.5"))["x"][-1] == 0.5
    assert read_table(column(*range(2000), *["B2"] * 50))["x"][0] == "0"


@pytest.mark.parametrize(
    ("kind", "early", "late"),
    [("number", "1,5", "1.5"), ("number", "1.5", "1,5"), ("date", "13/1/24", "1/13/24")],
)
def test_a_later_row_that_contradicts_the_head_is_an_error(column, small_blocks, kind, early, late):
    path = column(*[early] * 40, *[late] * 20)
    for read in (read_table, lambda path: predicted(path, kind)):
        with pytest.raises(ValueError, match=r"line 42, column 'x'.*contradicts --d"):
            read(path)


def test_at_predict_the_head_decides_and_then_the_saved_format(column):
    _, learned = read_for_fit(column("13/01/2024"))
    saved = Entry(json.loads(json.dumps(asdict(learned))), "format").read(FileFormat)
    assert predicted(column("03/04/2025"), "date", saved) == [date(2025, 4, 3)]
    assert predicted(column("03/04/2025", "03/14/2025"), "date", saved)[0] == date(2025, 3, 4)
    assert predicted(column("03/04/2025"), "date", saved, ReadOptions(date_order="mdy")) == [date(2025, 3, 4)]
    _, learned = read_for_fit(column("0,5"))
    assert predicted(column("1,234"), "number", learned) == [1.234]


def test_a_clean_file_stays_clean_after_a_fit_on_decimal_commas(column, saved):
    _, learned = read_for_fit(column("0,5"))
    assert predicted(saved("n,x\n1,1.234\n"), "number", learned) == [1.234]


def test_the_saved_kind_decides_the_type(column):
    assert predicted(column("1234", "1.50"), "category") == ["1234", "1.50"]
    assert predicted(column("007"), "number") == [7]
    assert predicted(column("1", "False"), "boolean") == [True, False]
    for kind in ("number", "date", "boolean"):
        assert predicted(column("", "NA"), kind) == [None, None]
        with pytest.raises(ValueError, match="line 2, column 'x': 'soon' is not"):
            predicted(column("soon"), kind)


def test_a_unit_must_be_the_one_seen_at_fit(column):
    _, learned = read_for_fit(column("1 kg", "2 kg"))
    assert predicted(column("3 kg", "4"), "number", learned) == [3, 4]
    with pytest.raises(ValueError, match="'3 lb' is not a number"):
        predicted(column("3 lb"), "number", learned)


def test_batches_take_the_models_names_and_order(saved):
    path = saved("B ,junk,a\n1,?!,2\n")
    (batch,) = read_batches(path, {"a": "number", "b": "number", "id": "text"}, optional=["id"])
    assert batch.equals(pl.DataFrame({"a": [2], "b": [1]}))
    with pytest.raises(ValueError, match="did you mean 'junk'"):
        list(read_batches(path, {"junks": "number"}))
    assert [batch.shape for batch in read_batches(saved("a,b\n"), {"a": "date"})] == [(0, 1)]


@pytest.mark.parametrize("damage", [{"decimals": {"x": ";"}}, {"units": []}, {"separator": 1}, {"more": 1}])
def test_a_damaged_format_record_is_refused(damage):
    with pytest.raises(ValueError, match="format"):
        Entry(asdict(FileFormat()) | damage, "format").read(FileFormat)


@pytest.mark.parametrize("option", ["decimal", "date_order", "encoding", "separator", "sheet"])
def test_a_wrong_option_is_named(column, option):
    with pytest.raises(ValueError, match="--" + option.replace("_", "-")):
        read_table(column(1), **{option: "wrong"})


def test_a_column_name_is_never_a_pattern(saved):
    assert read_table(saved("^a$;*\n1,5;x\n")).to_dict(as_series=False) == {"^a$": [1.5], "*": ["x"]}


def test_spellings_of_one_level_merge_aloud_unless_case_has_meaning(column, caplog):
    towns = ["Leeds", "LEEDS", "Leeds", "New York", "New York", "new  york"]
    assert set(read_table(column(*towns))["x"]) == {"Leeds", "New York"}
    assert "'LEEDS' is read as 'Leeds'" in caplog.text
    assert read_table(column(*towns), categorical=["x"])["x"].to_list() == towns
    assert read_table(column("AA", "Aa", "aa"))["x"].n_unique() == 3


def test_a_row_of_missing_markers_is_kept_and_text_keeps_its_own(saved):
    assert read_table(saved("a,b\n1,2.5\nNA,NA\n\n3,\n")).rows() == [(1, 2.5), (None, None), (3, None)]
    assert read_table(saved("a,b\n1,x\nNA,NA\n,y\n")).rows() == [(1, "x"), (None, "NA"), (None, "y")]


@pytest.mark.parametrize("separator", ["\t", "|", ";", ","])
@pytest.mark.parametrize(
    "cells", [["896", "1.710"], ["200.624 €", "35.000 €"], ["R$ 1.200", "R$ 950"], ["12.500 km", "75 km"]]
)
def test_points_that_may_be_thousands_are_never_silently_decimals(saved, separator, cells):
    path = saved(f"n{separator}x\n" + "".join(f"{n}{separator}{cells[n % 2]}\n" for n in range(20)))
    with pytest.raises(ValueError, match=r"ambiguous.*--decimal ',' for"):
        read_table(path)
    assert read_table(path, decimal=",")["x"][:2].to_list() == [
        int(re.sub(r"\D", "", cell)) for cell in cells
    ]


def test_coordinates_do_not_make_a_decimal_of_a_price(saved):
    with pytest.raises(ValueError, match=r"'1.710' is ambiguous"):
        read_table(saved("lat\tx\n45.46\t896\n45.5\t1.710\n"))


@pytest.mark.parametrize("cell", ["$200,624", "£200,624", "USD 200,624", "200,624 €", "Rs. 2,00,624"])
def test_money_in_a_file_with_commas_has_thousands(saved, cell):
    assert read_table(saved(f'n,x\n1,"{cell}"\n2,"{cell}"\n'))["x"].to_list() == [200624] * 2


def test_a_row_outside_the_sample_settles_the_decimal_mark(column):
    assert read_table(column(*["1.234"] * 50_000, "2,5"))["x"][0] == 1234


@pytest.mark.parametrize(
    ("word", "cell"), [("ask", "Ask"), ("no bid", " no bid"), ("-999", "-999.0"), (0, "0")]
)
def test_a_word_named_as_missing_is_remembered(column, word, cell):
    table, learned = read_for_fit(column("1.5", cell, "2.5"), ReadOptions(missing=[word]))
    assert table["x"].to_list() == [1.5, None, 2.5]
    assert predicted(column(cell, "3"), "number", learned) == [None, 3]
    assert read_table(column("a", str(word)), missing=[word])["x"].to_list() == ["a", None]
    assert read_table(column("a", str(word)), missing=[word], verbatim=["x"])["x"][1] == str(word)


def test_markers_are_counted_over_all_batches(column, small_blocks, caplog):
    assert predicted(column(*["1", "n.a.", "NA"] * 30), "number") == [1, None, None] * 30
    assert caplog.messages == ["Column 'x': read as missing: 'n.a.' (30)."]


def test_numerals_named_as_categorical_stay_labels_in_a_fit(column):
    table = read_table(column(10, 20, 30), categorical=["x"])
    assert Schema.learn(table)[0].column(1).levels == ("10", "20", "30")


@pytest.mark.parametrize(
    "cells",
    [
        ["31/01/2024 17:30:05", "01/02/2024 5:30 PM", "02/02/2024", "NA", "Feb 3 10:00:00 2024"],
        ["2024-01-31T10:00:01.25Z", "2024-01-31 23:00-05:00", "2024-01-31 10:00", "2024-02-01"],
        ["31/01/2024 10:00", "Wed Jan 31 10:00:00 +0100 2024"],
        ["$1,200.50", "($3)", "$ 4", "-$5", "-6", "1e3", "$.5"],
        ["1.200,5 kg", "3 KG", "\u22124kg", "1 000"],
    ],
)
def test_the_fast_ways_read_a_file_as_a_frame_is_read(column, cells):
    from_file = Schema.learn(read_table(column(*cells), columns=["x"]))[1]
    np.testing.assert_array_equal(column_of(from_file, 0), column_of(Schema.learn({"x": cells})[1], 0))
