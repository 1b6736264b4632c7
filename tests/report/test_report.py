from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from fits import fit_logs
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import ensemble, metrics

import weald
from weald.model.terms import BoostedTerm


def forest(**parameters):
    return weald.RandomForestRegressor(**{"n_estimators": 25, "random_state": 0} | parameters)


def test_new_rows_get_the_figures_of_predict(homes):
    model, (X, y) = forest(oob_score=True).fit(*homes()), homes(1)
    y[17] += 1000
    X.loc[:2, "town"], X.loc[:29, "noise"] = "Oslo", np.nan
    weights = np.arange(len(y)) % 3
    report, predicted, (lower, upper) = (
        model.report(X, y, weights),
        model.predict(X),
        model.predict_interval(X).T,
    )
    (found,) = report.findings
    assert (report.method, found.error.rows) == ("given rows", 200)
    assert found.error.model["r2"] == pytest.approx(metrics.r2_score(y, predicted, sample_weight=weights))
    assert found.coverages[0.9].share == pytest.approx(
        np.average((lower <= y) & (y <= upper), weights=weights)
    )
    for n_trees, loss in found.losses.items():
        early = model.predict_trees(X)[:, :n_trees].mean(axis=1)
        assert loss == pytest.approx(metrics.root_mean_squared_error(y, early, sample_weight=weights))
    assert (min(found.losses), max(found.losses)) == (1, 25)
    assert (found.worst_rows.rows[0][0], found.worst_rows.header[4]) == ("17", "area")
    assert list(report.dependences)[:2] == ["area", "town"]
    columns = {name: cells for name, *cells in report.columns.rows}
    assert (columns["town"][0], columns["town"][3], columns["noise"][2]) == (
        "category of 3 levels",
        "1.0%",
        "10.0%",
    )
    assert columns["sold"][0] == "date: elapsed, month, day of month, weekday"


def test_the_training_set_is_scored_out_of_bag_even_after_loading(homes, tmp_path):
    model = forest(oob_score=True).fit(*homes())
    model.save(tmp_path / "model.weald")
    report = weald.load(tmp_path / "model.weald").report(*homes())
    assert report.method == "out of bag"
    assert report.findings[0].outcomes.predicted == pytest.approx(model.oob_prediction_)


def test_coverage_on_the_training_set_is_that_of_rows_left_out_of_calibration(homes):
    X, y = homes(n_rows=2000)
    model = forest(oob_score=True).fit(X, y)
    overconfident = replace(model.model_.uncertainty[0], lowest=50.0, highest=50.0)
    model.model_ = replace(model.model_, uncertainty=(overconfident,))
    assert model.report(X, y).findings[0].coverages[0.9].share == pytest.approx(0.9, abs=0.03)
    assert model.report(*homes(1)).findings[0].coverages[0.9].share < 0.6


@pytest.mark.parametrize("are_classes", [False, True])
def test_an_auto_forest_shows_no_skill_on_noise_that_it_was_fitted_to(homes, are_classes):
    X, y = homes()[0], np.random.default_rng(1).normal(size=300)
    kind, y = (weald.AutoForestClassifier, y > 0) if are_classes else (weald.AutoForestRegressor, y)
    report = kind(random_state=0).fit(X, y).report(X, y)
    error, name = report.findings[0].error, "log_loss" if are_classes else "rmse"
    assert report.method == "out of bag"
    assert error.model[name] > 0.97 * error.baseline[name]


def test_an_auto_forest_has_the_error_of_its_fit_and_of_its_latest_rows(homes):
    X, y = homes()
    model = weald.AutoForestRegressor(random_state=0).fit(X.drop(columns="sold"), y)
    at_fit = metrics.root_mean_squared_error(y, model.held_out_.scores)
    report = model.report(X, y)
    assert report.findings[0].error.model["rmse"] == pytest.approx(at_fit, rel=0.05)
    assert "As measured at fit" in report.html
    report = model.fit(X, y, time=X["sold"]).report(X, y)
    assert report.findings[0].error == model.model_.record.errors[0]
    assert report.findings[0].error.method == "latest rows" and "Expect next" in report.html
    assert report.findings[0].coverages[0.9].size == pytest.approx(
        np.median(np.diff(model.predict_interval(X)))
    )


def test_the_page_says_how_many_rows_the_model_was_fitted_on(homes):
    (X, y), (X_new, y_new) = homes(), homes(1)
    report = forest().fit(X, y).report(pd.concat([X[:100], X_new[:50]]), np.append(y[:100], y_new[:50]))
    assert "fitted on 100 of these 150 rows" in report.html


