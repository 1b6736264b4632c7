"""The methods that explain a model."""

from weald.estimators.fitted import Fitted


class Explaining(Fitted):
    pass
