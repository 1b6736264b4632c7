"""What AutoForest minimises. `truth` is what a perfect forest would predict, in the shape of `scores`."""

from abc import ABC, abstractmethod

import numpy as np

from weald.tasks.links import Identity, Link, Logistic


class Loss(ABC):
    link: Link  # The link under which scores meet the truth.
    is_quadratic = False  # Least squares then blends exactly, and the target can be shifted and rescaled.

    @abstractmethod
    def of_rows(self, truth: np.ndarray, scores: np.ndarray) -> np.ndarray: ...

    def gradient(self, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """With respect to the scores. Under a canonical link it is the prediction less the truth."""
        return self.link(scores) - truth

    def newton_step(self, truth: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What to add to every row's score. The weights sum to 1, and the Hessian is 1 unless overridden."""
        return -weights @ self.gradient(truth, scores)

    def best_constant(self, mean: np.ndarray, n_rows: int) -> np.ndarray:
        """The score that predicts this mean of the truth."""
        return self.link.inverse(mean)

    def softened(self, truth: np.ndarray) -> np.ndarray:
        """The truth, changed just enough that no finite scores fit it perfectly."""
        return truth

    def figure(self, mean_loss: float, unit: float) -> float:
        """A mean loss as it is reported, where the target had been divided by `unit`."""
        return mean_loss


class SquaredError(Loss):
    link, is_quadratic = Identity(), True

    def of_rows(self, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return (truth - scores)[:, 0] ** 2

    def figure(self, mean_loss: float, unit: float) -> float:
        return unit * max(mean_loss, 0.0) ** 0.5


class LogLoss(Loss):
    link = Logistic()

    def of_rows(self, truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
        if truth.shape[1] == 1:
            return (np.maximum(scores, 0.0) + np.log1p(np.exp(-np.abs(scores))) - truth * scores)[:, 0]
        lowered = scores - scores.max(axis=1, keepdims=True)
        return np.log(np.exp(lowered).sum(axis=1)) - np.einsum("ij,ij->i", truth, lowered)

    def newton_step(self, truth: np.ndarray, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        shares = self.link(scores)
        hessian = weights @ (shares * (1 - shares)) * (1 if scores.shape[1] == 1 else 1.5)  # Classes compete.
        return np.clip(super().newton_step(truth, scores, weights) / (hessian + 0.25 / len(truth)), -2, 2)

    def best_constant(self, mean: np.ndarray, n_rows: int) -> np.ndarray:
        """An absent class gets half a row's share."""
        return self.link.inverse(np.clip(mean, 0.5 / n_rows, 1.0 - 0.5 / n_rows))

    def softened(self, truth: np.ndarray) -> np.ndarray:
        n_rows, width = truth.shape
        return (truth * n_rows + 1.0 / max(width, 2)) / (n_rows + 1.0)
