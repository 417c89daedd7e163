"""Measure a sample of the sounds, at their own rates, before a detector's settings are fixed."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sedjax.data import contrast
from sedjax.errors import SedjaxError
from sedjax.events import Band, DataStatistics, Event, samples_to_seconds, seconds_to_samples
from sedjax.io.audio import Source
from sedjax.io.recordings import Labelled, onset_gaps
from sedjax.io.segments import cut
from sedjax.scenes.bank import event_spans
from sedjax.scenes.scale import Scale

SOUNDS = 12  # of each class's clips, and twice as many of its labelled events
LONGEST = 2**21  # samples of a clip, and of an event with its surroundings
SURROUNDINGS = 6  # an event's lengths either side of it
CLIP_FRAMES = 16, 4, 1  # in a clip; fewer only if its sound lies under what the windows reach
CLIP_CLEAR_DB = 6  # a steady sound stands out from its own quiet moments by less
SHARES = 0.02, 1 / 2, 2 / 3, 0.98  # of a class's salience: its band's ends, its middle and its core
CLOSE = 10  # percent of the gaps between onsets
POINT_LENGTHS = 2 ** np.arange(4, 17)  # samples
USUAL_SECONDS = 0.5  # of an everyday sound
SPECTRUM_SAMPLES = 2**16
WHOLE_SPECTRUM = 0.0, math.inf


class Excerpt(NamedTuple):
    audio: np.ndarray
    sound: slice  # within the audio
    rate: int
    recording: int = 0

    @property
    def samples(self) -> int:
        return self.sound.stop - self.sound.start


Excerpts = Mapping[str, Sequence[Excerpt]]


def clip_statistics(
    clips: Mapping[str, Sequence[Source]], within: Band = WHOLE_SPECTRUM
) -> DataStatistics | None:
    """None if nothing can be heard."""
    whole = defaultdict(list)
    for label, sources in clips.items():
        for number, source in enumerate(_evenly(sources, SOUNDS)):
            span = 0, samples_to_seconds(LONGEST, source.sample_rate)
            for audio in filter(np.any, _sounds(source, [span])):
                whole[label].append(
                    Excerpt(audio, slice(0, len(audio)), source.sample_rate, number)
                )
    if not len(hertz := _frequencies(whole, CLIP_FRAMES, within, CLIP_CLEAR_DB)):
        return None
    band = hertz[:, 0].min(), hertz[:, -1].max()

    def events_in(clip: Excerpt) -> list[Excerpt]:
        scale = Scale.of(band, clip.rate)
        spans = event_spans(scale.in_band(clip.audio), scale.second)
        return [clip._replace(sound=span) for span in spans]

    events = {label: [e for clip in each for e in events_in(clip)] for label, each in whole.items()}
    seconds = [np.median([e.samples / e.rate for e in each]) for each in events.values()]
    return _statistics(events, hertz, seconds, math.inf)


def recording_statistics(
    recordings: Sequence[Labelled], within: Band = WHOLE_SPECTRUM
) -> DataStatistics | None:
    """None if nothing can be heard."""
    events = _excerpts(recordings, [recording.events for recording in recordings])
    if not len(hertz := _frequencies(events, [1], within, 0)):
        return None
    lengths = defaultdict(list)
    for onset, offset, label, _ in (event for each in recordings for event in each.events):
        lengths[label].append(offset - onset)
    gaps = onset_gaps(recordings)
    gap = np.percentile(gaps, CLOSE) if len(gaps) else math.inf
    return _statistics(events, hertz, [np.median(lengths[label]) for label in events], gap)


def tag_statistics(
    recordings: Sequence[Labelled], classes: Collection[str], within: Band = WHOLE_SPECTRUM
) -> DataStatistics | None:
    """Of these classes' weakly labelled recordings, which do not tell how long a sound is."""
    holders = defaultdict(list)
    for source, tags, _ in recordings:
        for label in {tag.label for tag in tags}.intersection(classes):
            holders[label].append(source)
    if not (found := clip_statistics(dict(sorted(holders.items())), within)):
        return None
    rate = found.sample_rate
    usual = USUAL_SECONDS * Scale.of(found.band or WHOLE_SPECTRUM, rate).second / rate
    return found._replace(seconds=[min(each, usual) for each in found.seconds], spread=None)


