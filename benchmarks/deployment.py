"""The model file beside scikit-learn's compressed pickle, ONNX beside the model, and a report beside a fit.

python -m benchmarks.deployment --data DIR [--only file|onnx|report] [TABLE ...]
"""

import argparse
import pickle
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from sklearn import ensemble

import weald
from benchmarks.tables import Table, code_features, load_table, split_rows
from benchmarks.timing import best_time, timed
from weald.export.checking import Runner, feed_of
from weald.report.page import render

TABLES = ("concrete", "spambase", "hotel_rates", "letter", "adult", "amazon_access")
ONNX_TABLES = ("concrete", "hotel_rates", "letter", "amazon_access")


def fitted(module, kind: str, table: Table, features):
    rows = split_rows(table)[0]
    estimator = getattr(module, kind + ("Classifier" if table.is_classification else "Regressor"))
    return estimator(random_state=0, n_jobs=-1).fit(features.take(rows, axis=0), table.target.iloc[rows])


def file_cells(table: Table, path: Path) -> Iterator[list[str]]:
    theirs = fitted(ensemble, "RandomForest", table, code_features(table.features))
    their_save, packed = timed(lambda: zlib.compress(pickle.dumps(theirs, pickle.HIGHEST_PROTOCOL)))
    their_load = best_time(lambda: pickle.loads(zlib.decompress(packed)))
    ours = fitted(weald, "RandomForest", table, table.features)
    save, load = best_time(lambda: ours.save(path)), best_time(lambda: weald.load(path))
    size = path.stat().st_size
    yield [
        f"{size / 1e6:.2f}",
        f"{len(packed) / 1e6:.2f}",
        f"{size / len(packed):.2f}",
        f"{save * 1e3:,.0f} / {their_save * 1e3:,.0f}",
        f"{load * 1e3:,.0f} / {their_load * 1e3:,.0f}",
    ]


def onnx_cells(table: Table, path: Path) -> Iterator[list[str]]:
    for kind in "RandomForest", "AutoForest":
        yield [kind, *exported_cells(fitted(weald, kind, table, table.features), table, path)]


def exported_cells(estimator, table: Table, path: Path) -> list[str]:
    estimator.save(path)
    model, rows = estimator.model_, table.features.iloc[split_rows(table)[1]]
    export, graph = timed(lambda: estimator.to_onnx().SerializeToString())
    start, runner = timed(lambda: Runner(model, graph))
    features = model.schema.encode(rows)
    feed = feed_of(model.schema, features)
    theirs, ours = (
        best_time(lambda: runner.session.run(None, feed)),
        best_time(lambda: estimator.predict(rows)),
    )
    return [
        f"{len(graph) / 1e6:.1f}",
        f"{len(graph) / path.stat().st_size:.1f}",
        f"{export:.2f}",
        f"{start:.2f}",
        f"{theirs / len(rows) * 1e6:.1f} / {ours / len(rows) * 1e6:.1f}",
        f"{runner.differences(features).max():.0e}",
    ]


def report_cells(table: Table, path: Path) -> Iterator[list[str]]:
    kind = weald.RandomForestClassifier if table.is_classification else weald.RandomForestRegressor
    estimator, (X, y, _) = kind(oob_score=True, random_state=0), table
    fit, report = best_time(lambda: estimator.fit(X, y)), estimator.report(X, y)
    measure, draw = best_time(lambda: estimator.report(X, y)), best_time(lambda: render(report), budget=2.0)
    yield [f"{len(X):,}", f"{fit:.2f}", f"{measure:.2f}", f"{draw:.2f}", f"{len(report.html) / 1e6:.2f}"]


PARTS = {
    "report": (
        report_cells,
        ("concrete", "adult", "us_births"),
        "Rows | Fit (s) | Measure (s) | Draw (s) | Page (MB)",
    ),
    "file": (
        file_cells,
        TABLES,
        "weald (MB) | Pickle (MB) | Ratio | Save (ms), weald / pickle | Load (ms), weald / pickle",
    ),
    "onnx": (
        onnx_cells,
        ONNX_TABLES,
        "Model | ONNX (MB) | Times the model file | Export (s) | Start a session (s) "
        "| µs a row, onnxruntime / weald | Largest relative difference",
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--only", choices=PARTS)
    parser.add_argument("tables", nargs="*")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in [arguments.only] if arguments.only else PARTS:
            measure, tables, header = PARTS[part]
            print(f"\n| Table | {header} |\n" + "|---" * (header.count("|") + 2) + "|")
            for name in arguments.tables or tables:
                for cells in measure(load_table(arguments.data, name), Path(folder, "model.weald")):
                    print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
