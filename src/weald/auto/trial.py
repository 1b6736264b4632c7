"""Where a search grows its forests, where it judges them, and for how long."""

import time
from dataclasses import dataclass

import numpy as np

from weald.auto.rows import Rows
from weald.forest.forest import Forest


@dataclass
class Trial:
    grown: Rows
    later: Rows | None = None  # Without these, the grown rows are judged out of bag.
    deadline: float = np.inf  # On the monotonic clock.
    cut_short: bool = False

    @property
    def judged(self) -> Rows:
        return self.grown if self.later is None else self.later

    def held_out(self, forest: Forest) -> np.ndarray:
        """The forest's predictions for the judged rows. NaN where every tree saw the row."""
        if self.later is None:
            return self.grown.out_of_bag(forest)
        return forest.predict(self.later.features, self.later.threads)

    def has_time(self) -> bool:
        """Ask only when there is more to do, since a refusal is reported."""
        self.cut_short = time.monotonic() >= self.deadline
        return not self.cut_short
