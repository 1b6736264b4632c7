from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest

from weald.tables import levels
from weald.tables.cells import MISSING_TEXT
from weald.tables.features import column_of
from weald.tables.schema import Schema


def learn(cells):
    return Schema.learn({"c": cells}, ["c"])[0]


def codes(schema, cells):
    """The codes in a batch, checked against those of each row alone."""
    batch = column_of(schema.encode({"c": cells * 9}), 0)[: len(cells)].tolist()
    assert batch == [schema.encode_one({"c": cell})[0, 0] for cell in cells]
    return batch


def test_levels_sort_as_numerals_then_words_then_missing():
    assert learn(["b", None, 10, " a ", "a", 9.0, "007", -0.5]).column(0).levels == (
        *("-0.5", "007", "9", "10", "a", "b"),
        None,
    )


def test_a_number_is_one_level_however_it_is_stored():
    schema = learn([1, 1.0, "1", 2])
    assert codes(schema, [2, 2.0, "2", "2.0", np.float32(2), Decimal("2.00"), 3]) == [1] * 6 + [2]


def test_postcodes_that_lost_their_zeros_still_match():
    assert codes(learn(["01234", "AB1"]), [1234, "01234", 1235]) == [0, 0, 2]


@pytest.mark.parametrize("spelling", ["NA", " None ", "null", "#N/A", "", None, np.nan, pd.NA, pd.NaT])
def test_a_lone_spelling_that_pandas_reads_as_nan_is_the_missing_level(spelling):
    spellings = [*sorted(MISSING_TEXT), " NA ", None, np.nan, pd.NA, pd.NaT]
    schema = learn(["none", spelling])
    assert schema.column(0).levels == ("none", None)
    assert codes(schema, spellings) == [1] * len(spellings)
    assert codes(learn(["a", "b"]), spellings) == [2] * len(spellings)


@pytest.mark.parametrize("words", [("NA", "None"), ("N/A", "null"), ("NULL", "nan"), ("#N/A", "n/a")])
def test_several_such_spellings_stay_apart_even_across_partitions(words):
    cells = ["EU", *words, None]
    schema = Schema.from_json(learn(cells).to_json())
    assert sorted(codes(schema, cells)) == [0, 1, 2, 3]
    assert codes(schema, [f" {words[0]} ", ""]) == codes(schema, [words[0], None])
    assert Schema.union(Schema.from_json(learn([cell]).to_json()) for cell in cells) == schema


@pytest.mark.parametrize("levels", [[0.1, 0.2], [1.1, 2.7], [-0.3, 1e-5], [19.99, 1234.56]])
def test_levels_match_between_float32_and_doubles(levels):
    singles, doubles = np.array(levels, np.float32), np.array(levels)
    for fitted, given in (singles, doubles), (doubles, singles):
        assert codes(learn(fitted), list(given)) == [0, 1]
        assert codes(learn(fitted), [levels[0] * (1 + 1e-5)]) == [2]


def test_case_spacing_and_normal_form_match_after_an_exact_match_and_never_by_a_guess():
    schema = learn(["Café noir", "RED", "Red"])
    assert codes(schema, [" cafe\u0301   NOIR", "RED", "Red ", "red", "blue"]) == [0, 1, 2, 3, 3]


@pytest.mark.parametrize("n_levels", [54, 65, 256, 300, 70_000])
def test_any_number_of_levels_gets_its_own_codes_and_one_more_for_the_unseen(n_levels):
    words = [f"w{index:05}" for index in range(n_levels)]
    schema, features = Schema.learn(pl.DataFrame({"c": words}))
    assert np.array_equal(features[0], np.arange(n_levels))
    assert np.array_equal(schema.encode(pd.DataFrame({"c": [*words, "new"]}))[0], np.arange(n_levels + 1))


def test_frames_whose_category_codes_differ_agree():
    cells = ["x", "z", "y"] * 4
    schema, _ = Schema.learn(pd.DataFrame({"c": pd.Categorical(cells, ["z", "unused", "y", "x"])}))
    assert schema.column(0).levels == ("x", "y", "z")
    for column in (
        pl.Series(cells, dtype=pl.Enum(["y", "q", "x", "z"])),
        pl.Series(cells, dtype=pl.Categorical),
    ):
        assert schema.encode(pl.DataFrame({"c": column}))[0].tolist() == [0, 2, 1] * 4


@pytest.mark.parametrize("step", [1, 3, 0.5, 10**9])
@pytest.mark.parametrize("dtype", [np.float64, object])
def test_numeric_levels_are_coded_in_order(step, dtype):
    draws = np.random.default_rng(0).integers(-20, 20, 300)
    _, features = Schema.learn((draws * step).astype(dtype)[:, None], [0])
    assert np.array_equal(features[0], np.unique(draws, return_inverse=True)[1])


def test_ids_past_2_to_the_53_are_distinct_levels_even_beside_missing_cells():
    cells = [2**60, 2**60 + 1, None]
    for X in (pl.DataFrame({"c": cells}), pd.DataFrame({"c": pd.array(cells)})):
        assert Schema.learn(X, ["c"])[1][0].tolist() == [0, 1, 2]


def test_too_many_levels_or_too_long_a_cell_is_refused_by_name(monkeypatch):
    with pytest.raises(ValueError, match="'c' has a cell of 1,000,001 characters"):
        learn(["x" * 1_000_001])
    monkeypatch.setattr(levels, "MAX_LEVELS", 3)
    assert learn(list("abc")).level_counts.tolist() == [3]
    with pytest.raises(ValueError, match="'c' has 4 levels"):
        learn(list("abcd"))


def test_bins_from_pandas_cut_and_uuids_are_levels():
    frame = pd.DataFrame({"bin": pd.cut([1, 7, 99] * 4, [0, 5, 10]), "key": [UUID(int=1), UUID(int=0)] * 6})
    schema, features = Schema.learn(frame)
    assert schema.column(0).levels == ("(0, 5]", "(5, 10]", None)
    assert np.column_stack(features)[:3].tolist() == [[0, 1], [1, 0], [2, 1]]
    assert schema.encode(frame[:3]).tolist() == [[0, 1], [1, 0], [2, 1]]
