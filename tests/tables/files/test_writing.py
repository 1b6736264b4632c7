import polars as pl
import pytest

from weald.tables.files import read_table, write_table

TABLE = pl.DataFrame({"id": ["007", "a,b", "Zürich"], "y": [0.1 + 0.2, -2.5, None]})


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz", "OUT.PARQUET"])
def test_batches_come_back_as_one_table(tmp_path, name):
    write_table(TABLE.iter_slices(2), tmp_path / name)
    assert read_table(tmp_path / name).equals(TABLE)
    write_table(TABLE.clear(), tmp_path / name)
    assert read_table(tmp_path / name).columns == TABLE.columns


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_halfway_leaves_the_earlier_file(tmp_path, name):
    def batches():
        yield TABLE
        raise ValueError("bad row")

    (tmp_path / name).write_text("earlier")
    with pytest.raises(ValueError, match="bad row"):
        write_table(batches(), tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_formulas_stay_text_and_numbers_and_ids_are_untouched(capfd, dtype):
    formulas, ordinary = (
        ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1"],
        ["-5", "+4412", "-1e-3", "007", "A-1", "-"],
    )
    write_table(pl.DataFrame({"=x": pl.Series(formulas + ordinary, dtype=dtype)}), "-")
    assert capfd.readouterr().out.splitlines() == ["'" + text for text in ["=x", *formulas]] + ordinary


def test_a_format_that_is_not_written_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\.csv"):
        write_table(TABLE, tmp_path / "out.xlsx")


def test_signs_that_compute_nothing_are_written_as_they_are_and_the_rest_are_counted(capfd, caplog):
    harmless = ["+ve", "-ve", "+44 20 7946 0000", "+1 (555) 010-0000", "-5 kg", "--", "+/-", "-10%", "-other"]
    formulas = ["+cmd|' /C calc'!A0", "-SUM(A1)", "+1-555-0100", "-ve+A1"]
    write_table(pl.DataFrame({"^a.*$": harmless + formulas}), "-")
    assert capfd.readouterr().out.splitlines() == ["^a.*$", *harmless, *("'" + text for text in formulas)]
    assert "apostrophe in front: 4." in caplog.text
