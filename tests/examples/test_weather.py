"""The weather example, on made-up days. Downloads go to a server on loopback."""

import json
import socket
import threading
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from numpy.testing import assert_allclose

import weald


def made_up_days(seed=0):
    random = np.random.default_rng(seed)
    lows = (6 - 9 * np.cos(np.arange(366) / 58) + random.normal(0, 3, 366)).round(1)
    highs = (lows * 1.2 + random.uniform(2, 14, 366)).round(1)
    return [(date(2024, 1, 1) + timedelta(n), lows[n].item(), highs[n].item()) for n in range(366)]


DAYS = made_up_days()
X, Y = np.array([[day[1]] for day in DAYS]), np.array([day[2] for day in DAYS])


def as_csv(days):
    return "date,tmin,tmax\n" + "".join(f"{day},{low},{high}\n" for day, low, high in days)


def as_reply(days):
    stamps, lows, highs = zip(*days, strict=True)
    parameters = {"tlmin": {"data": lows}, "tlmax": {"data": highs}}
    stamps = [f"{stamp}T00:00+00:00" for stamp in stamps]
    return json.dumps({"timestamps": stamps, "features": [{"properties": {"parameters": parameters}}]})


@pytest.fixture(autouse=True)
def port(example, monkeypatch):
    """Every test's service: a loopback port that refuses connections until something listens on it."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        example.SERVICE = f"http://127.0.0.1:{reserved.getsockname()[1]}/days"
        monkeypatch.setenv("no_proxy", "*")
        yield reserved


@pytest.fixture
def service(example):
    state = SimpleNamespace(status=200, body=as_reply(DAYS), missing_bytes=0, queries=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.queries.append(dict(parse_qsl(urlsplit(self.path).query)))
            self.send_response(state.status)
            self.send_header("Content-Length", str(len(state.body) + state.missing_bytes))
            self.end_headers()
            self.wfile.write(state.body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        example.SERVICE = f"http://127.0.0.1:{server.server_port}/days"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield state
        server.shutdown()


def reference_tree(x, y, at, depth=2):
    """Predictions at `at`, by trying every midpoint that leaves 5 points a side."""
    values = np.unique(x)
    cuts = [cut for cut in (values[1:] + values[:-1]) / 2 if 5 <= (x <= cut).sum() <= len(x) - 5]
    if not depth or not cuts:
        return np.full(len(at), y.mean())
    cut = min(cuts, key=lambda cut: sum(side.sum() * y[side].var() for side in (x <= cut, x > cut)))
    left, right = (reference_tree(x[side], y[side], at, depth - 1) for side in (x <= cut, x > cut))
    return np.where(at <= cut, left, right)


@pytest.mark.parametrize("n_days", [366, 25])
def test_the_trees_are_those_of_a_brute_force_search(example, n_days):
    x, y, grid = X[:n_days], Y[:n_days], np.linspace(-15, 30, 2003)
    for seed, tree in enumerate(example.fit_trees(x, y), 1):
        rows = np.random.default_rng(seed).integers(0, n_days, n_days)
        assert_allclose(tree.predict(grid[:, None]), reference_tree(x[rows, 0], y[rows], grid), rtol=1e-12)


def test_a_download_passes_every_check_and_writes_every_file(example, service, capsys):
    assert example.main(["--station", "7"]) == 0
    assert service.queries == [
        {"parameters": "tlmin,tlmax", "station_ids": "7", "start": "2024-01-01", "end": "2024-12-31"}
    ]
    printed = capsys.readouterr().out
    assert printed.count("\nok ") == 7 and "7 of 7 checks passed" in printed and "Krems" not in printed
    assert Path("randomforest_weather.csv").read_text() == as_csv(DAYS)
    assert Path("randomforest.png").read_bytes().startswith(b"\x89PNG")
    names = "tree1", "tree2", "tree3", "forest"
    *trees, forest = (np.genfromtxt(f"randomforest_{name}.csv", delimiter=",", names=True) for name in names)
    assert_allclose(forest["tmin"], np.linspace(X.min() - 1, X.max() + 1, 400), atol=0.00501)
    assert_allclose(forest["pred"], np.mean([tree["pred"] for tree in trees], axis=0), atol=0.0101)


def test_the_default_is_krems_and_other_data_fails_its_check(example, service, capsys):
    assert example.main([]) == 1
    assert service.queries[0]["station_ids"] == "3805"
    assert "FAIL 1 February" in capsys.readouterr().out
    right_day = (date(2024, 2, 1), -3.8, 10.4)
    assert all(holds for _, holds in example.check_days([*DAYS[:31], right_day, *DAYS[32:]], 3805, 2024))


def test_days_with_missing_values_are_skipped_and_counted(example, service, capsys):
    service.body = as_reply([(DAYS[0][0], None, 3.0), (DAYS[1][0], 1.0, None), *DAYS[2:]])
    assert example.main(["--station", "7"]) == 1
    printed = capsys.readouterr().out
    assert "364 days, and 2 skipped" in printed and "FAIL all 366 days" in printed and "6 of 7" in printed


def test_a_file_is_not_called_krems_or_overwritten(example, capsys):
    text = as_csv([*DAYS, (date(2024, 5, 5), "", 2), (date(2025, 1, 1), 1, 2)])
    Path("randomforest_weather.csv").write_text(text)
    assert example.main(["--csv", "randomforest_weather.csv"]) == 0
    printed = capsys.readouterr().out
    assert "366 days, and 1 skipped" in printed and "Krems" not in printed
    assert Path("randomforest_weather.csv").read_text() == text


@pytest.mark.parametrize("text", ["day,low,high\n2024-01-01,1,2", "date,tmin,tmax\n1.1.24,1,2", as_csv([])])
def test_a_bad_file_gets_a_message(example, text):
    Path("days.csv").write_text(text)
    with pytest.raises(SystemExit, match=r"date,tmin,tmax|10 days"):
        example.main(["--csv", "days.csv"])


@pytest.mark.parametrize(
    "fault, words",
    [
        ({"status": 403}, "403"),
        ({"status": 429}, "429"),
        ({"body": "<html>"}, "not a series"),
        ({"body": '{"features": []}'}, "not a series"),
        ({"missing_bytes": 9}, "IncompleteRead"),
    ],
)
def test_a_bad_reply_points_to_csv(example, service, fault, words):
    vars(service).update(fault)
    with pytest.raises(SystemExit, match=f"{words}.*--csv"):
        example.main([])
    assert not list(Path().iterdir())


def test_no_connection_and_no_answer_point_to_csv(example, port):
    example.TIMEOUT_SECONDS = 0.1
    with pytest.raises(SystemExit, match=r"Could not download.*--csv"):
        example.main([])
    port.listen()
    with pytest.raises(SystemExit, match=r"timed out.*--csv"):
        example.main([])


def test_each_check_of_the_forest_can_fail(example):
    def failed(trees, forest=None):
        checks = example.check_forest(X, Y, trees, forest or weald.merge(trees))
        return {index for index, (_, holds) in enumerate(checks) if not holds}

    trees = example.fit_trees(X, Y)
    assert failed(trees) == set()
    assert failed([weald.RandomForestRegressor(1, max_depth=3, random_state=0).fit(X, Y), *trees[1:]]) == {0}
    assert failed([*trees[:2], example.fit_trees(X, Y + 30)[2]]) == {1}
    assert failed([trees[0], *trees[:2]]) == {2}
    assert failed([trees[0]] * 3) == {2, 4}
    assert failed(trees, weald.merge([*trees, trees[0]])) == {3, 5}


def test_a_repeated_day_does_not_stand_in_for_a_missing_one(example):
    assert [holds for _, holds in example.check_days([DAYS[1], *DAYS[1:]], None, 2024)] == [False]
