"""Saving and loading a model. docs/model-file.md describes the format."""

import os
from typing import BinaryIO

from weald.atomic import FilePath, replacing
from weald.model.file.archive import ArchiveEntry, ArchiveReader, ArchiveWriter
from weald.model.file.manifest import describe_model
from weald.model.file.migration import read_any_format
from weald.model.model import Model
from weald.validation import Damaged


def save_model(model: Model, path: FilePath) -> None:
    """Write the model to one file. A failure leaves any earlier file whole."""
    with replacing(path) as file:
        write_model(model, file)


def write_model(model: Model, file: BinaryIO) -> None:
    writer = ArchiveWriter(file)
    writer.finish(describe_model(model, writer))


def load_model(path: FilePath) -> Model:
    """ValueError unless the file holds a sound model. Nothing in the file is ever run."""
    with open(path, "rb") as file:
        try:
            reader = ArchiveReader(file, os.fspath(path))
            return read_any_format(ArchiveEntry(reader.manifest(), "model", reader), reader.format)
        except Damaged as problem:
            raise refusal(path, problem) from None


def refusal(path: FilePath, problem: object) -> ValueError:
    remedy = "Copy the file again, or fit the model again."
    return ValueError(f"{os.fspath(path)} is damaged: {problem}. {remedy}")
