import bz2
import csv
import gzip
import io
import json
import lzma
import os
import random
import subprocess
import sys
import zipfile
from compression import zstd
from datetime import date

import polars as pl
import pytest

from weald.limits import MAX_CELL_LENGTH
from weald.tables.files import read_batches, read_table

CLEAN = (
    "id,town,sold,area\n007,Zürich,2024-01-31,12.5\n008,Besançon,2024-02-01,\n009,Oslo,2024-02-02,1300.25\n"
)
KINDS = {"id": "text", "town": "category", "sold": "date", "area": "number"}
EXPECTED = {
    "id": ["007", "008", "009"],
    "town": ["Zürich", "Besançon", "Oslo"],
    "sold": [date(2024, 1, 31), date(2024, 2, 1), date(2024, 2, 2)],
    "area": [12.5, None, 1300.25],
}
ROWS = CLEAN.splitlines()[1:]
WRITE_TABLE = '"id","town","sold","area"\n' + "".join(
    f'"{n}",{row.removesuffix(",") + ",NA" if row.endswith(",") else row}\n' for n, row in enumerate(ROWS, 1)
)
RECORDS = [
    {name: str(cell) if name == "sold" else cell for name, cell in record.items() if cell}
    for record in pl.DataFrame(EXPECTED).to_dicts()
]


def aligned(cell_format):
    return "".join("".join(map(cell_format.format, line.split(","))) + "\n" for line in CLEAN.splitlines())


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()


