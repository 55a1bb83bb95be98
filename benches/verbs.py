"""Every verb and public function on a tenth of `coco`, on all of it and on ten times as much.

A cost that grows faster than its input shows here. `run` and `corrupt` are in running.py.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

import vernier_arrow as va
from benches.measuring import process, timed
from benches.workloads import DATA, Workload

SIZES = ("coco-tenth", "coco", "coco10")
_RUNS = {"a/clean": 0, "a/fog/1": 1, "a/snow/1": 2, "b/clean": 3, "b/fog/1": 4, "b/snow/1": 5}
_TABLES = ("per_class", "per_image", "per_detection", "curves")
_DIAGNOSES = (va.error_breakdown, va.confusion, va.operating_points, va.calibration)
_DIAGNOSES += (va.reliability, va.worst_images)


def _commands(gt, folder):
    run, study = folder / "runs/a/clean.parquet", folder / "study"
    one, models = f"--gt={gt} --dt={run}", "--base=a --candidate=b"
    slices = f"--slices={folder}/images.parquet"
    commands = {
        "eval": one,
        "eval --intervals": one,
        "sweep": f"--gt={gt} --runs={folder}/runs --out={study} {slices}",
        "robustness": study,
        "compare": f"{study} {models}",
        "hotspots": f"{study} --model=a",
        "diagnose": f"{study} --model=a",
        "report": f"{study} --out={folder}/report.html",
    }
    for verb, arguments in commands.items():
        yield verb, partial(process, "vernier_arrow", *f"{verb} {arguments} --quiet".split())


def _functions(gt, folder):
    yield "Evaluator", partial(va.Evaluator, gt)
    evaluator, study = va.Evaluator(gt), va.Study(folder / "study")
    runs = [pq.read_table(folder / f"runs/{model}/clean.parquet") for model in "ab"]
    yield "evaluate", lambda: evaluator.evaluate(runs[0]).stats
    first, second = map(evaluator.evaluate, runs)
    for table in _TABLES:
        yield table, partial(getattr, first, table)
    for function in (*_DIAGNOSES, va.intervals):
        yield function.__name__, partial(function, first)
    yield "compare, two results", partial(va.compare, first, second)
    yield "write_report, a result", partial(va.write_report, first, folder / "result.html")
    yield "robustness", partial(va.robustness, study)
    yield "lost_objects", partial(va.lost_objects, study, "fog", model="a")


def _measured(size):
    workload = Workload(size)
    gt = workload.truth_file()
    with TemporaryDirectory(dir=DATA) as name:
        folder = Path(name)
        pq.write_table(workload.manifest(), folder / "images.parquet")
        for run, number in _RUNS.items():
            (path := folder / f"runs/{run}.parquet").parent.mkdir(parents=True, exist_ok=True)
            path.hardlink_to(workload.run_file("parquet", number))
        commands = {f"`vernier-arrow {verb}`": timed(work) for verb, work in _commands(gt, folder)}
        return commands | {f"`{name}`": timed(work) for name, work in _functions(gt, folder)}


def verbs(_):
    _measured(SIZES[0])  # so that no figure includes an import
    tenth, usual, tenfold = map(_measured, SIZES)
    print(f"\n| work | {' | '.join(SIZES)} | growth |\n|---|---:|---:|---:|---:|")
    for work in usual:
        growth = tenfold[work].seconds / usual[work].seconds
        print(f"| {work} | {tenth[work]} | {usual[work]} | {tenfold[work]} | {growth:.1f} |")


EXTRAS = {"verbs": verbs}
