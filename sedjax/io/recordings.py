"""Recordings, and what their labels say of each stretch: an event, not an event, or nothing."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sedjax.errors import SedjaxError, UsageError
from sedjax.events import Annotations, Event, uncovered
from sedjax.io.audio import Source, find_audio
from sedjax.io.datasets import Examples, PathLike, open_all
from sedjax.io.labels import read_recording_labels
from sedjax.io.labels.reading import Labels, read_with_verdicts, warn_of_left_out
from sedjax.io.labels.weak import read_tags

logger = logging.getLogger(__name__)

CROWDED = 0.25
TOGETHER = 0.1  # of an event's length
# Labels seem to stop early if chance would rarely leave so much of the time after them empty.
RARELY, EMPTY_ENDS = 0.01, 0.4


class Labelled(NamedTuple):
    source: Source
    events: list[Event]
    ignored: Sequence[Event] = ()  # as in a `Segment`


class Tables(NamedTuple):
    """The files that describe some recordings, and how to read them."""

    labels: PathLike | None = None
    label_column: str | None = None
    ignore: Collection[str] = ()
    weak: PathLike | None = None
    partial: bool = False
    spans: PathLike | None = None

    def check(self) -> None:
        if self.labels is None and self.weak is None and (self.label_column or self.ignore):
            raise UsageError("--label-column and --ignore go with --labels")
        if self.labels is None and (self.partial or self.spans):
            raise UsageError("--partial and --spans go with --labels")
        if self.partial and self.spans:
            raise UsageError("give either --partial or --spans, which says the same exactly")


class Recordings(NamedTuple):
    """A folder's recordings, by what is known of them."""

    labelled: list[Labelled]
    tagged: list[Labelled]  # each event fills its recording, and sounds somewhere in it
    unlabelled: list[tuple[Source, list[Event]]]  # with the stretches that nobody has labelled


class _Folders:
    def __init__(self, folders: Sequence[Examples]) -> None:
        self.roots = [Path(folder) for folder in folders if not isinstance(folder, Mapping)]
        if len(self.roots) < len(folders):
            raise UsageError("labels go with a folder of recordings, not with clips by class")
        self.paths = {file.name: file.path for file in find_audio(self.roots)}
        self.sources = dict(zip(self.paths, open_all(self.paths.values()), strict=True))
        self.durations = {name: duration_of(source) for name, source in self.sources.items()}

    def shared_out[Item](self, items: Mapping[str, Item]) -> list[list[Item]]:
        """By folder, from by name. One folder may lie inside another; the deeper owns the file."""
        sets: list[list[Item]] = [[] for _ in self.roots]
        deepest_first = sorted(self.roots, key=lambda root: -len(root.parts))
        for name, path in self.paths.items():
            if name in items:
                owner = next(root for root in deepest_first if path.is_relative_to(root))
                sets[self.roots.index(owner)].append(items[name])
        return sets

    def labelled(self, labels: Labels) -> list[list[Labelled]]:
        marks = {name: [sorted(set(each[name])) for each in labels] for name in labels.events}
        return self.shared_out({n: Labelled(self.sources[n], *own) for n, own in marks.items()})

    def check_marked(self, sets: Iterable[Sequence[Labelled]], table: PathLike | None) -> None:
        for root, recordings in zip(self.roots, sets, strict=True):
            if not any(recording.events for recording in recordings):
                raise SedjaxError(f"{table}: marks no event in {root}")


def open_labelled(
    folders: Sequence[Examples],
    labels: PathLike,
    label_column: str | None = None,
    ignore: Collection[str] = (),
) -> list[list[Labelled]]:
    """For each folder, those of its recordings that these complete labels mention."""
    audio = _Folders(folders)
    marked = read_recording_labels(
        Path(labels), audio.durations, label_column=label_column, ignore=ignore
    )
    audio.check_marked(sets := audio.labelled(marked), labels)
    return sets


