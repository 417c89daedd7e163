"""From a user's folders to a data set: open them, measure them, then read and split them."""

import itertools
import logging
import math
import os
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from sedjax.data.pools import Catalogue, Pools, Shuffled
from sedjax.data.splits import HELD_OUT, split_backgrounds, split_clips, split_segments
from sedjax.data.statistics import (
    clip_statistics,
    combined,
    recording_statistics,
    tag_statistics,
    with_point_lengths,
)
from sedjax.errors import SedjaxError, UsageError
from sedjax.events import Band, DataStatistics, Event, Segment
from sedjax.io.audio import Source, open_audio
from sedjax.io.audio.files import ARRAY_NAME
from sedjax.io.datasets import (
    Backgrounds,
    Collector,
    Examples,
    Named,
    open_backgrounds,
    open_clips,
    read_backgrounds,
    read_clips,
    read_named_clips,
)
from sedjax.io.recordings import (
    Labelled,
    Recordings,
    Tables,
    duration_of,
    open_recordings,
    warn_if_crowded,
)
from sedjax.io.segments import (
    Unread,
    in_pieces,
    plan_segments,
    read_segments,
    rejoined,
    thinned,
    unread_seconds,
)
from sedjax.scenes.bank import Clips

logger = logging.getLogger(__name__)

RESIDENT_SAMPLES = 2**26  # 70 minutes at 16 kHz; of a larger data set, the large kinds stream
VALIDATION_SAMPLES = 2**25  # of a streamed kind's held-out part
PIECE_SAMPLES = 2**19  # of a long background, clip or unlabelled recording

type Heard = Literal["sounds", "recordings"] | None


class Inputs(NamedTuple):
    """What `train` learns from. With labels among the `tables`, `data` is recordings."""

    data: Examples
    tables: Tables = Tables()
    clips: Examples | None = None
    unlabelled: Backgrounds | None = None
    backgrounds: Backgrounds | None = None
    validation: Examples | None = None

    @property
    def has_recordings(self) -> bool:
        return self.tables.labels is not None or self.tables.weak is not None

    def check(self) -> None:
        self.tables.check()
        if self.clips is not None and not self.has_recordings:
            raise UsageError("--clips goes with --labels or --weak; alone, give the clips as DATA")


class HeldOut(NamedTuple):
    """Clips to mix over the backgrounds, and recordings with labels or with weak ones."""

    clips: Clips
    recordings: Sequence[Labelled]
    backgrounds: Sequence[Source]
    heard: Heard = None  # what they share with training, for want of data
    tagged: Sequence[Labelled] = ()

    @property
    def _events(self) -> list[Event]:
        return [event for each in (*self.recordings, *self.tagged) for event in each.events]

    @property
    def labels(self) -> set[str]:
        return {*self.clips, *(event.label for event in self._events)}

    @property
    def sounds(self) -> int:
        return len(self._events) + sum(map(len, self.clips.values()))


def _check_reaches(band: Band, sources: Iterable[Source]) -> None:
    top = max((source.sample_rate / 2 for source in sources), default=math.inf)
    if band[0] >= top:
        raise UsageError(f"the band starts at {band[0]:g} Hz, but the sounds end at {top:g} Hz")


def _whole(source: Source, label: str = "") -> Event:
    return Event(0, duration_of(source), label)


def _labels(recordings: Iterable[Labelled | Segment]) -> set[str]:
    return {event.label for each in recordings for event in each.events}


