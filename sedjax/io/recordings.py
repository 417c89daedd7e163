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
from sedjax.io.labels.reading import Labels, WithVerdicts, read_with_verdicts, warn_of_left_out
from sedjax.io.labels.weak import read_tags

logger = logging.getLogger(__name__)

CROWDED = 0.25
TOGETHER = 0.1  # of an event's length
# Labels seem to stop early if chance would rarely leave so much of the time after them empty.
RARELY, EMPTY_ENDS = 0.01, 0.4


type Seconds = Mapping[str, float]  # by recording


class Labelled(NamedTuple):
    source: Source
    events: list[Event]
    ignored: Sequence[Event] = ()  # as in a `Segment`

    @property
    def known_seconds(self) -> float:
        """The time in which some class counts."""
        known = uncovered((span for span in self.ignored if not span.label), self.source.duration)
        return sum(offset - onset for onset, offset, _, _ in known)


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

    def check_marked(
        self, sets: list[list[Labelled]], table: PathLike | None, first: int = 0
    ) -> None:
        for root, recordings in zip(self.roots[first:], sets[first:], strict=True):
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
    audio = _Folders(folders)
    durations, (labels, ends, judged) = audio.durations, WithVerdicts(Labels({}, {}), {}, {})
    if tables.labels is not None:
        others = [
            Path(each) for each in (tables.weak, tables.spans) if each and Path(each).exists()
        ]
        how = tables.label_column, tables.ignore, others
        labels, ends, judged = read_with_verdicts(Path(tables.labels), durations, *how)
    tagged = {name: each for name, each in _tagged(audio, tables).items() if name not in ends}
    marks = [*labels.events.values(), *(each.events for each in tagged.values())]
    classes = {event.label for events in marks for event in events}.union(other_classes)
    for name, rows in judged.items():
        labels.ignored[name] += _unjudged(rows, durations[name], classes)

    rest: Annotations = {}
    if tables.partial or tables.spans:
        done = _labelled_spans(tables, ends, durations)
        for name in durations.keys() - tagged.keys() - judged.keys():
            rest[name] = uncovered(done.get(name, ()), durations[name])
            if name in done or name in labels.events:
                labels.events.setdefault(name, [])
                labels.ignored.setdefault(name, []).extend(rest[name])
    else:
        warn_of_left_out(durations, [*labels.events, *tagged])
        _warn_if_partial(labels.events, ends, durations)

    unlabelled = {name: (audio.sources[name], spans) for name, spans in rest.items()}
    kinds = audio.labelled(labels), audio.shared_out(tagged), audio.shared_out(unlabelled)
    sets = list(map(Recordings, *kinds, strict=True))
    spared = 1 if other_classes and judged else 0  # verdicts that all say no still add to clips
    marked = [each.labelled + each.tagged for each in sets]
    audio.check_marked(marked, tables.labels or tables.weak, spared)
    return sets


def _tagged(audio: _Folders, tables: Tables) -> dict[str, Labelled]:
    """Without those that hold a class to ignore, which might be any of the others."""
    if tables.weak is None:
        return {}
    ignore = {tables.ignore} if isinstance(tables.ignore, str) else set(tables.ignore)
    is_alone = tables.labels is None  # else the options may be meant for the other table
    by_name = read_tags(
        Path(tables.weak), audio.durations, tables.label_column if is_alone else None
    )
    for label in sorted(ignore.difference(*by_name.values())) if is_alone else ():
        logger.warning("--ignore: %s has no label %r", tables.weak, label)
    return {
        name: Labelled(
            audio.sources[name], [Event(0, audio.durations[name], t) for t in sorted(tags)]
        )
        for name, tags in by_name.items()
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


def _labelled_spans(tables: Tables, ends: Seconds, durations: Seconds) -> Annotations:
    if tables.spans is None:
        return {name: [Event(0, end, "")] for name, end in ends.items()}
    return read_with_verdicts(Path(tables.spans), durations).labels.events


def _warn_if_partial(events: Annotations, last_labels: Seconds, durations: Seconds) -> None:
    if not (marked := [name for name, end in last_labels.items() if end and events[name]]):
        return
    counts, ends, lengths = np.transpose(
        [(len(events[n]), last_labels[n], durations[n]) for n in marked]
    )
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
