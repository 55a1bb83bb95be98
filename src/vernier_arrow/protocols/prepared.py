"""A truth made ready for matching, by its protocol and its geometry."""

from functools import cached_property
from typing import Self

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.detections import Detections
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.memory import keep_freed_memory
from vernier_arrow.core.text import counted
from vernier_arrow.core.truth import Truth
from vernier_arrow.geometry import GEOMETRIES
from vernier_arrow.geometry.base import Geometry
from vernier_arrow.kernel.lanes import area_bits
from vernier_arrow.kernel.matches import Matches
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Overlap
from vernier_arrow.protocols import PROTOCOLS
from vernier_arrow.protocols.base import Protocol


class PreparedTruth(Truth):
    @property
    def geometry(self) -> Geometry:
        return GEOMETRIES[self.settings.iou_type]

    @property
    def protocol(self) -> Protocol:
        return PROTOCOLS[self.settings.protocol]

    @cached_property
    def objects(self) -> Objects:
        gt, by_class = self.annotations, self.settings.use_cats
        is_ignored = gt.ignore if self.protocol.counts_crowds else gt.ignore | gt.crowd
        return Objects(
            n_images=self.images.n_evaluated,
            n_groups=max(self.classes.n_evaluated, 1) if by_class else 1,
            image=gt.image,
            group=gt.category if by_class else np.zeros_like(gt.category),
            crowd=gt.crowd,
            counted=area_bits(gt.area, self.settings.area_bounds) * ~is_ignored,
            frequency=None if self.image_labels is None else self.image_labels.frequency,
        )

    @cached_property
    def overlap(self) -> Overlap:
        return self.geometry.overlap(self, self.objects)

    def indexed(self) -> Self:
        """Build the search structures now, so that no run pays for them."""
        keep_freed_memory()
        nobody = np.zeros(0, np.int32)
        _ = self.overlap, self.objects.cells_of(nobody, nobody), self.images.ids_as_stems
        return self

    def capped(self, run: Detections, dropped: Array, findings: list[Finding]) -> Array:
        """Add to the `dropped` rows those of the rest that are past the cap.

        It takes the whole run, so that a subset of images or classes keeps what a slice keeps.
        """
        if self.protocol.cap_scope is None:
            return dropped
        among = run.image >= 0
        among[dropped] = False
        if len(cut := self.protocol.past_cap(run, among, self.settings)):
            cap = f"{self.settings.max_dets[-1]:,} per {self.protocol.cap_scope}"
            problem = f"the cap of {cap} cut {counted(len(cut), 'detection')}."
            fix = "Raise {--max-dets} to count them."
            findings.append(Finding("capped", problem, fix, {"n_cut": len(cut)}))
        return np.append(dropped, cut).astype(np.int64)

    def match(self, detections: Detections) -> Matches:
        kept = self.protocol.filter(detections, self)
        return self.protocol.match(kept, self.objects, self.overlap, self.settings)