class Sounds:
    """The inputs' files, opened but not yet read."""

    def __init__(self, inputs: Inputs) -> None:
        sets = [inputs.data] if inputs.validation is None else [inputs.data, inputs.validation]
        recordings = [Recordings([], [], []) for _ in sets]
        if inputs.has_recordings:
            clips = [{} if inputs.clips is None else open_clips(inputs.clips), {}]
            recordings = open_recordings(sets, inputs.tables, clips[0])
        else:
            clips = list(map(open_clips, sets))
        recordings = [r._replace(labelled=with_point_lengths(r.labelled)) for r in recordings]
        self._clips, (self._labelled, self._tagged, self._unlabelled) = clips[0], recordings[0]
        self._validation = None if inputs.validation is None else (clips[1], recordings[1])
        self._backgrounds = (
            [] if inputs.backgrounds is None else open_backgrounds(inputs.backgrounds)
        )
        if inputs.unlabelled is not None:
            # The same folder may hold the labelled sounds, the validation's among them.
            marked = (each.source for own in recordings for each in (*own.labelled, *own.tagged))
            cut = (source for own in clips for sources in own.values() for source in sources)
            others = [*marked, *cut, *(source for source, _ in self._unlabelled)]
            known = {os.path.realpath(each.name) for each in others} - {
                os.path.realpath(ARRAY_NAME)
            }
            sources = open_backgrounds(inputs.unlabelled)
            self._unlabelled += [
                (each, [_whole(each)])
                for each in sources
                if os.path.realpath(each.name) not in known
            ]
        self.classes = sorted(_labels([*self._labelled, *self._tagged]).union(self._clips))

    def statistics(self, within: Band) -> DataStatistics | None:
        recordings = (each.source for each in (*self._labelled, *self._tagged))
        _check_reaches(within, itertools.chain(recordings, *self._clips.values()))
        timed = _labels(self._labelled).union(self._clips)
        return combined(
            clip_statistics(self._clips, within),
            recording_statistics(self._labelled, within),
            tag_statistics(self._tagged, _labels(self._tagged) - timed, within),
        )

    def warn_if_crowded(self, separation: float) -> None:
        warn_if_crowded(self._labelled, separation)

    def read(
        self, rate: int, second: int, holds_out: bool, pool_samples: int | None, seed: int
    ) -> tuple[Pools, HeldOut | None]:
        """Without validation data, some of the sounds take its place if it `holds_out`.

        `second` is a `Scale`'s. Without `pool_samples`, all is read at once.
        """
        catalogue = self._planned(rate, second)
        if not pool_samples:
            fewer = thinned(catalogue.labelled, rate, second)
            catalogue = catalogue._replace(labelled=fewer, unlabelled=())
        sizes = {kind: unread_seconds(each) * rate for kind, each in catalogue._asdict().items()}
        most = pool_samples if pool_samples and sum(sizes.values()) > RESIDENT_SAMPLES else math.inf
        resident = [kind for kind in sizes if sizes[kind] <= most]
        catalogue = self._loaded(catalogue, resident, rate)

        validates = holds_out or self._validation is not None
        held = HeldOut({}, [], [])
        if self._validation:
            clips, (labelled, tagged, _) = self._validation
            held = HeldOut(read_clips(clips, rate) if clips else {}, labelled, [], None, tagged)
        elif holds_out:
            catalogue, held = _split(catalogue, rate)
        if unknown := sorted(held.labels.difference(self.classes)):
            raise SedjaxError(f"the validation class {unknown[0]!r} has no training clips")
        if validates:
            noise, spared = _split_backgrounds(catalogue.backgrounds, rate, second)
            catalogue = catalogue._replace(backgrounds=noise)
            held = held._replace(backgrounds=[open_audio(each.audio, rate) for each in spared])
        pools = Pools(catalogue, self.classes, rate, second, seed, pool_samples or 0)
        return pools, held if validates else None

    def _planned(self, rate: int, second: int) -> Catalogue:
        def pieces(spans: Iterable[tuple[Source, Event]]) -> list[Segment]:
            return [piece for each in spans for piece in in_pieces(*each, PIECE_SAMPLES / rate)]

        return Catalogue(
            clips=pieces((s, _whole(s, label)) for label, own in self._clips.items() for s in own),
            labelled=plan_segments(self._labelled, rate, second),
            tagged=[
                Segment(Unread(source, source.duration), tags, source.name, 0)
                for source, tags, _ in self._tagged
            ],
            unlabelled=pieces((source, span) for source, own in self._unlabelled for span in own),
            backgrounds=pieces((source, _whole(source)) for source in self._backgrounds),
        )

    def _loaded(self, catalogue: Catalogue, kinds: Sequence[str], rate: int) -> Catalogue:
        """With these kinds in memory, where clips and backgrounds are whole."""
        collector = Collector(rate)

        def read(kind: str, segments: Sequence[Segment]) -> list[Segment]:
            if kind == "clips":
                return [
                    Segment(sound, [Event(0, len(sound) / rate, label)], name, 0)
                    for label, own in read_named_clips(self._clips, rate).items()
                    for name, sound in own
                ]
            if kind == "backgrounds":
                return [Segment(s, [], "", 0) for s in read_backgrounds(self._backgrounds, rate)]
            return read_segments(segments, collector)

        planned = catalogue._asdict()
        catalogue = catalogue._replace(**{k: read(k, planned[k]) for k in kinds if planned[k]})
        audible: set[str] = set()
        for segment in itertools.chain(*catalogue):
            if not _labels([segment]) <= audible:  # so of unread ones, about one for each class
                is_unread = isinstance(segment.audio, Unread)
                audible |= _labels(read_segments([segment], collector) if is_unread else [segment])
        collector.finish({label: [label] if label in audible else [] for label in self.classes})
        return catalogue


