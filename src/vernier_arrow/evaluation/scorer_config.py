"""The average-precision scorer's configuration."""

from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Annotated, Any, Literal, TypedDict

import msgspec
import numpy as np

from vernier_arrow.core import limits
from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.inputs import PathLike
from vernier_arrow.core.metrics import COCO_CAPS
from vernier_arrow.core.text import listed
from vernier_arrow.storage.files import File

_CARRIED = msgspec.Meta(extra_json_schema={"x-aip-param-role": "scoring_metadata"})


class ScorerOptions(TypedDict, total=False):
    """The scorer contract's configuration."""

    average: Literal["macro", "weighted"]
    iou_range: Sequence[float]
    max_dets: Sequence[int]
    label_map: Mapping[str, int] | None
    metric_name: str
    weight: float
    min: float
    max: float
    inverted: bool


class ScorerConfig(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    average: Literal["macro", "weighted"] = "macro"
    inverted: Annotated[bool, _CARRIED] = False
    iou_range: tuple[float, float, int] = (0.5, 0.95, 10)
    label_map: dict[str, int] | None = None
    max: Annotated[float, _CARRIED] = 1.0
    max_dets: tuple[int, ...] = COCO_CAPS
    metric_name: Annotated[str, _CARRIED] = "average_precision"
    min: Annotated[float, _CARRIED] = 0.0
    weight: Annotated[float, _CARRIED] = 1.0

    def __post_init__(self) -> None:
        first, last, count = self.iou_range
        if not (0 <= first <= last <= 1 and 1 <= count <= limits.THRESHOLDS):
            raise ValueError("iou_range must be (first, last, count), with 0 <= first <= last <= 1")
        if not self.max_dets or min(self.max_dets) < 1:
            raise ValueError("max_dets must hold at least one cap, each 1 or more")
        if not all(map(isfinite, (self.min, self.max, self.weight))):
            raise ValueError("min, max and weight must be finite")
        if any(abs(number) >= 2**63 for number in (self.label_map or {}).values()):
            raise ValueError("label_map's ids must fit in 64 bits")

    @property
    def thresholds(self) -> list[float]:
        thresholds: list[float] = np.linspace(*self.iou_range).tolist()
        return thresholds


def make_config(given: Mapping[str, Any]) -> ScorerConfig:
    try:
        plain = msgspec.to_builtins(dict(given), str_keys=True, enc_hook=_from_numpy)
        return msgspec.convert(plain, ScorerConfig)
    except (msgspec.ValidationError, TypeError) as error:
        options = listed(ScorerConfig.__struct_fields__, 9)
        raise UsageError(f"invalid configuration: {error}. The options are {options}.") from None


def read_config(path: PathLike) -> dict[str, Any]:
    file = File.at(path)
    given = file.json()
    if not isinstance(given, dict):
        raise UsageError(f"{file} must hold a JSON object of options.")
    make_config(given)
    return given


def _from_numpy(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not a valid setting")


def config_schema() -> dict[str, Any]:
    schema: dict[str, Any] = msgspec.json.schema(ScorerConfig)["$defs"]["ScorerConfig"]
    schema["properties"]["average"]["type"] = "string"
    for name, described in schema["properties"].items():
        described["title"] = name.replace("_", " ").title()
    return {"title": "InitializationConfig", "type": "object"} | {
        key: schema[key] for key in ("properties", "additionalProperties")
    }
