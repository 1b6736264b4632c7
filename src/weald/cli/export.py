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

    check_output(output, [model_path] if verify is None else [model_path, verify])
    model = load_model(model_path)
    proto = to_onnx(model)
    content = proto.SerializeToString()
    if verify is not None:
        _verify(model, content, model_batches(model, verify, reading.options, False, {}), threads)
    with replacing(output) as file:
        file.write(content)
    inputs, outputs = counted(len(proto.graph.input), "input"), [value.name for value in proto.graph.output]
    notify(f"Wrote {output} ({len(content) / 1e6:,.2f} MB), with {inputs}. It gives {listed(outputs)}.")


def _verify(model: Model, content: bytes, batches: Iterable[Batch], threads: int | None) -> None:
    from weald.export.checking import TOLERANCE, Runner

    runner, n_rows, largest = Runner(model, content, threads), 0, 0.0
    for batch in batches:
        differences = runner.differences(batch.features)
        if len(wrong := np.flatnonzero(differences > TOLERANCE)):
            raise ValueError(
                f"onnxruntime differs from the model by {differences[wrong[0]]:.2g} (relative) in row "
                f"{batch.first_row + wrong[0] + 1:,}, so nothing was written. Try a newer onnxruntime."
            )
        n_rows, largest = n_rows + len(differences), max(largest, differences.max())
    rows = counted(n_rows, "row")
    notify(f"onnxruntime agrees on {rows}. The largest relative difference is {largest:.2g}.")