def _in_memory(segments: Sequence[Segment], rate: int) -> Sequence[Segment]:
    """Held-out segments; of unread ones, a sample that is the same for every seed."""
    if not unread_seconds(segments):
        return segments
    seconds = min(VALIDATION_SAMPLES / rate, 2 * unread_seconds(segments))
    sample, faults = Shuffled(segments, seconds, seed=0).read(0, rate)
    for fault in faults:
        logger.warning("left out of the validation: %s", fault)
    return sample


def _split(catalogue: Catalogue, rate: int) -> tuple[Catalogue, HeldOut]:
    """A kind that is too small to split validates on what it trains on, if all kinds are."""
    sides = {
        "clips": _split_clips(catalogue.clips),
        "labelled": split_segments(catalogue.labelled),
        "tagged": split_segments(catalogue.tagged),
    }
    catalogue = catalogue._replace(**{kind: kept for kind, (kept, _) in sides.items()})
    unheard = {kind: held for kind, (kept, held) in sides.items() if held is not kept}
    chosen = unheard or {kind: held for kind, (_, held) in sides.items()}
    held = Catalogue(**{kind: _in_memory(each, rate) for kind, each in chosen.items()})
    shared = {each.source for each in catalogue.labelled} & {each.source for each in held.labelled}
    clips: dict[str, list] = {label: [] for label in sorted(_labels(catalogue.clips))}
    for clip in held.clips:
        for event in clip.events:
            clips[event.label].append(clip.audio)
    tagged = [Labelled(open_audio(each.audio, rate), each.events) for each in held.tagged]
    heard: Heard = "sounds" if not unheard else "recordings" if shared else None
    return catalogue, HeldOut(clips, rejoined(held.labelled, rate), [], heard, tagged)


def _split_clips(clips: Sequence[Segment]) -> tuple[list[Segment], list[Segment]]:
    named: dict[str, list[Named]] = {}
    for clip in clips:
        named.setdefault(clip.events[0].label, []).append(Named(clip.source, clip))
    sides = split_clips(named)
    kept, held = ([clip for own in side.values() for clip in own] for side in sides)
    return kept, kept if sides[1] is sides[0] else held


def _split_backgrounds(
    backgrounds: Sequence[Segment], rate: int, second: int
) -> tuple[Sequence[Segment], Sequence[Segment]]:
    if unread_seconds(backgrounds):
        first = len(backgrounds) - math.ceil(HELD_OUT * len(backgrounds))
        return backgrounds[:first], _in_memory(backgrounds[first:], rate)
    sides = split_backgrounds([each.audio for each in backgrounds], second)
    kept, held = ([Segment(sound, [], "", 0) for sound in side] for side in sides)
    return kept, held or kept  # too little to share is still nearer the site than made-up noise
