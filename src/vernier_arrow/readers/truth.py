"""The ground truth in its canonical form, whatever it was read from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from vernier_arrow.kernel.boxes import BoxOverlap
from vernier_arrow.kernel.keypoints import KeypointOverlap
from vernier_arrow.kernel.lanes import area_bits
from vernier_arrow.kernel.masks import MaskOverlap
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Overlap
from vernier_arrow.kernel.segments import Array, stable_order
from vernier_arrow.metrics import Settings
from vernier_arrow.readers.vocabulary import Vocabulary


@dataclass(frozen=True)
class Annotations:
    """One element per object."""

    ids: Array
    image: Array
    category: Array
    area: Array  # NaN if the size in pixels is unknown
    crowd: Array
    ignore: Array
    shapes: dict[str, Any]  # "bbox", "mask", "keypoints": those that the IoU type needs

    def __getitem__(self, rows: Array) -> "Annotations":
        columns = {name: values[rows] for name, values in vars(self).items() if name != "shapes"}
        return Annotations(**columns, shapes={k: v[rows] for k, v in self.shapes.items()})

    def in_cell_order(self, n_classes: int) -> "Annotations":
        return self[stable_order(self.image.astype(np.int64) * n_classes + self.category)]


@dataclass(frozen=True)
class Truth:
    settings: Settings
    images: Vocabulary
    classes: Vocabulary
    sizes: Array  # (images, 2): width and height, NaN where unknown
    annotations: Annotations  # of the evaluated images and classes, in cell order
    sigmas: Array | None  # (classes, k), for keypoints

    @property
    def in_fractions(self) -> bool:
        return bool(np.isnan(self.annotations.area[:1]).any())

    @cached_property
    def objects(self) -> Objects:
        own, by_class = self.annotations, self.settings.use_cats
        return Objects(
            n_images=self.images.n_evaluated,
            n_groups=max(self.classes.n_evaluated, 1) if by_class else 1,
            image=own.image,
            group=own.category if by_class else np.zeros_like(own.category),
            crowd=own.crowd,
            counted=area_bits(own.area) * ~(own.crowd | own.ignore),
        )

    @cached_property
    def overlap(self) -> Overlap:
        own = self.annotations
        if self.sigmas is not None:
            keypoints, boxes = own.shapes["keypoints"], own.shapes["bbox"]
            return KeypointOverlap(
                self.objects, keypoints, boxes, own.area, self.sigmas[own.category]
            )
        if self.settings.iou_type == "segm":
            return MaskOverlap(self.objects, own.shapes["mask"])
        return BoxOverlap(self.objects, own.shapes["bbox"])

    def prepared(self) -> "Truth":
        """Build the search structures now, so that no run pays for them."""
        nobody = np.zeros(0, np.int32)
        _ = self.overlap, self.objects.cells_of(nobody, nobody), self.images.ids_as_stems
        return self

    def subset(self, images: Array, classes: Array) -> "Truth":
        """Evaluate only where these masks are true. The rest stay known, so as not to be errors."""
        image_order, class_order = (np.argsort(~kept, kind="stable") for kept in (images, classes))
        own = self.annotations
        own = own[np.flatnonzero(images[own.image] & classes[own.category])]
        image, category = np.argsort(image_order)[own.image], np.argsort(class_order)[own.category]
        return Truth(
            self.settings,
            self.images.reordered(image_order, int(images.sum())),
            self.classes.reordered(class_order, int(classes.sum())),
            self.sizes[image_order],
            replace(own, image=image.astype(np.int32), category=category.astype(np.int32)),
            None if self.sigmas is None else self.sigmas[class_order],
        )
