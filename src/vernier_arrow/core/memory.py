"""Keep the allocator and the garbage collector out of the way of bulk work."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np


def keep_freed_memory() -> None:
    """Spare each run the page faults of its temporary arrays.

    glibc keeps freed blocks up to the size of the largest that it has seen. This one is never
    touched, so it costs nothing.
    """
    np.empty(30 << 20, np.uint8)


@contextmanager
def without_collection() -> Iterator[None]:
    """Pause the search for cycles, which would visit a million new lists again and again."""
    if was_enabled := gc.isenabled():  # or else another thread may be about to enable it
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
