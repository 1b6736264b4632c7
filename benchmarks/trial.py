"""One contestant on one workload: warm up, then measure time, memory and error."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.contestants import Contestant
from benchmarks.tables import Split
from benchmarks.timing import best_time, isolated, limit_cores, peak_memory, reset_peak_memory, timed

WARM_UP_ROWS = 500
SHORT_FIT_SECONDS = 0.7


def errors(split: Split, scores: np.ndarray) -> dict[str, float]:
    """Test RMSE, or the Brier score (summed over the classes) and the error rate."""
    if not split.is_classification:
        return {"error": float(np.sqrt(np.mean((scores - split.y_test) ** 2)))}
    truth = np.eye(scores.shape[1])[split.y_test]
    return {
        "error": float(np.mean(np.sum((scores - truth) ** 2, axis=1))),
        "error_rate": float(np.mean(scores.argmax(axis=1) != split.y_test)),
    }


def _warm_up(contestant: Contestant, split: Split) -> None:
    rows = slice(WARM_UP_ROWS)
    parameters = contestant.parameters
    contestant.parameters = parameters | {"n_estimators": 2}
    model = contestant.fit(contestant.training_input(split.X_train[rows], split.y_train[rows]))
    contestant.predict(model, contestant.test_input(split.X_test[rows]))
    contestant.parameters = parameters


def _measure(
    library: type[Contestant], split: Split, parameters: dict, scratch: Path, with_file_size: bool
) -> Iterator[dict]:
    """Yields as the first fit starts, as it ends, and when all else is measured."""
    limit_cores(parameters["n_jobs"])
    contestant = library(parameters, split.is_classification, scratch)
    _warm_up(contestant, split)
    fit = partial(contestant.fit, contestant.training_input(split.X_train, split.y_train))
    test = contestant.test_input(split.X_test)
    resident = reset_peak_memory(contestant.pid)
    yield {}
    seconds, model = timed(fit)
    yield {"fit": seconds, "memory": peak_memory(contestant.pid) - resident}

    figures = errors(split, contestant.scores(model, test))
    for method in ("predict", "predict_proba") if split.is_classification else ("predict",):
        figures[method] = best_time(partial(getattr(contestant, method), model, test), 10, budget=0.1)
    if with_file_size:
        figures["file_size"] = contestant.file_size(model)
    if seconds < SHORT_FIT_SECONDS:
        figures["fit"] = min(seconds, best_time(fit, 4, budget=SHORT_FIT_SECONDS - seconds))
    yield figures


def run_trial(
    library: type[Contestant], split: Split, parameters: dict, fit_limit: float, with_file_size: bool = False
) -> dict:
    """The figures (seconds and bytes) with a status. A fit is abandoned after `fit_limit` seconds."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        isolated(_measure, library, split, parameters, Path(scratch), with_file_size) as next_step,
    ):
        try:
            next_step()
            return {"status": "ok"} | next_step(fit_limit) | next_step()
        except TimeoutError:
            return {"status": f"abandoned after {fit_limit:.1f} s"}
        except EOFError:
            return {"status": "failed"}
