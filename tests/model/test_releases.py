import json

import numpy as np
import pandas as pd
import pytest
from releases import COMMANDS, FITS, FOLDER, answers_of

from weald.cli import main

PATHS = sorted(FOLDER.glob("*/*.weald"))


def test_every_kind_has_been_saved():
    assert {path.stem for path in PATHS} >= {*FITS, *COMMANDS}


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_model_answers_as_it_did(path, tmp_path):
    answers, saved = answers_of(path), json.loads(path.with_suffix(".json").read_text())
    for name, expected in saved.items():
        if np.asarray(expected).dtype.kind == "f":  # exp and log round differently on other machines.
            np.testing.assert_allclose(answers[name], expected, rtol=1e-9, atol=1e-12, err_msg=name)
        elif name == "summary":  # It may say more than it did.
            assert all(line in answers[name] for line in expected.split("\n"))
        else:
            assert answers[name] == expected, name
    if path.stem.startswith("command"):
        assert main(["inspect", str(path)]) == 0
        assert (
            main(["predict", str(path), str(path.with_name("new.csv")), "-o", str(tmp_path / "out.csv")]) == 0
        )
        ids, predicted = (
            column.tolist() for _, column in pd.read_csv(tmp_path / "out.csv", dtype={"id": str}).items()
        )
        assert (ids[1], predicted) == ("001", pytest.approx(saved["predict"]))
