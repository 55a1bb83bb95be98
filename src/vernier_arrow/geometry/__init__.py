"""Shapes."""

from vernier_arrow.geometry.base import Geometry, Pose

GEOMETRIES = {"bbox": Geometry(), "segm": Geometry(), "keypoints": Pose()}
