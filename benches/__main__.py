"""Run the benchmarks: all of them, or those named."""

import argparse
import compileall
import pkgutil
import platform
import warnings
from importlib import import_module
from importlib.metadata import version

import psutil

import benches
import vernier_arrow as va
from benches import peers

# Each module lists its own.
BENCHMARKS = {
    name: benchmark
    for module in pkgutil.iter_modules(benches.__path__)
    if module.name != "__main__"
    for name, benchmark in getattr(
        import_module(f"benches.{module.name}"), "BENCHMARKS", {}
    ).items()
}


def main():
    parser = argparse.ArgumentParser("python -m benches", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--pycocotools", action="store_true", help="also time it, once; it is slow")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"unknown benchmarks: {', '.join(unknown)}")
    rivals = (*peers.FAST, *(["pycocotools"] if arguments.pycocotools else []))
    memory = psutil.virtual_memory().total / 2**30
    machine = f"{platform.machine()}, {psutil.cpu_count()} cores, {memory:.0f} GiB"
    print(f"{machine}, Python {platform.python_version()}")
    print(", ".join(f"{name} {version(name)}" for name in ("numpy", "pyarrow", "polars", *rivals)))
    # As installing a wheel does, and did for the peers.
    compileall.compile_dir(va.__path__[0], quiet=1)
    warnings.simplefilter("ignore", va.InputWarning)
    for name in arguments.names or BENCHMARKS:
        BENCHMARKS[name](rivals)


if __name__ == "__main__":
    main()
