import html
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import weald
from weald.cli import main

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '<img src="x.png">$_$ 価格'


@pytest.fixture(scope="module")
def reports(homes):
    X, y = homes()
    X = X[["area", "town"]].replace("Bath", MARKUP).rename(columns={"town": MARKUP})
    labels = np.where(y > 35, "plain", MARKUP)
    return {
        "regression": weald.RandomForestRegressor(25, oob_score=True, random_state=0)
        .fit(X, y.rename(MARKUP))
        .report(X, y),
        "classification": weald.RandomForestClassifier(25, oob_score=True, random_state=0)
        .fit(X, labels)
        .report(X[1:], labels[1:]),
    }


@pytest.mark.skipif(not CHROMIUM, reason="needs chromium on the PATH")
def test_both_tasks_render_wide_and_narrow_with_no_error_and_no_request(reports, tmp_path):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        page, events = browser.new_page(), []
        for kind in "request", "console", "pageerror":
            page.on(kind, lambda event: events.append(getattr(event, "url", event)))
        for task, report in reports.items():
            report.save(path := tmp_path / f"{task}.html")
            events.clear()
            page.goto(path.as_uri())
            assert events == [path.as_uri()]
            widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
            assert len(widths) == 5 + len(report.dependences) and min(widths) > 0
            assert MARKUP in page.inner_text("main")
            for width in 1280, 340:
                page.set_viewport_size({"width": width, "height": 800})
                assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_users_text_stays_text_in_the_page_and_in_a_notebook(reports):
    for report in reports.values():
        assert "&lt;img src=" in report.html and '<img src="x' not in report.html
        (inside,) = re.fullmatch(
            r'<iframe sandbox [^>]* srcdoc="([^"]*)"></iframe>', report._repr_html_()
        ).groups()
        assert html.unescape(inside) == report.html


def test_the_page_says_when_the_rows_are_the_training_set(reports):
    assert ["This is the training set" in report.html for report in reports.values()] == [True, False]


@pytest.fixture
def folder(homes, tmp_path, monkeypatch):
    X, y = homes()
    table = X[["area"]].assign(ref=[f"00{row}" for row in range(len(y))], price=y)
    table.loc[3, "price"], table.loc[7, "price"] = None, 900
    table.to_csv(tmp_path / "homes.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_command_knows_the_training_file_and_names_rows_by_id(folder, capsys):
    assert (
        main(["fit", "homes.csv", "--target", "price", "--id", "ref", "--forest", "random", "-o", "m.weald"])
        == 0
    )
    assert main(["report", "m.weald", "homes.csv", "-o", "report.html"]) == 0
    assert "Wrote report.html, on 299 rows (out of bag)" in capsys.readouterr().err
    page = (folder / "report.html").read_text("utf-8")
    assert "1 row with no target left out" in page and "<tr><td>007</td>" in page


def test_the_command_takes_several_targets_and_refuses_bad_requests(folder, homes, capsys):
    X, y = homes()
    weald.ExtraTreesRegressor(3).fit(X[["area"]], np.c_[y, X["area"]]).save("m.weald")
    refusals = {
        "is also an input": ["-o", "homes.csv"],
        "one column for each": ["-o", "report.html", "--target", "price"],
        "'nobody'": ["-o", "report.html", "--target", "price,area", "--id", "nobody"],
    }
    for message, options in refusals.items():
        assert main(["report", "m.weald", "homes.csv", *options]) == 1
        assert message in capsys.readouterr().err
    assert main(["report", "m.weald", "homes.csv", "-o", "-", "--target", "price,area"]) == 0
    assert "Error for y1" in capsys.readouterr().out
