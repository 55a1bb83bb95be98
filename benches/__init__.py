"""Benchmarks and simulations. They draw on the tests' synthetic populations."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))
