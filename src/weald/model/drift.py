"""What `update` has learned from true values since the fit. `evaluation.tracking` fills it in."""

from dataclasses import dataclass

import numpy as np

GAINS = np.array(
    [0.0, 0.02, 0.06, 0.15, 0.35, 0.7, 1.0]
)  # How much of an update's mean error the bias takes.
COVERAGES = np.append(np.arange(1, 100) / 100, [0.995, 0.999])


@dataclass(frozen=True, eq=False)
class Drift:
    n_rows: int
    bias: np.ndarray  # (width,). It is part of the model's intercept.
    biases: np.ndarray  # (gains, width): what it would be under each gain.
    losses: np.ndarray  # (gains,): each one's recent loss.
    errors: np.ndarray  # (rows, targets): the latest nonconformities.
    weights: np.ndarray  # (rows,). They fade with each update.
    shifts: np.ndarray  # (coverages, targets): what is added to each coverage, for its misses so far.
