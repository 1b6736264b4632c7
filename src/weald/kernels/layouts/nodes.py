"""The node of a fitted tree, and the only code that knows how its `test` is encoded.

The functions take one test, an array of them, or lanes of them: `routing` compiles them for the kernels.
"""

from typing import Any

from weald.jit.structs import Int, Struct

LEAF_TEST = 0


class TreeNode(Struct):
    """A split sends a row to `left` if its value is at most `number`, and otherwise to `left + 1`.

    A leaf is its own `left`. Its `number` is its value, or a row of the tree's `values`.
    Children come after their parent.
    """

    number: float
    left: Int
    test: Int


def split_test(feature: Any, missing_left: Any) -> Any:
    return 2 * (feature + 1) + missing_left


def feature_of(test: Any) -> Any:
    """The feature that a split reads, or -1 at a leaf."""
    return (test >> 1) - 1


def missing_goes_left(test: Any) -> Any:
    return test & 1 == 1


def is_leaf(test: Any) -> Any:
    return test == LEAF_TEST


def is_split(test: Any) -> Any:
    return test != LEAF_TEST
