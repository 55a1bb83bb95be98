"""Each image under each corruption, the same wherever and whenever it is made."""

import random
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module, metadata
from itertools import groupby
from numbers import Integral
from threading import RLock
from types import ModuleType
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.callables import described_error, load_callable
from vernier_arrow.core.corruptions import (
    BENCHMARK,
    CLEAN,
    FAMILY_OF,
    PACKAGE,
    SEVERITIES,
    standard_name,
)
from vernier_arrow.core.errors import InputError, UsageError, check_choice
from vernier_arrow.core.extras import install_advice
from vernier_arrow.core.text import brief, listed
from vernier_arrow.images.files import ImageFile
from vernier_arrow.storage.paths import check_folder_name

Corruption: TypeAlias = Callable[[Array, int], Array]
CustomCorruptions: TypeAlias = Mapping[str, Corruption | str]
Corruptions: TypeAlias = str | CustomCorruptions | Sequence[str | Corruption | CustomCorruptions]

SMALLEST_SIDE = 32  # the package's own limit
_global_generators = RLock()


@dataclass(frozen=True)
class Variant:
    """A version of the images. `function` is the user's own corruption, or names it."""

    corruption: str = CLEAN
    severity: int = 0
    function: Corruption | str | None = field(default=None, compare=False)

    @property
    def name(self) -> str:
        return f"{self.corruption}/{self.severity}" if self.severity else CLEAN

    @property
    def is_standard(self) -> bool:
        return bool(self.severity) and self.function is None

    def of(self, file: ImageFile, seed: int) -> Array:
        (image,) = variants_of(file, [self], seed)
        return image


def variants_of(file: ImageFile, variants: Iterable[Variant], seed: int) -> Iterator[Array]:
    """Decode an image once, and yield a new array for each variant, in order and on demand.

    Severities of one corruption share work if they follow each other. Their bytes are the same
    in any company and order. Several threads may call this at once.
    """
    yield from _variants(file.load(), file.id, str(file.path), variants, seed)


def corrupt_image(
    image: ArrayLike, corruption: str, severity: int, *, image_id: int | str, seed: int = 0
) -> Array:
    """Corrupt one image, as `run` and `corrupt` do. Threads and processes may call it at once.

    Args:
        image: A (height, width, 3) uint8 RGB array, or such a Pillow image. It is left unchanged.
        corruption: A standard name, such as "fog".
        severity: From 1 to 5.
        image_id: The image's id in the ground truth, so that each image gets noise of its own.
        seed: With the id, the corruption and the severity, it decides the result.

    Returns:
        A new array of the same shape and type.

    Examples:
        >>> import numpy as np
        >>> grey = np.full((48, 64, 3), 128, np.uint8)
        >>> va.corrupt_image(grey, "fog", 3, image_id=139).shape
        (48, 64, 3)
    """
    check_choice("the corruption", standard_name(str(corruption)), FAMILY_OF)
    _, variant = make_variants(corruption, [severity])
    check_seed(seed)
    if not isinstance(image_id, Integral | str):  # a tensor's text would give another seed
        raise UsageError(f"image_id is {brief(image_id)}.", "Give an int or a str.", "bad-image-id")
    pixels = np.ascontiguousarray(image)
    if (
        pixels.dtype != np.uint8
        or pixels.shape[2:] != (3,)
        or min(pixels.shape[:2]) < SMALLEST_SIDE
    ):
        raise InputError(
            f"the image is a {pixels.dtype} array of shape {pixels.shape}.",
            f"Give uint8 RGB of shape (height, width, 3), at least {SMALLEST_SIDE} pixels a side.",
            "bad-image",
        )
    return next(_variants(pixels, image_id, f"image {image_id}", [variant], seed))


