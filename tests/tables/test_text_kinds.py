"""One rule reads a column of text, so each case is tried in a file and in a frame."""

import csv
import re
from datetime import UTC, date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from weald.tables.files import read_batches, read_for_fit
from weald.tables.schema import Schema


@pytest.fixture(params=["csv", "parquet", "pandas", "polars"])
def learn(request, tmp_path):
    """The column that some cells become, and its first feature, which prediction must give again."""

    def learned(cells):
        X = {"n": [1] * len(cells), "x": cells}
        if request.param in ("pandas", "polars"):
            X = again = (pd if request.param == "pandas" else pl).DataFrame(X)
            schema, features = Schema.learn(X)
        else:
            path = tmp_path / "table"
            if request.param == "csv":
                with path.open("w", newline="", encoding="utf-8") as file:
                    csv.writer(file).writerows([X, *zip(*X.values(), strict=True)])
            else:
                pl.DataFrame(X).write_parquet(path)
            X, file_format = read_for_fit(path)
            schema, features = Schema.learn(X)
            again = pl.concat(read_batches(path, {"n": "number", "x": schema.column(1).kind}, file_format))
        schema = Schema.from_json(schema.to_json())
        first = np.column_stack(features)[:, 1] if type(features) is list else features[:, 1]
        np.testing.assert_array_equal(np.array(schema.encode(again[:1]))[0, 1], first[0])
        return schema.column(1), first.tolist()

    return learned


MARKERS = [
    "n.a.",
    "--",
    "..",
    "unknown",
    "#DIV/0!",
    "***",
    "N.A",
    "Not Available",
    "#VALUE!",
    "—",
    "(NA)",
    "n/d",
]


@pytest.mark.parametrize(
    ("spelling", "marker"),
    [("{}", marker) for marker in MARKERS]
    + [("{} bhp", "null bhp"), ("{} bhp", " bhp"), ("{}kg", "n/a kg"), ("$ {}", "$ -"), ("{} €", "- €")],
)
def test_markers_among_numbers_are_missing_and_counted(learn, caplog, spelling, marker):
    column, values = learn([spelling.format(n) for n in range(990)] + [marker] * 10)
    np.testing.assert_array_equal(values, [*range(990), *[np.nan] * 10])
    assert column.kind == "number"
    assert f"read as missing: {marker.strip()!r} (10)" in caplog.text


@pytest.mark.parametrize("n_odd", [1, 10, 300])
@pytest.mark.parametrize("word", ["ask", "see note", "1200 - 1400", "<5", "about 50", "12K", "3 lb"])
def test_any_other_word_among_numbers_is_an_error_that_offers_the_options(learn, word, n_odd):
    with pytest.raises(
        ValueError, match=rf"{re.escape(repr(word))}.*(--missing.*--categorical|categorical_f)"
    ):
        learn([str(n) for n in range(1000 - n_odd)] + [word] * n_odd)


@pytest.mark.parametrize(
    "cells",
    [
        [f"{n} {'kg' if n % 3 else 'lb'}" for n in range(60)],
        [f"€{n}{'M' if n % 3 else 'K'}" for n in range(60)],
        [f"2024-01-{n:02}" for n in range(1, 29)] + ["soon"] * 9,
        [f"10:{n:02}" for n in range(40)] + ["late"] * 9,
        [f"{n}-SEP-14 05.30.00 PM" for n in range(10, 29)],
        [f"{n} janvier 2024" for n in range(1, 29)],
        [f"{n}.5" for n in range(60)] + ["B2"] * 9,
    ],
)
def test_quantities_dates_and_times_that_cannot_be_read_do_not_become_labels(learn, cells):
    with pytest.raises(ValueError, match="categorical"):
        learn(cells)


@pytest.mark.parametrize(
    "spelling",
    [
        *(
            "{}",
            " {} ",
            "{}.0",
            "Fr. {}.-",
            "Rs {}/-",
            "R$ {}",
            "USD {}",
            "Rs{}",
            "Rs. {}",
            "US${}",
            "CHF {}.00",
            "{} EUR",
            "{} zł",
            "₹{}",
        ),
        *(
            "{}kg",
            "{} sq ft",
            "{} Sq. Ft.",
            "{} m²",
            "{}m2",
            "{} km/h",
            "{}°C",
            "{} months",
            "{} %",
            "${}/hr",
        ),
    ],
)
def test_numbers_are_read_without_their_unit(learn, spelling):
    numbers = [12, 1366850, 7, 250]
    column, values = learn([spelling.format(number) for number in numbers])
    assert (column.kind, values) == ("number", numbers)


