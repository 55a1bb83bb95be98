"""A truth made ready for matching, by its protocol and its geometry."""

from functools import cached_property
from typing import Self

import numpy as np

from vernier_arrow.core.detections import Detections
from vernier_arrow.core.truth import Truth
from vernier_arrow.geometry import GEOMETRIES
from vernier_arrow.geometry.base import Geometry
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
        own, by_class = self.annotations, self.settings.use_cats
        return Objects(
            n_images=self.images.n_evaluated,
            n_groups=max(self.classes.n_evaluated, 1) if by_class else 1,
            image=own.image,
            group=own.category if by_class else np.zeros_like(own.category),
            crowd=own.crowd,
            counted=self.protocol.counted(own),
        )

    @cached_property
    def overlap(self) -> Overlap:
        return self.geometry.overlap(self, self.objects)

    def indexed(self) -> Self:
        """Build the search structures now, so that no run pays for them."""
        nobody = np.zeros(0, np.int32)
        _ = self.overlap, self.objects.cells_of(nobody, nobody), self.images.ids_as_stems
        return self

    def match(self, detections: Detections) -> Matches:
        return self.protocol.match(detections, self.objects, self.overlap, self.settings)
