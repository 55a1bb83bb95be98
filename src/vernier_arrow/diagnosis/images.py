"""The images to look at: those with most errors, and those that lose most from clean."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np
import polars as pl
import pyarrow as pa

from vernier_arrow.core.errors import check_choice, warn
from vernier_arrow.diagnosis.base import Diagnosis
from vernier_arrow.diagnosis.cells import Cells
from vernier_arrow.diagnosis.counts import counts_of
from vernier_arrow.diagnosis.inputs import DiagnosisSource, ImageRanking, MinScore, Splits
from vernier_arrow.diagnosis.judged import Judged
from vernier_arrow.diagnosis.tables import Request, diagnose
from vernier_arrow.diagnosis.thresholds import Threshold
from vernier_arrow.protocols.prepared import PreparedTruth


def worst_images(
    source: DiagnosisSource,
    *,
    model: str | None = None,
    by: Splits | None = None,
    min_score: MinScore = "best-f1",
    per_class: bool = False,
    iou: float = 0.5,
    rank: ImageRanking = "change",
    top: int | None = None,
    progress: bool = False,
) -> pa.Table:
    """Each image's true positives, false positives and misses at a score threshold, worst first.

    Args:
        source: A result, or a study.
        model, by, min_score, per_class, iou, progress: As for `operating_points`.
        rank: "errors" puts first the images with most false positives and misses. "change" puts
            first those where they grew most from clean, if there is a clean run.
        top: Keep only so many images of each ranking.

    Returns:
        `image_id`, `file_name`, `tp`, `fp` and `fn`. A study adds their change from clean. Split
        by class, an image is listed only under the classes that it has or is said to have.

    Example:
        >>> worst = va.worst_images("study", model="baseline", by=[], top=2)
        >>> worst["corruption"].to_pylist()
        ['clean', 'clean', 'all', 'all']
    """
    check_choice("ranking by", rank, get_args(ImageRanking))
    request = Request(source, model, by, min_score, per_class, iou, progress, top)
    table, findings = diagnose(WorstImages(rank), request)
    warn(findings)
    return table


@dataclass(frozen=True)
class WorstImages(Diagnosis):
    rank: ImageRanking
    kind, keys = "images", ("image",)
    sums = compared = ("tp", "fp", "fn")

    def measure(
        self, run: Judged, threshold: Threshold, every: Sequence[Cells]
    ) -> Iterator[pl.DataFrame]:
        counts = counts_of(run.at_least(threshold.scores))
        image, group = counts.image, counts.group
        sums = {"tp": counts.tp, "fp": counts.fp, "fn": counts.n_objects - counts.tp}
        if not every[0].by_class:
            image = np.arange(run.truth.objects.n_images)
            group = np.zeros_like(image)
            sums = {
                name: np.bincount(counts.image, values, len(image)).astype(np.int64)
                for name, values in sums.items()
            }
        for cells in every:
            yield pl.DataFrame({"cell": cells.of(image, group), "image": image, **sums})

    def badness(self, is_compared: bool) -> list[pl.Expr]:
        errors = pl.col("fp") + pl.col("fn")
        # Rounded, so that equal changes tie however they are shared between the two.
        change = (pl.col("fp_change") + pl.col("fn_change")).round(9)
        return [change, errors] if is_compared and self.rank == "change" else [errors]

    def labels(self, rows: pl.DataFrame, truth: PreparedTruth) -> dict[str, Any]:
        image, names = rows["image"].to_arrow(), pa.array(truth.images.names, pa.string())
        return {"image_id": truth.images.id_array.take(image), "file_name": names.take(image)}