def _variants(
    image: Array, image_id: int | str, where: str, variants: Iterable[Variant], seed: int
) -> Iterator[Array]:
    for corruption, group in groupby(variants, lambda variant: variant.corruption):
        levels = list(group)
        if levels[0].is_standard and corruption in _benchmark().DETERMINISTIC:
            yield from _benchmark().DETERMINISTIC[corruption](image, [v.severity for v in levels])
            continue
        for variant in levels:
            image_seed = zlib.crc32(f"{seed}/{image_id}/{variant.name}".encode())
            if not variant.severity:
                yield image.copy()
            elif variant.is_standard and corruption in _benchmark().RANDOM:
                yield _benchmark().RANDOM[corruption](image, variant.severity, image_seed)
            else:
                yield _by_other_code(image, where, variant, image_seed)


def _by_other_code(image: Array, where: str, variant: Variant, seed: int) -> Array:
    """Apply a user's corruption, or one of the package's validation four."""
    corrupt = load_callable(variant.function or "imagecorruptions:corrupt")
    name = [variant.corruption] * variant.is_standard
    try:
        with _seeded(seed):
            made = np.asarray(corrupt(image.copy(), variant.severity, *name))
    except (Exception, SystemExit) as error:
        problem = f"{variant.name} failed on {where}: {described_error(error)}."
        raise InputError(problem, code="corruption-failed") from error
    if made.shape != image.shape or made.dtype != np.uint8:
        raise InputError(
            f"{variant.name} made a {made.dtype} array of shape {made.shape} from {where}.",
            "Return uint8 of the same shape, so that the truth's boxes still hold.",
            "corruption-failed",
        )
    return made


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, from which corruptions draw, and then restore them."""
    with _global_generators:
        states = np.random.get_state(), random.getstate()  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        random.seed(seed)
        try:
            yield
        finally:
            np.random.set_state(states[0])  # noqa: NPY002
            random.setstate(states[1])


@cache
def _benchmark() -> ModuleType:
    try:
        metadata.distribution(PACKAGE)  # for its photographs of frost
        return import_module("vernier_arrow.images.benchmark")
    except ImportError as error:
        raise UsageError(
            f"the corruptions cannot be loaded: {described_error(error)}.",
            f"{install_advice('run')} On a server, OpenCV may also need libgl1.",
            "cannot-load",
        ) from error


def package_version() -> str:
    """Give the version of the reference, once it is clear that the corruptions can be loaded."""
    _benchmark()
    return metadata.version(PACKAGE)


def check_seed(seed: object) -> None:
    if not isinstance(seed, Integral) or isinstance(seed, bool):
        raise UsageError(f"the seed is {brief(seed)}.", "Give a whole {--seed}.", "out-of-range")


def make_variants(
    corruptions: Corruptions | None, severities: Iterable[int] | int | None
) -> list[Variant]:
    """List the variants, clean first, so that a damaged image shows before the long work."""
    given = map(int, SEVERITIES) if severities is None else severities
    levels = sorted({*given} if isinstance(given, Iterable) else {given})
    if not levels or not all(str(level) in SEVERITIES for level in levels):
        raise UsageError(
            f"the severities are {listed(levels)}.", "Give {--severities} from 1 to 5."
        )
    named = dict(_named(BENCHMARK if corruptions is None else corruptions))
    return [Variant(), *(Variant(n, int(level), f) for n, f in named.items() for level in levels)]


def _named(corruptions: Corruptions) -> Iterator[tuple[str, Corruption | str | None]]:
    if isinstance(corruptions, Mapping):
        for name, function in corruptions.items():
            check_folder_name("corruption", name)
            if standard_name(name) in (CLEAN, *FAMILY_OF):
                raise UsageError(f"{name!r} is a standard name. Give your own corruption another.")
            yield name, function
        return
    for item in corruptions.split(",") if isinstance(corruptions, str) else corruptions:
        if isinstance(item, Mapping):
            yield from _named(item)
        elif not isinstance(item, str):
            yield from _named({getattr(item, "__name__", ""): item})
        elif "=" in item:
            yield from _named(dict([item.strip().split("=", 1)]))
        elif (name := standard_name(item)) != CLEAN:
            check_choice("the corruption", name, FAMILY_OF)
            yield name, None
