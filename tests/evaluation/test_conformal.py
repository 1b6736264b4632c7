"""Calibration beside its definition, and the loader's checks on what it stores."""

from dataclasses import replace

import numpy as np
import pytest

import weald
from weald.evaluation.conformal import calibrate
from weald.evaluation.dataset import Dataset
from weald.evaluation.scoring import HeldOut
from weald.model.file import load_model, save_model
from weald.model.uncertainty import ErrorQuantiles, Sets


@pytest.fixture(scope="module")
def model():
    random = np.random.default_rng(0)
    forest = weald.QuantileForestRegressor(40, oob_score=True, random_state=0)
    return forest.fit(random.random((100, 2)), random.normal(size=100)).model_


@pytest.mark.parametrize("n_rows", [9, 19, 100, 1234, 20_000])
def test_a_set_ends_at_the_conformal_order_statistic(n_rows):
    binary = weald.RandomForestClassifier(1).fit([[0], [1]], [0, 1]).model_
    shares = np.random.default_rng(n_rows).uniform(0, 0.5, (n_rows, 1))  # Of the true class.
    held_out, targets = (
        HeldOut("out of bag", np.arange(n_rows), shares),
        Dataset(shares, np.ones((n_rows, 1), int)),
    )
    calibrated = calibrate(binary, targets, held_out)
    for thousandths in 10, 500, 800, 900, 950, 975, 990, 999, 333, 777:
        rank = -(-thousandths * (n_rows + 1) // 1000)
        if rank > n_rows:
            with pytest.raises(ValueError, match="Too few rows"):
                calibrated.sets(shares, shares, thousandths / 1000)
            continue
        n_covered = calibrated.sets(shares, shares, thousandths / 1000)[0][:, 1].sum()
        # A coverage between the kept quantiles is rounded up.
        assert rank <= n_covered <= rank + (n_rows // 100 + 1) * (thousandths in (333, 777))


def test_rows_without_a_score_or_a_weight_are_left_out(model):
    random = np.random.default_rng(0)
    X, y, scores = random.random((90, 2)), random.normal(size=(90, 1)), np.zeros((90, 1))
    scores[60:75], rows = np.nan, np.arange(90)
    some = calibrate(model, Dataset(X, y, 1.0 * (rows < 75)), HeldOut("out of bag", rows, scores))
    first = calibrate(model, Dataset(X, y), HeldOut("out of bag", rows[:60], scores[:60]))
    np.testing.assert_array_equal(
        some.intervals(X[:9], scores[:9], 0.9), first.intervals(X[:9], scores[:9], 0.9)
    )
    assert calibrate(model, Dataset(X, y), HeldOut("out of bag", rows[:0], scores[:0])).uncertainty is None


def with_intervals(model, **changes):
    return replace(model, uncertainty=(replace(model.uncertainty[0], **changes),))


def with_quantiles(model, coverages, misses):
    return with_intervals(model, overall=ErrorQuantiles(np.array(coverages, float), np.array(misses, float)))


def with_rows(model, **changes):
    return replace(model, leaf_rows=replace(model.leaf_rows, **changes))


def with_leaves(model, change):
    return with_rows(model, leaves=(change(model.leaf_rows.leaves[0]), *model.leaf_rows.leaves[1:]))


def with_negative_scale(model):
    scale = model.uncertainty[0].scale
    nodes = scale.trees[0].nodes.copy()
    nodes["number"] = -1.0
    return with_intervals(model, scale=scale.with_trees([scale.trees[0]._replace(nodes=nodes)]))


DAMAGE = {
    "a part too many": lambda m: replace(m, uncertainty=m.uncertainty * 2),
    "sets for numbers": lambda m: replace(m, uncertainty=(Sets(m.uncertainty[0].overall),)),
    "no quantiles": lambda m: with_quantiles(m, [], []),
    "too few quantiles": lambda m: with_quantiles(m, [0.5, 0.9], [1]),
    "falling misses": lambda m: with_quantiles(m, [0.5, 0.9], [2, 1]),
    "a negative miss": lambda m: with_quantiles(m, [0.5], [-1]),
    "certainty": lambda m: with_quantiles(m, [1], [1]),
    "no bands": lambda m: with_intervals(m, bands=()),
    "a missing band": lambda m: with_intervals(m, band_of_bin=m.uncertainty[0].band_of_bin + 1),
    "too few edges": lambda m: with_intervals(m, edges=m.uncertainty[0].edges[1:]),
    "falling edges": lambda m: with_intervals(m, edges=m.uncertainty[0].edges[::-1]),
    "a scale over other features": lambda m: with_intervals(m, scale=m.forest),
    "a negative scale": with_negative_scale,
    "crossed limits": lambda m: with_intervals(m, lowest=1.0, highest=0.0),
    "falling targets": lambda m: with_rows(m, targets=m.leaf_rows.targets[::-1]),
    "too few weights": lambda m: with_rows(m, weights=m.leaf_rows.weights[1:]),
    "no weight": lambda m: with_rows(m, weights=0 * m.leaf_rows.weights),
    "a tree too few": lambda m: with_rows(m, leaves=m.leaf_rows.leaves[1:]),
    "a row too few": lambda m: with_leaves(m, lambda leaves: leaves[1:]),
    "a leaf past the tree": lambda m: with_leaves(m, lambda leaves: np.append(leaves[1:], 9999)),
    "a row in a split": lambda m: with_leaves(m, lambda leaves: np.append(leaves[1:], 0)),
    "an empty leaf": lambda m: with_leaves(m, lambda leaves: np.full_like(leaves, leaves[0])),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_inconsistent_parts_are_refused(model, name, tmp_path):
    save_model(DAMAGE[name](model), tmp_path / "model.weald")
    with pytest.raises(ValueError, match=r"damaged: model\.(uncertainty|leaf_rows)"):
        load_model(tmp_path / "model.weald")
