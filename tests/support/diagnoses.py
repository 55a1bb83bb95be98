"""Slow, obvious diagnoses, built on pycocotools' own matches and overlaps."""

from collections import Counter, defaultdict

import numpy as np
from pycocotools import mask

from support.helpers import evaluate
from support.oracle import AS_GIVEN, awkward_boxes, run_pycocotools

ERRORS = ("class", "location", "both", "duplicate", "background", "missed")
# The defaults, 0.5 not evaluated, another threshold that was, two that were not, and the options.
CASES = [
    (0.5, {}),
    (0.5, {"iou_thresholds": [0.3, 0.8]}),
    (0.75, {}),
    (0.25, {}),
    (1.0, {}),
    (0.5, {"use_cats": False}),
    (0.4, {"use_cats": False, "max_dets": [3]}),
    (0.5, {"max_dets": [2]}),
]


def awkward_cases(iou, settings, seeds=range(25), rescore=lambda score: score):
    for seed in seeds:
        gt, found = awkward_boxes(seed)
        found = [own | {"score": rescore(own["score"])} for own in found]
        yield evaluate(gt, found, **AS_GIVEN, **settings), Slow(gt, found, iou, **settings)


class Slow:
    def __init__(self, gt, found, iou=0.5, iou_type="bbox", use_cats=True, max_dets=None, **_):
        caps = {"maxDets": max_dets} if max_dets else {}
        self.oracle = run_pycocotools(
            gt, found, iou_type, iouThrs=np.array([iou]), useCats=int(use_cats), **caps
        )
        self.iou, self.objects, self.detections = iou, [], []
        self.reach = min(iou, 1 - 1e-10)
        self.shape = "bbox" if iou_type == "bbox" else "segmentation"
        for cell in filter(None, self.oracle.evalImgs):
            if cell["aRng"] != self.oracle.params.areaRng[0]:
                continue
            place = {"image": cell["image_id"], "class": cell["category_id"] if use_cats else None}
            for n, number in enumerate(cell["gtIds"]):
                if not cell["gtIgnore"][n]:
                    own = self.oracle.cocoGt.anns[number]
                    self.objects.append(own | place)
            for n, number in enumerate(cell["dtIds"]):
                if not cell["dtIgnore"][0, n]:
                    own = self.oracle.cocoDt.anns[number]
                    self.detections.append(own | place | {"found": int(cell["dtMatches"][0, n])})
        self.objects.sort(key=lambda own: (own["category_id"], own["id"]))
        self.detections.sort(key=lambda own: (-own["score"], own["id"]))

    def overlap(self, detection, target):
        return mask.iou([detection[self.shape]], [target[self.shape]], [0])[0, 0]

    def kept(self, min_score=-np.inf):
        return [own for own in self.detections if own["score"] >= min_score]

    def counts(self, min_score, **where):
        def fits(own):
            return where.items() <= own.items()

        kept = list(filter(fits, self.kept(min_score)))
        tp = sum(bool(own["found"]) for own in kept)
        return {"tp": tp, "fp": len(kept) - tp, "fn": sum(map(fits, self.objects)) - tp}

    def confusion(self, min_score):
        kept, pairs = self.kept(min_score), Counter()
        left = [own for own in self.objects if own["id"] not in {d["found"] for d in kept}]
        for own in kept:
            near = [
                (self.overlap(own, o), n) for n, o in enumerate(left) if o["image"] == own["image"]
            ]
            if own["found"]:
                pairs[own["class"], own["class"]] += 1
            elif near and max(near)[0] >= self.reach:
                pairs[left.pop(max(near)[1])["class"], own["class"]] += 1
            else:
                pairs[None, own["class"]] += 1
        return pairs + Counter((own["class"], None) for own in left)

    def _error(self, detection):
        """Its kind, and the object that it aims at."""
        near = [o for o in self.objects if o["image"] == detection["image"]]
        near = [(self.overlap(detection, o), o) for o in near]

        def closest(is_own):
            side = [pair for pair in near if (pair[1]["class"] == detection["class"]) == is_own]
            return max(side, key=lambda pair: pair[0], default=(0, None))

        (own, target), (other, misnamed) = closest(True), closest(False)
        if 0.1 <= own <= self.iou:
            return "location", target
        if other >= self.iou:
            return "class", misnamed
        if own >= self.iou:
            return "duplicate", None
        return "background" if other <= 0.1 else "both", None

    def errors(self):
        """For each kind, its count and its gain."""
        taken, judged = {own["found"] for own in self.detections}, []
        for own in self.detections:
            kind, target = (None, None) if own["found"] else self._error(own)
            is_claim = target is not None and target["id"] not in taken
            taken |= {target["id"]} if is_claim else set()
            judged.append((own, kind, target if is_claim else None))
        missed = [own for own in self.objects if own["id"] not in taken]
        counts = Counter(kind for _, kind, _ in judged) + Counter(missed=len(missed))

        def aps(fixed):
            lists = defaultdict(list)
            for own, kind, target in judged:
                by_class = own["category_id"] if own["class"] is None else 0
                order = -own["score"], own["image"], by_class, own["id"]
                if kind != fixed:
                    lists[own["class"]].append((order, kind is None))
                elif target:
                    lists[target["class"]].append((order, True))
            left = [own for own in self.objects if fixed != "missed" or own not in missed]
            sizes = Counter(own["class"] for own in left)
            return {k: average_precision(sorted(lists[k]), size) for k, size in sizes.items()}

        base = aps("nothing")
        gains = {kind: [ap - base[k] for k, ap in aps(kind).items()] for kind in ERRORS}
        return {k: (counts[k], sum(gains[k]) / len(base) if base else None) for k in ERRORS}


def average_precision(ranked, n_objects):
    tp = np.cumsum([is_true for _, is_true in ranked])
    precision, recall = tp / np.arange(1, len(tp) + 1), tp / n_objects
    return np.mean([precision[recall >= r].max(initial=0) for r in np.linspace(0, 1, 101)])
