"""Quick starts for processes that are wholly ours: the command line and a sweep's workers."""

import gc
import os
import sys


class _WithoutPandas:
    """pyarrow imports pandas if it can, which takes longer than evaluating a run."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name, name=name)


def start_lean() -> None:
    # Nothing here multiplies matrices, and BLAS would start a thread for every core.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "-1")  # Arrow keeps its buffers for the next run
    gc.set_threshold(200_000)  # parsing JSON makes many objects, and no cycles
    sys.meta_path.insert(0, _WithoutPandas())