def combined(*kinds: DataStatistics | None) -> DataStatistics | None:
    """What suits the sounds of several kinds of data."""
    found = [each for each in kinds if each]
    if len(found) < 2:
        return found[0] if found else None
    rates, bands, cores, seconds, gaps, spreads = zip(*found, strict=True)
    band, core = ((min(each)[0], max(top for _, top in each)) for each in (bands, cores))
    spread = max((each for each in spreads if each is not None), default=None)
    return DataStatistics(
        max(rates), band, core, [s for own in seconds for s in own], min(gaps), spread
    )


def with_point_lengths(recordings: Sequence[Labelled]) -> list[Labelled]:
    """A point is an onset. It lasts as long as its class stands out, or until that comes again."""
    points = [
        [e for e in (*each.events, *each.ignored) if e.onset == e.offset] for each in recordings
    ]
    usual = {}
    for label in sorted({event.label for own in points for event in own}):
        own = [sorted(event for event in each if event.label == label) for each in points]
        usual[label] = _point_seconds(recordings, own)

    def lengthened(events: Sequence[Event], duration: float) -> list[Event]:
        following: dict[str, float] = {}
        result = []
        for event in reversed(events):
            if event.onset == event.offset:
                end = min(event.onset + usual[event.label], following.get(event.label, duration))
                event = event._replace(offset=end)
            following[event.label] = event.onset
            result.append(event)
        return result[::-1]

    return [
        Labelled(source, lengthened(events, source.duration), lengthened(ignored, source.duration))
        for source, events, ignored in recordings
    ]


def _point_seconds(recordings: Sequence[Labelled], points: Sequence[list[Event]]) -> float:
    """Twice the time after one class's points in which they stand out most."""
    pairs = list(zip(recordings, points, strict=True))
    rate = int(np.median([each.source.sample_rate for each, own in pairs if own]))
    gaps = onset_gaps(each._replace(events=own) for each, own in pairs)
    room = np.median(gaps) / 2 if len(gaps) else math.inf
    lengths = samples_to_seconds(POINT_LENGTHS, rate)
    lengths = lengths[: max(np.searchsorted(lengths, room, "right"), 1)]
    longest = [[e._replace(offset=e.onset + lengths[-1]) for e in own] for own in points]
    excerpts = [each for own in _excerpts(recordings, longest).values() for each in own]

    def total_contrast(seconds: float) -> float:
        profiles = []
        for audio, sound, own_rate, _ in excerpts:
            samples = seconds_to_samples(seconds, own_rate)
            before = min(sound.start, SURROUNDINGS * samples)
            near = audio[sound.start - before : sound.start + (SURROUNDINGS + 1) * samples]
            window = contrast.window_for(samples / 2)
            profiles.append(
                contrast.profile(near, slice(before, before + samples), own_rate, window)
            )
        return np.maximum(contrast.mean_profile(profiles).contrast, 0).sum() if profiles else 0

    return 2 * float(max(lengths, key=total_contrast))


