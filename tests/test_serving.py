import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import weald

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"a": RANDOM.normal(size=2000), "tag": RANDOM.integers(30, size=2000).astype(str)})
Y = (X["a"] + X["tag"].astype(int) / 10).round()


@pytest.fixture(scope="module")
def fitted():
    return weald.RandomForestClassifier(20, n_jobs=2, random_state=0).fit(X, Y)


def answers(model, first):
    """Each way in: a dict, one row, a few rows, and enough for threads."""
    shares = [model.predict_proba(X[first : first + size]).tobytes() for size in (1, 5, 1900)]
    return model.predict_one(X.iloc[first].to_dict()), shares


@contextmanager
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


def test_a_model_just_loaded_serves_many_threads_at_once(fitted, tmp_path):
    fitted.save(tmp_path / "model.weald")
    model, together = weald.load(tmp_path / "model.weald"), threading.Barrier(8)

    def serve(first):
        together.wait(timeout=60)
        return answers(model, first)

    with eager_switching(), ThreadPoolExecutor(8) as pool:
        served = list(pool.map(serve, range(64)))
    assert served == [answers(fitted, first) for first in range(64)]


def test_single_rows_on_many_threads_do_not_mix(fitted):
    rows = X.to_dict("records")
    with eager_switching(), ThreadPoolExecutor(8) as pool:
        assert list(pool.map(fitted.predict_one, rows)) == fitted.predict(X).tolist()


def from_child(method, target, *arguments):
    context = multiprocessing.get_context(method)
    ours, theirs = context.Pipe()
    child = context.Process(target=target, args=(theirs, *arguments))
    child.start()
    theirs.close()
    try:
        assert ours.poll(120), "The child hangs."
        return ours.recv()
    finally:
        child.kill()
        child.join()


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_from_a_busy_server_predicts_and_fits(fitted):
    expected, done = answers(fitted, 0), threading.Event()

    def serve():
        while not done.is_set():
            answers(fitted, 1)

    def child(pipe):
        pipe.send([answers(fitted, 0), answers(type(fitted)(**fitted.get_params()).fit(X, Y), 0)])

    with ThreadPoolExecutor(1) as pool:
        server = pool.submit(serve)
        try:
            for _ in range(3):
                assert from_child("fork", child) == [expected, expected]
        finally:
            done.set()
        server.result()


def test_a_model_that_has_served_works_under_spawn(fitted):
    expected = fitted.predict_proba(X[:1]), fitted.predict_proba(X)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        found = pool.map_async(fitted.predict_proba, [X[:1], X]).get(120)
    assert all(map(np.array_equal, found, expected, strict=True))
