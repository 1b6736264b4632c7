"""Three small trees and their average predict a day's highest temperature from its lowest.

    python examples/weather.py [--station 3805] [--year 2024] [--csv FILE] [--output FOLDER]

After the "random forest" entry of the Dictionary of Applied Machine Learning. Downloaded records are by
GeoSphere Austria (CC BY 4.0). Needs the extra `plot`.
"""

import argparse
import calendar
import csv
import json
import math
import sys
from datetime import date
from http.client import HTTPException
from itertools import combinations
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import urlopen

import numpy as np

import weald
from weald.extras import from_extra

SERVICE = "https://dataset.api.hub.geosphere.at/v1/station/historical/klima-v2-1d"
TIMEOUT_SECONDS = 30
KREMS = 3805


def download(station, year):
    """A (date, minimum, maximum) for each day. A missing value is None."""
    query = {"parameters": "tlmin,tlmax", "station_ids": station}
    query |= {"start": f"{year}-01-01", "end": f"{year}-12-31"}
    try:
        with urlopen(f"{SERVICE}?{urlencode(query)}", timeout=TIMEOUT_SECONDS) as response:
            reply = json.load(response)
        series = reply["features"][0]["properties"]["parameters"]
        days = zip(reply["timestamps"], series["tlmin"]["data"], series["tlmax"]["data"], strict=True)
        return [read_day(*day) for day in days]
    except (OSError, HTTPException) as error:
        problem = error
    except LookupError, TypeError, ValueError:
        problem = "the reply is not a series of daily temperatures"
    sys.exit(f"Could not download station {station} for {year}: {problem}. To use a file, pass --csv FILE.")


def read_csv(path):
    try:
        with open(path, newline="", encoding="utf-8-sig") as file:
            return [read_day(row["date"], row["tmin"], row["tmax"]) for row in csv.DictReader(file)]
    except (OSError, KeyError, TypeError, ValueError) as error:
        sys.exit(f"Could not read {path} ({error}). It needs columns date,tmin,tmax: 2024-02-01,-3.8,10.4")


def read_day(stamp, *temperatures):
    numbers = [math.nan if cell in (None, "", "NA") else float(cell) for cell in temperatures]
    return date.fromisoformat(stamp[:10]), *(number if math.isfinite(number) else None for number in numbers)


def bootstrap_rows(seed, n):
    return np.random.default_rng(seed).integers(0, n, n)


def fit_trees(X, y):
    """Each is a forest of one tree, so that the samples are drawn here and a repeated day counts again."""
    settings = {"bootstrap": False, "max_depth": 2, "min_samples_leaf": 5, "max_bins": None}
    samples = [bootstrap_rows(seed, len(y)) for seed in (1, 2, 3)]
    return [weald.RandomForestRegressor(1, **settings).fit(X[rows], y[rows]) for rows in samples]


def grid_over(X):
    return np.linspace(X.min() - 1, X.max() + 1, 400)[:, None]


def check_days(days, station, year):
    """Yields each claim, and whether it holds."""
    n_days = 365 + calendar.isleap(year)
    yield f"all {n_days} days of {year} are there", len({day[0] for day in days}) == len(days) == n_days
    if (station, year) == (KREMS, 2024):
        yield "1 February in Krems is -3.8 to 10.4", (date(2024, 2, 1), -3.8, 10.4) in days


