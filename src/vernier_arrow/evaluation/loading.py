"""A truth and one run, read at the same time."""

import sys
from contextlib import suppress
from typing import Any

from vernier_arrow.core.errors import InputError
from vernier_arrow.evaluation.evaluator import Evaluator
from vernier_arrow.geometry import GEOMETRIES
from vernier_arrow.kernel.threads import side_by_side, using_threads
from vernier_arrow.readers.formats import read_dataset
from vernier_arrow.readers.formats.columns import Request
from vernier_arrow.storage.files import File


def load_together(gt: str, dt: str, **options: Any) -> tuple[Evaluator, Any]:
    """The evaluator, and what to give it. Faults of the truth are raised before the run's."""
    geometry = GEOMETRIES[options.get("iou_type", "bbox")]

    def run() -> Any:
        file = File.at(dt)
        with suppress(InputError):
            return read_dataset(Request(file, geometry, is_truth=False))
        return file  # to be read again, and refused, when its turn comes

    with using_threads(options.get("threads")):
        return side_by_side(lambda: Evaluator(gt, **options), run, size=sys.maxsize)
