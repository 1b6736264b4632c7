"""The speed benchmark's summary and table, in Markdown."""

from collections.abc import Callable, Iterable
from statistics import geometric_mean

from benchmarks.contestants import CONTESTANTS, REFERENCE
from benchmarks.results import Trials, fastest_peer, speedup
from benchmarks.workloads import WORKLOADS

LARGE_ROWS = 100_000
# Heading and unit (in seconds or bytes) of each figure.
COLUMNS = {
    "fit": ("Fit (s)", 1),
    "predict": ("Predict (ms)", 1e-3),
    "predict_proba": ("Proba (ms)", 1e-3),
    "memory": ("Fit memory (MB)", 1e6),
    "error": ("RMSE or Brier", 1),
    "error_rate": ("Error rate", 1),
    "file_size": ("File (MB)", 1e6),
}


def markdown_table(headings: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def _to_reference(trials: Trials, measure: str, library: str = "weald") -> float | None:
    ours, theirs = (trials.get(name, {}).get(measure) for name in (library, REFERENCE))
    return ours / theirs if ours and theirs else None


def _memory_ratio(trials: Trials) -> float | None:
    return _to_reference(trials, "memory") if trials.get("weald", {}).get("rows", 0) >= LARGE_ROWS else None


# Each comparison's ratio on one workload, and the function that picks the worst ratio.
COMPARISONS: dict[str, tuple[Callable[[Trials], float | None], Callable]] = {
    "Fit, times as fast as the fastest peer": (lambda t: speedup(t, "fit"), min),
    "Exact fit, times as fast as the fastest exact peer": (lambda t: speedup(t, "fit", exact=True), min),
    "Predict, times as fast as the fastest peer": (lambda t: speedup(t, "predict"), min),
    "Proba, times as fast as the fastest peer": (lambda t: speedup(t, "predict_proba"), min),
    "RMSE or Brier over scikit-learn's": (lambda t: _to_reference(t, "error"), max),
    "The same for the exact fit": (lambda t: _to_reference(t, "error", "weald-exact"), max),
    f"Memory over scikit-learn's, from {LARGE_ROWS:,} rows": (_memory_ratio, max),
    "File over scikit-learn's pickle under zlib": (lambda t: _to_reference(t, "file_size"), max),
}


def _mean(ratios: list[float]) -> str:
    return f"{geometric_mean(ratios):.3f}" if ratios else ""


def summary(results: dict[str, Trials]) -> str:
    rows = []
    for title, (compare, pick_worst) in COMPARISONS.items():
        ratios = {name: ratio for name, trials in results.items() if (ratio := compare(trials))}
        if not ratios:
            continue
        means = [
            _mean([ratio for name, ratio in ratios.items() if WORKLOADS[name].group in groups])
            for groups in (["tuning", "held out"], ["tuning"], ["held out"])
        ]
        worst = pick_worst(ratios, key=ratios.get)
        rows.append([title, str(len(ratios)), *means, f"{ratios[worst]:.3f} ({worst})"])
    if not rows:
        return "No workload has results for both weald and a peer."
    return markdown_table(["weald", "Workloads", "Geometric mean", "Tuning", "Held out", "Worst"], rows)


def _figure(trial: dict, measure: str, trials: Trials) -> str:
    if trial.get(measure) is None:
        return trial["status"] if measure == "fit" else ""
    value = trial[measure] / COLUMNS[measure][1]
    text = f"{value:,.0f}" if value >= 1000 else f"{value:.4g}" if "error" in measure else f"{value:.3g}"
    least = min(other[measure] for other in trials.values() if other.get(measure) is not None)
    return f"**{text}**" if trial[measure] == least else text


def full_table(results: dict[str, Trials]) -> str:
    rows = []
    for name, trials in results.items():
        for position, library in enumerate(filter(trials.__contains__, CONTESTANTS)):
            trial = trials[library]
            size = "{rows:,} x {columns:,}, {n_estimators} trees, {group}".format(**trial)
            figures = [_figure(trial, measure, trials) for measure in COLUMNS]
            rows.append(["" if position else f"{name} ({size})", library, *figures])
    return markdown_table(["Workload", "Library", *(heading for heading, _ in COLUMNS.values())], rows)


def _against_fastest(trials: Trials, measure: str) -> list[str]:
    rival, unit = fastest_peer(trials, measure), COLUMNS[measure][1]
    if not (rival and measure in trials.get("weald", {})):
        return ["", "", ""]
    ours, theirs = trials["weald"][measure] / unit, rival[measure] / unit
    return [f"{ours:.3g}", f"{theirs:.3g} {rival['library']}", f"**{theirs / ours:.1f}**"]


def overview(results: dict[str, Trials]) -> str:
    """A row for each workload: weald beside whichever peer is fastest there."""
    rows = []
    for name, trials in results.items():
        size = "{rows:,} x {columns:,} x {n_estimators}".format(**next(iter(trials.values())))
        others = [speedup(trials, "predict_proba"), speedup(trials, "fit", exact=True)]
        ratios = [_to_reference(trials, "error"), _to_reference(trials, "memory")]
        rows.append(
            [
                name + " *" * (WORKLOADS[name].group == "held out"),
                size,
                *_against_fastest(trials, "fit"),
                *_against_fastest(trials, "predict"),
                *(f"{ratio:.1f}" if ratio else "" for ratio in others),
                *(f"{ratio:.2f}" if ratio else "" for ratio in ratios),
            ]
        )
    headings = [
        "Workload",
        "Rows x columns x trees",
        "Fit (s)",
        "Peer",
        "Ratio",
        "Predict (ms)",
        "Peer",
        "Ratio",
    ]
    return markdown_table([*headings, "Proba ratio", "Exact fit ratio", "Error", "Memory"], rows)


def conditions(results: dict[str, Trials]) -> str:
    everything = [trial for trials in results.values() for trial in trials.values()]
    machines = sorted({"{n_jobs} threads of {processor}".format(**trial) for trial in everything})
    versions = sorted({"{library} {version}".format(**trial) for trial in everything})
    return f"Measured on {'; '.join(machines)}, with {', '.join(versions)}."


def failures(results: dict[str, Trials]) -> str:
    failed = [
        f"{library} on {name}"
        for name, trials in results.items()
        for library, trial in trials.items()
        if trial["status"] == "failed"
    ]
    return f"**Failed, and missing from the summary:** {', '.join(failed)}." if failed else ""


def markdown_report(results: dict[str, Trials]) -> str:
    parts = [full_table(results), overview(results), summary(results), failures(results), conditions(results)]
    return "\n\n".join(filter(None, parts)) + "\n"
