"""The parts of a run that get a value each: the whole, its image slices, its classes."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.slices import Partition
from vernier_arrow.evaluation.reductions import group_names
from vernier_arrow.protocols.prepared import PreparedTruth

CLASS_AXIS = "class"


class Layout:
    """The whole first; then image slices if `by` has "slice", and classes if it has "class"."""

    def __init__(
        self, truth: PreparedTruth, partitions: Sequence[Partition], by: Collection[str]
    ) -> None:
        whole = Partition.whole(truth.objects.n_images)
        self.partitions = [whole, *(partitions if "slice" in by else ())]
        self.classes = class_names(truth) if "class" in by else []
        self.cells = [(each.axis, value) for each in self.partitions for value in each.values]
        self.cells += ((CLASS_AXIS, name) for name in self.classes)

    def labels(self, image: Array, group: Array) -> Iterator[tuple[Array, int]]:
        """For each axis in turn, the cell of each of some rows, and how many cells it has."""
        yield from ((each.part[image], len(each.values)) for each in self.partitions)
        if self.classes:
            yield group, len(self.classes)


def class_names(truth: PreparedTruth) -> list[str]:
    """What each class's cell is called. Classes that share a name are told apart by their ids."""
    names = group_names(truth)
    uses = Counter(names)
    return [
        f"{name} ({truth.classes.ids[n]})" if uses[name] > 1 else name
        for n, name in enumerate(names)
    ]
