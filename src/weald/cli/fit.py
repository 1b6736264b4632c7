"""`weald fit`."""

import sys
from typing import Annotated, Any

import numpy as np
import typer

from weald.atomic import check_output
from weald.cli.console import show, show_json
from weald.cli.forests import Growth, grow
from weald.cli.options import AsJson, DataPath, Reading
from weald.cli.record import Record
from weald.cli.summary import summarise, summary_lines
from weald.cli.targets import class_indices, digest_of
from weald.cli.training import Columns, Training, read_training
from weald.insight.metrics import Assessment, assess, baseline_of
from weald.model.model import Model


def fit(
    data: DataPath,
    output: Annotated[str, typer.Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    columns: Columns,
    growth: Growth,
    reading: Reading,
    holdout: Annotated[
        float | None,
        typer.Option(metavar="SHARE", help="Measure the error on this share of the rows, then refit on all."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a forest to a table, report its error and save it."""
    check_output(output, [data])
    if holdout is not None and not 0 < holdout < 1:
        raise ValueError(f"--holdout must be a share between 0 and 1, such as 0.2, not {holdout:g}.")
    training = read_training(data, columns, reading.options, growth.implied_tasks)
    errors = [] if holdout is None else [_held_out_error(training, growth, holdout)]
    estimator = grow(training, growth, out_of_bag=not errors)
    model = estimator.model_
    truth, baseline = _truth_and_baseline(training, model)
    Record(
        forest=growth.forest,
        task_reason=training.task_reason,
        id=training.name_of("id"),
        weight=training.name_of("weight"),
        rows=len(truth),
        rows_without_target=training.rows_without_target,
        target_digest=digest_of(truth),
        baseline=baseline.ravel().tolist(),
        errors=errors or [assess("out of bag", truth, _out_of_bag(estimator), baseline, training.weights)],
        file_format=training.file_format,
    ).keep_in(model)
    estimator.save(output)

    summary, stream = summarise(model, growth.threads), sys.stderr if output == "-" else sys.stdout
    if as_json:
        show_json(summary, stream)
    else:
        show([*summary_lines(summary), "", f"Saved {output}"], stream)


def _truth_and_baseline(training: Training, model: Model) -> tuple[np.ndarray, np.ndarray]:
    classes = model.outputs.classes
    truth = class_indices(training.target, classes[0]) if classes else training.target.to_numpy()
    return truth, baseline_of(truth, sum(model.outputs.n_classes), training.weights)


def _out_of_bag(estimator: Any) -> np.ndarray:
    return estimator.oob_decision_function_ if estimator.model_.outputs.classes else estimator.oob_prediction_


def _held_out_error(training: Training, growth: Growth, share: float) -> Assessment:
    held = _held_rows(training, share, growth.seed)
    if not held.any():
        raise ValueError(
            f"--holdout {share:g} of {len(held):,} rows leaves none to measure. Give a larger share."
        )
    seen, unseen = training.only(~held), training.only(held)
    estimator = grow(seen, growth, out_of_bag=False)
    predict = estimator.predict_proba if training.task == "classification" else estimator.predict
    truth, baseline = (
        _truth_and_baseline(unseen, estimator.model_)[0],
        _truth_and_baseline(seen, estimator.model_)[1],
    )
    return assess("holdout", truth, predict(unseen.features), baseline, unseen.weights)


def _held_rows(training: Training, share: float, seed: int) -> np.ndarray:
    """A random share of each class, which always keeps a row to learn from."""
    target = training.target
    order = np.random.default_rng(seed).permutation(len(target))
    strata = [order]
    if training.task == "classification":
        indices = class_indices(target, target.unique().sort().to_numpy())
        by_class = order[np.argsort(indices[order], kind="stable")]
        strata = np.split(by_class, np.bincount(indices).cumsum()[:-1])
    held = np.zeros(len(target), bool)
    for rows in strata:
        held[rows[: min(round(share * len(rows)), len(rows) - 1)]] = True
    return held
