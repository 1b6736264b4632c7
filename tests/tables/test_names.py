from collections import defaultdict

import numpy as np
import pandas as pd
import polars as pl
import pytest

from weald.tables.features import column_of
from weald.tables.schema import Schema

FRAME = pd.DataFrame({"Lot Area": np.arange(30.0), "rooms": np.arange(30) + 20, "age": np.arange(30) + 40})
SCHEMA, _ = Schema.learn(FRAME)


@pytest.mark.parametrize("n_rows", [1, 30])
def test_columns_match_by_name_when_reordered_respelled_or_among_others(n_rows):
    X = FRAME.iloc[:n_rows, ::-1].rename(columns={"Lot Area": " lot  area"}).assign(AGE=-1, note="text")
    features = SCHEMA.encode(X)
    assert np.array_equal(features if n_rows == 1 else np.column_stack(features), FRAME[:n_rows])
    assert SCHEMA.encode_one(X.iloc[0]).tolist() == [[0, 20, 40]]


def test_a_missing_column_is_named_with_a_suggestion():
    with pytest.raises(ValueError, match=r"missing column 'rooms' \(did you mean 'room'\?\)"):
        SCHEMA.encode(FRAME.rename(columns={"rooms": "room"}))
    with pytest.raises(ValueError, match="missing columns 'Lot Area', 'rooms'"):
        SCHEMA.encode_one(defaultdict(float, age=3))


def test_duplicated_or_ambiguous_columns_are_named():
    doubled = FRAME[["Lot Area", "rooms", "age", "age"]]
    for call in (Schema.learn, SCHEMA.encode):
        with pytest.raises(ValueError, match="more than one column named 'age'"):
            call(doubled)
    with pytest.raises(ValueError, match="'Age' and 'AGE' could each be 'age'"):
        SCHEMA.encode(doubled.set_axis(["Lot Area", "rooms", "Age", "AGE"], axis=1))


def test_without_names_on_both_sides_columns_go_by_position():
    unnamed, _ = Schema.learn(pd.DataFrame(FRAME.to_numpy()))
    assert (unnamed.named, unnamed.names, SCHEMA.named) == (False, ["x0", "x1", "x2"], True)
    assert np.array_equal(unnamed.encode(FRAME), FRAME)
    with pytest.raises(ValueError, match="X has 2 features, but weald is expecting 3 features as input"):
        SCHEMA.encode(np.ones((4, 2)))


@pytest.mark.parametrize("chosen", [["rooms"], [1], np.array([False, True, False]), pd.Index(["Rooms"])])
def test_categorical_adds_to_the_text_columns(chosen):
    schema, _ = Schema.learn(FRAME.assign(age="old"), chosen)
    assert schema.level_counts.tolist() == [0, 30, 1]


@pytest.mark.parametrize("chosen", [["roms"], [3], [-1], [True], [0.5], "rooms", ["rooms", 1]])
def test_a_bad_choice_of_categorical_columns_is_refused(chosen):
    with pytest.raises(ValueError, match="categorical_features"):
        Schema.learn(FRAME, chosen)


@pytest.mark.parametrize("n_rows", [1, 30])
@pytest.mark.parametrize("labels", [[0, 1, 2], [2019, 7, 3], [0.5, 1.5, 2.5], [("a", 1), ("a", 2), ("b", 1)]])
def test_columns_labelled_with_numbers_or_tuples_match_by_label(labels, n_rows):
    frame = FRAME.set_axis(pd.Index(labels), axis=1)
    schema = Schema.from_json(Schema.learn(frame)[0].to_json())
    assert not schema.named
    for X in (
        frame.iloc[:n_rows, [2, 0, 1]],
        pd.DataFrame(FRAME.to_numpy()[:n_rows]),
        FRAME.to_numpy()[:n_rows],
    ):
        features = schema.encode(X)
        assert np.array_equal(
            np.column_stack(features) if type(features) is list else features, FRAME[:n_rows]
        )
    assert schema.encode_one(frame.iloc[0, ::-1]).tolist() == [[0, 20, 40]]


def test_a_missing_label_is_named_among_those_found():
    schema, _ = Schema.learn(FRAME.set_axis([5, 6, 7], axis=1))
    with pytest.raises(ValueError, match=r"missing column '7'.* It has '5', '6', '8'"):
        schema.encode(FRAME.set_axis([5, 6, 8], axis=1))


def test_a_fit_on_an_array_knows_no_labels():
    schema, _ = Schema.learn(FRAME.to_numpy())
    assert np.array_equal(schema.encode(FRAME.set_axis([2, 0, 1], axis=1)), FRAME)


@pytest.mark.parametrize("labels", [list(FRAME), [3, 2, 1], [0.5, 2.5, 1.5], [("a", 1), ("a", 2), ("b", 1)]])
def test_rows_given_as_series_match_by_label(labels):
    frame = FRAME.set_axis(pd.Index(labels), axis=1)
    rows = [frame.iloc[0, ::-1], frame.iloc[1, [1, 0, 2]]]
    for given in (rows, tuple(rows)):
        assert Schema.learn(frame)[0].encode(given).tolist() == [[0, 20, 40], [1, 21, 41]]


@pytest.mark.parametrize("name", ["^a.*$", "*", "^(", "^$"])
def test_a_name_in_a_polars_frame_is_never_a_pattern(name):
    for cells in (["x", None, "y"], [3, None, 4], [True, None, False]):
        frame = pl.DataFrame({name: cells * 4, "ab": 1.0})
        plain = Schema.learn({"n": cells * 4})[1][0]
        np.testing.assert_array_equal(column_of(Schema.learn(frame)[1], 0), plain)
