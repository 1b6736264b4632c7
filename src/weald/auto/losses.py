"""What a search minimises: squared error for numbers, and log loss for classes."""

import numpy as np


def row_losses(truth: np.ndarray, scores: np.ndarray, are_classes: bool) -> np.ndarray:
    if not are_classes:
        return (truth - scores)[:, 0] ** 2
    if truth.shape[1] == 1:
        return (np.maximum(scores, 0.0) + np.log1p(np.exp(-np.abs(scores))) - truth * scores)[:, 0]
    lowered = scores - scores.max(axis=1, keepdims=True)
    return np.log(np.exp(lowered).sum(axis=1)) - np.einsum("ij,ij->i", truth, lowered)


def constant_score(mean: np.ndarray, n_rows: int, are_classes: bool) -> np.ndarray:
    """The score that predicts this mean of the truth. An absent class gets half a row's share."""
    if not are_classes:
        return mean
    shares = np.clip(mean, 0.5 / n_rows, 1.0 - 0.5 / n_rows)
    return np.log(shares / (1.0 - shares) if len(mean) == 1 else shares)
