"""The node of a fitted tree."""

from weald.jit.structs import Int, Struct


class TreeNode(Struct):
    """A split sends a row to `left` if its value is at most `number`, and otherwise to `left + 1`.

    `test` is twice (feature + 1), plus 1 if gaps go left. A leaf has test 0 and is its own `left`.
    Its `number` is its value, or a row of the tree's `values`.
    Children come after their parent.
    """

    number: float
    left: Int
    test: Int
