"""A display as terminal text, Markdown, LaTeX or HTML. Users' labels stay text in each."""

import html
import re
from collections.abc import Iterator, Sequence

import pyarrow as pa

from vernier_arrow.core.settings import Settings
from vernier_arrow.core.text import printable
from vernier_arrow.writers.display import MISSING, Column, Display, plain_display
from vernier_arrow.writers.documents import stat_of

_MARKDOWN = re.compile(r"[\\`*\[\]|~$!]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = {
    **{character: "\\" + character for character in "&%$#_{}"},
    **{character: "{" + character + "}" for character in "[]*"},  # `\\` would read these
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "×": r"$\times$",
    MISSING: "--",
}


def terminal_text(shown: Display, width: int | None = None) -> str:
    """Aligned columns. A table wider than `width` continues below, repeating its labels."""
    from rich.cells import cell_len

    padded = []
    for column in shown.columns:
        cells = [printable(cell) for cell in (column.heading, *column.cells)]
        size = max(map(cell_len, cells))
        cells.insert(1, "-" * size)
        gaps = [" " * (size - cell_len(cell)) for cell in cells]
        lines = [g + c if column.numeric else c + g for c, g in zip(cells, gaps, strict=True)]
        padded.append(Column("-" * size, lines, column.numeric))
    panels = [
        "".join("  ".join(row).rstrip() + "\n" for row in Display(panel).rows)
        for panel in _panels(padded, width)
    ]
    return "\n".join([*panels, *(printable(note) + "\n" for note in shown.notes)])


def _panels(columns: Sequence[Column], width: int | None) -> Iterator[list[Column]]:
    n_labels = next((n for n, column in enumerate(columns) if column.numeric), len(columns))
    panel = list(columns[:n_labels])
    for column in columns[n_labels:]:
        needed = sum(len(each.heading) + 2 for each in panel) + len(column.heading)
        if width and needed > width and len(panel) > n_labels:
            yield panel
            panel = panel[:n_labels]
        panel.append(column)
    yield panel


def summary_text(slices: pa.Table, settings: Settings, width: int | None = None) -> str:
    """pycocotools' summary, line for line, then a table of the slices if there are any."""
    overall = slices.slice(0, 1).to_pylist()[0]
    titles = {"AP": "Average Precision", "AR": "Average Recall"}
    lines = "".join(
        f" {titles[m.kind]:<18} ({m.kind}) @[ IoU={m.iou_label:<9} | area={m.area:>6} | "
        f"maxDets={m.max_dets:>3} ] = {stat_of(overall, m):0.3f}\n"
        for m in settings.metrics
    )
    return lines if len(slices) == 1 else f"{lines}\n{terminal_text(plain_display(slices), width)}"


def markdown(shown: Display) -> str:
    def escape(text: str) -> str:
        return html.escape(_MARKDOWN.sub(r"\\\g<0>", printable(text)), quote=False)

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cells) + " |\n"

    headings = [escape(column.heading).replace(r"\[%\]", "[%]") for column in shown.columns]
    rule = ["---:" if column.numeric else ":---" for column in shown.columns]
    body = "".join(line([escape(cell) for cell in row]) for row in shown.rows)
    return line(headings) + line(rule) + body + "".join(f"\n{escape(n)}\n" for n in shown.notes)


def latex(shown: Display) -> str:
    """A `tabular` with booktabs rules."""

    def escape(text: str) -> str:
        return printable(text).translate(str.maketrans(_LATEX))

    def line(cells: Sequence[str]) -> str:
        return " & ".join(map(escape, cells)) + r" \\"

    alignment = "".join("r" if column.numeric else "l" for column in shown.columns)
    span = rf"\multicolumn{{{len(alignment)}}}{{l}}"
    lines = [
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        line([column.heading for column in shown.columns]),
        r"\midrule",
        *map(line, shown.rows),
        r"\bottomrule",
        *(rf"{span}{{\footnotesize {escape(note)}}} \\" for note in shown.notes),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def html_table(shown: Display) -> str:
    def line(tag: str, cells: Sequence[str]) -> str:
        sides = ("right" if column.numeric else "left" for column in shown.columns)
        parts = (
            f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
            for side, cell in zip(sides, cells, strict=True)
        )
        return f"<tr>{''.join(parts)}</tr>"

    head = line("th", [column.heading for column in shown.columns])
    body = "".join(line("td", row) for row in shown.rows)
    notes = "".join(f"<p>{html.escape(note)}</p>" for note in shown.notes)
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{notes}"
