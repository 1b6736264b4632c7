"""Small saved models of each kind, with their answers, which every later release must repeat.

Run `python tests/releases.py` on each release. It fills tests/model/releases/VERSION. Never change an
earlier release's folder.
"""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble

import weald
from weald.cli import main
from weald.evaluation.dataset import Dataset
from weald.evaluation.scoring import how_to_score

FOLDER = Path(__file__).parent / "model" / "releases"
COLUMNS, NUMBERS = ["area", "floors", "town", "lift", "sold"], ["area", "floors"]
SMALL = {"n_estimators": 12, "min_samples_leaf": 3, "random_state": 0}
FITS = {
    "random-regressor": lambda X, t: weald.RandomForestRegressor(oob_score=True, **SMALL).fit(X, t.price),
    "random-classifier": lambda X, t: weald.RandomForestClassifier(
        oob_score=True, class_weight={"high": 2}, **SMALL
    ).fit(X, t.grade),
    "extra-two-targets": lambda X, t: weald.ExtraTreesRegressor(**SMALL).fit(X, t[["price", "weight"]]),
    "extra-two-labels": lambda X, t: weald.ExtraTreesClassifier(**SMALL).fit(
        X, np.c_[t.price > 50, t.price // 40]
    ),
    "medians": lambda X, t: weald.RandomForestRegressor(criterion="absolute_error", **SMALL).fit(X, t.price),
    "quantile": lambda X, t: weald.QuantileForestRegressor(**SMALL).fit(X, t.price, t.weight),
    "subspace": lambda X, t: weald.SubspaceForestRegressor(random_state=0).fit(X, t.price),
    "merged": lambda X, t: weald.merge([FITS[name](X, t) for name in ["random-regressor"] * 2]),
    "converted": lambda X, t: weald.from_sklearn(
        ensemble.RandomForestRegressor(**SMALL).fit(X[NUMBERS], t.price)
    ),
    "auto-binary": lambda X, t: weald.AutoForestClassifier(random_state=0).fit(X, t.price > 50, time=t.sold),
    "auto-multiclass": lambda X, t: weald.AutoForestClassifier(random_state=0).fit(X, t.grade),
}
COMMANDS = {
    "command-auto": "--target price --log-target --group street",
    "command-random": "--target grade --forest random --trees 12 --weight weight --holdout 0.2",
}


def make_table(n_rows, seed, towns):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"id": [f"{row:03}" for row in range(n_rows)], "area": random.uniform(1, 9, n_rows).round(2)}
    )
    table["floors"], table["town"] = random.integers(4, size=n_rows), random.choice(towns, n_rows)
    table["lift"], table["street"] = random.random(n_rows) < 0.5, random.integers(30, size=n_rows)
    table["sold"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=n_rows), "D")
    table["price"] = (10 * table.area + 20 * (table.town == "Bath") + random.uniform(0, 9, n_rows)).round(1)
    table["grade"] = np.array(["low", "middle", "high"])[np.digitize(table.price, [40, 70])]
    table["weight"] = random.integers(1, 4, size=n_rows)
    table.loc[::9, "floors"] = table.loc[::11, "town"] = table.loc[1::13, "sold"] = None
    return table


def read(path):
    return pd.read_csv(path, parse_dates=["sold"], dtype={"id": str})


def honest_scores(model, X):
    """Out of bag if these are the training rows."""
    data = Dataset(model.schema.encode(X), np.zeros((len(X), 1)))
    is_out_of_bag = how_to_score(model, data, 1)[0] == "out of bag"
    return (model.score_held_out if is_out_of_bag else model.score)(data.features, 1)


def answers_of(path):
    """All that a loaded model says, as JSON values."""
    model, X, training = (
        weald.load(path),
        read(path.with_name("new.csv")),
        read(path.with_name("training.csv")),
    )
    fitted = model.model_
    answers = {
        "class": type(model).__name__,
        "predict": model.predict(X),
        "feature_importances_": model.feature_importances_,
        "shap_values": model.shap_values(X[:2]),
        "training scores": honest_scores(fitted, training)[:10],
    }
    if fitted.task.kind == "classification":
        answers["predict_proba"] = np.hstack(fitted.estimates(fitted.schema.encode(X)))
    if fitted.uncertainty:
        answers["predict at 80%"] = (
            model.predict_set if fitted.task.kind == "classification" else model.predict_interval
        )(X, 0.8)
    if fitted.leaf_rows:
        answers["predict_quantiles"] = model.predict_quantiles(X, [0.1, 0.5, 0.9])
    if hasattr(model, "oob_score_"):
        answers["oob_score_"] = model.oob_score_
    if hasattr(model, "summary"):
        answers["summary"] = model.summary()
    return {name: np.asarray(answer).tolist() for name, answer in answers.items()}


def make(folder):
    folder.mkdir(parents=True, exist_ok=True)
    make_table(8, 1, ["Bath", "Ålesund", "Oslo"]).to_csv(folder / "new.csv", index=False)
    table = make_table(70, 0, ["Bath", "Cork", "Ålesund"])
    table.assign(sold=table.sold.ffill()).to_csv(folder / "training.csv", index=False)
    table = read(folder / "training.csv")
    for name, fit in FITS.items():
        fit(table[COLUMNS], table).save(folder / f"{name}.weald")
    for name, options in COMMANDS.items():
        files = [str(folder / "training.csv"), "-o", str(folder / f"{name}.weald")]
        assert not main(["fit", *files, "--id", "id", "--features", ",".join(COLUMNS), *options.split()])
    for path in folder.glob("*.weald"):
        path.with_suffix(".json").write_text(json.dumps(answers_of(path)) + "\n")


if __name__ == "__main__":
    make(FOLDER / version("weald"))
