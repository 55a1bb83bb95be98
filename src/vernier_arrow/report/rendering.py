"""A report's content as one HTML page, and its figures as image files."""

import re
from collections.abc import Iterator, Sequence

import jinja2
import vl_convert

from vernier_arrow import __version__
from vernier_arrow.core.findings import Finding
from vernier_arrow.report.charts import NARROW, WIDE, specification
from vernier_arrow.report.content import Content, Figure, Section


def shown_sections(content: Content) -> list[Section]:
    """Without the figures that have no data, and the sections that are then empty."""
    sections = []
    for section in content.sections:
        blocks = [b for b in section.blocks if not isinstance(b, Figure) or b.rows]
        if blocks or (section.text and not section.blocks):
            sections.append(Section(section.heading, section.text, blocks))
    return sections


def named_figures(sections: Sequence[Section]) -> dict[str, Figure]:
    """By a name that is safe for a file, whatever the labels in it."""
    figures = [b for section in sections for b in section.blocks if isinstance(b, Figure)]
    names = (re.sub(r"[^A-Za-z0-9]+", "-", figure.name)[:60].strip("-") for figure in figures)
    return {f"{n:02}-{name}": f for n, (name, f) in enumerate(zip(names, figures, strict=True), 1)}


def page(content: Content, title: str | None, findings: Sequence[Finding]) -> bytes:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("vernier_arrow.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["figure"] = lambda block: isinstance(block, Figure)
    sections = shown_sections(content)
    figures = [
        {"name": name, "rows": figure.rows}
        | {"wide": specification(figure, WIDE), "narrow": specification(figure, NARROW)}
        for name, figure in named_figures(sections).items()
    ]
    text = environment.get_template("page.html").render(
        title=title or content.title,
        content=content,
        sections=sections,
        figures=figures,
        warnings=[finding.words("shell") for finding in dict.fromkeys(findings)],
        plotting_library=vl_convert.javascript_bundle() if figures else "",  # type: ignore[call-arg]
        version=__version__,
    )
    return text.encode()


def images(content: Content) -> Iterator[tuple[str, bytes]]:
    for name, figure in named_figures(shown_sections(content)).items():
        spec = specification(figure, WIDE, validate=True) | {"datasets": {"rows": figure.rows}}
        yield f"{name}.svg", vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]).encode()
        yield f"{name}.png", vl_convert.vegalite_to_png(spec, scale=3, allowed_base_urls=[])
