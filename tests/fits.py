"""Fits as only the command line makes them."""

from dataclasses import replace


def fit_logs(estimator, X, y, sample_weight=None, log_target=True):
    recipe = estimator.recipe()
    return estimator.adopt(
        recipe.fit(*replace(recipe.reader, log_target=log_target).read(X, y, sample_weight))
    )


def fit_uniformly(estimator, X, y, groups=None):
    recipe = replace(estimator.recipe(), draws_by_weight=False)
    return estimator.adopt(recipe.fit(*recipe.reader.read(X, y, groups=groups)))
