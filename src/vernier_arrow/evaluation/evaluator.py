"""Prepare a ground truth once; evaluate any number of runs against it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from vernier_arrow.core.arrays import run_starts
from vernier_arrow.core.errors import UsageError, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import Cross
from vernier_arrow.core.slices import make_partitions
from vernier_arrow.core.text import counted
from vernier_arrow.evaluation.result import Result
from vernier_arrow.kernel.matches import Matches, match_detections
from vernier_arrow.kernel.threads import using_threads
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.protocols.settings import make_settings
from vernier_arrow.readers.boxes import BoxStyle
from vernier_arrow.readers.detections import Reading, make_reading, read_detections
from vernier_arrow.readers.slices import read_image_axes
from vernier_arrow.readers.tabular.sources import name_of
from vernier_arrow.readers.truth import read_truth

_MANY_BLANK_IMAGES = 0.2


class Evaluator:
    """COCO evaluation against one ground truth.

    Args:
        gt: A path, a COCO dict, or any Arrow table or frame.
        iou_type: "bbox", "segm" or "keypoints".
        iou_thresholds: By default COCO's ten, from 0.5 to 0.95.
        max_dets: Caps on detections per image and class. AP is reported at the largest.
        use_cats: False matches regardless of class.
        images: Evaluate only these, given by id or file name.
        categories: Evaluate only these, given by id or name.
        sigmas: For keypoints: a list, a mapping from category to list, or a JSON file of either.
        gt_box_format: "xywh", "xyxy" or "cxcywh".
        gt_box_units: "pixels" or "fractions".
        threads: By default, every core.
    """

    def __init__(
        self,
        gt: Any,
        *,
        iou_type: str = "bbox",
        iou_thresholds: Iterable[float] | float | None = None,
        max_dets: Iterable[int] | int | None = None,
        use_cats: bool = True,
        images: Iterable[Any] | None = None,
        categories: Iterable[Any] | None = None,
        sigmas: Any = None,
        gt_box_format: str | None = None,
        gt_box_units: str | None = None,
        threads: int | None = None,
    ) -> None:
        if threads is not None and threads < 0:
            raise UsageError(f"threads is {threads}. Give a positive number, or 0 for every core.")
        self.settings = make_settings(iou_type, iou_thresholds, max_dets, use_cats)
        self.threads = threads
        self.findings: list[Finding] = []
        style = BoxStyle(gt_box_format, gt_box_units)
        with using_threads(threads):
            truth = read_truth(gt, self.settings, style, sigmas, self.findings)
        self.truth = truth.select(images, categories).indexed()
        warn(self.findings)

    def evaluate(
        self,
        detections: Any,
        *,
        label: str | None = None,
        manifest: Any = None,
        cross: Cross = None,
        box_format: str | None = None,
        box_units: str | None = None,
        class_map: Any = None,
        image_key: str | None = None,
        skip_unknown_images: bool = False,
    ) -> Result:
        """Match one run, overall and in every slice.

        Args:
            detections: A path, a folder of YOLO files, a list of dicts, or any table or frame.
            label: The name by which `aggregate` joins this run to its manifest.
            manifest: A table of image attributes. Each value of each axis is a slice.
            cross: Axes to combine into joint slices, such as `[("weather", "time")]`.
            box_format: "xywh", "xyxy" or "cxcywh".
            box_units: "pixels" or "fractions".
            class_map: An offset, "index", "index1", a mapping, or a file that holds one.
            image_key: Whether image ids are the truth's "id" or its "file_name".
            skip_unknown_images: Leave out detections on images that the truth does not list.
        """
        findings: list[Finding] = []
        reading = make_reading(box_format, box_units, class_map, image_key, skip_unknown_images)
        partitions = make_partitions(read_image_axes(manifest, self.truth.images, findings), cross)
        with using_threads(self.threads):
            matches = match_run(detections, self.truth, reading, findings)
        warn(findings)
        return Result(
            self.truth, matches, partitions, label, [*self.findings, *findings], self.threads
        )

    def __repr__(self) -> str:
        sizes = (
            counted(self.truth.images.n_evaluated, "image"),
            counted(self.truth.classes.n_evaluated, "class"),
            counted(len(self.truth.objects.image), "object"),
        )
        return f"<Evaluator {self.settings.iou_type}: {', '.join(sizes)}>"


def match_run(
    source: Any, truth: PreparedTruth, reading: Reading, findings: list[Finding]
) -> Matches:
    """The one matching pass, from any source of detections."""
    detections = read_detections(source, truth, reading, findings)
    matches = match_detections(detections, truth.objects, truth.overlap, truth.settings)
    name, score = name_of(source, "the detections"), detections.score

    expected = np.zeros(truth.objects.n_images, bool)
    expected[truth.objects.image] = True
    n_expected = int(expected.sum())
    expected[detections.image[run_starts(detections.image)]] = False
    if (n_blank := int(expected.sum())) > _MANY_BLANK_IMAGES * n_expected:
        findings.append(
            Finding(
                "tmpo2",
                f"{name}: {n_blank:,} of {counted(n_expected, 'image')} with objects have no "
                "detections and count as missed. If the run covered a subset, pass --images.",
            )
        )
    if n_cut := len(score) - len(matches.row):
        findings.append(
            Finding(
                "tmpo1",
                f"{name}: the cap of {truth.settings.max_dets[-1]} per image and class cut "
                f"{counted(n_cut, 'detection')}. Raise --max-dets to count them.",
            )
        )
    if len(score) > 1 and score[0] == score[-1] and score.min() == score.max():
        findings.append(
            Finding(
                "tmpo0",
                f"{name}: every score is {score[0]:g}, so AP depends on the order of the detections. "
                "Save the model's real scores.",
            )
        )
    return matches
