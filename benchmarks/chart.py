"""The speed benchmark's chart: every library's speed on every workload, relative to the fastest peer."""

from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from benchmarks.results import Trials, fastest_peer
from benchmarks.workloads import WORKLOADS

# Colours that stay apart for colour-blind readers (Okabe and Ito), each with a shape of its own.
MARKS = {
    "weald": ("#009E73", "o"),
    "weald-exact": ("#000000", "|"),
    "scikit-learn": ("#E69F00", "s"),
    "intel": ("#0072B2", "D"),
    "fastforest": ("#D55E00", "^"),
    "pyfru": ("#CC79A7", "v"),
    "ydf": ("#56B4E9", "P"),
    "ranger": ("#777777", "X"),
}


def _draw_panel(axes: Axes, results: dict[str, Trials], measure: str) -> None:
    for library, (colour, marker) in MARKS.items():
        points = [
            (rival[measure] / trials[library][measure], row)
            for row, trials in enumerate(results.values())
            if measure in trials.get(library, {}) and (rival := fastest_peer(trials, measure))
        ]
        if points:
            size = 70 if library.startswith("weald") else 22
            axes.scatter(*zip(*points, strict=True), size, colour, marker=marker, label=library, zorder=3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(
        title=measure.capitalize(), xscale="log", xlabel="Speed over the fastest peer's (right is faster)"
    )
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(color="#EEEEEE")
    axes.spines[["top", "right"]].set_visible(False)


def draw_chart(results: dict[str, Trials], path: Path) -> None:
    figure = Figure(figsize=(13, 1.8 + 0.25 * len(results)), layout="constrained")
    fit, predict = figure.subplots(1, 2, sharey=True)
    _draw_panel(fit, results, "fit")
    _draw_panel(predict, results, "predict")
    labels = [name + (" *" if WORKLOADS[name].group == "held out" else "") for name in results]
    fit.set_yticks(range(len(labels)), labels)
    fit.set(ylim=(len(labels) - 0.4, -0.6), ylabel="Workload (* held out from tuning)")
    figure.legend(*fit.get_legend_handles_labels(), loc="outside upper center", ncols=8, frameon=False)
    figure.savefig(path, dpi=120)
