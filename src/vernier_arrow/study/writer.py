"""A study, opened for writing. A crash at any point leaves a folder that can be resumed."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import filelock
import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from vernier_arrow.core.errors import InputError, OutputError
from vernier_arrow.core.slices import ImageAxes
from vernier_arrow.core.text import listed
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.storage.atomic import TEMPORARY_SUFFIX, replacing, write_files
from vernier_arrow.study import layout
from vernier_arrow.study.layout import Header, StoredRun
from vernier_arrow.study.names import HEADER, MATCHES, RESULT_TABLES, TRUTH_TABLES, table_path
from vernier_arrow.study.result_tables import image_axes_from, runs_from
from vernier_arrow.study.truth_tables import truth_tables
from vernier_arrow.writers.formats import parquet_bytes

_LOCK = ".vernier-arrow.lock"
_ROWS_PER_GROUP = 1 << 15


@contextmanager
def open_study(folder: Path, header: Header, truth: PreparedTruth) -> Iterator["StudyWriter"]:
    """Take the folder for this truth and these settings, for as long as the block runs."""
    lock = filelock.FileLock(folder / _LOCK, blocking=False)
    _check_ownership(folder, header)  # before anything is put into someone else's folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise OutputError(f"another sweep is writing to {folder}. Wait for it to end.") from None
    except OSError as error:
        raise OutputError(
            f"cannot write to {folder}: {error.strerror}.", "Check {--out}."
        ) from None
    try:
        _check_ownership(folder, header)
        if not (folder / HEADER).exists():
            write_files({folder / HEADER: header.to_bytes()})  # first: it marks the rest as ours
        for name, table in truth_tables(truth, **header.stamp).items():
            if not table_path(folder, name).exists():
                write_files({table_path(folder, name): parquet_bytes(table, use_dictionary=False)})
        yield StudyWriter(folder, layout.read_header(folder))
    finally:
        lock.release()


def _check_ownership(folder: Path, header: Header) -> None:
    if claimed := (folder / HEADER).exists():
        stored = layout.read_header(folder)
        old, new = stored.settings.options, header.settings.options
        changed = [
            f"{name} ({old[name]}, now {new[name]})" for name in old if old[name] != new[name]
        ]
        if changed or stored.truth_fingerprint != header.truth_fingerprint:
            what = f"other settings: {listed(changed)}" if changed else "another ground truth"
            raise InputError(
                f"{folder} holds results for {what}.", "They are never mixed: choose a new {--out}."
            )
    for name in (*TRUTH_TABLES, *RESULT_TABLES):
        path = table_path(folder, name)
        is_there = path.exists() or path.is_symlink()
        if is_there and not (claimed and layout.own_metadata(path, header)):
            raise OutputError(
                f"{path} is in the way: it is damaged, or this study did not write it.",
                "Move it, or choose another {--out}.",
            )


class StudyWriter:
    def __init__(self, folder: Path, header: Header) -> None:
        self.folder, self.header = folder, header

    def _stored(self, name: str) -> pa.Table | None:
        path = table_path(self.folder, name)
        return layout.read_table(path, self.header) if path.exists() else None

    def earlier_runs(self) -> list[StoredRun]:
        return [] if (table := self._stored("runs")) is None else runs_from(table)

    def earlier_image_axes(self) -> ImageAxes:
        return {} if (table := self._stored("image_axes")) is None else image_axes_from(table)

    def publish(
        self,
        header: Header,
        per_class: Iterable[pa.Table],
        other_tables: Callable[[], Mapping[str, pa.Table]],
    ) -> None:
        """Replace the result tables. `other_tables` is called once `per_class` is used up."""
        paths = [table_path(self.folder, name) for name in RESULT_TABLES]
        # The renames are not one step, so the header says "incomplete" while they happen.
        with replacing(self.folder / HEADER, *paths, self.folder / HEADER) as (
            before,
            *rest,
            after,
        ):
            files = dict(zip(RESULT_TABLES, rest, strict=True))
            groups = _row_groups(per_class)
            first = next(groups)
            with pq.ParquetWriter(files["per_class"], first.schema) as writer:
                writer.write_table(first)
                for group in groups:
                    writer.write_table(group)
            for name, table in other_tables().items():
                files[name].write(parquet_bytes(table.combine_chunks()))
            before.write(msgspec.structs.replace(header, complete=False).to_bytes())
            after.write(msgspec.structs.replace(header, complete=True).to_bytes())
        self._tidy()

    def _tidy(self) -> None:
        """Remove our own leftovers: unfinished files, and match tables that no run uses."""
        used = {self.folder / run.matches for run in self.earlier_runs() if run.matches}
        for path in set((self.folder / MATCHES).glob("*.parquet")) - used:
            if (layout.own_metadata(path, self.header) or {}).get("key") == path.stem:
                path.unlink(missing_ok=True)
        for folder in (self.folder, self.folder / MATCHES):
            for path in folder.glob(f".*{TEMPORARY_SUFFIX}"):
                path.unlink(missing_ok=True)


def _row_groups(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    pending, n_rows = [], 0
    for table in tables:
        pending.append(table)
        n_rows += len(table)
        if n_rows >= _ROWS_PER_GROUP:
            yield pa.concat_tables(pending).combine_chunks()
            pending, n_rows = [], 0
    if pending:
        yield pa.concat_tables(pending).combine_chunks()
