"""Saving and loading a model. docs/model-file.md describes the format."""

import os

from weald.atomic import FilePath, replacing
from weald.model.archive import Damaged, Reader, Writer
from weald.model.model import Model
from weald.model.packing import Entry
from weald.model.parts import describe_model, read_model


def save_model(model: Model, path: FilePath) -> None:
    """Write the model to one file. A failure leaves any earlier file whole."""
    with replacing(path) as file:
        writer = Writer(file)
        writer.finish(describe_model(model, writer))


def load_model(path: FilePath) -> Model:
    """ValueError unless the file holds a sound model. Nothing in the file is ever run."""
    name = os.fspath(path)
    with open(name, "rb") as file:
        try:
            reader = Reader(file, name)
            return read_model(Entry(reader.manifest(), "model", reader))
        except Damaged as problem:
            raise refusal(name, problem) from None


def refusal(path: FilePath, problem: object) -> ValueError:
    return ValueError(
        f"{os.fspath(path)} is damaged: {problem}. Copy the file again, or fit the model again."
    )