SAVED_AS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "mac lines": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Sales, 2024\n\n" + CLEAN,
    "padded title": "Sales,,,\nBy,me,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n008", "\n\n  \n,,,\n008") + "\n\n",
    "padding": CLEAN.replace(",", " , "),
    "quotes after spaces": CLEAN.replace(",Oslo", ', "Oslo"'),
    "loose accents": CLEAN.replace("ü", "u\u0308"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "header ends in a comma": CLEAN.replace("area", "area,"),
    "header ends in commas": CLEAN.replace("area", "area,,,"),
    "header ends in a tab": CLEAN.replace("area", "area,").replace(",", "\t"),
    "header ends in a semicolon": CLEAN.replace("area", "area,").replace(",", ";").replace(".", ","),
    "rows end in a comma": CLEAN.replace("\n", ",\n").replace("area,", "area"),
    "source": CLEAN + "Source: county\n",
    "source with a comma": CLEAN + "\nSource: county, 2024\n",
    "padded source": CLEAN + ",,,\nData from the county office,,,\n",
    "rows affected": CLEAN + "\n(3 rows affected)\n\nCompletion time: 2024-02-03T10:00:00\n",
    "rows selected": CLEAN + "3 rows selected.\n",
    "footnotes": CLEAN + "\nNotes\n* provisional\n© County\n",
    "DOS end of file": CLEAN + "\x1a",
    "aligned, with no last line end": aligned("{:<12}").rstrip(),
    "code fence": "```csv\n" + CLEAN + "```\n",
    "ruled header": CLEAN.replace("area\n", "area\n--,----,----,----\n"),
    "pandas index": ",id,town,sold,area\n" + "".join(f"{n},{row}\n" for n, row in enumerate(ROWS)),
    "shuffled index": ",id,town,sold,area\n" + "".join(f"{9 - 4 * n},{row}\n" for n, row in enumerate(ROWS)),
    "index saved twice": "Unnamed: 0,id,town,sold,area\n"
    + "".join(f"{n},{row}\n" for n, row in enumerate(ROWS)),
    "write.csv": '"",id,town,sold,area\n' + "".join(f'"{n}",{row}\n' for n, row in enumerate(ROWS, 1)),
    "write.table": WRITE_TABLE.replace(",", " "),
    "write.table with commas": WRITE_TABLE,
    "write.table with semicolons": WRITE_TABLE.replace(",", ";").replace(".", ","),
    "write.table with tabs, unquoted": WRITE_TABLE.replace(",", "\t").replace('"', ""),
    "a ruled line": CLEAN.replace("area\n", "area\n--,----,----,----\n"),
    "a row of units": CLEAN.replace("area\n", "area\n,-,-,$\n"),
    "one space": CLEAN.replace(",\n", ",NA\n").replace(",", " "),
    "aligned left": aligned("{:<12}"),
    "aligned right": aligned("{:>12}"),
    "printed frame": "".join(f"{n or ' '}{line}\n" for n, line in enumerate(aligned("{:>12}").splitlines())),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zst": zstd.compress(CLEAN.encode()),
    "zip": zipped({"sales.csv": CLEAN}),
    "zip from a Mac": zipped({"d/": "", "d/sales.csv": CLEAN, "__MACOSX/d/._sales.csv": "x"}),
    "gzip in a zip": zipped({"sales.csv.gz": gzip.compress(CLEAN.encode(), mtime=0)}),
    "json lines": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "json lines from Windows": "\ufeff" + "".join(json.dumps(record) + "\r\n" for record in RECORDS) + "\r\n",
    "packed json lines": gzip.compress("\n".join(map(json.dumps, RECORDS)).encode(), mtime=0),
    "json records": json.dumps(RECORDS, indent=2),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")},
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(saved, way):
    path = saved(SAVED_AS[way])
    assert read_table(path).to_dict(as_series=False) == EXPECTED
    assert pl.concat(read_batches(path, KINDS)).to_dict(as_series=False) == EXPECTED


@pytest.mark.parametrize("seed", range(12))
def test_blocks_split_awkward_text_as_the_csv_module_wrote_it(saved, small_blocks, seed):
    draw = random.Random(seed)
    words = ["a,b", 'say "hi"', "two\nlines", "é€", "plain", 'x\n"\ny', None]
    rows = [(i, draw.choice(words), draw.choice(words)) for i in range(40)]
    text = io.StringIO()
    csv.writer(text, lineterminator=draw.choice(["\n", "\r\n"])).writerows([("n", "a", "b"), *rows])
    path = saved(text.getvalue(), draw.choice(["utf-8", "utf-16"]))
    assert read_table(path).rows() == rows
    assert pl.concat(read_batches(path, {"n": "number", "a": "text", "b": "text"})).rows() == rows


def test_a_quotation_mark_inside_a_cell_is_just_a_character(saved, small_blocks):
    assert (
        read_table(saved("a,b\n" + '5" pipe,1\nnail,2\n' * 21)).rows() == [('5" pipe', 1), ("nail", 2)] * 21
    )


def test_an_accent_after_many_plain_rows_is_read(saved, small_blocks):
    assert read_table(saved("a,b\n" + "x,1\n" * 100 + "Zürich,2\n", "cp1252"))["a"][-1] == "Zürich"


def test_a_change_of_encoding_halfway_is_refused(saved, small_blocks):
    with pytest.raises(ValueError, match=r"line 102: .*--encoding"):
        read_table(saved(("a,b\n" + "Zürich,1\n" * 100).encode() + "Zürich,1\n".encode("cp1252")))


def test_options_name_another_encoding_and_separator(saved):
    table = read_table(saved("a:b\nЛиши:1\n", "cp1251"), encoding="cp1251", separator=":")
    assert table.rows() == [("Лиши", 1)]


def test_an_unnamed_index_column_does_not_hide_the_header(saved):
    assert read_table(saved(",x\n0,5\n1,6\n")).to_dict(as_series=False) == {"x": [5, 6]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n1,2,3\n4,5\n6,7\n", "line 2: the header has 2 cells.* has 3"),
        ("x\n1,5\n2,5\n", "values, not names.*--separator"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "line 3: the header has 3 cells.* has 2"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4: the header has 2 cells.* has 3"),
        ('a,b\n1,2\n3,"open\n4,5\n', "line 3: a quotation mark is never closed"),
        ('a,b\n"x\ny",1\n\nz,2\nz,3\nz,oops\n', "line 7, column 'b': 'oops'"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4: 'Total' starts a row of totals"),
        ("a,a\n1,2\n", "more than one column named 'a'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "cut short"),
        (bz2.compress(CLEAN.encode())[:-12], "cut short"),
        (lzma.compress(CLEAN.encode())[:-12], "cut short"),
        (zstd.compress(CLEAN.encode())[:-12], "cut short"),
        (zipped({"a.csv": CLEAN})[:-12], "cut short"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), r"holds 2 files: \['a.csv', 'b.csv'\]"),
        ('{"a": 1}\n{"a": ', "line 2 is no JSON object"),
        ('```json\n{"a": 1, "b": 2}\n```\n', "line 1 is no JSON object"),
        (CLEAN + "010,Osl", "line 5: the header has 4 cells"),
        ("name,a,b\nJo van Dam,1,2\nAl de Wit,3,4\nEd van Es,5", "line 4: the header has 3 cells"),
        ('<table border="1">\n<tr><td>y</td></tr>\n</table>\n', "not a table .* starts with '<table"),
        ("a,b\n1,2\n3,4\na,b\n5,6\n", "line 4.*repeats the header"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "--encoding"),
        ("a,b\n1," + "x" * (MAX_CELL_LENGTH + 1) + "\n", "line 2.*over the limit"),
        ("a,b\n" + "1,x\n" * 99 + "1," + "x" * (MAX_CELL_LENGTH + 1) + "\n", "line 101.*over the limit"),
        ("a," * 100_001 + "\n", "100,002 columns"),
    ],
    ids=lambda value: str(value)[:9],
)
def test_a_broken_file_is_refused_with_its_place(saved, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(saved(content))


def test_a_clean_file_on_standard_input_needs_no_heavy_library():
    script = (
        "import sys; from weald.tables.files import read_table; print(read_table('-').rows(), "
        "{'chardet', 'clevercsv', 'pandas', 'pyarrow', 'numba', 'sklearn'} & set(sys.modules))"
    )
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=gzip.compress(b"a,b\n1,x\n", mtime=0)
    )
    assert output.strip() == b"[(1, 'x')] set()"


@pytest.mark.parametrize(
    ("encoding", "towns"),
    [
        *(("cp1252", towns) for towns in (["Tromsø", "€12"], ["Köln", "Bath"], ["São Paulo", "Orléans"])),
        ("cp1251", ["Москва", "Казань"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("cp932", ["東京", "さいたま"]),
    ],
)
def test_a_code_page_is_recognised_and_announced(saved, caplog, encoding, towns):
    table = read_table(saved("n,town\n" + "".join(f"{n},{towns[n % 2]}\n" for n in range(200)), encoding))
    assert table["town"][:2].to_list() == towns
    assert f"as in '{towns[0]}'. If that is wrong, give --encoding" in caplog.text


def test_serial_numbers_are_dates_where_dates_are_expected_and_else_are_pointed_out(saved, caplog):
    path = saved("sold,price,seen\n45322,45000,2024-01-31\n45323,90000,2024-02-01\n45324,7,45324.5\n")
    assert next(read_batches(path, {"sold": "date"}))["sold"].to_list() == EXPECTED["sold"]
    table = read_table(path)
    assert (table["sold"][0], str(table["seen"][2])) == (45322, "2024-02-02 12:00:00")
    assert "'sold' is read as numbers. If they are a spreadsheet's dates (45322 is 2024-01-31)" in caplog.text
    assert "'price'" not in caplog.text


def test_a_wide_file_is_read_in_larger_blocks(saved, small_blocks, monkeypatch):
    monkeypatch.setattr("weald.tables.files.delimited._COLUMNS_PER_BLOCK", 4)
    table = pl.DataFrame({f"c{i}": [i, None, 0.5] if i % 2 else [1, 2, 3] for i in range(41)}, strict=False)
    assert read_table(saved(table.write_csv())).equals(table)


def test_aligned_cells_may_hold_spaces(saved):
    text = "town        area\nNew York    12.5\nOslo           3\nLa Paz      40.1\n"
    assert read_table(saved(text)).rows() == [("New York", 12.5), ("Oslo", 3), ("La Paz", 40.1)]


@pytest.mark.parametrize(
    "cells", [["Jo Dam", "Al Wit"], ["12 kg", "3 kg"], ["2024-01-31 10:00", "2024-02-01 11:00"]]
)
@pytest.mark.parametrize("name", ["x", "my x"])
def test_one_column_with_spaces_stays_one(saved, name, cells):
    assert read_table(saved("\n".join([name, *cells, ""]))).columns == [name]


@pytest.mark.parametrize(
    ("text", "start"),
    [
        (
            "% Iris\n@relation iris\n@attribute a real\n@attribute y real\n@data\n5.1,3\n4.9,4\n5,3\n",
            "% Iris",
        ),
        ("[data]\ny=1\nx=2\n", r"\[data"),
        ("1 1:0.5 3:2\n0 2:1\n1 1:0.2\n", "1 1:0.5"),
        ("x~y\n1~2\n3~4\n", "x~y"),
    ],
)
def test_a_file_in_another_format_shows_what_was_found(saved, text, start):
    with pytest.raises(ValueError, match=f"The file starts with '{start}.*another format.*--separator"):
        read_table(saved(text), columns=["y"])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="There is no fork on Windows.")
@pytest.mark.parametrize(("before", "answer"), [("pass", "(3, 4)"), ("polars.read_csv(path)", "spawn")])
def test_a_forked_child_reads_or_names_the_fix(saved, before, answer):
    script = f"""
import os, signal, sys, polars
path = open(sys.argv[1], "rb").read()
{before}
if not os.fork():
    signal.alarm(60)
    import weald
    try:
        print(weald.read_table(sys.argv[1]).shape, flush=True)
    except RuntimeError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    assert answer in subprocess.check_output([sys.executable, "-c", script, saved(CLEAN)], text=True)
