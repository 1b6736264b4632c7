"""`weald export`."""

from collections.abc import Iterable
from typing import Annotated

import numpy as np
import typer

from weald.atomic import check_output, replacing
from weald.cli.console import notify
from weald.cli.options import ModelPath, Reading, Threads, to_file
from weald.loading.model_batches import Batch, model_batches
from weald.model.file import load_model
from weald.model.model import Model
from weald.wording import counted, listed


def export(
    model_path: ModelPath,
    output: Annotated[str, to_file("The ONNX file to write.")],
    reading: Reading,
    verify: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="First check on these rows that onnxruntime predicts the same."),
    ] = None,
    threads: Threads = None,
) -> None:
    """Write a model as an ONNX graph, which predicts without weald or Python."""
    from weald.export.graph import to_onnx  # An optional extra.
    from weald.export.inputs import coded_columns

    check_output(output, [model_path] if verify is None else [model_path, verify])
    model = load_model(model_path)
    proto = to_onnx(model)
    content = proto.SerializeToString()
    if verify is not None:
        as_written = {column.name: "text" for _, column in coded_columns(model.schema) if column.levels}
        _verify(model, content, model_batches(model, verify, reading.options, False, as_written), threads)
    with replacing(output) as file:
        file.write(content)
    inputs, outputs = counted(len(proto.graph.input), "input"), [value.name for value in proto.graph.output]
    notify(f"Wrote {output} ({len(content) / 1e6:,.2f} MB), with {inputs}. It gives {listed(outputs)}.")


def _verify(model: Model, content: bytes, batches: Iterable[Batch], threads: int | None) -> None:
    from weald.export.checking import TOLERANCE, Runner
    from weald.export.inputs import coded_columns

    runner, n_rows, largest = Runner(model, content, threads), 0, 0.0
    for batch in batches:
        labels = [
            cells for cells in batch.table if not (cells.dtype.is_numeric() or cells.dtype.is_temporal())
        ]
        texts = {cells.name: cells.alias("").cast(str).fill_null("").to_numpy() for cells in labels}
        differences = runner.differences(batch.features, texts)
        if len(wrong := np.flatnonzero(differences > TOLERANCE)):
            row, advice = wrong[0], "Try a newer onnxruntime."
            if runner.differences(batch.features)[row] <= TOLERANCE:
                levels = {level for _, column in coded_columns(model.schema) for level in column.levels}
                odd = listed(
                    [repr(cells[row]) for cells in texts.values() if cells[row] not in {*levels, ""}]
                )
                advice = f"The graph does not know the spelling {odd}. Spell each level as at fit."
            raise ValueError(
                f"onnxruntime differs from the model by {differences[row]:.2g} (relative) in row "
                f"{batch.first_row + row + 1:,}, so nothing was written. {advice}"
            )
        n_rows, largest = n_rows + len(differences), max(largest, differences.max())
    rows = counted(n_rows, "row")
    notify(f"onnxruntime agrees on {rows}. The largest relative difference is {largest:.2g}.")
