"""Writes reference.md from the docstrings: python docs/make_reference.py."""

import inspect
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import weald
import weald.dask

INTRODUCTION = """# API reference

`python docs/make_reference.py` writes this page from the docstrings. Every estimator also has scikit-learn's
`score`, `get_params` and `set_params`."""
SEAMS = ("adopt", "held_out_score", "recipe")  # For weald's own front doors.


def entry(name: str, thing: Any, prefix: str = "") -> str:
    if isinstance(thing, property):
        return f"### `{name}`\n\n{inspect.getdoc(thing)}"
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(thing).parameters.values()
        if parameter.name != "self"
    ]
    return f"### `{prefix}{name}`\n\n`{name}{inspect.Signature(parameters)}`\n\n{inspect.getdoc(thing)}"


def members(kind: type) -> Iterator[str]:
    """The entries of the documented methods and attributes that weald itself defines."""
    for name, member in inspect.getmembers(kind):
        function = member.fget if isinstance(member, property) else member
        is_own = inspect.isfunction(function) and function.__module__.startswith("weald")
        if is_own and not name.startswith("_") and name not in SEAMS and inspect.getdoc(member):
            yield entry(name, member)


def reference() -> str:
    public = {name: getattr(weald, name) for name in weald.__all__}
    classes = {name: thing for name, thing in public.items() if inspect.isclass(thing)}
    parts = [INTRODUCTION, "## Estimators", *(entry(name, kind, "weald.") for name, kind in classes.items())]
    parts += [
        "## Functions",
        *(entry(name, public[name], "weald.") for name in public if name not in classes),
    ]
    parts += [entry(name, getattr(weald.dask, name), "weald.dask.") for name in weald.dask.__all__]

    owners, groups = defaultdict(list), defaultdict(list)
    for name, kind in classes.items():
        for text in members(kind):
            owners[text].append(name)
    for text, names in owners.items():
        groups[tuple(names)].append(text)
    for names in sorted(groups, key=lambda names: (-len(names), names)):
        title = "every estimator" if len(names) == len(classes) else ", ".join(names)
        parts += [f"## Members of {title}", *groups[names]]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), "utf-8")