def _evenly(items: Sequence, most: int) -> Sequence:
    return items[:: -(-len(items) // most) or 1]


def _excerpts(recordings: Sequence[Labelled], events: Sequence[Sequence[Event]]) -> Excerpts:
    """Some of each class's `events`, from all over the set, with their surroundings."""
    holders: dict[str, dict[int, list[Event]]] = defaultdict(lambda: defaultdict(list))
    for number, own in enumerate(events):
        for event in own:
            holders[event.label][number].append(event)
    wanted: dict[int, list[Event]] = defaultdict(list)
    for by_recording in holders.values():
        for number in (chosen := _evenly(list(by_recording), SOUNDS)):
            # The early ones, so that a long recording need not be read to its end.
            wanted[number] += _evenly(by_recording[number][: 8 * SOUNDS], 2 * SOUNDS // len(chosen))
    found = defaultdict(list)
    for number, own in wanted.items():
        for label, excerpt in _surrounded(recordings[number].source, own):
            found[label].append(excerpt._replace(recording=number))
    return found


def _surrounded(source: Source, events: Sequence[Event]) -> Iterator[tuple[str, Excerpt]]:
    rate = source.sample_rate
    longest = samples_to_seconds(LONGEST, rate) / (2 * SURROUNDINGS + 1)
    onsets, offsets = np.array([event[:2] for event in events]).T
    lengths = np.minimum(offsets - onsets, longest)
    starts = np.maximum(onsets - SURROUNDINGS * lengths, 0)
    sounds = _sounds(source, np.transpose([starts, onsets + (SURROUNDINGS + 1) * lengths]))
    for event, audio, start, length in zip(events, sounds, starts, lengths, strict=False):
        first = seconds_to_samples(event.onset - start, rate)
        sound = slice(first, min(first + seconds_to_samples(length, rate), len(audio)))
        if audio[sound].any():
            yield event.label, Excerpt(audio, sound, rate)


def _sounds(source: Source, spans: Sequence | np.ndarray) -> list[np.ndarray]:
    try:
        return cut(source, list(spans), source.sample_rate)
    except SedjaxError:  # the full reading reports it, with all other faults
        return []


def _frequencies(
    sounds: Excerpts, frames: Sequence[int], within: Band, clear_db: float
) -> np.ndarray:
    """`[classes, SHARES]`, from windows of which a sound holds one of these numbers."""
    rows = []
    for own in sounds.values():
        for count in frames:
            mean = contrast.mean_profile(
                [contrast.profile(*e[:3], contrast.window_for(e.samples / count)) for e in own]
            )
            heights = contrast.salience(mean, within, clear_db)
            if heights.argmax() > np.isfinite(mean.level).argmax():
                break
        rows += [np.clip(contrast.quantiles(heights, SHARES), *within)] if heights.any() else []
    return np.array(rows)


def _statistics(
    events: Excerpts, hertz: np.ndarray, seconds: Sequence[float], gap: float
) -> DataStatistics:
    (lowest, middle, _, _), (_, _, core, highest) = hertz.min(axis=0), hertz.max(axis=0)
    spreads = [_spread(own, (lowest, highest)) for own in events.values() if len(own) > 1]
    return DataStatistics(
        sample_rate=int(max(np.median([each.rate for each in own]) for own in events.values())),
        band=(float(lowest), float(highest)),
        core=(float(middle), float(core)),
        seconds=list(map(float, seconds)),
        gap=float(gap),
        spread=float(np.median(spreads)) if spreads else None,
    )


def _spread(events: Sequence[Excerpt], band: Band) -> float:
    """The usual distance to the nearest spectrum of another recording, or of the only one."""
    shapes = np.array([_shape(event, band) for event in events])
    distances = np.sqrt(np.mean((shapes[:, None] - shapes) ** 2, axis=-1))
    sources = np.array([event.recording for event in events])
    sources = sources if np.ptp(sources) else np.arange(len(events))
    return float(np.median(np.where(sources[:, None] == sources, np.inf, distances).min(axis=1)))


def _shape(event: Excerpt, band: Band) -> np.ndarray:
    """Decibels in 32 bands, down to 30 under the strongest."""
    part = event.audio[event.sound][:SPECTRUM_SAMPLES].astype(float)
    energy = np.cumsum(np.abs(np.fft.rfft(part, max(len(part), 4096))) ** 2)
    edges = np.maximum(np.geomspace(band[1] / 160, band[1], 33), band[0])
    bands = np.diff(np.interp(edges, np.linspace(0, event.rate / 2, len(energy)), energy))
    decibels = 10 * np.log10(bands + 1e-3 * bands.max() + 1e-9 * energy[-1])
    return decibels - decibels.mean()
