"""What a search tried and chose, in plain words."""

import numpy as np

from weald.evaluation.scoring import HeldOut
from weald.tasks.task import Task
from weald.training.auto.parts import Part, settings_in_words
from weald.training.auto.search import SearchOutcome
from weald.training.auto.search_data import SearchData

_NAMES = {
    "main": "Main forest",
    "residual": "Forest on the main forest's residuals",
    "linear residual": "Forest on the linear term's residuals",
    "boosted": "Boosted forest",
    "linear": "Linear term",
}


def summarise_search(
    outcome: SearchOutcome, held_out: HeldOut, rows: SearchData, task: Task, unit: float
) -> str:
    judged, (squares_title, loss_title), loss = _judged_in_words(held_out, rows), task.error_titles, task.loss
    lines = [
        f"Every choice was judged {judged}.",
        f"Settings tried on small forests ({squares_title}), best first:",
    ]
    for screened in outcome.screened:
        lines.append(f"  {loss.figure(screened.error, unit):<10.4g} {settings_in_words(screened.settings)}")
    lines.append(f"Parts tried ({loss_title} of each on its own):")
    for part, own in outcome.losses.items():
        lines.append(f"  {loss.figure(own, unit):<10.4g} {_part_in_words(part, outcome.weights.get(part))}")
    if not loss.is_quadratic:
        lines.append(
            f"The weights and an intercept were fitted by {loss_title}, to calibrate the probabilities."
        )
    if outcome.cut_short:
        lines.append("The time limit cut the search short.")
    if held_out.kind == "latest rows":
        lines.append(f"The kept parts were then grown again on all {len(rows):,} rows.")
    losses = loss.of_rows(rows.truth[held_out.rows], outcome.scores)
    error = loss.figure(float(np.average(losses, weights=rows.weights[held_out.rows])), unit)
    weighted = "" if rows.data.weights is None else ", weighted,"
    return "\n".join([*lines, f"{loss_title[0].upper()}{loss_title[1:]}{weighted} {judged}: {error:.5g}"])


def _judged_in_words(held_out: HeldOut, rows: SearchData) -> str:
    if held_out.kind == "latest rows":
        return f"on the latest {len(held_out.rows):,} rows"
    return (
        "out of bag" if rows.data.groups is None else f"out of bag, drawing the {rows.n_units:,} groups whole"
    )


def _part_in_words(part: Part, weight: float | None) -> str:
    verdict = f"Kept, with weight {weight:.3g}." if weight else "Left out: it did not help the blend."
    return f"{_NAMES[part.term.role]}: {part.recipe.words()}. {verdict}"
