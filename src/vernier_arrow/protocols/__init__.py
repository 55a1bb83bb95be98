"""Evaluation protocols: cap, ignore rules, match rule and summary lines. A file each."""

from vernier_arrow.protocols.base import Protocol
from vernier_arrow.protocols.coco import Coco

PROTOCOLS: dict[str, Protocol] = {"coco": Coco()}
