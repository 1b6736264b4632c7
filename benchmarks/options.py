"""Every criterion and option beside scikit-learn: `python -m benchmarks.options --data DIR [WORD ...]`.

Prints a Markdown table. Words choose the rows whose names contain one of them. The data folder needs
`california` and `magic` (see benchmarks/tables.py).
"""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import ensemble

import weald
from benchmarks.tables import load_split
from benchmarks.timing import best_time

N_TREES = 10
REGRESSOR, CLASSIFIER = "RandomForestRegressor", "RandomForestClassifier"


@dataclass
class Case:
    name: str
    forest: str
    X: Any
    y: np.ndarray
    parameters: dict[str, Any] = field(default_factory=dict)
    weights: np.ndarray | None = None
    method: str = "fit"

    def call(self, library: Any, threads: int) -> Callable[[], Any]:
        """What is timed. A method other than fit is called on a forest that is fitted here."""
        parameters = {"n_estimators": N_TREES, "n_jobs": threads, "random_state": 0} | self.parameters
        make = partial(getattr(library, self.forest), **parameters)
        if self.method == "fit":
            return lambda: make().fit(self.X, self.y, self.weights)
        forest = make().fit(self.X, self.y)
        if self.method == "warm_start":
            return lambda: forest.set_params(n_estimators=len(forest) + N_TREES).fit(self.X, self.y)
        if self.method.endswith("_"):
            return partial(getattr, forest, self.method)
        return partial(getattr(forest, self.method), self.X)


def regression_cases(X: np.ndarray, y: np.ndarray) -> Iterator[Case]:
    random = np.random.default_rng(0)
    case = partial(Case, forest=REGRESSOR, X=X, y=y)
    yield case("regressor, defaults")
    for name, value in [
        ("criterion", "absolute_error"),
        ("criterion", "poisson"),
        ("max_bins", None),
        ("max_depth", 6),
        ("min_samples_split", 50),
        ("min_samples_leaf", 20),
        ("min_weight_fraction_leaf", 0.002),
        ("max_features", 1),
        ("max_leaf_nodes", 500),
        ("min_impurity_decrease", 1e-4),
        ("ccp_alpha", 1e-4),
        ("bootstrap", False),
        ("max_samples", 0.2),
        ("oob_score", True),
    ]:
        scale = y.var() if name in ("min_impurity_decrease", "ccp_alpha") else None
        shown = f"{value:g} of the variance" if scale else repr(value)
        yield case(f"{name}={shown}", parameters={name: value * scale if scale else value})
    rising = np.sign([np.corrcoef(column, y)[0, 1] for column in X.T]).astype(int)
    yield case("monotonic_cst", parameters={"monotonic_cst": rising * (np.arange(X.shape[1]) % 2)})
    yield case("sample_weight", weights=random.uniform(0.5, 2, len(y)))
    yield case(
        "sample_weight, no bootstrap", parameters={"bootstrap": False}, weights=random.uniform(0.5, 2, len(y))
    )
    yield case("warm_start", parameters={"warm_start": True}, method="warm_start")
    yield case("missing values", X=np.where(random.random(X.shape) < 0.1, np.float32("nan"), X))
    levels = np.column_stack([X, np.argsort(np.argsort(X[:, 0])) * 30 // len(X)]).astype(np.float32)
    yield case("categorical_features", X=levels, parameters={"categorical_features": [X.shape[1]]})
    outputs = np.column_stack([y, X[:, :2]])
    yield case("3 outputs", X=X[:, 2:].copy(), y=outputs / outputs.std(axis=0))
    for criterion in ("squared_error", "absolute_error", "poisson"):
        yield case(
            f"extra trees, {criterion}", forest="ExtraTreesRegressor", parameters={"criterion": criterion}
        )
    for method in ("predict", "apply", "decision_path", "feature_importances_", "estimators_samples_"):
        yield case(method, method=method)


def class_cases(X: np.ndarray, y: np.ndarray) -> Iterator[Case]:
    case = partial(Case, forest=CLASSIFIER, X=X, y=y)
    thirds = np.argsort(np.argsort(X[:, :2], axis=0), axis=0) * 3 // len(X)
    yield case("classifier, defaults")
    yield case("criterion='entropy'", parameters={"criterion": "entropy"})
    for criterion in ("gini", "entropy"):
        six = {"X": X[:, 1:].copy(), "y": 2 * thirds[:, 0] + y}
        yield case(f"6 classes, {criterion}", **six, parameters={"criterion": criterion})
        yield case(
            f"extra trees, {criterion}", forest="ExtraTreesClassifier", parameters={"criterion": criterion}
        )
    for class_weight in ("balanced", "balanced_subsample"):
        yield case(f"class_weight={class_weight!r}", parameters={"class_weight": class_weight})
    yield case("classifier, oob_score=True", parameters={"oob_score": True})
    yield case("3 labels", X=X[:, 2:].copy(), y=np.column_stack([y, thirds > 0]))
    yield case("3 outputs of classes", X=X[:, 2:].copy(), y=np.column_stack([y, thirds]))
    yield case("predict_log_proba", method="predict_log_proba")


def sparse_cases() -> Iterator[Case]:
    random = np.random.default_rng(0)
    X = sparse.random_array((5000, 2000), density=0.01, format="csr", dtype=np.float32, rng=random)
    y = X @ random.normal(size=X.shape[1])
    yield Case("sparse, regressor", REGRESSOR, X, y, {"n_estimators": 2})
    yield Case("sparse, classifier", CLASSIFIER, X, y > 0)
    yield Case("sparse, extra trees", "ExtraTreesClassifier", X, y > 0)
    yield Case("sparse, predict", CLASSIFIER, X, y > 0, method="predict")


def cpu_time(call: Callable[[], Any]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--cpu", action="store_true", help="CPU time on one thread, for a busy machine")
    parser.add_argument("words", nargs="*")
    arguments = parser.parse_args()
    measure, threads = (cpu_time, 1) if arguments.cpu else (partial(best_time, budget=0.5), 2)
    warnings.simplefilter("ignore")  # So few trees leave rows without an out-of-bag score, or a log.
    cases = [
        *regression_cases(*load_split(arguments.data, "california")[:2]),
        *class_cases(*load_split(arguments.data, "magic")[:2]),
        *sparse_cases(),
    ]
    print("| Option | scikit-learn (ms) | weald (ms) | Ratio |\n|---|--:|--:|--:|")
    for case in cases:
        if arguments.words and not any(word in case.name for word in arguments.words):
            continue
        ours = case.call(weald, threads)
        ours()  # Loads the kernels.
        seconds = measure(ours)
        case.parameters.pop("max_bins", None)
        theirs = measure(case.call(ensemble, threads))
        cells = [case.name, *(f"{value:.1f}" for value in (theirs * 1e3, seconds * 1e3, theirs / seconds))]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