def test_boosted_rounds_add_up_chain_by_chain(homes):
    X, y = homes()
    model = forest(n_estimators=4).fit(X, y).model_
    features = model.schema.encode(homes(1)[0])
    boosted = replace(model, terms=(BoostedTerm(model.forest, 1.0, np.arange(len(y)) % 2),))
    by_tree = model.forest.predict_trees(features)
    assert boosted.score(features) == pytest.approx(by_tree.sum(axis=1) / 2)
    assert boosted.first(0.5).n_trees == 2
    assert boosted.first(0.5).score(features) == pytest.approx(by_tree[:, [0, 2]].sum(axis=1) / 2)


def test_classes_are_counted_and_covered_as_predict_and_predict_set_say(homes):
    (X, y), (X_new, y_new) = homes(), homes(1)
    labels = np.array(["low", "mid", "top"])
    model = weald.RandomForestClassifier(25, oob_score=True, random_state=0).fit(
        X, labels[np.digitize(y, [40, 70])]
    )
    actual = labels[np.digitize(y_new, [40, 70])]
    actual[0] = "new"
    report, counts = (
        model.report(X_new, actual),
        metrics.confusion_matrix(actual, model.predict(X_new), labels=[*labels, "new"]),
    )
    ax = report.plot_predictions(Figure().add_subplot())
    drawn = {text.get_position()[::-1]: int(text.get_text().split()[0]) for text in ax.texts}
    assert drawn == {place: count for place, count in np.ndenumerate(counts) if count}
    in_set = (model.predict_set(X_new) & (actual[:, None] == labels)).any(axis=1)
    assert report.findings[0].coverages[0.9].share == pytest.approx(in_set.mean())


def test_the_calibration_plot_gives_each_bin_its_share(homes):
    X = np.repeat([[0.0], [1.0]], 20, axis=0)
    model = weald.RandomForestClassifier(1, bootstrap=False).fit(
        X, np.arange(40) % 20 < np.repeat([5, 15], 20)
    )
    ax = model.report(X[::2], np.arange(20) >= 9).plot_calibration(Figure().add_subplot())
    assert ax.lines[-1].get_xydata() == pytest.approx(np.array([[0.25, 0.1], [0.75, 1.0]]))


def test_one_row_is_too_few(homes):
    X, y = homes()
    with pytest.raises(ValueError, match="at least 2 rows that can be scored"):
        forest().fit(X, y).report(X[:1], y[:1])


def numbers(X):
    return X[["noise", "area"]].to_numpy()


CASES = {
    "no bags": lambda X, y: (forest(bootstrap=False).fit(X, y), X, y),
    "log target": lambda X, y: (fit_logs(forest(oob_score=True), X, y), X, y),
    "two rows": lambda X, y: (forest(oob_score=True).fit(X, y), X[:2].assign(area=np.nan), y[:2]),
    "constant": lambda X, y: (forest(oob_score=True).fit(X, 0 * y), X, 0 * y),
    "enormous": lambda X, y: (forest(oob_score=True).fit(X, 1e150 * y), X, 1e150 * y),
    "sparse": lambda X, y: (forest().fit(X := sparse.csr_array(numbers(X)), y), X, y),
    "quantile": lambda X, y: (weald.QuantileForestRegressor(5).fit(X, y), X, y),
    "converted": lambda X, y: (
        weald.from_sklearn(ensemble.ExtraTreesRegressor(3).fit(X := numbers(X), y)),
        X,
        y,
    ),
    "two targets": lambda X, y: (forest(oob_score=True).fit(X, y := np.c_[y, -y]), X, y),
    "one class": lambda X, y: (weald.RandomForestClassifier(3).fit(X, y > 0), X, y > 0),
    "many classes": lambda X, y: (weald.RandomForestClassifier(25, oob_score=True).fit(X, y // 5), X, y // 5),
    "two labels": lambda X, y: (weald.RandomForestClassifier(9).fit(X, y := np.c_[y // 60, y // 40]), X, y),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_kind_of_model_gets_its_plots(homes, case):
    model, X, y = case(*homes())
    report, last = model.report(X, y), model.model_.task.names[-1]
    plots = [report.plot_predictions, report.plot_calibration, report.plot_growth]
    if model.model_.uncertainty:
        plots.append(report.plot_coverage)
    else:
        with pytest.raises(ValueError, match="oob_score=True"):
            report.plot_coverage()
    for plot in plots:
        ax = Figure().add_subplot()
        assert plot(ax, last) is ax and ax.has_data()
