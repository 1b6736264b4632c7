"""Files are taken apart and forged here from docs/model-file.md alone, with a right checksum."""

import copy
import hashlib
import json
import pickle
import struct
import tracemalloc
from compression import zstd

import numpy as np
import pytest
from releases import honest_scores

import weald
from weald.model.file import archive, load_model

RANDOM = np.random.default_rng(0)
X = np.c_[RANDOM.normal(size=90), RANDOM.integers(4, size=90), RANDOM.integers(3, size=90)]
Y = X.sum(axis=1)


class Forgery:
    def __init__(self, content):
        start, size = struct.unpack("<QQ", content[-48:-32])
        self.body = content[:start]
        self.manifest = json.loads(zstd.decompress(content[start : start + size]))
        self.batch = self.manifest["terms"][0]["forest"]["batches"][0]

    def append(self, frame):
        self.body += frame
        return [len(self.body) - len(frame), len(frame)]

    def _join(self, blocks, dtype, size):
        planes = np.zeros((size, np.dtype(dtype).itemsize), np.uint8)
        for at, (start, length) in enumerate(blocks):
            planes[:, at] = list(zstd.decompress(self.body[start : start + length]))
        return planes.ravel().view(dtype)

    def arrays(self):
        """The entry of each array that has items, wherever it is."""
        values = (holder[key] for holder, key in places(self.manifest))
        return [value for value in values if isinstance(value, dict) and all(value.get("shape", [0]))]

    def get(self, entry):
        size = np.prod(entry["shape"])
        if "distinct" not in entry:
            return self._join(entry["planes"], entry["dtype"], size).reshape(entry["shape"])
        distinct = self._join(entry["distinct"], entry["dtype"], entry["n_distinct"])
        return distinct[self._join(entry["planes"], "<u4", size)].reshape(entry["shape"])

    def put(self, entry, array):
        planes = array.ravel().view(np.uint8).reshape(array.size, array.itemsize).T
        blocks = [self.append(zstd.compress(plane.tobytes())) for plane in planes]
        entry.clear()
        entry |= {"dtype": array.dtype.str, "shape": array.shape, "planes": blocks}

    def content(self, text=None):
        place = self.append(zstd.compress(text or json.dumps(self.manifest).encode()))
        return signed(self.body + struct.pack("<QQ", *place))


