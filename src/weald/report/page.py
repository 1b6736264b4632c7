"""A report as one HTML page."""

import base64
import io
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from weald.evaluation.coverage import USUAL_COVERAGE
from weald.extras import from_extra
from weald.insight.error_tables import error_rows
from weald.tasks.task import METRIC_TITLES, metric_in_words
from weald.wording import printable

with from_extra("plot"):
    import jinja2
    from matplotlib import style
    from matplotlib.figure import Figure

_STYLE = {
    "svg.fonttype": "none",  # The browser sets the text, and so has every script's letters.
    "svg.hashsalt": "weald",  # The same report gives the same bytes.
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "axes.edgecolor": "0.6",
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.useoffset": False,
    **dict.fromkeys(["axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"], "0.25"),
    **dict.fromkeys(["xtick.color", "ytick.color"], "0.6"),
}


def render(report: Any) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"printable": printable, "whole": "{:,}".format}
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        return templates.get_template("page.html.jinja").render(
            report=report,
            picture=_picture,
            figure=metric_in_words,
            error_rows=error_rows,
            titles=METRIC_TITLES,
            usual_coverage=USUAL_COVERAGE,
            version=version("weald"),
        )


def _picture(plot: Callable[..., Any], width: float, height: float, **options: Any) -> str:
    """As the address of an image, in which a browser runs and fetches nothing. The size is in inches."""
    figure, content = Figure((width, height), layout="constrained"), io.BytesIO()
    plot(figure.add_subplot(), **options)
    no_metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
    figure.savefig(content, format="svg", dpi=170, metadata=no_metadata)
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
