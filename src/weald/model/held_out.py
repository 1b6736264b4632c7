"""What a fit knows about rows that its trees did not see."""

from typing import Literal, NamedTuple

import numpy as np

from weald.forest.settings import Sampling


class HeldOut(NamedTuple):
    """Honest scores of training rows. `model.link(scores)` gives predictions or probabilities."""

    kind: Literal["out of bag", "out of group", "latest rows"]
    rows: np.ndarray  # Ascending positions in the training table.
    scores: np.ndarray  # (rows, width), before the link.


class Origin(NamedTuple):
    """How one of a model's forests was grown. `forest.predict_out_of_bag` takes this `sampling`."""

    role: Literal["main", "residual", "linear residual", "boosted"]
    sampling: Sampling
