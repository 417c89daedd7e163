"""A system's output on disk: one estimate, a folder of operating points, or one of scores."""

import logging
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from sedjax.errors import SedjaxError
from sedjax.events import Annotations
from sedjax.io.labels import ImpliedName
from sedjax.io.labels.reading import Labels, check_label_column, read_with_layouts
from sedjax.io.labels.rows import UNNAMED, Columns, NotLabelsError
from sedjax.io.score_tables import score_table_in
from sedjax.io.tables import find_tables
from sedjax.metrics import ScoreTable
from sedjax.metrics.arrays import labels_in
from sedjax.metrics.pairing import match_names

logger = logging.getLogger(__name__)


@dataclass
class LabelReader:
    """Reads both sides of a comparison with the same options."""

    label_column: str | None = None
    ignore: Collection[str] = ()
    classes: Collection[str] = ()  # the reference's
    _layouts: list[Columns] = field(default_factory=list, init=False)

    def read_reference(self, path: Path, files: Collection[str] = ()) -> Labels:
        """Call it first."""
        labels = self._read(path, files, is_reference=True)
        self.classes = labels_in(labels.events)
        return labels

    def read_estimate(self, path: Path, files: Collection[str]) -> Annotations:
        """One without labels is of the reference's class, if that has only one."""
        events = self._read(path, files, is_reference=False).events
        if self.ignore:
            events = {n: [e for e in events[n] if e.label not in self.ignore] for n in events}
        if len(self.classes) == 1 and labels_in(events) == {UNNAMED}:
            [label] = self.classes
            events = {n: [e._replace(label=label) for e in events[n]] for n in events}
        return events

    def _read(self, path: Path, files: Collection[str], is_reference: bool) -> Labels:
        """Where this and `files` are one recording and either names no audio, they are the same."""
        ignore = self.ignore if is_reference else ()
        labels, layouts = read_with_layouts(
            Path(path), None, self.label_column, ignore, is_reference
        )
        self._layouts += layouts
        names = (*labels.events, *files) if len(labels.events) == len(files) == 1 else ()
        if any(isinstance(name, ImpliedName) for name in names):
            return Labels(*({names[1]: side[names[0]]} for side in labels))
        return labels

    def read_with_confidences(self, path: Path, files: Collection[str]) -> Annotations:
        events = self.read_estimate(path, files)
        if self._layouts[-1].confidence is None and any(events.values()):
            raise SedjaxError(
                f"{path}: has no confidences, so there are no thresholds to try; add a column "
                "confidence, or pass a folder with a table for each threshold"
            )
        return events

    def check_label_column(self) -> None:
        """Call it last: the column may be on one side only."""
        check_label_column(self.label_column, self._layouts)


def read_labels_for(path: Path, files: Collection[str]) -> Annotations:
    """Labels to set against `files`, such as an estimate against the reference's."""
    is_reference = isinstance(files, Mapping) and all(isinstance(v, list) for v in files.values())
    classes = labels_in(cast(Annotations, files)) if is_reference else ()
    return LabelReader(classes=classes).read_estimate(path, files)


def read_score_tables(folder: Path) -> dict[str, ScoreTable]:
    """Every score table below `folder`, by its path there without the extension."""
    folder = Path(folder)
    return {
        path.relative_to(folder).with_suffix("").as_posix(): table
        for path in find_tables(folder)
        if (table := score_table_in(path))
    }


def read_operating_points(
    folder: Path,
    files: Collection[str],
    skip: Collection[Path] = (),
    reader: LabelReader | None = None,
) -> Iterator[Annotations]:
    """The detections in `files` that each table in `folder` holds, one table at a time."""
    found = False
    for path in find_tables(Path(folder), nested=False):
        if any(map(path.samefile, skip)):
            continue
        try:
            point = (reader or LabelReader()).read_estimate(path, files)
        except NotLabelsError:
            logger.warning("%s: skipped, as it holds no events that can be read", path)
            continue
        found = True
        yield _named_only(path, point) if len(files) > 1 else point
    if not found:
        raise SedjaxError(f"{folder}: holds neither score tables nor tables of detections")


def _named_only(path: Path, point: Annotations) -> Annotations:
    if ImpliedName not in map(type, point):
        if len(point) == 1 and match_names([path.stem], point):
            raise SedjaxError(
                f"{path}: holds one recording's events; an operating point is one table for all "
                "the files, and so is a table of events with confidences"
            )
        return point
    if any(isinstance(name, ImpliedName) and events for name, events in point.items()):
        raise SedjaxError(
            f"{path}: names no recordings; an operating point is one table for all the files, "
            "and the first two columns of a score table are onset and offset"
        )
    return {name: events for name, events in point.items() if not isinstance(name, ImpliedName)}
