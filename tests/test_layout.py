"""Names are used once, and few files need to know whether a target is classes."""

import ast
import re
from collections import Counter
from pathlib import Path

SOURCES = {path: path.read_text("utf-8") for path in (Path(__file__).parents[1] / "src/weald").rglob("*.py")}
ASKS_FOR_CLASSES = re.compile(
    r'\.classes\b|are_classes|n_classes|is_classifier|"classification"|Classification\b'
)


def repeated(names):
    counts = Counter(names)
    assert counts, "No source was found."
    return sorted(name for name, count in counts.items() if count > 1)


def test_each_file_name_is_used_once():
    assert repeated(path.name for path in SOURCES if path.stem not in ("__init__", "__main__")) == []


def test_each_public_class_name_is_used_once():
    nodes = (node for text in SOURCES.values() for node in ast.walk(ast.parse(text)))
    names = (node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert repeated(name for name in names if not name.startswith("_")) == []


def test_few_files_ask_whether_a_target_is_classes():
    """Kernels have no task to ask."""
    outside = {path: text for path, text in SOURCES.items() if "kernels" not in path.parts}
    asking = sorted(path.name for path, text in outside.items() if ASKS_FOR_CLASSES.search(text))
    assert len(asking) <= 18, f"Let the task decide instead. These files ask: {asking}"
