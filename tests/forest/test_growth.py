"""Growing many trees on threads."""

import _thread
import signal
import threading

import numpy as np
import pytest
from twins import Problem, mixed_columns, same_trees, targets_for

from weald.forest.settings import Sampling, Settings


@pytest.mark.parametrize(
    "settings",
    [
        Settings(max_features=3),
        Settings(max_features=3, quick=True),
        Settings("gini", max_features=2),
        Settings("entropy", random_cuts=True),
        Settings("absolute_error", max_leaves=9),
        Settings("gini", tree_features=3, ccp_alpha=0.01),
    ],
    ids=lambda settings: settings.criterion,
)
def test_a_tree_depends_on_its_seed_alone(settings):
    random = np.random.default_rng(0)
    X = np.column_stack([mixed_columns(random, 600, missing=0.1), random.integers(0, 30, 600)])
    y, weights = targets_for(random, settings.criterion, X), random.random(600)
    problem = Problem(X, y, settings, weights, Sampling(600, 600), np.array([0] * 7 + [30]))
    done = []
    forest = problem.grow(23, progress=done.append)
    assert sum(done) == 23
    assert same_trees(forest, problem.grow(23, threads=7))
    assert same_trees(forest.with_trees(forest.trees[:4]), problem.grow(4, threads=2))


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_fit_in_the_middle_of_a_tree(threads):
    x = np.arange(200_000.0)  # Each split peels off one row, so a tree would take very long.
    Problem(x[:9, None], x[:9], Settings()).grow()
    problem, done, n_threads = (
        Problem(x[:, None], x % 2, Settings(max_bins=None)),
        [],
        threading.active_count(),
    )
    timer = threading.Timer(0.2, _thread.interrupt_main)  # Like Ctrl-C on Windows, it ends no wait.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            problem.grow(4, threads=threads, progress=done.append)
    finally:
        timer.cancel()
        timer.join()
        signal.signal(signal.SIGINT, handler)
    assert not done
    assert threading.active_count() <= n_threads
