"""The House Prices example, on made-up houses in the shape of Kaggle's files."""

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def houses(example):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(1, 50, (260, 12)), columns=example.FEATURES)
    table.insert(0, "Id", np.arange(1, 261))
    table["Street"] = random.choice(["Pave", "Grvl"], 260)
    table["SalePrice"] = 50_000 + 2000 * table["LotArea"] + 90_000 * (table["Street"] == "Pave")
    table["LotFrontage"] = table["LotFrontage"].astype("Int64").mask(random.random(260) < 0.2)
    table[:200].to_csv("train.csv", index=False, na_rep="NA")
    table[200:].drop(columns="SalePrice").to_csv("test.csv", index=False, na_rep="NA")
    return table


def test_it_prints_both_errors_and_writes_a_submission(example, houses, capsys):
    example.main([".", "--seeds", "1"])
    lines, prices = capsys.readouterr().out.splitlines(), houses["SalePrice"].to_numpy()
    mean, subspace, standard, auto = ([*map(float, line[23:].split()[:4])] for line in lines[2:6])
    guess, held_out = prices[:160].mean(), prices[160:200]
    assert mean[2] == pytest.approx(np.abs(held_out - guess).mean(), abs=0.01)
    assert mean[3] == pytest.approx(np.sqrt(np.mean(np.log((held_out + 1) / (guess + 1)) ** 2)), abs=1e-5)
    assert subspace[1] < subspace[3] and standard[1] < standard[3] and auto[3] < standard[3] / 3
    assert set(lines[7].removeprefix("Top features: ").split(", ")[:2]) == {"Street", "LotArea"}
    submission = pd.read_csv("submission.csv")
    assert list(submission) == ["Id", "SalePrice"] and submission["Id"].tolist() == list(range(201, 261))
    assert np.abs(submission["SalePrice"] / prices[200:] - 1).mean() < 0.05


def test_wrong_files_get_a_message(example, houses):
    with pytest.raises(SystemExit, match=r"must hold train\.csv"):
        example.main(["elsewhere"])
    with pytest.raises(SystemExit, match="2"):
        example.main([".", "--output", "test.csv"])
    houses.drop(columns="LotArea").to_csv("train.csv")
    with pytest.raises(SystemExit, match="lacks LotArea"):
        example.main(["."])
