"""A run's axes from its name, by the ways COCO-C folders are laid out."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from vernier_arrow.core.corruptions import CLEAN, FAMILY_OF, SEVERITY_WORD, standard_name
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import listed

Axes = dict[str, str]
CLEAN_AXES = {"corruption": CLEAN, "severity": "0"}

KNOWN_CORRUPTION = "|".join(
    name.replace("_", "[-_ ]") for name in sorted(FAMILY_OF, key=len, reverse=True)
)
_PLACE = re.compile(
    rf"(?<![a-z0-9])(?:(?P<corruption>{KNOWN_CORRUPTION})[-_/. ]*{SEVERITY_WORD}?[-_/=. ]?"
    rf"0?(?P<severity>\d)(?!\.\d)|{CLEAN}(?:[-_/]0)?)(?![a-z0-9])",
    re.IGNORECASE,
)
# Words that tell nothing about a run.
_FILLER = {
    *("result", "prediction", "predict", "pred", "detection", "det", "dt", "output", "out", "run"),
    *("label", "corrupted", "corruption", "coco", "instance", "val", "test", "inference"),
    *("bbox", "boxe", "segm", "keypoint", "obb", "task", "task1", "txt", "dota", "c"),
}
_SEED = re.compile(r"(?:^|[-_/. ])seed[-_=]?(\d+)(?![^-_/. ])", re.IGNORECASE)
_DATE = re.compile(r"(?<!\d)20\d\d-?[01]\d-?[0-3]\d(?:[-_t ]?\d\d(?:[-:_]?\d\d){1,2})?(?!\d)")
_DESCRIBE = (
    "Describe the names with {--pattern} or {--manifest}, or leave some out with {--exclude}."
)
_CORRUPTED_SETS = ("coco-c", "coco_c", "corrupted", "corruptions")


@dataclass(frozen=True)
class _Name:
    """`folder/prefix_fog_3_suffix/rest`, after any seed is taken out."""

    folder: str
    prefix: str
    place: Axes
    suffix: str
    rest: str
    seed: str | None

    @property
    def is_clean(self) -> bool:
        return self.place["corruption"] == CLEAN

    def telling(self, text: str, is_counted: bool = False) -> frozenset[str]:
        """The words that say something new. A tool may number its folders if `is_counted`."""
        corruption = self.place["corruption"]
        known = f"{self.folder} {corruption} {FAMILY_OF.get(corruption, '')}"
        words = set(_words(text)) - set(_words(known))
        plain = {word: re.sub(r"\d+$" if is_counted else r"20\d\d$", "", word) for word in words}
        return frozenset(
            w for w, own in plain.items() if not {own, own.removesuffix("s")} & _FILLER
        )


def _words(text: str) -> list[str]:
    return re.findall(
        r"[^\W_]+", re.sub(r"(?<=[lto])[-_](?=20\d\d\b)", "", _DATE.sub("", text.lower()))
    )


def _without_seed(name: str) -> tuple[str, str | None]:
    seeds = _SEED.findall(name)
    return (_SEED.sub("", name).lstrip("-_/. "), seeds[0]) if len(seeds) == 1 else (name, None)


def _parsed(names: Iterable[str]) -> dict[str, _Name]:
    parsed, bare, unseeded = {}, {}, {name: _without_seed(name) for name in names}
    for name, (text, seed) in unseeded.items():
        for found in [*_PLACE.finditer(text)][-1:]:
            before, after = text[: found.start()], text[found.end() :]
            *folders, prefix = before.split("/")
            corruption = standard_name(found["corruption"] or CLEAN)
            about_images = (corruption, FAMILY_OF.get(corruption), *_CORRUPTED_SETS)
            while folders and standard_name(folders[-1]).lower() in about_images:
                folders.pop()
            place = {"corruption": corruption, "severity": found["severity"] or "0"}
            suffix, _, rest = after.partition("/")
            parsed[name] = _Name("/".join(folders), prefix.strip("-_. "), place, suffix, rest, seed)
            # Beside `val2017_fog_3`, plain `val2017` is the clean run.
            stem, clean = before.rstrip("-_. "), replace(parsed[name], place=CLEAN_AXES)
            bare[stem, seed] = bare[stem + after, seed] = clean
    return {name: bare[own] for name, own in unseeded.items() if own in bare} | parsed


def by_layout(names: Sequence[str]) -> dict[str, Axes]:
    """The axes of each name that follows a COCO-C layout. What leads up to it names the model."""
    parsed = _parsed(names)
    clean, corrupted = (
        {(own.folder, own.prefix) for own in parsed.values() if own.is_clean == is_clean}
        for is_clean in (True, False)
    )
    whole = clean & corrupted
    n_prefixes = Counter(folder for folder, _ in whole)

    def axes(own: _Name) -> Axes:
        # A prefix with a clean run of its own is a model, unless it is the only one in its folder.
        is_model = (own.folder, own.prefix) in whole and own.telling(own.prefix)
        is_named = is_model and (not own.folder or n_prefixes[own.folder] > 1)
        model = f"{own.folder}/{own.prefix}".lstrip("/") if is_named else own.folder
        return (
            ({"model": model} if model else {})
            | ({"seed": own.seed} if own.seed else {})
            | own.place
        )

    return {name: axes(own) for name, own in parsed.items()}


def check_layout(placed: Mapping[str, Axes]) -> None:
    """Refuse names with a part that the axes do not account for."""
    parsed = _parsed(placed)
    present = {(own.folder, own.prefix, own.is_clean) for own in parsed.values()}
    first: dict[str | None, str] = {}
    for name, own in sorted(parsed.items(), key=lambda each: each[1].is_clean):
        if own.telling(own.prefix) and (own.folder, own.prefix, not own.is_clean) not in present:
            raise InputError(
                f"{own.prefix!r} in {name} may be part of a corruption's name, "
                "or tell different models apart.",
                _DESCRIBE,
            )
        other_name = first.setdefault(placed[name].get("model"), name)
        other = parsed[other_name]
        ours, theirs = (each.telling(each.rest, is_counted=True) for each in (own, other))
        # The clean run's file is often named more briefly, or more fully.
        is_alike = ours == theirs or (own.is_clean and (ours <= theirs or ours >= theirs))
        if not is_alike or own.telling(own.suffix) != other.telling(other.suffix):
            raise InputError(f"{other_name} and {name} may be of different models.", _DESCRIBE)
    if len({"model" in axes for axes in placed.values()}) > 1:
        loose = [name for name, axes in placed.items() if "model" not in axes]
        raise InputError(
            f"some runs are in a model's folder, but not {listed(loose, 3)}.", _DESCRIBE
        )
