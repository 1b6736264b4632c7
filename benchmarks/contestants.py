"""Each library behind one interface, set to grow the same forest from scikit-learn's parameters."""

import importlib
import importlib.metadata
import logging
import os
import pickle
import shutil
import subprocess
import zlib
from pathlib import Path
from typing import Any

import numpy as np


class Contestant:
    """A library with scikit-learn's interface. Only `fit`, `predict` and `predict_proba` are timed."""

    package: str
    module: str
    is_exact = False
    takes_leaf_size = True

    def __init__(self, parameters: dict[str, int], is_classification: bool, scratch: Path) -> None:
        self.library = importlib.import_module(self.module)
        self.parameters = parameters
        self.is_classification = is_classification
        self.scratch = scratch
        self.pid = os.getpid()

    @classmethod
    def version(cls) -> str | None:
        """The installed version, if there is one."""
        try:
            return importlib.metadata.version(cls.package)
        except importlib.metadata.PackageNotFoundError:
            return None

    def training_input(self, X: np.ndarray, y: np.ndarray) -> Any:
        return np.array(X, order="C"), y

    def test_input(self, X: np.ndarray) -> Any:
        return np.array(X, order="C")

    def estimator(self, **arguments: Any) -> Any:
        task = "Classifier" if self.is_classification else "Regressor"
        return getattr(self.library, f"RandomForest{task}")(**arguments)

    def fit(self, data: Any) -> Any:
        return self.estimator(**self.parameters).fit(*data)

    def predict(self, model: Any, X: Any) -> Any:
        return model.predict(X)

    def predict_proba(self, model: Any, X: Any) -> Any:
        return model.predict_proba(X)

    def scores(self, model: Any, X: Any) -> np.ndarray:
        """Predicted values, or probabilities with a column per class in ascending order."""
        return self.predict_proba(model, X) if self.is_classification else self.predict(model, X)

    def file_size(self, model: Any) -> int | None:
        """Bytes of the saved model, for the libraries whose files are compared."""
        return None


class Weald(Contestant):
    package = module = "weald"

    def file_size(self, model: Any) -> int:
        path = self.scratch / "model.weald"
        model.save(path)
        return path.stat().st_size


class WealdExact(Weald):
    is_exact = True

    def estimator(self, **arguments: Any) -> Any:
        return super().estimator(**arguments, max_bins=None)


class ScikitLearn(Contestant):
    package, module = "scikit-learn", "sklearn.ensemble"
    is_exact = True

    def training_input(self, X: np.ndarray, y: np.ndarray) -> Any:
        return np.array(X, order="F"), y

    def file_size(self, model: Any) -> int:
        return len(zlib.compress(pickle.dumps(model)))


def _refuse_fallback(record: logging.LogRecord) -> bool:
    if "fallback" in record.getMessage():
        raise RuntimeError(record.getMessage())
    return False


class Intel(Contestant):
    """It hands some inputs to scikit-learn and says so only in its log, which is made an error here."""

    package, module = "scikit-learn-intelex", "sklearnex.ensemble"

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        logger = logging.getLogger("sklearnex")
        logger.setLevel(logging.INFO)
        logger.addFilter(_refuse_fallback)


class FastForest(Contestant):
    """Keeps its approximate search: at most 320 rows scored a node, and no split below 8 rows.

    Its trees get the same bootstrap as everyone's, where its default would stop at 160,000 rows.
    """

    package = module = "fastforest"

    def fit(self, data: Any) -> Any:
        X, y = data
        forest = self.library.FastForestClassifier if self.is_classification else self.library.FastForest
        return forest(
            n_trees=self.parameters["n_estimators"],
            max_features=self.parameters["max_features"] / X.shape[1],
            min_node_size=max(8, 2 * self.parameters["min_samples_leaf"]),
            replacement=True,
            bootstrap_max=None,
            seed=self.parameters["random_state"],
        ).fit(X, y)


def _named_columns(X: np.ndarray) -> dict[str, np.ndarray]:
    return {f"x{index}": column for index, column in enumerate(np.array(X.T, order="C"))}


class Ydf(Contestant):
    package = module = "ydf"
    is_exact = True
    needs_slow_engine = False

    def training_input(self, X: np.ndarray, y: np.ndarray) -> Any:
        return _named_columns(X) | {"y": y}

    def test_input(self, X: np.ndarray) -> Any:
        return _named_columns(X)

    def fit(self, data: Any) -> Any:
        tasks = self.library.Task
        return self.library.RandomForestLearner(
            label="y",
            task=tasks.CLASSIFICATION if self.is_classification else tasks.REGRESSION,
            num_trees=self.parameters["n_estimators"],
            num_candidate_attributes=self.parameters["max_features"],
            min_examples=self.parameters["min_samples_leaf"],
            max_depth=-1,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=self.parameters["n_jobs"],
            random_seed=self.parameters["random_state"],
        ).train(data, verbose=0)

    def predict(self, model: Any, X: Any) -> Any:
        return self._serve(model.predict_class if self.is_classification else model.predict, X)

    def predict_proba(self, model: Any, X: Any) -> Any:
        return self._serve(model.predict, X)

    def _serve(self, method: Any, X: Any) -> Any:
        try:
            return method(X, use_slow_engine=self.needs_slow_engine, num_threads=self.parameters["n_jobs"])
        except (ValueError, RuntimeError):  # The fast engines refuse very large trees.
            if self.needs_slow_engine:
                raise
            self.needs_slow_engine = True
            return self._serve(method, X)

    def scores(self, model: Any, X: Any) -> np.ndarray:
        scores = super().scores(model, X)
        if not self.is_classification:
            return scores
        if scores.ndim == 1:
            scores = np.column_stack([1 - scores, scores])
        return scores[:, np.argsort([int(label) for label in model.label_classes()])]