def check_forest(X, y, trees, forest):
    curves = [tree.predict(grid_over(X)) for tree in trees]
    yield "each tree has at most 4 pieces", all(np.count_nonzero(np.diff(curve)) < 4 for curve in curves)

    each, together = np.array([tree.predict(X) for tree in trees]), forest.predict(X)
    errors = (each - y) ** 2
    samples = [bootstrap_rows(seed, len(y)) for seed in (1, 2, 3)]
    beat = [own[rows].mean() < y[rows].var() for own, rows in zip(errors, samples, strict=True)]
    yield "each tree beats a constant on its own sample", all(beat)

    distances = [np.abs(first - second).max() for first, second in combinations(curves, 2)]
    yield "each pair of trees differs somewhere by more than 0.5", min(distances) > 0.5
    yield "the forest predicts the mean of its trees", np.allclose(together, each.mean(axis=0), 0, 1e-9)

    risk, trees_risk, variance = ((together - y) ** 2).mean(), errors.mean(), each.var(axis=0).mean()
    yield f"its risk, {risk:.3f}, is below the trees' average, {trees_risk:.3f}", risk < trees_risk - 1e-9
    explained = abs(trees_risk - risk - variance) < 1e-9
    yield f"the difference is the mean variance between trees, {variance:.3f}", explained


def write_csv(path, header, rows):
    path.write_text("".join(f"{line}\n" for line in (header, *rows)))


def draw(path, title, X, y, grid, curves):
    with from_extra("plot"):
        from matplotlib.figure import Figure

    ax = Figure(figsize=(8, 5), layout="constrained").subplots()
    ax.scatter(X, y, s=9, color="0.7", label="days")
    for (name, curve), dashes in zip(curves.items(), ("--", "-.", ":", "-"), strict=True):
        emphasis = {"color": "black", "linewidth": 2.5} if name == "forest" else {}
        ax.plot(grid, curve, dashes, drawstyle="steps-mid", label=name.replace("tree", "tree "), **emphasis)
    ax.set(xlabel="Lowest temperature of the day (°C)", ylabel="Highest temperature of the day (°C)")
    ax.set_title(title, parse_math=False)
    ax.legend()
    ax.figure.savefig(path, dpi=110)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--station", type=int, help=f"GeoSphere's id. Default for a download: {KREMS}, Krems")
    parser.add_argument("--year", type=int, help="default: 2024, or the year of the file's first day")
    parser.add_argument("--csv", type=Path, help="read date,tmin,tmax from this file, and download nothing")
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for the results")
    given = parser.parse_args(arguments)

    station = given.station or (None if given.csv else KREMS)
    records = read_csv(given.csv) if given.csv else download(station, given.year or 2024)
    year = given.year or (records[0][0].year if given.csv and records else 2024)
    records = [day for day in records if day[0].year == year]
    days = [day for day in records if None not in day]
    place = "Krems" if station == KREMS else f"Station {station}" if station else given.csv.name
    print(f"{place}, {year}: {len(days)} days, and {len(records) - len(days)} skipped for missing values")
    if len(days) < 10:
        sys.exit("A tree needs 10 days to split. Choose another --station, --year or --csv.")

    X, y = np.array([[day[1]] for day in days]), np.array([day[2] for day in days])
    trees = fit_trees(X, y)
    forest = weald.merge(trees)

    checks = [*check_days(days, station, year), *check_forest(X, y, trees, forest)]
    for claim, holds in checks:
        print("ok  " if holds else "FAIL", claim)
    n_passed = sum(holds for _, holds in checks)
    print(f"{n_passed} of {len(checks)} checks passed")

    given.output.mkdir(parents=True, exist_ok=True)
    days_file, grid = given.output / "randomforest_weather.csv", grid_over(X)
    if not (given.csv and days_file.exists() and days_file.samefile(given.csv)):
        write_csv(days_file, "date,tmin,tmax", (",".join(map(str, day)) for day in days))
    models = dict(zip(("tree1", "tree2", "tree3", "forest"), (*trees, forest), strict=True))
    curves = {name: model.predict(grid) for name, model in models.items()}
    for name, curve in curves.items():
        points = (f"{tmin:z.2f},{pred:z.2f}" for tmin, pred in zip(grid[:, 0], curve, strict=True))
        write_csv(given.output / f"randomforest_{name}.csv", "tmin,pred", points)
    draw(given.output / "randomforest.png", f"{place}, {year}", X, y, grid, curves)
    return int(n_passed < len(checks))


if __name__ == "__main__":
    sys.exit(main())
