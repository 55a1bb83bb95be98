"""A run's axes from its name, by a user's pattern."""

import re

from vernier_arrow.core.corruptions import CLEAN
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.storage.files import KINDS, split_extension
from vernier_arrow.sweeps.layouts import CLEAN_AXES, KNOWN_CORRUPTION, Axes

_FIELD = re.compile(r"(\{[^{}]*\}|\*)")


class Pattern:
    """Such as `{model}/{corruption}_{severity}`. A `*` stands for text that means nothing."""

    def __init__(self, text: str) -> None:
        stem, extension = split_extension(text)
        self.text = (stem if extension in KINDS else text).replace("\\", "/")
        parts = [part for part in _FIELD.split(self.text) if part]
        self.axes = [part[1:-1] for part in parts if _FIELD.fullmatch(part) and part != "*"]
        if not self.axes or not all(map(str.isidentifier, self.axes)):
            raise UsageError("a pattern names axes in braces: {model}/{corruption}_{severity}.")
        clean = [*_clean_forms(parts), *_clean_forms(_without_family(parts))]
        self._forms = [(parts, {}), *((own, CLEAN_AXES) for own in clean)]

    def axes_of(self, name: str) -> Axes | None:
        # A known corruption settles where the fields of `faster_rcnn_shot_noise_3` begin and end.
        for corruption in (f"(?i:{KNOWN_CORRUPTION}|{CLEAN})", None):
            for parts, implied in self._forms:
                short, long = (_match(parts, name, corruption, how) for how in ("+?", "+"))
                if short != long:
                    raise InputError(
                        f"{name} fits the pattern as {short} and as {long}.", "Use a {--manifest}."
                    )
                if short is not None:
                    found = short | implied
                    return {axis: found.get(axis, CLEAN) for axis in self.axes}
        return None


def _without_family(parts: list[str]) -> list[str]:
    """The clean run is in no family's folder."""
    text = re.sub(r"(?<![^/])(\*|\{family\}|\{group\})/(?=\{corruption\})", "", "".join(parts))
    return [part for part in _FIELD.split(text) if part]


def _clean_forms(parts: list[str]) -> list[list[str]]:
    """The pattern as a clean run is named: `clean` for the corruption, and no severity."""
    if "{corruption}" not in parts:
        return []
    own = [CLEAN if part == "{corruption}" else part for part in parts]
    if "{severity}" in parts:
        at = parts.index("{severity}")
        follows = at > parts.index("{corruption}")
        joint = at - 1 if follows else at + 1
        is_text = not _FIELD.fullmatch(parts[joint])
        own = [part for n, part in enumerate(own) if n != at and not (n == joint and is_text)]
        own = own[1:] if not follows and at == 1 and "/" not in parts[0] else own
    fields_after = any(part.startswith("{") for part in own[own.index(CLEAN) :])
    return [own] if fields_after else [own, own[: own.index(CLEAN) + 1]]


def _match(parts: list[str], name: str, corruption: str | None, how: str) -> Axes | None:
    special = {"corruption": corruption, "severity": r"\d+(?:\.\d+)?|[A-Za-z]+\d*"}
    expression, seen = "", set()
    for part in parts:
        if part == "*" or not _FIELD.fullmatch(part):
            expression += "[^/]*" if part == "*" else re.escape(part)
        elif (axis := part[1:-1]) in seen:
            expression += f"(?P={axis})"
        else:
            seen.add(axis)
            expression += f"(?P<{axis}>{special.get(axis) or '[^/]' + how})"
    found = re.fullmatch(expression, name)
    if found and found.groupdict().get("severity", "").lower() in ("noise", "blur"):
        return None  # the tail of a corruption's name
    return found.groupdict() if found else None
