"""A run's axes from its name: by a user's pattern, or by the ways COCO-C folders are laid out."""

import re
from collections.abc import Mapping

from vernier_arrow.core.corruptions import CLEAN, FAMILIES, FAMILY_OF, SEVERITY_WORD, standard_name
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.text import listed
from vernier_arrow.storage.files import KINDS, split_extension

Axes = dict[str, str]
CLEAN_AXES = {"corruption": CLEAN, "severity": "0"}

_KNOWN = "|".join(name.replace("_", "[-_ ]") for name in sorted(FAMILY_OF, key=len, reverse=True))
_PLACE = re.compile(
    rf"(?<![a-z0-9])(?:(?P<corruption>{_KNOWN})[-_/. ]*{SEVERITY_WORD}?[-_/=. ]?"
    rf"0?(?P<severity>\d)(?!\.\d)|{CLEAN}(?:[-_/]0)?)(?![a-z0-9])",
    re.IGNORECASE,
)
# Words that do not tell one model from another.
_FILLER = {
    *(word for name in (*FAMILY_OF, *FAMILIES) for word in name.split("_")),
    *("result", "prediction", "pred", "detection", "det", "dt", "output", "out", "run", "label"),
    *("corrupted", "corruption"),
    *("coco", "instance", "val", "test", "inference", "bbox", "boxe", "segm", "keypoint", "c"),
}
_CORRUPTED_SETS = ("coco-c", "coco_c", "corrupted", "corruptions")
_FIELD = re.compile(r"(\{[^{}]*\}|\*)")


def by_layout(names: list[str]) -> dict[str, Axes]:
    """The axes of each name that follows a COCO-C layout. Leading folders name the model."""
    placed: dict[str, Axes] = {}
    stems = {}
    for name in names:
        if found := [*_PLACE.finditer(name)][-1:]:
            before = name[: found[0].start()]
            corruption = standard_name(found[0]["corruption"] or CLEAN)
            folders = before.split("/")[:-1]
            while folders and standard_name(folders[-1]).lower() in (
                corruption,
                FAMILY_OF.get(corruption),
                *_CORRUPTED_SETS,
            ):
                folders.pop()
            model = {"model": "/".join(folders)} if folders else {}
            placed[name] = model | {
                "corruption": corruption,
                "severity": found[0]["severity"] or "0",
            }
            stem = before.rstrip("-_. ")
            stems[stem] = stems[stem + name[found[0].end() :]] = model
    # Beside `val2017_fog_3`, plain `val2017` is the clean run.
    return {name: stems[name] | CLEAN_AXES for name in names if name in stems} | placed


def check_layout(placed: Mapping[str, Axes]) -> None:
    """Refuse names whose other words may tell apart what the layout would take for one model."""
    fix = "Describe the names with {--pattern} or {--manifest}, or leave some out with {--exclude}."
    first: dict[str | None, tuple[str, set[str]]] = {}
    for name, axes in sorted(placed.items(), key=lambda own: own[1]["corruption"] == CLEAN):
        words = _telling_words(name)
        other, other_words = first.setdefault(axes.get("model"), (name, words))
        # The clean run is often named more briefly, or more fully.
        is_nested = words <= other_words or words >= other_words
        if words != other_words and not (axes["corruption"] == CLEAN and is_nested):
            raise InputError(f"{other} and {name} may be of different models.", fix)
    if len({"model" in axes for axes in placed.values()}) > 1:
        loose = [name for name, axes in placed.items() if "model" not in axes]
        raise InputError(f"some runs are in a model's folder, but not {listed(loose, 3)}.", fix)


def _telling_words(name: str) -> set[str]:
    """`yolov5` is one. `val2017` and a bare number, such as a date, are not."""
    words = re.findall(r"[^\W\d_][^\W_]*", _PLACE.sub("", name).lower())
    letters = {word: word.rstrip("0123456789") for word in words}
    return {word for word, own in letters.items() if not {own, own.removesuffix("s")} & _FILLER}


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
        for corruption in (f"(?i:{_KNOWN}|{CLEAN})", None):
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
