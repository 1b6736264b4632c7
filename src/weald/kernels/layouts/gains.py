"""The job of working out a tree's splits from its leaves."""

from weald.kernels.layouts.trees import Node
from weald.kernels.structs import Floats, Ints, Span, Struct


class Merges(Struct):
    nodes: Span[Node]
    leaf_weights: Floats  # In the order of `nodes`.
    value_rows: Floats  # The tree's `values`.
    width: int
    logarithmic: bool  # Entropy or Poisson deviance. Otherwise squared error.
    two_classes: bool  # The one value is a share, and the other class has the rest.
    scale: float  # Multiplies each gain.
    splits: Ints  # Room for a list of nodes.
    leaves: Ints
    entropies: Floats  # Room for each node's sum of x log x.
    # Results by node. A leaf's gain is not written.
    weights: Floats
    values: Floats
    gains: Floats
    feature_gains: Floats  # Added to.
