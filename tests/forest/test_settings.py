"""Bags of rows, and the seeds that they come from."""

import numpy as np
import pytest
from scipy.stats import chisquare

from weald.forest.settings import Sampling, draw_bag, tree_seeds


def bags(sampling, n_bags=400):
    bag = sampling.new_bag()
    return np.array([draw_bag(bag, seed).copy() for seed in tree_seeds(0, n_bags).tolist()])


def test_without_draws_every_row_is_taken_once():
    assert (bags(Sampling(9)) == 1).all()


@pytest.mark.parametrize(("draws", "replace"), [(1, True), (50, True), (170, True), (1, False), (25, False)])
def test_rows_are_drawn_evenly_and_as_often_as_asked(draws, replace):
    counts = bags(Sampling(50, draws, replace))
    assert (counts.sum(axis=1) == draws).all()
    assert counts.max() > 1 if replace and draws > 1 else counts.max() == 1
    assert chisquare(counts.sum(axis=0)).pvalue > 0.001


def test_a_bootstrap_misses_as_many_rows_as_independent_draws_would():
    assert (bags(Sampling(500, 500)) == 0).mean() == pytest.approx((1 - 1 / 500) ** 500, abs=0.004)


def test_rows_are_drawn_in_proportion_to_their_chances():
    chances = np.array([0, 1, 0, 0, 2.5, 0.5, 0])
    totals = bags(Sampling(7, 20, chances=chances)).sum(axis=0)
    assert not totals[chances == 0].any()
    assert chisquare(totals[chances > 0], chances[chances > 0] * 2000).pvalue > 0.001


@pytest.mark.parametrize("replace", [True, False])
def test_groups_are_drawn_whole(replace):
    groups = np.array([0, 1, 2, 3, 0, 0, 2, 0])
    sampling = Sampling(8, 3, replace, groups=groups)
    counts = bags(sampling)
    np.testing.assert_array_equal(counts, counts[:, groups])
    assert (counts[:, :4].sum(axis=1) == 3).all()
    assert counts.sum(axis=1).max() <= sampling.most_rows


def test_more_seeds_begin_with_the_same_ones():
    np.testing.assert_array_equal(tree_seeds(5, 100)[:10], tree_seeds(5, 10))
