"""What a search tried and chose, in plain words."""

import numpy as np

from weald.auto.losses import row_losses
from weald.auto.rows import Rows
from weald.auto.search import Outcome
from weald.auto.terms import Term, settings_in_words
from weald.model.held_out import HeldOut
from weald.model.outputs import Exp, Link

_NAMES = {
    "main": "Main forest",
    "residual": "Forest on the main forest's residuals",
    "linear residual": "Forest on the linear term's residuals",
    "boosted": "Boosted forest",
}


def summarise(outcome: Outcome, held_out: HeldOut, rows: Rows, link: Link, unit: float) -> str:
    judged = _judged_in_words(held_out, rows)
    measure = "Brier score" if rows.are_classes else "RMSE of the log target" if type(link) is Exp else "RMSE"
    lines = [
        f"Every choice was judged {judged}.",
        f"Settings tried on small forests ({measure}), best first:",
    ]
    for screened in outcome.screened:
        error = screened.error if rows.are_classes else unit * max(screened.error, 0.0) ** 0.5
        lines.append(f"  {error:<10.4g} {settings_in_words(screened.settings)}")
    lines.append(f"Parts tried ({'log loss' if rows.are_classes else measure} of each on its own):")
    for term, loss in outcome.losses.items():
        error = loss if rows.are_classes else unit * loss**0.5
        lines.append(f"  {error:<10.4g} {_term_in_words(term, outcome.weights.get(term))}")
    if rows.are_classes:
        lines.append("The weights and an intercept were fitted by log loss, to calibrate the probabilities.")
    if outcome.cut_short:
        lines.append("The time limit cut the search short.")
    if held_out.kind == "latest rows":
        lines.append(f"The kept parts were then grown again on all {len(rows):,} rows.")
    weights = rows.weights[held_out.rows]
    losses = row_losses(rows.truth[held_out.rows] / unit, held_out.scores / unit, rows.are_classes)
    loss = float(np.average(losses, weights=weights / weights.max()))
    measure, error = ("Log loss", loss) if rows.are_classes else (measure, unit * loss**0.5)
    weighted = "" if rows.targets.weights is None else ", weighted,"
    return "\n".join([*lines, f"{measure}{weighted} {judged}: {error:.5g}"])


def _judged_in_words(held_out: HeldOut, rows: Rows) -> str:
    if held_out.kind == "latest rows":
        return f"on the latest {len(held_out.rows):,} rows"
    return "out of bag" if rows.groups is None else f"out of bag, drawing the {rows.n_units:,} groups whole"


def _term_in_words(term: Term, weight: float | None) -> str:
    name = _NAMES[term.origin.role] if term.origin else "Linear term"
    verdict = f"Kept, with weight {weight:.3g}." if weight else "Left out: it did not help the blend."
    return f"{name}: {term.recipe.words()}. {verdict}"
