"""The tables, settings and tree counts of the speed benchmark."""

import math
from typing import NamedTuple

from benchmarks.tables import Split

SETTINGS = ("defaults", "leaf5")  # leaf5 is max_features=1/3 with min_samples_leaf=5.

# Trees under each setting: 100, or as many as scikit-learn grows in a second or two on two cores.
TUNING = {
    "concrete": (100, 100),
    "california": (30, 100),
    "mercedes": (20, 60),
    "flights": (4, 8),
    "all_leukemia": (100, 100),
    "letter": (100, 100),
    "adult": (40, 40),
    "kddcup99": (16, 8),
    "generated_1m": (2, 2),
}
HELD_OUT = {
    "pol": (50, 100),
    "protein": (16, 40),
    "diamonds": (20, 60),
    "us_births": (4, 10),
    "fashion_mnist": (20, 4),
    "amazon_access": (50, 50),
    "covertype_93k": (30, 14),
    "give_me_credit": (16, 16),
    "generated_10m": (2,),  # One setting only: this workload alone takes minutes.
}
FILE_SIZE_WORKLOADS = {f"{table}/defaults" for table in ("concrete", "california", "adult", "amazon_access")}


class Workload(NamedTuple):
    table: str
    setting: str
    trees: int
    group: str

    @property
    def name(self) -> str:
        return f"{self.table}/{self.setting}"

    def parameters(self, split: Split, threads: int = 2) -> dict[str, int]:
        """scikit-learn's arguments, with features per split as a count so that all libraries round alike."""
        n_columns = split.X_train.shape[1]
        if self.setting == "leaf5":
            features, leaf = max(1, n_columns // 3), 5
        else:
            features, leaf = math.isqrt(n_columns) if split.is_classification else n_columns, 1
        return {
            "n_estimators": self.trees,
            "max_features": features,
            "min_samples_leaf": leaf,
            "n_jobs": threads,
            "random_state": 1,  # To ranger, 0 means unseeded.
        }


def _list_workloads() -> list[Workload]:
    return [
        Workload(table, setting, trees, group)
        for group, tables in (("tuning", TUNING), ("held out", HELD_OUT))
        for table, tree_counts in tables.items()
        for setting, trees in zip(SETTINGS, tree_counts, strict=False)
    ]


WORKLOADS = {workload.name: workload for workload in _list_workloads()}
