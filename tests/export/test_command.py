import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest

import weald
from weald.cli import main
from weald.export import graph


@pytest.fixture
def folder(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"size": random.normal(size=60), "town": random.choice(["Bath", "Cork"], 60)})
    X["sold"] = pd.date_range("2024-01-01", periods=60)
    weald.RandomForestRegressor(3).fit(X, X["size"]).save(tmp_path / "numbers.weald")
    weald.RandomForestClassifier(3).fit(X, X["town"]).save(tmp_path / "classes.weald")
    X.loc[0] = [None, "Oslo", None]
    X.to_csv(tmp_path / "rows.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("model", ["numbers.weald", "classes.weald"])
def test_a_verified_graph_is_written(folder, capsys, model):
    assert main(["export", model, "-o", "model.onnx", "--verify", "rows.csv"]) == 0
    assert "onnxruntime agrees on 60 rows" in capsys.readouterr().err
    assert [value.name for value in onnx.load("model.onnx").graph.input] == ["size", "town", "sold"]


def reversed_labels(model):
    return replace(model, task=replace(model.task, classes=(model.task.classes[0][::-1],)))


@pytest.mark.parametrize(
    ("model", "spoil"),
    [
        ("numbers.weald", lambda model: replace(model, terms=(model.terms[0].times(1 + 1e-8),))),
        ("classes.weald", reversed_labels),
    ],
)
def test_a_graph_that_disagrees_is_not_written(folder, capsys, monkeypatch, model, spoil):
    to_onnx = graph.to_onnx
    monkeypatch.setattr(graph, "to_onnx", lambda model: to_onnx(spoil(model)))
    assert main(["export", model, "-o", "model.onnx", "--verify", "rows.csv"]) == 1
    assert "in row 1, so nothing was written" in capsys.readouterr().err
    assert not (folder / "model.onnx").exists()


@pytest.mark.parametrize("output", ["numbers.weald", "rows.csv"])
def test_an_input_is_never_overwritten(folder, capsys, output):
    assert main(["export", "numbers.weald", "-o", output, "--verify", "rows.csv"]) == 1
    assert "is also an input" in capsys.readouterr().err


def test_a_missing_extra_is_named(folder):
    script = "import sys; sys.modules['onnx'] = None; from weald.cli import main; main(sys.argv[1:])"
    command = [sys.executable, "-c", script, "export", "numbers.weald", "-o", "model.onnx"]
    assert "pip install '.[onnx]'" in subprocess.run(command, capture_output=True, text=True).stderr
