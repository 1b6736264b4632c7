"""Optional dependencies."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def from_extra(extra: str) -> Iterator[None]:
    """Wrap the imports of an extra's packages, so that a missing one says how to get it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This needs {error.name}. Install its extra from weald's checkout: pip install '.[{extra}]'"
        ) from None
