"""A 50,000 by 50,000 matrix at 0.1% density, beside scikit-learn: `python -m benchmarks.sparse`.

Each fit runs in a process of its own. Memory is the whole process's peak, libraries and matrix included.
"""

import os
from collections.abc import Iterator
from importlib import import_module

import numpy as np
from scipy import sparse

from benchmarks.timing import best_time, isolated, peak_memory, timed

FITS = [
    ("RandomForestClassifier", {"n_estimators": 4}),
    ("ExtraTreesClassifier", {"n_estimators": 4}),
    ("RandomForestRegressor", {"n_estimators": 2, "max_depth": 30}),
    ("ExtraTreesRegressor", {"n_estimators": 2, "max_depth": 30}),
]


def measure(library: str, name: str, parameters: dict) -> Iterator[tuple[float, float, int]]:
    random = np.random.default_rng(0)
    X = sparse.random_array((50_000, 50_000), density=0.001, format="csr", dtype=np.float32, rng=random)
    y = X @ random.normal(size=X.shape[1])
    y = y > 0 if name.endswith("Classifier") else y
    forest = getattr(import_module(library), name)(n_jobs=2, random_state=0, **parameters)
    forest.fit(X[:50], y[:50]).predict(X[:50])  # Loads the kernels.
    yield (
        timed(lambda: forest.fit(X, y))[0],
        best_time(lambda: forest.predict(X), 3),
        peak_memory(os.getpid()),
    )


def main() -> None:
    print("| Forest | Library | Fit (s) | Predict (s) | Peak memory (MB) |\n|---|---|--:|--:|--:|")
    for name, parameters in FITS:
        call = f"`{name}({', '.join(f'{key}={value}' for key, value in parameters.items())})`"
        for shown, library in (("scikit-learn", "sklearn.ensemble"), ("weald", "weald")):
            with isolated(measure, library, name, parameters) as result:
                fit, predict, peak = result()
            print(f"| {call} | {shown} | {fit:.1f} | {predict:.3f} | {peak / 1e6:.0f} |", flush=True)
            call = ""


if __name__ == "__main__":
    main()
