import copy
import datetime as dt
import json
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from weald.tables.schema import Schema

NAN = np.nan
CELLS = {
    "size": [1.5, None, np.inf, -2.0] * 3,
    "count": [3, 1, None, 2] * 3,
    "sold": [True, False, None, True] * 3,
    "town": ["b", " a", None, ""] * 3,
    "day": [dt.date(2024, 1, 1), None, dt.date(2024, 1, 8), dt.date(2024, 1, 1)] * 3,
    "price": [Decimal("0.10"), Decimal("2.35"), None, Decimal("7.00")] * 3,
    "wait": [dt.timedelta(minutes=1), None, dt.timedelta(milliseconds=-1), dt.timedelta(0)] * 3,
    "opens": [dt.time(1), dt.time(0, 0, 1, 500_000), None, dt.time(0)] * 3,
    "blank": [None] * 12,
}
EXPECTED = np.array(
    [
        [1.5, 3, 1, 1, 1_704_067_200, 1, 0.1, 60, 3600, NAN],
        [NAN, 1, 0, 0, NAN, NAN, 2.35, NAN, 1.5, NAN],
        [np.inf, NAN, NAN, 2, 1_704_672_000, 8, NAN, -0.001, NAN, NAN],
        [-2, 2, 1, 2, 1_704_067_200, 1, 7, 0, 0, NAN],
    ]
    * 3
)
CONTAINERS = {
    "dict": dict,
    "records": lambda cells: pl.DataFrame(cells).to_dicts(),
    "pandas": pd.DataFrame,
    "pandas objects": lambda cells: pd.DataFrame(cells, dtype=object),
    "pandas nullable": lambda cells: pd.DataFrame(cells).convert_dtypes(),
    "pandas category": lambda cells: pd.DataFrame(cells).astype({"town": "category", "day": "M8[s]"}),
    "pandas arrow": lambda cells: pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars lazy": pl.LazyFrame,
    "arrow": pa.table,
    "arrow views": lambda cells: pl.DataFrame(cells).to_arrow(compat_level=pl.CompatLevel.newest()),
    "arrow batch": pa.record_batch,
}
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]


def dense(features):
    return np.column_stack(features) if isinstance(features, list) else features


def rows_of(cells, start, stop):
    return {name: column[start:stop] for name, column in cells.items()}


@pytest.mark.parametrize("container", CONTAINERS.values(), ids=CONTAINERS)
def test_every_container_gives_the_same_schema_and_features_alone_or_in_a_batch(container):
    schema, features = Schema.learn(container(CELLS))
    assert schema == Schema.learn(CELLS)[0]
    kinds = [schema.column(index).kind for index in range(5)]
    assert kinds == ["number", "number", "boolean", "category", "date"]
    np.testing.assert_array_equal(dense(features), EXPECTED)
    for start, stop in [(0, 12), (0, 4), (0, 1), (1, 2), (2, 3)]:
        batch = container(rows_of(CELLS, start, stop))
        np.testing.assert_array_equal(dense(schema.encode(batch)), EXPECTED[start:stop])


def test_a_dict_gives_the_same_row_as_a_batch():
    schema, _ = Schema.learn(CELLS)
    for index in range(4):
        row = schema.encode_one({name: column[index] for name, column in CELLS.items()})
        np.testing.assert_array_equal(row, EXPECTED[index : index + 1], strict=True)


@pytest.mark.parametrize("container", [list, np.array, lambda rows: np.array(rows, dtype=object)])
def test_numbers_beside_text_stay_numbers_in_lists_and_arrays(container):
    rows = [[1.5, "b", "007", True], [NAN, "a", "010", False]] * 5
    schema, features = Schema.learn(container(rows))
    assert schema == Schema.learn(pd.DataFrame(rows))[0]
    for result in (features, schema.encode(container(rows)), schema.encode(container(rows[:2]))):
        np.testing.assert_array_equal(dense(result)[:2], [[1.5, 1, 0, 1], [NAN, 0, 1, 0]])


@pytest.mark.parametrize(
    "X", [np.ones((3, 4), np.int8), np.ones((4, 6), np.float32).T[::2], sparse.eye_array(3, 4, format="csc")]
)
def test_numeric_arrays_and_sparse_matrices_pass_through(X):
    schema, features = Schema.learn(X)
    assert features is X and schema.encode(X) is X


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("n_rows", [1, 20, 5000])
def test_frames_of_mixed_numbers_keep_their_values(frame, n_rows):
    values = np.arange(n_rows)
    cells = {"a": values + 2**40, "b": (values / 4).astype("f4"), "c": values.astype("u1"), "d": -values}
    schema, features = Schema.learn(frame(cells))
    for result in (features, schema.encode(frame(cells))):
        assert np.array_equal(dense(result), np.column_stack(list(cells.values())))


