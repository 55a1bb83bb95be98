"""Exact COCO AP and robustness studies for object detectors, as Arrow tables."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from vernier_arrow.analysis.aggregate import aggregate as aggregate
    from vernier_arrow.analysis.compare import compare as compare
    from vernier_arrow.analysis.hotspots import hotspots as hotspots
    from vernier_arrow.analysis.intervals import intervals as intervals
    from vernier_arrow.analysis.lost import lost_objects as lost_objects
    from vernier_arrow.analysis.robustness import robustness as robustness
    from vernier_arrow.errors import AggregateError as AggregateError
    from vernier_arrow.errors import GateError as GateError
    from vernier_arrow.errors import InputError as InputError
    from vernier_arrow.errors import InputWarning as InputWarning
    from vernier_arrow.errors import SweepError as SweepError
    from vernier_arrow.errors import UsageError as UsageError
    from vernier_arrow.errors import VernierArrowError as VernierArrowError
    from vernier_arrow.evaluation.evaluator import Evaluator as Evaluator
    from vernier_arrow.evaluation.result import Result as Result
    from vernier_arrow.evaluation.scorer import Score as Score
    from vernier_arrow.evaluation.scorer import average_precision as average_precision
    from vernier_arrow.evaluation.streaming import StreamingEvaluator as StreamingEvaluator
    from vernier_arrow.report.page import write_report as write_report
    from vernier_arrow.runner.discovery import find_runs as find_runs
    from vernier_arrow.runner.sweep import sweep as sweep
    from vernier_arrow.study.reader import Study as Study

# Imported on first use, so that `--help` does not wait for the numeric libraries.
_HOMES = {
    "AggregateError": "errors",
    "Evaluator": "evaluation.evaluator",
    "GateError": "errors",
    "InputError": "errors",
    "InputWarning": "errors",
    "Result": "evaluation.result",
    "Score": "evaluation.scorer",
    "StreamingEvaluator": "evaluation.streaming",
    "Study": "study.reader",
    "SweepError": "errors",
    "UsageError": "errors",
    "VernierArrowError": "errors",
    "aggregate": "analysis.aggregate",
    "average_precision": "evaluation.scorer",
    "compare": "analysis.compare",
    "find_runs": "runner.discovery",
    "hotspots": "analysis.hotspots",
    "intervals": "analysis.intervals",
    "lost_objects": "analysis.lost",
    "robustness": "analysis.robustness",
    "sweep": "runner.sweep",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
