from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from weald.tables.schema import Schema

FRAME = pd.DataFrame({"Lot Area": np.arange(12.0), "rooms": np.arange(12) + 20, "age": np.arange(12) + 40})
SCHEMA, _ = Schema.learn(FRAME)


@pytest.mark.parametrize("n_rows", [1, 12])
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
    assert schema.level_counts.tolist() == [0, 12, 1]


@pytest.mark.parametrize("chosen", [["roms"], [3], [-1], [True], [0.5], "rooms", ["rooms", 1]])
def test_a_bad_choice_of_categorical_columns_is_refused(chosen):
    with pytest.raises(ValueError, match="categorical_features"):
        Schema.learn(FRAME, chosen)
