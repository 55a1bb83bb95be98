"""COCO's rules, as pycocotools applies them."""

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.detections import Detections
from vernier_arrow.core.metrics import AREAS, COCO_CAPS, COCO_THRESHOLDS, Metric, span_label
from vernier_arrow.core.settings import Settings
from vernier_arrow.core.truth import Annotations
from vernier_arrow.geometry.base import Geometry
from vernier_arrow.kernel.lanes import area_bits
from vernier_arrow.kernel.matches import Matches, match_detections
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Overlap
from vernier_arrow.protocols.base import Protocol


class Coco(Protocol):
    thresholds = COCO_THRESHOLDS

    def caps(self, geometry: Geometry) -> tuple[int, ...]:
        return (20,) if geometry.is_pose else COCO_CAPS

    def summary(
        self, geometry: Geometry, thresholds: tuple[float, ...], caps: tuple[int, ...]
    ) -> tuple[Metric, ...]:
        span, cap = span_label(thresholds), caps[-1]
        sizes = AREAS[2:] if geometry.is_pose else AREAS[1:]  # small people have no keypoints
        return (
            *(Metric("AP", label, "all", cap) for label in (span, "0.50", "0.75")),
            *(Metric("AP", span, size, cap) for size in sizes),
            *(Metric("AR", span, "all", each) for each in caps),
            *(Metric("AR", label, "all", cap) for label in ("0.50", "0.75") if geometry.is_pose),
            *(Metric("AR", span, size, cap) for size in sizes),
        )

    def counted(self, objects: Annotations) -> Array:
        bits: Array = area_bits(objects.area) * ~(objects.crowd | objects.ignore)
        return bits

    def match(
        self, detections: Detections, objects: Objects, overlap: Overlap, settings: Settings
    ) -> Matches:
        return match_detections(detections, objects, overlap, settings)