def test_long_numeric_columns_are_not_copied():
    frame = pd.DataFrame({"a": np.arange(5000), "b": np.ones(5000, np.float32)})
    assert np.shares_memory(Schema.learn(frame)[1][1], frame["b"].to_numpy())


def test_masked_cells_are_missing():
    _, features = Schema.learn(np.ma.masked_equal([[1, -9], [2, 3]], -9))
    np.testing.assert_array_equal(dense(features), [[1, NAN], [2, 3]])


@pytest.mark.parametrize(
    "dtype", [pl.Null, pl.String, pl.Float64, pl.Int8, pl.Boolean, pl.Date, pl.Categorical]
)
def test_a_null_column_of_any_type_is_missing(dtype):
    schema, _ = Schema.learn(CELLS)
    blank = pl.DataFrame({name: pl.Series([None] * 12, dtype=dtype) for name in CELLS})
    for X in (blank, blank.to_pandas(), blank.to_arrow()):
        features = schema.encode(X)
        np.testing.assert_array_equal(dense(features)[0], [NAN] * 3 + [2] + [NAN] * 6)
        assert schema.surprises(features) == ({}, list(CELLS)[:-1])
        assert Schema.learn(X)[0] == Schema.learn(dict.fromkeys(CELLS, (None,)))[0]


@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("n_rows", [4, 12])
def test_text_in_a_number_column_is_parsed_or_named(frame, n_rows):
    schema, _ = Schema.learn({"size": [1.0, 2.0]})
    cells = [" 1.5", "NA", "?", "1e3"] * (n_rows // 4)
    np.testing.assert_array_equal(dense(schema.encode(frame({"size": cells})))[:4, 0], [1.5, NAN, NAN, 1000])
    with pytest.raises(ValueError, match=f"'size' holds 'big' in row {n_rows - 1} "):
        schema.encode(frame({"size": [*cells[:-1], "big"]}))


def test_a_stray_word_among_numbers_does_not_retype_the_column():
    with pytest.raises(ValueError, match=r"'a' holds 'oops' in row 200 .*categorical_features"):
        Schema.learn({"a": [*range(200), "oops"]})


@pytest.mark.parametrize("container", [*FRAMES, dict])
@pytest.mark.parametrize("last", [1, None])
def test_whole_numbers_that_would_merge_are_refused_by_name(container, last):
    ids = [2**53, 2**53 + 1, last]
    cells = {"x": [0.5] * 3, "id": pd.array(ids) if container is pd.DataFrame and not last else ids}
    with pytest.raises(ValueError, match="'id' holds 9007199254740992 and 9007199254740993"):
        Schema.learn(container(cells))
    assert Schema.learn(container({"id": [2**60, 2**61, last]}))[0].column(0).kind == "number"


@pytest.mark.parametrize("layout", [np.array, list, sparse.csr_array])
def test_whole_numbers_that_would_merge_are_refused_in_matrices(layout):
    with pytest.raises(ValueError, match="'x1' holds"):
        Schema.learn(layout([[0, -(2**62)], [0, -(2**62) - 1]]))


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.ones((2, 2), complex), ValueError, "Complex data not supported"),
        (pd.DataFrame({"z": [1j]}), ValueError, "Complex data not supported: column 'z'"),
        (np.ones(3), ValueError, "Reshape your data"),
        (pd.Series([1, 2]), ValueError, "Reshape your data"),
        ([1, 2], ValueError, "Reshape your data"),
        (np.ones((2, 2, 2)), ValueError, "must be 2-D"),
        (np.ones((0, 2)), ValueError, "no rows"),
        (
            np.ones((12, 0)),
            ValueError,
            r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1 is required.",
        ),
        ([[1, 2], [3]], ValueError, "Row 1 of X does not have 2 cells"),
        ([[1.0], [{"a": 1}]], TypeError, "argument must be .* string.* number.*row 1"),
        (pl.DataFrame({"tags": [[1], [2]]}), TypeError, "column 'tags'"),
        ("train.csv", TypeError, "must be a table"),
        (np.broadcast_to(0.0, (2**31, 1)), ValueError, "limit is 2,147,483,647"),
        (np.broadcast_to(0.0, (1, 10**7 + 1)), ValueError, "limit is 10,000,000"),
    ],
)
def test_what_is_not_a_table_gets_a_clear_error(X, error, message):
    with pytest.raises(error, match=message):
        Schema.learn(X)


def test_sparse_input_has_no_categories():
    with pytest.raises(ValueError, match="not supported with sparse input"):
        Schema.learn(sparse.eye_array(3), [0])


def test_surprises_count_unseen_levels():
    schema, features = Schema.learn(CELLS)
    assert schema.surprises(features) == ({}, [])
    assert schema.surprises(schema.encode(CELLS | {"town": ["a", "c", "d"] * 4})) == ({"town": 8}, [])


