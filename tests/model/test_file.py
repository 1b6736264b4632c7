import subprocess
import sys
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

from weald import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from weald.model.file import archive, load_model, save_model, tree_packing
from weald.model.terms import BaggedTerm
from weald.tasks.links import Exp
from weald.tasks.regression import Regression


def table(n_rows=400, seed=0, n_tags=12):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": np.where(random.random(n_rows) < 0.1, np.nan, random.normal(size=n_rows)),
            "floors": random.integers(5, size=n_rows),
            "town": random.choice(["Ålesund", "Bath", "Cork"], n_rows),
            "tag": [f"t{tag}" for tag in random.integers(n_tags, size=n_rows)],
            "sold": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=n_rows), "D"),
        }
    )
    return X, (X["size"].fillna(2) + X["floors"] + random.normal(size=n_rows)).to_numpy()


def bits(array):
    return array.dtype, array.shape, array.tobytes()


def reloaded(model, tmp_path):
    save_model(model, tmp_path / "model.weald")
    return load_model(tmp_path / "model.weald")


def assert_same(model, loaded, X):
    assert (loaded.schema, loaded.task.link, loaded.record) == (model.schema, model.task.link, model.record)
    assert (loaded.task.names, loaded.notes) == (model.task.names, model.notes)
    assert bits(loaded.score(loaded.schema.encode(X))) == bits(model.score(model.schema.encode(X)))
    assert bits(loaded.importances()) == bits(model.importances())
    for term, again in zip(model.terms, loaded.terms, strict=True):
        assert (again.weight, again.role) == (term.weight, term.role)
        forest, other = term.forest, again.forest
        for index, (tree, twin) in enumerate(zip(forest.trees, other.trees, strict=True)):
            assert (bits(twin.nodes), twin.seed) == (bits(tree.nodes), tree.seed)
            assert list(map(bits, other.tree_arrays(index))) == list(map(bits, forest.tree_arrays(index)))


FITS = {
    "regression": lambda X, y: RandomForestRegressor(4).fit(X, y),
    "best first": lambda X, y: RandomForestRegressor(4, max_leaf_nodes=30).fit(X, y),
    "pruned": lambda X, y: RandomForestRegressor(4, ccp_alpha=0.01).fit(X, y),
    "medians": lambda X, y: RandomForestRegressor(2, criterion="absolute_error").fit(X, y),
    "monotonic": lambda X, y: RandomForestRegressor(4, monotonic_cst={"floors": 1}).fit(X, y),
    "weighted": lambda X, y: RandomForestRegressor(4, bootstrap=False).fit(X, y, np.exp(y)),
    "only roots": lambda X, y: RandomForestRegressor(4).fit(X, 0 * y),
    "two targets": lambda X, y: RandomForestRegressor(4).fit(X, np.c_[y, y**2]),
    "binary": lambda X, y: RandomForestClassifier(4).fit(X, y > 2),
    "multiclass": lambda X, y: ExtraTreesClassifier(4, min_samples_leaf=3).fit(X, y.round()),
    "two labels": lambda X, y: RandomForestClassifier(4).fit(X, np.c_[y > 2, y // 2]),
}


@pytest.fixture(autouse=True)
def seeded():
    np.random.seed(0)


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_a_model_reloads_to_the_same_bits(fit, tmp_path):
    model = fit(*table()).model_
    assert_same(model, reloaded(model, tmp_path), table(seed=1, n_tags=15)[0])


def test_a_blend_with_mixed_trees_in_several_batches_reloads(tmp_path, monkeypatch):
    monkeypatch.setattr(tree_packing, "_BATCH_BYTES", 20_000)
    X, y = table()
    plain, *others = (FITS[name](X, y).model_ for name in ("regression", "monotonic", "weighted"))
    mixed = plain.forest.with_trees([model.forest.trees[0] for model in [plain, *others] * 3])
    model = replace(
        plain,
        terms=(BaggedTerm(plain.forest, 0.1), BaggedTerm(mixed, -1 / 3, "residual")),
        intercept=np.array([np.pi]),
        task=Regression(("y",), Exp(1.0)),
        fingerprint=None,
        notes={"id": "Größe", "errors": [0.1, None]},
    )
    assert_same(model, reloaded(model, tmp_path), X)


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_long_level_tables_shrink_and_route_every_level_as_before(kind, tmp_path):
    X, y = table(3000, n_tags=1000)
    model = kind(5, min_samples_leaf=5).fit(X, y > 2).model_
    loaded = reloaded(model, tmp_path)
    assert_same(model, loaded, table(20_000, seed=1, n_tags=1100)[0])
    for before, after in zip(model.forest.trees, loaded.forest.trees, strict=True):
        assert after.level_ranks[:4].tolist() == before.level_ranks[:4].tolist()
        assert len(set(after.level_ranks)) < len(set(before.level_ranks)) / 3
    first = (tmp_path / "model.weald").read_bytes()
    save_model(loaded, tmp_path / "again.weald")
    assert (tmp_path / "again.weald").read_bytes() == first


@pytest.mark.parametrize("scale", [1e-300, 1e300])
def test_extreme_numbers_reload(scale, tmp_path):
    X = np.array([[-np.inf], [-1e308], [-0.0], [5e-324], [1e308], [np.inf], [np.nan]])
    model = RandomForestRegressor(2, bootstrap=False).fit(X, scale * np.arange(7)).model_
    assert bits(reloaded(model, tmp_path).predict(X)) == bits(model.predict(X))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([-3, 0, 4], np.int8),
        np.array([1, 2**64 - 1], np.uint64),
        np.array([-1.0, 2.0], np.float32),
        np.array([False, True]),
        np.array([0]),
        np.array(["", "NA", "é🌳"], "U9"),
        np.array(["a", "b\0", "\udc80"], object),
        np.array(["a", "b"], np.dtypes.StringDType()),
        np.array([b"a", b"\xff"], "S4"),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
        np.array([1, 2], "timedelta64[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_keep_their_values_and_type(labels, tmp_path):
    X = np.arange(len(labels))[:, None]
    model = RandomForestClassifier(1, bootstrap=False).fit(X, labels).model_
    predicted = reloaded(model, tmp_path).predict(X)
    assert (predicted.dtype, predicted.tolist()) == (labels.dtype, labels.tolist())


def test_a_model_that_compresses_past_the_limit_is_padded_so_that_it_loads(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "_ALLOWANCE", 0)
    model = FITS["only roots"](*table()).model_
    many = model.with_term(BaggedTerm(model.forest.with_trees(model.forest.trees[:1] * 10_000)))
    assert len(reloaded(many, tmp_path).forest.trees) == 10_000
    assert bytes(5000) in (tmp_path / "model.weald").read_bytes()


@dataclass
class Square:
    pass


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"notes": {"a": {1}}}, "must be JSON"),
        ({"task": Regression(("y",), Square())}, "no place for Square"),
    ],
)
def test_a_model_that_cannot_be_saved_leaves_the_earlier_file_whole(change, message, tmp_path):
    model, path = FITS["binary"](*table()).model_, tmp_path / "model.weald"
    path.write_bytes(b"earlier")
    with pytest.raises(TypeError, match=message):
        save_model(replace(model, **change), path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"earlier"]


def test_loading_imports_no_heavy_library(tmp_path):
    save_model(FITS["binary"](*table()).model_, tmp_path / "model.weald")
    script = (
        "import sys; from weald.model.file import load_model; load_model(sys.argv[1]);"
        "print(sys.modules.keys() & {'sklearn', 'numba', 'polars', 'pandas', 'scipy'})"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.weald"]).strip() == b"set()"
    )
