import io

import numpy as np
import pytest
from kinds import fitted, shops
from matplotlib.figure import Figure

import weald


def drawn(result, **options):
    """The axes of a plot that has been rendered."""
    ax = Figure((4, 3), 40).add_subplot()
    assert result.plot(ax, **options) is ax
    ax.figure.savefig(io.BytesIO(), format="rgba")
    return ax


def tick_texts(ax):
    return [text.get_text() for text in ax.get_yticklabels()]


@pytest.mark.parametrize(
    ("kind", "output", "score"),
    [
        ("plain", None, "price"),
        ("log target", None, "log(price)"),
        ("two targets", "rent", "rent"),
        ("two classes", None, "probability of True"),
        ("two sets of classes", "y1=old", "probability of y1=old"),
        ("auto, two classes", False, "log odds of False"),
        ("auto, three classes", "small", "softmax score of small"),
    ],
)
def test_text_says_what_the_values_add_up_to(kind, output, score):
    estimator, X, _ = fitted(kind)
    explanation = estimator.explain(X[:5])
    assert f"contributions to {score}, over 5 rows" in explanation.text(output)
    title, *lines = explanation[1].text(output, top=3).splitlines()
    assert title.endswith(f"add up to {score}.") and "2 other columns" in lines[-2]
    numbers = [float(line.partition("times")[0].split()[-1]) for line in lines]
    assert sum(numbers[:-1]) == pytest.approx(numbers[-1], abs=0.004)


def test_one_row_shows_its_own_cells():
    row = {"area": None, "town": "Cork", "sold": "2023-05-06", "new": True, "noise": 0.25}
    estimator = fitted("log target").estimator
    explanation = estimator.explain(row)
    cells = {part.column: part.cell for part in explanation.strongest(0, 5)}
    assert cells == {
        "area": "(missing)",
        "town": "Cork",
        "sold": "2023-05-06",
        "new": "True",
        "noise": "0.25",
    }
    assert f"Predicted price: {estimator.predict_one(row):.5g}." in repr(explanation)


def test_changing_the_table_afterwards_changes_nothing():
    estimator, X, _ = fitted("converted")
    rows = X[:1].copy()
    explanation, text = estimator.explain(rows), repr(estimator.explain(rows))
    rows[:] = 9
    assert repr(explanation) == text


@pytest.mark.parametrize("kind", ["plain", "three classes", "sparse"])
def test_conversion_to_shap(kind):
    pytest.importorskip("shap")
    estimator, X, _ = fitted(kind)
    converted = estimator.explain(X[:3]).to_shap()
    predicted = getattr(estimator, "predict_proba", estimator.predict)(X[:3])
    np.testing.assert_allclose(converted.base_values + converted.values.sum(axis=1), predicted, atol=1e-12)
    if kind != "sparse":
        assert converted[0].feature_names == list(X) and converted.display_data[:, 1].tolist() == [
            town if isinstance(town, str) else None for town in X.town[:3]
        ]


def test_plots_draw_the_results_numbers():
    estimator, X, y = fitted("plain")
    explanation, importance = estimator.explain(X), estimator.permutation_importance(X, y)
    top_bar = drawn(explanation[0], top=2).patches[-1]
    assert top_bar.get_x() + top_bar.get_width() == pytest.approx(estimator.predict(X[:1])[0])
    swarms = drawn(explanation)
    assert tick_texts(swarms)[0] == "area"
    np.testing.assert_array_equal(swarms.collections[0].get_offsets()[:, 0], explanation.values[:, 0])
    assert [bar.get_width() for bar in drawn(importance, top=3).patches] == [
        v for _, v, _ in importance.top(3)
    ]
    for column in "area", "town", "sold":
        dependence = estimator.partial_dependence(X, column)
        lines = drawn(dependence, ice=4).lines
        assert len(lines) == 5 and np.array_equal(lines[-1].get_ydata(), dependence.average)
    both = estimator.partial_dependence(X, ["sold", "town"], max_rows=5)
    np.testing.assert_array_equal(drawn(both).collections[0].get_array(), both.average.T)


def test_a_plot_of_classes_shows_all_or_the_one_named():
    estimator, X, _ = fitted("three classes")
    dependence = estimator.partial_dependence(X, "area")
    assert len(drawn(dependence).lines) == 3
    assert drawn(dependence, output="small").get_ylabel() == "probability of small"
    with pytest.raises(ValueError, match="It has large, medium, small"):
        drawn(dependence, output="tiny")


def test_users_text_stays_text():
    X, y = shops(60)
    name = "$\\oops$\x1b[2J"
    X = X[["town"]].replace("Ayr", name).set_axis([name], axis=1)
    estimator = weald.RandomForestRegressor(3).fit(X, y.rename(name))
    explanation = estimator.explain(X)
    for result in (
        explanation,
        explanation[0],
        estimator.permutation_importance(X, y),
        estimator.partial_dependence(X, 0),
    ):
        assert "oops" in repr(result) and "\x1b" not in repr(result)
        ax = drawn(result)
        assert "oops" in ax.get_xlabel() + "".join(tick_texts(ax))
