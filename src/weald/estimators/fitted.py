"""The root of every estimator."""

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from weald.model.model import Model


class Fitted(BaseEstimator):
    """Holds a fitted `Model` as `model_`. Fitted attributes are read from it."""

    model_: Model
    n_jobs: int | None

    @property
    def _model(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. "
                "Call 'fit' with appropriate arguments before using this estimator."
            ) from None