def places(value, skipped=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if key not in skipped:
                yield from places(value[key], skipped)


def signed(body):
    return body + hashlib.sha256(body).digest()


def thinned(estimator):
    """An Auto model with few trees in each forest, which is quick to load."""
    model = estimator.model_ = estimator.model_.first(0.01)
    assert model.linear.by_fold and model.uncertainty
    return estimator


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model"
    shared, labels, weights = {"categorical_features": [1, 2], "random_state": 0}, (Y // 2).astype(str), 9 + Y
    groups = np.arange(90) // 2
    estimators = {
        "regression": weald.RandomForestRegressor(3, **shared).fit(X, Y),
        "monotonic": weald.RandomForestRegressor(3, monotonic_cst=[1, 0, 0], **shared).fit(X, Y),
        "classes": weald.RandomForestClassifier(3, max_depth=4, **shared).fit(X, labels),
        "quantile": weald.QuantileForestRegressor(3, **shared).fit(X, Y, weights),
        "auto": thinned(
            weald.AutoForestRegressor(log_target=True, **shared).fit(X, np.exp(Y), time=X[:, 0])
        ).update(X, np.exp(Y)),
        "auto classes": thinned(
            weald.AutoForestClassifier(**shared).fit(X, np.digitize(Y, [2, 3]), groups=groups, time=X[:, 0])
        ),
    }
    return {name: estimator.save(path) or path.read_bytes() for name, estimator in estimators.items()}


@pytest.fixture
def load(tmp_path):
    def load(content, loader=weald.load):
        (tmp_path / "model.weald").write_bytes(content)
        return loader(tmp_path / "model.weald")

    return load


def assert_sound(model):
    """The slow, obvious statement of what the kernels assume."""
    for forest in (term.forest for term in model.terms):
        for tree in forest.trees:
            children = []
            for index, (number, left, test) in enumerate(tree.nodes.tolist()):
                assert number == number
                if test:
                    assert 0 <= test // 2 - 1 < model.schema.n_features and left > index
                    children += [left, left + 1]
                else:
                    assert left == index
                    assert forest.width == 1 or number in range(len(tree.values))
            assert sorted(children) == list(range(1, len(tree.nodes)))
            assert tree.values.shape[1] == model.task.width
            assert len(tree.level_ranks) == sum(count + 1 for count in forest.level_counts if count)
            n_records = len(tree.numbers) or (len(tree.nodes) + 1) // 2
            assert len(tree.counts) == len(tree.weights) == len(tree.impurities) == n_records


def use(model):
    """Run every kernel that reads a saved part."""
    features = model.schema.encode(X)
    scores = model.score(features, 1)
    assert len(model.predict(features, 1)) == len(honest_scores(model, X)) == len(X)
    model.importances(1)
    assert model.far_values(features)[0] <= len(X)
    if model.leaf_rows:
        assert np.isin(
            model.leaf_rows.quantiles(model.forest, features, np.array([0.0, 0.5, 1.0]), 1),
            model.leaf_rows.targets,
        ).all()
    if model.uncertainty and model.uncertainty[0].overall.reaches(0.8):
        if model.task.kind == "classification":
            assert model.sets(features, scores, 0.8)[0].any(axis=1).all()
        else:
            assert not np.greater(*model.intervals(features, scores, 0.8, 1).T).any()


def is_refused(load, content):
    """A change can give another sound model, which must then work."""
    try:
        model = load(content).model_
    except ValueError as error:
        assert "model.weald is damaged" in str(error)
        return True
    assert_sound(model)
    with np.errstate(all="ignore"):
        use(model)
    return False


def test_an_unchanged_forgery_predicts_as_the_original(files, load):
    forgery = Forgery(files["classes"])
    for entry in forgery.arrays():
        forgery.put(entry, forgery.get(entry))
    assert np.array_equal(load(forgery.content()).predict_proba(X), load(files["classes"]).predict_proba(X))


def test_truncation_and_flipped_bits_are_always_refused(files, load):
    content, random = files["regression"], np.random.default_rng(0)
    for at in [*range(20), *random.integers(len(content), size=200), *range(len(content) - 50, len(content))]:
        flipped = bytearray(content)
        flipped[at] ^= 1 << int(random.integers(8))
        for damaged in (content[:at], flipped, content + bytes(1 + at)):
            with pytest.raises(ValueError, match=r"damaged|not a weald model"):
                load(damaged)


def test_other_files_and_newer_formats_are_named_as_such(files, load):
    for content in (b"", b"a,b\n1,2\n", pickle.dumps([1])):
        with pytest.raises(ValueError, match="is not a weald model file"):
            load(content)
    with pytest.raises(ValueError, match=r"has format 99.*Upgrade weald"):
        load(signed(files["classes"][:8] + struct.pack("<I", 99) + files["classes"][12:-32]))
    forgery = Forgery(files["classes"])
    forgery.manifest["novelty"] = 1
    with pytest.raises(ValueError, match="'novelty', that is unknown to this version"):
        load(forgery.content())


@pytest.mark.parametrize(
    ("kind", "name", "value", "message"),
    [
        ("regression", "leaves", np.nan, "leaves holds NaN"),
        ("regression", "thresholds", np.nan, "thresholds holds NaN"),
        ("monotonic", "numbers", np.nan, "numbers holds NaN"),
        ("regression", "tests", 8, "tests holds an index"),
        ("regression", "tests", -2, "tests holds an index"),
        ("regression", "tests", 1, "wrong number of splits"),
        ("regression", "tests", 0, "wrong number of splits"),
        ("regression", "steps", 0, "do not form trees"),
        ("regression", "steps", 3, "do not form trees"),
        ("regression", "steps", 2**31 - 1, "do not form trees"),
        ("regression", "bands", 5, "bands holds an index"),
        ("regression", "band_starts", 0, "no first band"),
        ("regression", "n_value_rows", 1, "n_value_rows holds an index"),
        ("regression", "keeps_splits", 1, "wrong shape"),
        ("regression", "n_splits", 2**29, "would unpack"),
        ("classes", "leaves", -1, "names a row"),
        ("classes", "leaves", 0.5, "names a row"),
        ("classes", "leaves", 17, "names a row"),
        ("classes", "values", np.nan, "values holds NaN"),
    ],
)
def test_an_inconsistent_array_is_named(files, load, kind, name, value, message):
    forgery = Forgery(files[kind])
    array = forgery.get(forgery.batch[name])
    array.flat[0] = value
    forgery.put(forgery.batch[name], array)
    with pytest.raises(ValueError, match=message):
        load(forgery.content())


@pytest.mark.parametrize("kind", ["regression", "monotonic", "classes", "quantile", "auto", "auto classes"])
def test_mutated_arrays_are_refused_or_sound(files, load, kind):
    random, refusals = np.random.default_rng(1), []
    for _ in range(120):
        forgery = Forgery(files[kind])
        array = forgery.get(entry := random.choice(forgery.arrays()))
        flat, (at, other) = array.reshape(-1), random.integers(array.size, size=2)
        match random.integers(5):
            case 0:
                flat.view(np.uint8)[random.integers(flat.nbytes)] ^= 1 << int(random.integers(8))
            case 1:
                flat[[at, other]] = flat[[other, at]]
            case 2:
                flat[at] = flat[other]
            case 3:
                array = np.delete(array, at % len(array), axis=0)
            case 4:
                array = array.astype(random.choice(["i1", "u1", "u8", "f8", "?", "m8[s]", "S3"]))
        forgery.put(entry, array)
        refusals.append(is_refused(load, forgery.content()))
    assert 20 < sum(refusals) < len(refusals)


ODD_VALUES = [None, True, -1, 0, 1, 2, 2**31, 2**64, 10**400, 0.5, np.nan, "", "O", "<f8", [], [0], {}, [[]]]


@pytest.mark.parametrize("kind", ["classes", "quantile", "auto", "auto classes"])
def test_mutated_manifests_are_refused_or_sound(files, load, kind):
    random, original, refusals = np.random.default_rng(2), Forgery(files[kind]), []
    # All forests and all arrays are read alike, so the first kind covers their insides.
    skipped = () if kind == "classes" else ("batches", "planes", "distinct", "schema", "notes")
    for holder, key in list(places(original.manifest, skipped)):
        kept = holder[key]
        for choice in random.choice(len(ODD_VALUES), 2, replace=False):
            holder[key] = ODD_VALUES[choice]
            refusals.append(is_refused(load, copy.copy(original).content()))
        del holder[key]
        refusals.append(is_refused(load, copy.copy(original).content()))
        holder.insert(key, kept) if isinstance(holder, list) else holder.update({key: kept})
    assert len(refusals) / 2 < sum(refusals) < len(refusals)


def test_flipped_bits_under_a_right_checksum_are_refused_or_sound(files, load):
    random, refusals = np.random.default_rng(3), 0
    for _ in range(200):
        body = bytearray(files["classes"][:-32])
        body[random.integers(12, len(body))] ^= 1 << int(random.integers(8))
        refusals += is_refused(load, signed(body))
    assert refusals > 50


def test_absurd_sizes_are_refused_before_memory_is_spent(files, load):
    huge, bomb = Forgery(files["classes"]), Forgery(files["classes"])
    huge.batch["seeds"] |= {"shape": [2**33], "planes": []}
    bomb.batch["tests"]["planes"][0] = bomb.append(zstd.compress(bytes(2**26)))
    contents = {
        huge.content(): "would unpack",
        bomb.content(): "block has the wrong size",
        Forgery(files["classes"]).content(b"[%s0]" % (b"[]," * 10**7)): "would unpack",
        Forgery(files["classes"]).content(b"[" * 10**5): "not JSON",
    }
    tracemalloc.start()
    try:
        for content, message in contents.items():
            with pytest.raises(ValueError, match=message):
                load(content, load_model)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_saving_counts_all_the_memory_that_loading_will(files, load, tmp_path, monkeypatch):
    """Or else a model that compresses very well would be saved, and then refused."""
    estimators = list(map(load, files.values()))
    monkeypatch.setattr(archive, "_ALLOWANCE", 0)
    monkeypatch.setattr(archive, "_MOST_RATIO", 1)
    for estimator in estimators:
        estimator.save(tmp_path / "padded.weald")
        assert np.array_equal(weald.load(tmp_path / "padded.weald").predict(X), estimator.predict(X))
