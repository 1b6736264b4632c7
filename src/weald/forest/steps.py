"""Which kernels a forest is grown with."""

from weald.forest.settings import Settings, Targets

# The kernels that sum up a node and score its candidates, by criterion and whether planes are classes.
_STEPS = {
    ("squared_error", False): ("summaries.values", "criteria.squared_error"),
    ("poisson", False): ("summaries.counts", "criteria.poisson"),
    ("absolute_error", False): ("medians.summarise", "criteria.absolute_error"),
    ("deviations", False): ("summaries.deviations", "criteria.deviations"),
    ("gini", True): ("summaries.classes", "criteria.gini"),
    ("gini", False): ("summaries.values", "criteria.squared_error"),
    ("entropy", True): ("summaries.class_entropy", "criteria.entropy"),
    ("entropy", False): ("summaries.one_hot_entropy", "criteria.one_hot_entropy"),
}


def has_class_planes(targets: Targets, criterion: str) -> bool:
    """Gini's impurity of two classes is twice the variance of 0 and 1, which is quicker to reckon."""
    return len(targets.n_classes) == 1 and (targets.n_classes, criterion) != ((2,), "gini")


def steps_of(settings: Settings, targets: Targets, sparse: bool, has_levels: bool) -> dict[str, str]:
    """The kernel for each of the grower's steps, and the grower. The slowest to compile come first."""
    search = "search.drawn" if settings.draws_cuts else "search.best"
    search += "_medians" * (settings.criterion == "absolute_error") + "_sparse" * sparse
    steps = {"search": search, "grow": "growing.grow_trees"}
    steps["summarise"], steps["pick"] = _STEPS[
        settings.criterion, has_class_planes(targets, settings.criterion)
    ]
    return steps | ({"order_levels": "levels.order_levels"} if has_levels else {})
