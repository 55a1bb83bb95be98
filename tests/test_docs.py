"""The demo, and every example of the manual, run in the folder that the demo writes."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest

import vernier_arrow as va

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(
    r"(?<!<!-- needs a cluster -->\n)^```(\w+)(?: title=(\S+))?\n(.*?)^```", re.M | re.S
)


def examples(page):
    return [block for block in BLOCK.findall(page.read_text()) if block[0] != "sh"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    command = sys.executable, "-m", "vernier_arrow", "demo", folder
    return folder, subprocess.run(command, capture_output=True, text=True, check=True)


def test_the_demo(demo):
    folder, finished = demo
    assert finished.stderr == ""
    assert "synthetic" in finished.stdout
    assert "\n$ vernier-arrow sweep --gt gt.json" in finished.stdout
    assert va.Study(folder / "study").robustness["comparable"].to_pylist() == [True] * 3
    assert "fog × night" in (folder / "report.html").read_text()


def test_the_demo_keeps_other_files(cli, tmp_path):
    (tmp_path / "gt.json").write_text("mine")
    assert cli("demo", ".").status == 1
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def check_transcript(cli, text):
    """Each command prints what follows it, where `...` stands for anything."""
    for command, expected in re.findall(r"^\$ vernier-arrow (.*)\n((?:[^$].*\n)*)", text, re.M):
        finished = cli(*shlex.split(command))
        assert (finished.status != 0) == ("error: " in expected), finished.err
        pattern = ".*".join(map(re.escape, expected.strip("\n").split("...")))
        printed = (finished.out + finished.err).strip("\n")
        assert re.fullmatch(pattern, printed, re.S), f"{command}\n{printed[:3000]}"


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.stem)
def test_examples(page, demo, cli, tmp_path):
    shutil.copytree(demo[0], tmp_path, dirs_exist_ok=True)
    names = {}
    for language, title, text in examples(page):
        if title:
            (tmp_path / title).write_text(text)
        elif language == "python":
            exec(text, names)
        elif language == "sql":
            assert duckdb.connect().sql(text).fetchall()
        else:
            assert language == "console"
            check_transcript(cli, text)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for path, anchor in re.findall(r'(?:\]\(|src=")([\w./-]+)(?:#([\w-]+))?[)"]', page.read_text()):
        target = page.parent / path
        assert target.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text().lower()
