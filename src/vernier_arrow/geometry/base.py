"""What a kind of shape decides."""

from vernier_arrow.geometry.box import BoxOverlap
from vernier_arrow.geometry.keypoints import KeypointOverlap
from vernier_arrow.geometry.mask import MaskOverlap


class Geometry:
    is_pose = False

    def overlap(self, truth, objects):
        own = truth.annotations
        if truth.sigmas is not None:
            keypoints, boxes = own.shapes["keypoints"], own.shapes["bbox"]
            return KeypointOverlap(objects, keypoints, boxes, own.area, truth.sigmas[own.category])
        if truth.settings.iou_type == "segm":
            return MaskOverlap(objects, own.shapes["mask"])
        return BoxOverlap(objects, own.shapes["bbox"])


class Pose(Geometry):
    is_pose = True
