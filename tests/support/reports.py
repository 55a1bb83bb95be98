"""Reports as text, for the tests that need no browser."""

import html
import re
import shutil

import vernier_arrow as va
from support.helpers import quietly, small_runs, small_truth


def text_of(markup):
    markup = re.sub(r"<(script|style|svg).*?</\1>", "", markup.replace("<wbr>", ""), flags=re.S)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", markup)).split())


class Report:
    def __init__(self, source, folder, **options):
        with quietly():
            self.markup = va.write_report(source, folder / "report.html", **options).read_text()
        self.text = text_of(self.markup)
        self.answer = " ".join(map(text_of, re.findall(r'<p class="answer">.*?</p>', self.markup)))
        self.top = text_of(self.markup.partition("</header>")[0])
        parts = re.split(r"<h2>(.*?)</h2>", self.markup)
        self.sections = dict(zip(map(text_of, parts[1::2]), parts[2::2], strict=True))

    def said(self, heading):
        return text_of(self.sections[heading])

    def rows(self, heading, table=0):
        body = re.findall(r"<tbody>(.*?)</tbody>", self.sections[heading], re.S)[table]
        rows = re.findall(r"<tr.*?</tr>", body, re.S)
        return [[*map(text_of, re.findall(r"<td.*?</td>", row, re.S))] for row in rows]


def small_study(folder, models=("strong", "weak"), without=(), change=None):
    """`change` may rewrite the folder of runs before it is swept."""
    gt, runs = small_truth(folder), small_runs(folder, models)
    for run in without:
        (runs / f"{run}.json").unlink()
    if change:
        change(runs)
    shutil.rmtree(folder / "study", ignore_errors=True)
    with quietly():
        return va.sweep(gt, runs, folder / "study", slices=folder / "images.csv", jobs=1)
