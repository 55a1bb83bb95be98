"""The report, as a real browser draws it."""

import csv
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright
from support.helpers import (
    detections,
    evaluate,
    image_axes,
    quietly,
    rows_by,
    small_runs,
    small_truth,
    truth,
    write_json,
)

import vernier_arrow as va

HOSTILE = "</script><b>x"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--no-sandbox"])


@pytest.fixture
def show(browser, tmp_path):
    """Opens a source's report. It must draw every figure, with no error and no request."""
    problems, context = [], browser.new_context()

    def opened(source, width=1280, **options):
        with quietly():
            address = va.write_report(source, tmp_path / "report.html", **options).as_uri()
        page = context.new_page()
        page.set_viewport_size({"width": width, "height": 800})
        page.on("console", lambda m: m.type == "error" and problems.append(m.text))
        page.on("pageerror", problems.append)
        page.on("request", lambda r: r.url != address and problems.append(r.url))
        page.goto(address)
        for figure in page.locator("figure").all():
            figure.locator(".role-mark path").first.wait_for(state="attached")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert problems == []
        return page

    yield opened
    context.close()


def headings(page):
    return page.locator("h2").all_inner_texts()


@pytest.mark.parametrize("width", [1280, 390])
def test_a_study(show, study, width):
    page = show(study, width, resamples=50)
    assert headings(page) == [
        *("Ranking", "Are the differences real?", "Corruptions", "Severity", "Image slices"),
        *("Classes", "Hotspots", "Precision and recall", "Settings"),
    ]
    best = rows_by(study.robustness, "model")["strong"]
    answer = page.locator(".answer").inner_text()
    assert f"“strong” does best under corruption, with an mPC of {100 * best['mpc']:.1f}" in answer
    assert "Its lead over “weak” is real." in answer
    cells = page.locator(".ranked tbody tr").first.locator("td").all_inner_texts()
    assert cells == ["strong", *(f"{100 * best[name]:.1f}" for name in ("mpc", "p", "rpc"))]
    assert page.locator("figure").count() == 6


def test_a_model_keeps_its_colour_and_shows_values_on_hover(show, study):
    page = show(study, resamples=0)
    marks = page.locator('.role-mark [aria-label*="model: weak"]:not([aria-label*="corruption"])')
    assert marks.count() > 100
    assert set(marks.evaluate_all("all => all.map(m => m.getAttribute('fill'))")) - {None} == {
        "#D55E00"
    }
    page.locator("figure").first.locator(".role-mark path").last.hover()
    mpc = rows_by(study.robustness, "model")["weak"]["mpc"]
    assert f"{100 * mpc:.2f}" in page.locator("#vg-tooltip-element").inner_text()


def test_labels_stay_text(show, tmp_path):
    gt = truth()
    gt["categories"][0]["name"] = HOSTILE
    runs = {
        path.relative_to(tmp_path / "runs").as_posix(): {
            "model": HOSTILE if "strong" in path.parts else "'); alert(1); <!--",
            "corruption": "clean" if path.stem == "clean" else path.parent.name + HOSTILE,
            "severity": "0" if path.stem == "clean" else path.stem,
        }
        for path in small_runs(tmp_path).rglob("*.json")
    }
    slices = {n: {HOSTILE: HOSTILE * (1 + n % 2)} for n in image_axes()}
    with quietly():
        study = va.sweep(gt, tmp_path / "runs", tmp_path / "study", manifest=runs, slices=slices)
    page = show(study, title=HOSTILE, resamples=30, figures=tmp_path / "figures")
    assert page.title() == page.locator("h1").inner_text() == HOSTILE
    assert page.locator(".ranked td").first.inner_text() == HOSTILE
    for figure in page.locator("figure").all():
        assert HOSTILE in figure.locator("svg text").all_text_contents()
    page.locator("figure").first.locator(".role-mark path").first.hover(force=True)
    assert HOSTILE in page.locator("#vg-tooltip-element").inner_text()
    assert page.locator("b").count() == 0
    for path in (tmp_path / "figures").glob("*.svg"):
        assert HOSTILE in ElementTree.parse(path).getroot().itertext()


def test_figures_are_saved_from_the_page_and_as_files(show, study, tmp_path):
    page = show(study, resamples=0, figures=tmp_path / "figures")
    for kind, start in (("svg", b"<svg"), ("png", b"\x89PNG")):
        with page.expect_download() as saving:
            page.locator(f"button[value={kind}]").first.click()
        assert saving.value.suggested_filename == f"01-ranking.{kind}"
        assert saving.value.path().read_bytes().startswith(start)
        files = list((tmp_path / "figures").glob(f"*.{kind}"))
        assert len(files) == 6
        assert all(path.read_bytes().startswith(start) for path in files)


def test_missing_runs_are_named_and_leave_no_mean(show, tmp_path):
    small_truth(tmp_path)
    (small_runs(tmp_path) / "strong/fog/2.json").write_text("[{")
    with quietly(), pytest.raises(va.SweepError) as caught:
        va.sweep(tmp_path / "gt.json", tmp_path / "runs", tmp_path / "study")
    page = show(caught.value.study, resamples=30)
    assert "strong/fog/2: failed" in page.locator("#details").inner_text()
    assert page.locator(".ranked tbody tr").last.locator("td").all_inner_texts()[:2] == [
        "strong",
        "–",
    ]
    assert not {"Image slices", "Are the differences real?"} & set(headings(page))


def test_the_published_coco_c_table(show, shared):
    folder = shared / "data" / "coco-c"
    page = show(folder / "results.csv")
    assert headings(page)[:4] == ["Ranking", "Corruptions", "Severity", "Settings"]
    with (folder / "published.csv").open() as published:
        assert page.locator(".ranked tbody tr").count() == len(list(csv.DictReader(published)))


def test_one_result_and_its_document(show, tmp_path):
    result = evaluate(truth(), detections(), manifest=image_axes())
    answer = f"AP is {100 * result.stats['ap']:.1f}%."
    page = show(result)
    assert page.locator(".answer").inner_text() == answer
    assert headings(page)[:4] == ["Summary", "Image slices", "Classes", "Precision and recall"]
    page = show(write_json(tmp_path / "result.json", result.to_dict()))
    assert page.locator(".answer").inner_text() == answer
    assert headings(page) == ["Summary", "Image slices", "Settings"]


@pytest.mark.parametrize("kind", ["json", "parquet", "csv"])
def test_an_aggregate(kind, show, cli, tmp_path):
    for label, ap in (("a", 0.8), ("b", 0.2)):
        write_json(tmp_path / f"{label}.json", {"version": "2", "overall": {"stats": {"ap": ap}}})
    (tmp_path / "runs.csv").write_text("key,weather\na,clean\nb,fog\n")
    inputs = "--manifest=runs.csv", "a.json", "b.json", "--baseline=clean"
    assert cli("aggregate", *inputs, f"--emit={kind}=out.{kind}").status == 0
    page = show(tmp_path / f"out.{kind}")
    assert page.locator("tbody tr").last.locator("td").all_inner_texts() == [
        "fog",
        "1",
        "20.0",
        "25.0",
    ]


def test_the_command_line_gives_equal_bytes(cli, study, tmp_path):
    for name in ("a.html", "b.html"):
        assert cli("report", study.path, "--out", name, "--resamples=30").status == 0
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()


def test_notebook_forms(study):
    result = evaluate(truth(), detections(), manifest={1: {"time": HOSTILE}})
    assert "&lt;/script&gt;" in result._repr_html_()
    assert "<table" in study._repr_html_()
    assert all(len(repr(each).replace(str(study.path), "")) < 100 for each in (result, study))
