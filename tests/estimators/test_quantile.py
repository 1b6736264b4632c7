import _thread
import pickle
import signal
import threading
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from fits import fit_logs
from scipy import sparse
from sklearn.base import clone

import weald
from weald import QuantileForestRegressor

SHARES = ["0.5", "0", "1", "0.05", "0.25", "0.9", "0.5"]


def brute_force(model, X, y, weights, new):
    """Meinshausen's definition, in exact arithmetic."""
    trained, found = model.apply(X), []
    for leaves in model.apply(new):
        votes = dict.fromkeys(np.unique(y[weights > 0]), Fraction(0))
        for together in (trained == leaves).T & (weights > 0):
            for target, weight in zip(y[together], weights[together].tolist(), strict=True):
                votes[target] += Fraction(weight, int(weights[together].sum()) * len(leaves))
        targets = [target for target, vote in votes.items() if vote]
        counted = np.cumsum([votes[target] for target in targets])
        found.append([targets[np.argmax(counted >= Fraction(share))] for share in SHARES])
    return np.array(found)


def messy_table(random, n_rows):
    X = pd.DataFrame({"x": random.random(n_rows), "kind": random.choice(list("abcdef"), n_rows)})
    y = X["x"].to_numpy() + (X["kind"] < "c").to_numpy() * random.normal(size=n_rows)
    X.loc[random.random(n_rows) < 0.2, "x"] = np.nan
    return X, y


@pytest.mark.parametrize("seed", range(24))
def test_quantiles_equal_a_brute_force_weighted_quantile(seed):
    random = np.random.default_rng(seed)
    X, y = messy_table(random, random.choice([1, 7, 32, 150, 1100]))
    y = np.round(y) if seed % 2 else y
    weights = random.integers(0, 4, len(y)) if seed % 3 else np.ones(len(y), int)
    weights[0] = 1
    model = QuantileForestRegressor(
        int(random.integers(1, 8)),
        min_samples_leaf=int(random.integers(1, 12)),
        bootstrap=seed % 4 > 0,
        criterion="squared_error" if seed % 5 else "absolute_error",
        random_state=seed,
    ).fit(X, y, weights)
    new = messy_table(random, 12)[0].replace("a", "unseen")
    found = model.predict_quantiles(new, list(map(float, SHARES)))
    np.testing.assert_array_equal(found, brute_force(model, X, y, weights, new))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("rounded", [False, True])
def test_large_leaves_are_bisected_to_the_same_quantiles(weighted, rounded):
    random = np.random.default_rng(0)
    X = random.integers(0, 3, (4000, 3))
    y = np.where(X[:, 0] > 0, X[:, 1] + random.normal(size=len(X)), 0.0)
    y, weights = (
        np.round(y) if rounded else y,
        random.integers(0, 4, len(y)) if weighted else np.ones(len(y), int),
    )
    model = QuantileForestRegressor(5, min_samples_leaf=300, max_features=1, random_state=0).fit(
        X, y, weights
    )
    found = model.predict_quantiles(X[:10], list(map(float, SHARES)))
    np.testing.assert_array_equal(found, brute_force(model, X, y, weights, X[:10]))


def test_ctrl_c_stops_quantiles():
    X = np.random.default_rng(0).integers(0, 9, (200_000, 3))
    model = QuantileForestRegressor(20, min_samples_leaf=2000, random_state=0, n_jobs=1).fit(
        X, X[:, 0] + np.arange(len(X)) % 99
    )
    timer = threading.Timer(0.2, _thread.interrupt_main)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            model.predict_quantiles(X, np.linspace(0, 1, 50))  # It would take minutes.
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)


def test_default_leaves_cover_new_rows_and_follow_the_noise():
    random = np.random.default_rng(0)
    X = random.random((5000, 5))
    y = X[:, 0] + (0.1 + X[:, 1]) * random.normal(size=len(X))
    model = QuantileForestRegressor(random_state=0).fit(X[:2000], y[:2000])
    lower, upper = model.predict_quantiles(X[2000:], [0.05, 0.95]).T
    assert 0.87 < np.mean((lower <= y[2000:]) & (y[2000:] <= upper)) < 0.93
    assert np.corrcoef(upper - lower, X[2000:, 1])[0, 1] > 0.7


def test_threads_batches_and_sparse_rows_give_the_same_quantiles():
    X = np.random.default_rng(0).poisson(0.7, (3000, 6)).astype(float)
    y = X[:, 0] + np.arange(len(X)) % 7
    model = QuantileForestRegressor(20, n_jobs=1, random_state=0).fit(X, y)
    expected = model.predict_quantiles(X)
    threaded = clone(model).set_params(n_jobs=3).fit(X, y)
    np.testing.assert_array_equal(threaded.predict_quantiles(sparse.csr_array(X)), expected)
    np.testing.assert_array_equal(model.predict_quantiles(X[5:6], 0.5), expected[5:6, 1])
    assert clone(model).fit(sparse.csc_array(X), y).predict_quantiles(X).shape == expected.shape


def test_quantiles_survive_saving_and_pickling(tmp_path):
    X, y = messy_table(np.random.default_rng(0), 300)
    model = QuantileForestRegressor(30, oob_score=True, random_state=0).fit(X, y, 1 + y**2 / 9)
    size, expected = len(pickle.dumps(model)), model.predict_quantiles(X)
    assert len(pickle.dumps(model)) == size
    model.save(tmp_path / "model.weald")
    for copy in weald.load(tmp_path / "model.weald"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict_quantiles(X), expected)
        np.testing.assert_array_equal(copy.predict_interval(X), model.predict_interval(X))


def test_a_log_target_gives_quantiles_in_its_own_units():
    X, y = messy_table(np.random.default_rng(0), 200)
    logged = fit_logs(QuantileForestRegressor(5, random_state=0), X, np.exp(y))
    direct = QuantileForestRegressor(5, random_state=0).fit(X, np.log(np.exp(y)))
    np.testing.assert_allclose(logged.predict_quantiles(X), np.exp(direct.predict_quantiles(X)))


@pytest.mark.parametrize("quantiles", [[], [5, 95], -0.1, [np.nan], "mean", [[0.5]], None, True])
def test_bad_quantiles_are_refused(quantiles):
    model = QuantileForestRegressor(2).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="numbers from 0 to 1"):
        model.predict_quantiles([[0]], quantiles)


def test_several_targets_and_replaced_trees_are_refused():
    X, y = messy_table(np.random.default_rng(0), 50)
    with pytest.raises(ValueError, match="fits one target"):
        QuantileForestRegressor().fit(X, np.column_stack([y, y]))
    model = QuantileForestRegressor(4).fit(X, y)
    model.estimators_ = model.estimators_[::-1]
    with pytest.raises(ValueError, match="does not know the training rows"):
        model.predict_quantiles(X)
