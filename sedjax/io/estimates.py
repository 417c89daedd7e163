"""A system's output on disk: one estimate, a folder of operating points, or one of scores."""

import logging
from collections.abc import Collection, Iterator
from pathlib import Path

from sedjax.errors import SedjaxError
from sedjax.events import Annotations
from sedjax.io.folders import find_tables
from sedjax.io.labels import ImpliedName, read_labels
from sedjax.io.labels.rows import NotLabelsError
from sedjax.io.score_tables import is_score_table, read_score_table
from sedjax.metrics import ScoreTable

logger = logging.getLogger(__name__)


def read_labels_for(path: Path, files: Collection[str]) -> Annotations:
    """Labels to set against `files`, such as an estimate against the reference's.

    Where both are one recording and either names no audio, they are that same recording.
    """
    annotations = read_labels(path)
    if len(annotations) != 1:
        return annotations
    [(name, events)] = annotations.items()
    if len(files) == 1 and any(isinstance(each, ImpliedName) for each in (name, *files)):
        return dict.fromkeys(files, events)
    return annotations


def read_score_tables(folder: Path) -> dict[str, ScoreTable]:
    """Every score table below `folder`, by its path there without the extension."""
    folder = Path(folder)
    return {
        path.relative_to(folder).with_suffix("").as_posix(): read_score_table(path)
        for path in find_tables(folder)
        if is_score_table(path)
    }


def read_operating_points(
    folder: Path, files: Collection[str], skip: Collection[Path] = ()
) -> Iterator[Annotations]:
    """The detections in `files` that each table in `folder` holds, one table at a time."""
    found = False
    for path in find_tables(Path(folder), nested=False):
        if any(map(path.samefile, skip)):
            continue
        try:
            point = read_labels_for(path, files)
        except NotLabelsError:
            logger.warning("%s: skipped, as it holds no events that can be read", path)
            continue
        found = True
        yield _named_only(path, point) if len(files) > 1 else point
    if not found:
        raise SedjaxError(f"{folder}: holds neither score tables nor tables of detections")


def _named_only(path: Path, point: Annotations) -> Annotations:
    if ImpliedName not in map(type, point):
        return point
    if any(isinstance(name, ImpliedName) and events for name, events in point.items()):
        raise SedjaxError(
            f"{path}: names no recordings; an operating point is one table for all the files, "
            "and the first two columns of a score table are onset and offset"
        )
    return {name: events for name, events in point.items() if not isinstance(name, ImpliedName)}