def open_recordings(
    folders: Sequence[Examples], tables: Tables, other_classes: Collection[str] = ()
) -> list[Recordings]:
    """For each folder. A recording with both kinds of label has those with times."""
    audio, labels = _Folders(folders), Labels({}, {})
    durations = audio.durations
    judged: Annotations = {}
    if tables.labels is not None:
        labels, judged = read_with_verdicts(
            Path(tables.labels), durations, tables.label_column, tables.ignore
        )
    tagged = {
        name: each for name, each in _tagged(audio, tables).items() if name not in labels.events
    }
    marks = [*labels.events.values(), *(each.events for each in tagged.values())]
    classes = {event.label for events in marks for event in events}.union(other_classes)
    for name, rows in judged.items():
        labels.ignored[name] += _unjudged(rows, durations[name], classes)

    rest: Annotations = {}
    if tables.partial or tables.spans:
        done = _labelled_spans(tables, labels, durations)
        for name in durations.keys() - tagged.keys() - judged.keys():
            rest[name] = uncovered(done.get(name, ()), durations[name])
            if name in done or name in labels.events:
                labels.events.setdefault(name, [])
                labels.ignored.setdefault(name, []).extend(rest[name])
    else:
        warn_of_left_out(durations, [*labels.events, *tagged])
        _warn_if_partial(labels, {n: durations[n] for n in labels.events.keys() - judged.keys()})

    unlabelled = {name: (audio.sources[name], spans) for name, spans in rest.items()}
    kinds = audio.labelled(labels), audio.shared_out(tagged), audio.shared_out(unlabelled)
    sets = list(map(Recordings, *kinds, strict=True))
    if not (other_classes and judged):  # verdicts that all say no still add to the clips
        audio.check_marked((s.labelled + s.tagged for s in sets), tables.labels or tables.weak)
    return sets


def _tagged(audio: _Folders, tables: Tables) -> dict[str, Labelled]:
    """Without those that hold a class to ignore, which might be any of the others."""
    if tables.weak is None:
        return {}
    ignore = {tables.ignore} if isinstance(tables.ignore, str) else set(tables.ignore)
    return {
        name: Labelled(
            audio.sources[name], [Event(0, audio.durations[name], t) for t in sorted(tags)]
        )
        for name, tags in read_tags(Path(tables.weak), audio.durations, tables.label_column).items()
        if tags.isdisjoint(ignore)
    }


def _unjudged(rows: Sequence[Event], duration: float, classes: Collection[str]) -> list[Event]:
    """A verdict speaks of one class, and only for the time of its row."""
    between = uncovered(rows, duration)
    return between + [
        span
        for label in classes
        for span in uncovered([*between, *(r for r in rows if r.label == label)], duration, label)
    ]


def _last_label(labels: Labels, name: str) -> float:
    return max((mark.offset for side in labels for mark in side[name]), default=0.0)


def _labelled_spans(tables: Tables, labels: Labels, durations: Mapping[str, float]) -> Annotations:
    if tables.spans is None:
        return {name: [Event(0, _last_label(labels, name), "")] for name in labels.events}
    return read_with_verdicts(Path(tables.spans), durations, None, ())[0].events


def _warn_if_partial(labels: Labels, durations: Mapping[str, float]) -> None:
    marked = [name for name in durations if labels.events[name] and durations[name]]
    if not marked:
        return
    counts = np.array([len(labels.events[name]) for name in marked])
    ends, lengths = np.transpose([(_last_label(labels, n), durations[n]) for n in marked])
    # Events at random times would all have come so early with this chance.
    early = (ends / lengths) ** counts < RARELY ** (1 / np.sqrt(len(marked)))
    if (empty := (lengths - ends)[early].sum() / lengths.sum()) > EMPTY_ENDS:
        logger.warning(
            "the labels stop long before the recordings end, so %.0f%% of the time is taught as "
            "background; if that time was not labelled, give --partial",
            100 * empty,
        )


def duration_of(source: Source) -> float:
    if not source.duration:  # the header has none, so it takes a reading
        for _ in source.blocks(source.sample_rate):
            pass
    return source.duration


def onset_gaps(recordings: Iterable[Labelled], by_class: bool = True) -> np.ndarray:
    """The seconds from each onset to the next of its class, or else of any.

    Labels of a class that start together, as on a call's harmonics, are taken for one sound.
    """
    groups = defaultdict(list)
    for number, recording in enumerate(recordings):
        for event in recording.events:
            groups[number, by_class and event.label].append(event)
    pairs = (pair for events in groups.values() for pair in itertools.pairwise(events))
    together = TOGETHER if by_class else 0
    return np.array(
        [
            gap
            for first, second in pairs
            if (gap := second.onset - first.onset) >= together * (first.offset - first.onset)
        ]
    )


def warn_if_crowded(recordings: Sequence[Labelled], separation: float) -> None:
    crowded = np.count_nonzero(onset_gaps(recordings, by_class=False) < separation)
    if crowded > CROWDED * (total := sum(len(recording.events) for recording in recordings)):
        logger.warning(
            "%d of %d events start under %.2g s after another, and this detector will merge or "
            "miss most of those; causal would not",
            *(crowded, total, separation),
        )
