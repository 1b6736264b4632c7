import numpy as np
import polars as pl
import pytest

from weald.tables.files import ReadOptions, SkippedRows, read_batches, read_for_fit, read_table

RANDOM = np.random.default_rng(0)
SALES = pl.DataFrame(
    {
        "id": range(101, 141),
        "town": ["Oslo", "Leeds"] * 20,
        "area": RANDOM.uniform(20, 200, 40).round(2),
        "price": RANDOM.integers(1000, 9000, 40),
    }
)
KINDS = {"id": "number", "town": "category", "area": "number", "price": "number"}
AREA, PRICE = SALES["area"].sum(), SALES["price"].sum()


@pytest.mark.parametrize(
    "footer",
    [
        *(f",{label},{AREA:.2f},{PRICE}\n" for label in ("", "Sum", "Summe", "All", "合計")),
        *(f"{label},,{AREA:.2f},{PRICE}\n" for label in ("Total", "Gesamt", "40")),
        f",,,{PRICE}\n",
        f',,{AREA / 40:.1f},"{PRICE:,}"\n',
        f",,{AREA:.0f},\n",
        f"\nSum,,{AREA:.2f},{PRICE}\n\nSource: county\n",
        f",,{AREA:.2f},{PRICE}\n,,,\n",
    ],
)
def test_a_row_of_totals_is_known_by_its_sums(saved, small_blocks, caplog, footer):
    path, skipped = saved(SALES.write_csv() + footer), SkippedRows()
    assert read_table(path, decimal=".").equals(SALES)
    assert "a row of totals is left out" in caplog.text
    batches = read_batches(path, KINDS, options=ReadOptions(decimal="."), skipped=skipped)
    assert pl.concat(batches, how="vertical_relaxed").equals(SALES)
    assert skipped.count


@pytest.mark.parametrize(
    "cells", [[1, 2, 3], [1, 2, 3, 6], [0] * 30 + [1, 1], [1, -1] * 9 + [2, 2], [0] * 20]
)
def test_a_row_that_is_a_sum_by_chance_is_kept(saved, cells):
    assert read_table(saved("x\n" + "".join(f"{cell}\n" for cell in cells)))["x"].to_list() == cells


def test_totals_with_means_below_them_are_refused(saved):
    with pytest.raises(ValueError, match="line 42: 'Total' starts a row of totals"):
        read_table(saved(SALES.write_csv() + f"Total,,{AREA},{PRICE}\nMean,,{AREA / 40},{PRICE / 40}\n"))


HEADERLESS = {
    "adult": "39, State-gov, 77516, <=50K\n50, Private, 83311, <=50K\n38, Private, 215646, >50K\n",
    "iris": "5.1,3.5,1.4,0.2,setosa\n4.9,3.0,1.4,0.2,setosa\n7.0,3.2,4.7,1.4,versicolor\n",
    "numbers": "1,2,3\n4,5,6\n7,8,9\n",
    "mushrooms": "p,x,s,n\ne,x,s,y\np,b,s,n\n",
    "a missing first cell": "?,A17,2024-01-31\n4.5,B20,2024-02-01\n3.5,C31,2024-02-02\n",
    "aligned": " 0.006  18.0  2\n 0.027   0.0  7\n12.500   0.0  7\n",
    "aligned with a tab": '18.0   8\t"ford torino"\n15.0   8\t"amc rebel"\n16.0   4\t"fiat 128"\n',
}


@pytest.mark.parametrize("text", HEADERLESS.values(), ids=HEADERLESS)
def test_a_file_without_a_header_names_the_option_and_is_read_with_it(saved, text):
    path = saved(text)
    for read in (read_table, lambda path: list(read_batches(path, {"age": "number"}))):
        with pytest.raises(ValueError, match=r"holds values, not names.*--no-header"):
            read(path)
    table, learned = read_for_fit(path, ReadOptions(header=False))
    assert (table.height, table.columns[:3]) == (3, ["column_1", "column_2", "column_3"])
    assert next(read_batches(path, {"column_2": "text"}, learned)).height == 3
    assert read_table(path, header=True).height == 2


def test_without_a_header_a_later_file_may_lack_the_target(saved):
    _, learned = read_for_fit(saved("a,1,2\nb,3,4\n"), ReadOptions(header=False), target="column_1")
    assert next(
        read_batches(saved("5,6\n"), {"column_2": "number", "column_3": "number"}, learned)
    ).rows() == [(5, 6)]


@pytest.mark.parametrize(
    "header",
    [
        "country,1990,1991,1992",
        "0,1,2,3",
        "name,2020,size,rank",
        "name,2024-01,2024-02,2024-03",
        "x,1st,2nd,3rd",
    ],
)
def test_names_may_be_numbers(saved, header):
    first = ["7.5", "8.5"] if header.startswith("0") else ["Chad", "Peru"]
    table = read_table(saved(f"{header}\n{first[0]},5.5,6.5,7\n{first[1]},8.5,9.5,10\n"))
    assert table.columns == header.split(",")


@pytest.mark.parametrize("row", [",", '"",""', " , ", ""])
def test_empty_rows_are_counted_with_their_lines(saved, row):
    skipped = SkippedRows()
    (batch,) = read_batches(saved(f"a,b\n1,2\n{row}\n3,4\n5,6\n\n\n"), {"a": "number"}, skipped=skipped)
    assert (batch.height, skipped.count) == (3, 1)
    assert skipped.places[0].endswith("line 3")