class Fru(Contestant):
    """Its leaves are fixed: one row for classes, and regression stops at nodes of four."""

    package = module = "pyfru"
    is_exact = True
    takes_leaf_size = False

    def training_input(self, X: np.ndarray, y: np.ndarray) -> Any:
        import pyarrow as pa

        if self.is_classification:
            labels = [str(code) for code in range(y.max() + 1)]
            return self.test_input(X), pa.chunked_array([pa.DictionaryArray.from_arrays(y, labels)])
        return self.test_input(X), pa.chunked_array([y])

    def test_input(self, X: np.ndarray) -> Any:
        import pyarrow as pa

        return pa.table(_named_columns(X))

    def fit(self, data: Any) -> Any:
        model = self.estimator(
            trees=self.parameters["n_estimators"],
            tries=self.parameters["max_features"],
            threads=self.parameters["n_jobs"],
            seed=self.parameters["random_state"],
        )
        model.fit(*data)
        return model

    def predict_proba(self, model: Any, X: Any) -> Any:
        return model.predict(X, votes=True) / model.trees


class Ranger(Contestant):
    """Driven through a pipe to R, where the data and the model stay. Probabilities are shares of votes."""

    package, module = "ranger", "subprocess"
    is_exact = True
    takes_leaf_size = False  # Debian's 0.14 can limit the size of a node to split, but not of a leaf.

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.session = subprocess.Popen(
            ["R", "--no-echo", "--vanilla"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.pid = self.session.pid
        self.exchange = self.scratch / "doubles"
        self._run("library(ranger)")

    @classmethod
    def version(cls) -> str | None:
        if not shutil.which("Rscript"):
            return None
        command = ["Rscript", "-e", "cat(format(packageVersion('ranger')))"]
        return subprocess.run(command, capture_output=True, text=True).stdout or None

    def _run(self, code: str) -> None:
        print(f"invisible({{{code}}}); cat('done\\n'); flush(stdout())", file=self.session.stdin, flush=True)
        if self.session.stdout.readline() != "done\n":
            raise RuntimeError(f"R failed at: {code}")

    def _send(self, name: str, values: np.ndarray) -> None:
        values.T.astype(np.float64, order="C").tofile(self.exchange)
        self._run(f"{name} <- readBin('{self.exchange}', 'double', {values.size})")
        if values.ndim == 2:
            self._run(f"dim({name}) <- c{values.shape}; colnames({name}) <- paste0('x', 1:ncol({name}))")

    def training_input(self, X: np.ndarray, y: np.ndarray) -> None:
        self._send("x", X)
        self._send("y", y)
        if self.is_classification:
            self._run("y <- factor(as.integer(y))")

    def test_input(self, X: np.ndarray) -> int:
        self._send("test", X)
        self._run("gc()")
        return len(X)

    def fit(self, data: None) -> None:
        self._run(
            "model <- ranger(x=x, y=y, num.trees={n_estimators}, mtry={max_features}, min.node.size=1, "
            "num.threads={n_jobs}, seed={random_state}, oob.error=FALSE, verbose=FALSE)".format(
                **self.parameters
            )
        )

    def _predictions(self, options: str = "") -> str:
        threads = self.parameters["n_jobs"]
        return f"predict(model, test, num.threads={threads}, verbose=FALSE{options})$predictions"

    def predict(self, model: None, X: int) -> None:
        self._run(f"scores <- {self._predictions()}")

    def predict_proba(self, model: None, X: int) -> None:
        self._run(
            f"votes <- {self._predictions(', predict.all=TRUE')}; cells <- row(votes) + (votes - 1) * {X}; "
            f"scores <- tabulate(cells, {X} * nlevels(y)) / ncol(votes)"
        )

    def scores(self, model: None, X: int) -> np.ndarray:
        super().scores(model, X)
        self._run(f"writeBin(scores, '{self.exchange}')")
        scores = np.fromfile(self.exchange)
        return scores.reshape(-1, X).T if self.is_classification else scores


REFERENCE = "scikit-learn"
# In running order: scikit-learn comes first, as its time sets the first limit for the others.
PEERS = {
    REFERENCE: ScikitLearn,
    "intel": Intel,
    "fastforest": FastForest,
    "pyfru": Fru,
    "ydf": Ydf,
    "ranger": Ranger,
}
CONTESTANTS: dict[str, type[Contestant]] = PEERS | {"weald": Weald, "weald-exact": WealdExact}
