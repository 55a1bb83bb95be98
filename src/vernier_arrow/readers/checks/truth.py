"""What deserves a look in a ground truth, and what cannot be meant."""

from collections.abc import Iterator

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.canonical import Located, Rows
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.text import counted, folded
from vernier_arrow.core.vocabulary import distinct
from vernier_arrow.geometry.box import look_like_fractions
from vernier_arrow.readers.checks.box_layout import (
    OTHER_FORMATS,
    look_like_centres,
    look_like_corners,
)


def truth_findings(rows: Rows) -> Iterator[Finding]:
    if (rows["score"] < 1).any():
        problem = "its objects have scores. Check that truth and detections are not swapped."
        yield Finding("scored-truth", problem, source=rows.name)
    if flagged := int((rows["ignore"] & ~rows["iscrowd"]).sum()):
        problem = (
            f"{counted(flagged, 'object')} marked 'ignore' need not be found. "
            "pycocotools does not honour that flag, so its numbers differ."
        )
        yield Finding("ignore-flag", problem, source=rows.name)


def in_fractions(rows: Rows) -> Finding:
    problem = (
        "boxes are in fractions of the image, so the metrics for small, medium and large objects "
        "are undefined."
    )
    return Finding(
        "gt-box-units", problem, "{--gt-box-units:fractions} scales them.", source=rows.name
    )


def check_truth_boxes(name: str, boxes: Array, sizes: Array) -> None:
    judged = boxes, sizes
    if look_like_fractions(boxes):
        judged = 1000 * boxes, np.full_like(sizes, 1000)
    for box_format, look_so in (("xyxy", look_like_corners), ("cxcywh", look_like_centres)):
        if look_so(*judged):
            raise InputError(
                f"{name}: the truth's boxes look like {OTHER_FORMATS[box_format]} ({box_format}), "
                f"not xywh; one is {boxes[0].tolist()}.",
                "Pass {--gt-box-format:{format}}, or xywh if they are not.",
                "gt-box-format",
                format=box_format,
            )


def refuse_case_variants(rows: Located, names: Array) -> None:
    values, which = distinct(names)
    first: dict[str, object] = {}
    usual = np.array([first.setdefault(folded(str(v)), v) for v in values], object)[which]
    # Single letters are exempt: character detectors tell `a` from `A`.
    rows.refuse(
        (usual != names) & np.array([len(str(value)) > 1 for value in values], bool)[which],
        lambda row: (
            f"class {names[row]!r} differs from {usual[row]!r} only in letter case or encoding. "
            "Spell them alike, or give them category ids."
        ),
    )
