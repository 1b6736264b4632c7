"""`weald update`."""

from typing import Annotated

from weald.atomic import check_output
from weald.cli.console import notify
from weald.cli.options import (
    DataPath,
    ModelPath,
    Reading,
    Strict,
    Targets,
    Threads,
    Weight,
    target_columns,
    to_file,
)
from weald.evaluation import tracking
from weald.evaluation.dataset import concatenate
from weald.insight.summary import drift_in_words
from weald.loading.model_batches import LabelledFile
from weald.model.file import load_model, save_model


def update(
    model_path: ModelPath,
    data: DataPath,
    reading: Reading,
    output: Annotated[str, to_file("Where to save the model. It may be MODEL itself.", "MODEL")],
    target: Targets = None,
    weight: Weight = None,
    strict: Strict = False,
    threads: Threads = None,
) -> None:
    """Correct a model's bias and its intervals with true values that have arrived, without a refit."""
    check_output(output, [data])
    model = load_model(model_path)
    file = LabelledFile(
        model, data, reading.options, strict, target_columns(model.task.names, target), weight
    )
    model = tracking.update(model, concatenate(list(file.batches())), threads)
    save_model(model, output)
    notify(f"{drift_in_words(model)} Saved {output}")
