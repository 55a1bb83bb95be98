"""The average-precision scorer's configuration."""

from collections.abc import Iterator, Mapping, Sequence
from math import isfinite
from typing import Annotated, Any, Literal, TypedDict

import msgspec
import numpy as np

from vernier_arrow.core import limits
from vernier_arrow.core.errors import UsageError, warn
from vernier_arrow.core.findings import Finding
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


class ScorerConfig(msgspec.Struct, frozen=True):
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
        plain = msgspec.to_builtins(_known(given), str_keys=True, enc_hook=_from_numpy)
        return msgspec.convert(_whole(plain), ScorerConfig)
    except (msgspec.ValidationError, TypeError) as error:
        options = listed(ScorerConfig.__struct_fields__, 9)
        raise UsageError(f"invalid configuration: {error}. The options are {options}.") from None


def _known(given: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in given.items() if key in ScorerConfig.__struct_fields__}


def _whole(value: Any) -> Any:
    """To JSON Schema, 10.0 is an integer."""
    if isinstance(value, dict):
        return {key: _whole(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_whole(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def unused_keys(given: Mapping[str, Any]) -> Iterator[Finding]:
    """The contract allows other keys, but one may be a misspelt option."""
    if unused := [repr(key) for key in given if key not in ScorerConfig.__struct_fields__]:
        options = listed(ScorerConfig.__struct_fields__, 9)
        problem = f"the configuration's {listed(unused)} has no effect. The options are {options}."
        yield Finding("unused-keys", problem)


def read_config(path: PathLike) -> dict[str, Any]:
    file = File.at(path)
    given = file.json()
    if not isinstance(given, dict):
        raise UsageError(f"{file} must hold a JSON object of options.")
    make_config(given)
    warn(unused_keys(given))
    return _known(given)


def _from_numpy(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} is not a valid setting")


def config_schema() -> dict[str, Any]:
    schema: dict[str, Any] = msgspec.json.schema(ScorerConfig)["$defs"]["ScorerConfig"]
    schema["properties"]["average"]["type"] = "string"
    for name, described in schema["properties"].items():
        described["title"] = name.replace("_", " ").title()
    return {"title": "InitializationConfig", "type": "object", "properties": schema["properties"]}