def test_a_unit_may_vary_in_case_and_number(learn):
    assert learn(["1 year", "2 years", "3 Years", "4years"])[1] == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["22:20", "5:05"], [80_400, 18_300]),
        (["22:20:30", "00:00:01.5"], [80_430, 1.5]),
        (["10:20 PM", "12:05am"], [80_400, 300]),
        (["2h 50m", "19h", "1h 5m"], [10_200, 68_400, 3900]),
        (["59:30", "1:02:03", "21:00"], [3570, 3723, 1260]),
    ],
)
def test_times_are_seconds(learn, cells, seconds):
    column, values = learn(cells)
    assert (column.kind, values) == ("number", seconds)


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        *((cell, date(1964, 1, 1)) for cell in ("1964-01", "1964/1", "01/1964", "1964M01", "1964 Jan")),
        *((cell, date(2024, 1, 1)) for cell in ("Jan-24", "January 2024", "jan 24", "Jan2024", "2024-W01")),
        *((cell, date(2024, 7, 1)) for cell in ("2024Q3", "Q3 2024", "2024-Q3", "2024年7月1日")),
        *(
            (cell, date(2023, 2, 13))
            for cell in ("13Feb2023", "13FEB23", "2023-Feb-13", "Mon, 13 Feb 2023", "13.02.23")
        ),
        *(
            (cell, datetime(2014, 9, 16, 17, 30))
            for cell in (
                *("20140916T173000", "20140916T1730Z", "20140916 17:30", "16SEP2014:17:30:00"),
                *("Tue Sep 16 19:30:00 +0200 2014", "Sept 16, 2014 at 5:30 p.m.", "2014-09-16 17:30:00 UTC"),
            )
        ),
    ],
)
def test_dates_are_read_in_any_usual_spelling(learn, cell, moment):
    column, values = learn([cell, "n.a.", cell])
    assert (column.kind, values[0]) == ("date", datetime(*moment.timetuple()[:6], tzinfo=UTC).timestamp())


def test_the_decimal_mark_and_date_order_of_the_fit_hold_for_one_row(learn):
    assert learn(["1.234", "2,5"])[1] == [1234, 2.5]
    assert learn(["03/04/1970", "13/01/1970"])[1] == [92 * 86_400, 12 * 86_400]
    with pytest.raises(ValueError, match=r"1970-04-03.*1970-03-04"):
        learn(["03/04/1970", "05/06/1970"])


CODES = {
    "postcodes with zeros": [f"{n:05}" for n in range(9000, 11_000, 20)],
    "postcodes of two countries": [str(n) for n in range(1000, 1090)] + ["SW1A 1AA", "K1A 0B1"] * 5,
    "Dutch postcodes": [f"{1000 + n} {chr(65 + n % 26)}{chr(65 + n % 7)}" for n in range(100)],
    "zip+4": [str(n) for n in range(90_000, 90_090)] + ["90210-1234", "90211-0001"],
    "tickets": [str(n) for n in range(17_000, 17_070)] + ["A/5 21171", "PC 17599", "STON/O2. 31", "LINE"] * 5,
    "stock codes": [str(n) for n in range(85_000, 85_080)] + ["85123A", "84406B", "POST"] * 4,
    "diagnoses": [f"{n}.{n % 7}" for n in range(200, 900)] + ["V57", "V58", "E909", "V45"],
    "seats": [f"{n}{letter}" for n in range(1, 20) for letter in "ABCD"],
    "numbered names": [f"Store {n}" for n in range(50)],
    "prefixed ids": [f"CUS{n}" for n in range(50)],
    "addresses": [f"{n} Main St" for n in range(50)],
    "names that start with a digit": ["1Fam"] * 90 + ["2Fam"] * 5 + ["Duplex"] * 5,
    "ordinals": ["1st", "2nd", "3rd", "4th"] * 9,
    "ranges": ["18-24", "25-34", "35-44", "10-12"] * 9,
    "a scale": ["0", "1", "2", "3+"] * 9,
    "chromosomes": [*map(str, range(1, 23)), "X", "Y"] * 9,
    "versions": ["1.2.10", "1.3.11", "2.0.1"],
    "addresses of hosts": [f"10.0.{n}.1" for n in range(50)],
    "seasons": [f"20{n}-{n + 1}" for n in range(12, 24)],
    "months": ["Jan", "Feb", "May"],
    "a third answer": ["true", "false", "unknown"],
    "long ids": [str(10**21 + n) for n in range(9)],
}


@pytest.mark.parametrize("cells", CODES.values(), ids=CODES)
def test_codes_stay_labels(learn, cells):
    assert set(learn(cells)[0].levels) == set(cells)


def test_a_declared_category_of_numerals_stays_one():
    frame = pd.DataFrame({"x": pd.Categorical(["1", "2"])})
    for X in (frame, pl.from_pandas(frame)):
        assert Schema.learn(X)[0].column(0).levels == ("1", "2")


def test_partitions_share_a_notation_or_are_refused():
    plain, kilos, pounds = (Schema.learn({"x": [cell]})[0] for cell in ("1", "2 kg", "3 lb"))
    assert Schema.union([plain, kilos]).encode_one({"x": "4 kg"}).tolist() == [[4]]
    with pytest.raises(ValueError, match=r"'x' has different .*notations"):
        Schema.union([kilos, pounds])