@pytest.mark.parametrize("size", [1, 2, 5])
def test_the_union_of_partitions_equals_the_whole(size):
    parts = [Schema.learn(rows_of(CELLS, start, start + size))[0] for start in range(0, 12, size)]
    assert Schema.union(parts) == Schema.union(parts[::-1]) == Schema.learn(CELLS)[0]


def test_partitions_that_disagree_are_refused():
    with pytest.raises(ValueError, match="'a' is a category in some partitions and a number in others"):
        Schema.union([Schema.learn({"a": [1]})[0], Schema.learn({"a": ["x"]})[0]])
    with pytest.raises(ValueError, match="same columns"):
        Schema.union([Schema.learn({"a": [1]})[0], Schema.learn({"b": [1]})[0]])


def test_a_schema_survives_json_and_pickle():
    schema, _ = Schema.learn(CELLS)
    for restored in (
        Schema.from_json(json.loads(json.dumps(schema.to_json()))),
        pickle.loads(pickle.dumps(schema)),
    ):
        assert list(map(restored.column, range(9))) == list(map(schema.column, range(9)))
        np.testing.assert_array_equal(dense(restored.encode(CELLS)), EXPECTED)
    assert schema != Schema.learn(CELLS | {"town": ["c"] * 12})[0]


def places_in(value, path=()):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield (*path, key)
        yield from places_in(value[key], (*path, key))


def test_a_damaged_schema_is_refused_or_is_a_valid_one():
    saved = Schema.learn(CELLS)[0].to_json()
    refused = 0
    for *parents, key in places_in(saved):
        for wrong in (None, -1, 3, 2**100, 0.5, NAN, True, "", "a", "../x", [], [[]], {}, {"a": 1}):
            holder = damaged = copy.deepcopy(saved)
            for parent in parents:
                holder = holder[parent]
            holder[key] = wrong
            try:
                schema = Schema.from_json(damaged)
            except ValueError:
                refused += 1
                continue
            assert schema.to_json() == damaged
            assert schema.encode_one(dict.fromkeys(schema.names)).shape == (1, len(schema.level_counts))
    assert refused > 300


def test_a_fresh_schema_serves_many_threads():
    schema = pickle.loads(pickle.dumps(Schema.learn(CELLS)[0]))
    with ThreadPoolExecutor(6) as pool:
        for features in pool.map(schema.encode, [frame(CELLS) for frame in FRAMES] * 8):
            np.testing.assert_array_equal(dense(features), EXPECTED)


def test_pandas_needs_no_pyarrow_and_loads_no_other_library():
    script = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd
from weald.tables.schema import Schema
frame = pd.DataFrame({"a": ["y", None, "x"] * 4, "t": pd.date_range("2020", periods=12, tz="UTC")})
schema, features = Schema.learn(frame)
assert features[0][:3].tolist() == schema.encode(frame[:3])[:, 0].tolist() == [1, 2, 0]
assert not {"polars", "scipy", "sklearn", "numba", "narwhals"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("dtype", [bool, np.uint8, int, float])
@pytest.mark.parametrize("beside", [{}, {"size": np.arange(40.0)}])
def test_sparse_dummies_stay_sparse(dtype, beside):
    frame = pd.get_dummies(pd.DataFrame({"tag": list("abcdefgh") * 5} | beside), sparse=True, dtype=dtype)
    schema, features = Schema.learn(frame)
    for matrix in (features, schema.encode(frame), schema.encode(frame.iloc[:, ::-1])):
        assert sparse.issparse(matrix)
        assert np.array_equal(matrix.toarray(), frame.to_numpy(float))
    assert np.array_equal(schema.encode(frame[:1]), frame[:1].to_numpy(float))


def test_string_views_are_read_by_a_pyarrow_that_cannot_cast_them(monkeypatch):
    monkeypatch.setattr("weald.tables.frames.arrow._CASTS_VIEWS", False)
    np.testing.assert_array_equal(dense(Schema.learn(CONTAINERS["arrow views"](CELLS))[1]), EXPECTED)


@pytest.mark.parametrize("casts_views", [True, False])
@pytest.mark.parametrize(
    "holding",
    [
        lambda views: pa.table({"x": pa.chunked_array([views[:5], views[5:]])}),
        lambda views: pa.record_batch({"x": views}),
        lambda views: pa.table({"x": pa.DictionaryArray.from_arrays(list(range(len(views))), views)}),
        lambda views: pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(views)}),
    ],
    ids=["chunks", "record batch", "dictionary", "pandas"],
)
def test_string_views_are_read_wherever_they_are_held(monkeypatch, holding, casts_views):
    monkeypatch.setattr("weald.tables.frames.arrow._CASTS_VIEWS", casts_views)
    X = holding(pa.array(["b", "a text of over twelve bytes", None] * 20, pa.string_view()))
    schema, features = Schema.learn(X)
    assert schema.column(0).levels == ("a text of over twelve bytes", "b", None)
    assert dense(features).ravel().tolist() == [1, 0, 2] * 20
