"""The four forests of scikit-learn, with its parameters, meanings and defaults."""

from weald.estimators.parameters import with_parameters
from weald.estimators.plain import PlainClassifier, PlainRegressor


@with_parameters
class RandomForestRegressor(PlainRegressor):
    """The mean of regression trees, each grown on a bootstrap sample.

    Parameters are those of scikit-learn's class of this name, except that `n_jobs=None` uses every core
    and text columns need no `categorical_features`. In addition, `max_bins` is the most cuts that a node
    tries in a column with more distinct values than that, before the winner is refined. None tries all.
    """

    max_bins: int | None = 256


@with_parameters
class RandomForestClassifier(PlainClassifier):
    """The mean class shares of trees grown on bootstrap samples. See `RandomForestRegressor`."""

    max_bins: int | None = 256


@with_parameters
class ExtraTreesRegressor(PlainRegressor):
    """The mean of regression trees whose nodes try one random cut in each column that they draw."""

    bootstrap: bool = False

    _random_cuts = True


@with_parameters
class ExtraTreesClassifier(PlainClassifier):
    """The mean class shares of trees whose nodes try one random cut in each column that they draw."""

    bootstrap: bool = False

    _random_cuts = True


COUNTERPARTS = RandomForestRegressor, RandomForestClassifier, ExtraTreesRegressor, ExtraTreesClassifier
