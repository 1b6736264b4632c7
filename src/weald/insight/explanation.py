"""Shapley values together with the rows and the names that make sense of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from weald.insight.explanation_plot import plot_explanation
from weald.insight.phrasing import cell_in_words, cells_as_given, require_count
from weald.insight.shapley import expected_value, shap_values
from weald.model.linear import cells_of
from weald.model.model import Model
from weald.tables.features import Features, compressed, take_rows
from weald.tasks.links import Exp
from weald.wording import aligned, counted, number_in_words, printable


class Contribution(NamedTuple):
    column: str
    cell: str  # The row's value, in words.
    value: float


@dataclass(frozen=True, eq=False)
class Explanation:
    """Each row's `values` and the `expected_value` add up to its score, which `score_names` describes.

    Index it to choose rows. One row prints and plots its strongest contributions, and several a summary.
    """

    model: Model
    features: Features
    contributions: np.ndarray  # `values`, always with a last axis for `outputs`.
    expected: np.ndarray  # Likewise.

    @property
    def values(self) -> np.ndarray:
        """(rows, columns), with a last axis for `outputs` unless the model predicts one number."""
        return self.model.task.squeeze(self.contributions)

    @property
    def expected_value(self) -> Any:
        return self.model.task.squeeze(self.expected)

    @property
    def names(self) -> list[str]:
        return self.model.schema.names

    @property
    def outputs(self) -> tuple[Any, ...]:
        """The classes or the targets."""
        return self.model.task.outputs

    @property
    def score_names(self) -> tuple[str, ...]:
        """For each of `outputs`, such as "price", "log(price)" or "log odds of yes"."""
        return self.model.task.score_names

    @cached_property
    def scores(self) -> np.ndarray:
        """(rows, outputs)."""
        return self.expected + self.contributions.sum(axis=1)

    @cached_property
    def predictions(self) -> np.ndarray:
        """(rows, outputs): numbers in the targets' own units, or probabilities."""
        return self.model.task.estimates_by_output(self.model.score(self.features))

    def __len__(self) -> int:
        return len(self.contributions)

    def __getitem__(self, rows: Any) -> Explanation:
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        if not len(chosen):
            raise IndexError("That chooses no row.")
        features = take_rows(self.features, chosen)
        return replace(self, features=features, contributions=self.contributions[chosen])

    def cells(self, columns: np.ndarray) -> np.ndarray:
        """Some columns' numbers, level codes or seconds: (rows, columns)."""
        return cells_of(self.features, slice(None), np.searchsorted(self.model.schema.sources, columns))

    def output_to_show(self, output: Any = None) -> int:
        """Unless one is named: the second of two classes, else the likeliest, else the first target."""
        task = self.model.task
        return task.leading_output(self.scores) if output is None else task.output_index(output)

    def ranking(self, output: int, top: int) -> tuple[np.ndarray, np.ndarray]:
        """The columns with the largest mean contributions, sign aside, and those means."""
        require_count("top", top, 1)
        sizes = np.abs(self.contributions[..., output]).mean(axis=0)
        order = np.argsort(-sizes, kind="stable")[:top]
        return order, sizes[order]

    def strongest(self, output: int, top: int) -> list[Contribution]:
        """The first row's `top` contributions, then the sum of the others."""
        columns, values = self.ranking(output, top)[0], self.contributions[0, :, output]
        found = []
        for index, cell in zip(columns, self.cells(columns)[0], strict=True):
            column = self.model.schema.column(index)
            found.append(Contribution(column.name, cell_in_words(column, cell), values[index]))
        if len(rest := np.delete(values, columns)):
            found.append(Contribution(counted(len(rest), "other column"), "", rest.sum()))
        return found

    def text(self, output: Any = None, top: int = 10) -> str:
        """What printing shows. `output` names a class or a target."""
        shown = self.output_to_show(output)
        return "\n".join(self._row_lines(shown, top) if len(self) == 1 else self._summary_lines(shown, top))

    def __repr__(self) -> str:
        return self.text()

    def plot(self, ax: Any = None, output: Any = None, top: int = 10) -> Any:
        return plot_explanation(self, ax, output, top)

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for that package's plots. Its `display_data` has the levels and dates."""
        import shap

        schema = self.model.schema
        data = self.cells(np.arange(schema.n_columns))
        shown = data.astype(object)
        for index, column in enumerate(map(schema.column, range(schema.n_columns))):
            if column.kind in ("category", "date"):
                shown[:, index] = cells_as_given(column, data[:, index])
        expected = self.model.task.squeeze(np.tile(self.expected, (len(self), 1)))
        outputs = list(map(str, self.outputs)) if self.values.ndim == 3 else None
        names = list(self.names)
        return shap.Explanation(self.values, expected, data, shown, feature_names=names, output_names=outputs)

    def _row_lines(self, output: int, top: int) -> list[str]:
        name, is_log = self.score_names[output], isinstance(self.model.task.link, Exp)
        found, ends = self.strongest(output, top), (self.expected[output], self.scores[0, output])
        form = _number_format(max(abs(part.value) for part in found))
        rows = [("expected value", "", f"{ends[0]:{form}}", "")]
        for column, cell, value in found:
            factor = f"times {np.exp(value):.3f}" if is_log else ""
            rows.append((printable(column), cell, f"{value:+{form}}", factor))
        rows.append((name, "", f"{ends[1]:{form}}", ""))
        label, predicted = printable(self.outputs[output]), number_in_words(self.predictions[0, output])
        outcome = self.model.task.quantity.capitalize().format(label)
        return [f"{outcome}: {predicted}. The contributions add up to {name}.", *aligned(rows, "<<><")]

    def _summary_lines(self, output: int, top: int) -> list[str]:
        columns, sizes = self.ranking(output, top)
        form = _number_format(sizes[0])
        rows = [(printable(self.names[i]), f"{size:{form}}") for i, size in zip(columns, sizes, strict=True)]
        more = [f"  and {len(self.names) - top:,} more"] if len(self.names) > top else []
        title = f"Mean size of the contributions to {self.score_names[output]}, over {len(self):,} rows"
        return [title, *aligned(rows, "<>"), *more]


def explain(model: Model, features: Features, n_jobs: int | None = None) -> Explanation:
    features = compressed(features, "csr")
    values = shap_values(model, features, n_jobs)
    # A copy, since the features may be the user's own array.
    return Explanation(model, take_rows(features, np.arange(len(values))), values, expected_value(model))


def _number_format(largest: float) -> str:
    """The same decimals for every line, enough to give the largest four digits."""
    return f",.{max(0, 3 - int(np.floor(np.log10(largest))))}f" if 1e-5 < largest < 1e15 else ".4g"
