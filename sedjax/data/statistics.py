"""Measure a sample of the sounds, at their own rates, before a detector's settings are fixed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from sedjax.errors import SedjaxError
from sedjax.events import DataStatistics, Event, samples_to_seconds
from sedjax.io.audio import Source
from sedjax.io.recordings import Labelled, cut
from sedjax.scenes.bank import event_spans

SOUNDS = 12  # of each class
LONGEST_SECONDS = 30.0
FAIR_PART = 0.25  # of a sound's energy
SPECTRUM_SAMPLES = 2**16

Sample = tuple[str, np.ndarray, int]  # a class, one event's samples and their rate


def clip_statistics(clips: Mapping[str, Sequence[Source]]) -> DataStatistics | None:
    def samples() -> Iterator[Sample]:
        for label, sources in clips.items():
            for source in sources[:: -(-len(sources) // SOUNDS) or 1]:
                for sound in _sounds(source, [Event(0, LONGEST_SECONDS, label)]):
                    for span in event_spans(sound, source.sample_rate) if sound.any() else ():
                        yield label, sound[span], source.sample_rate

    return _survey(samples())


def recording_statistics(recordings: Sequence[Labelled]) -> DataStatistics | None:
    def samples() -> Iterator[Sample]:
        taken: dict[str, int] = defaultdict(int)
        for source, events, _ in recordings:
            wanted = []
            for onset, offset, label, _ in events:
                taken[label] += 1
                if taken[label] <= SOUNDS:
                    wanted.append(Event(onset, min(offset, onset + LONGEST_SECONDS), label))
            for event, sound in zip(wanted, _sounds(source, wanted), strict=False):
                yield event.label, sound, source.sample_rate

    return _survey(samples())


def _sounds(source: Source, events: Sequence[Event]) -> list[np.ndarray]:
    try:
        return cut(source, events, source.sample_rate) if events else []
    except SedjaxError:  # the full reading reports it, with all other faults
        return []


def _survey(samples: Iterable[Sample]) -> DataStatistics | None:
    """None if nothing can be heard."""
    by_class, shapes = defaultdict(list), defaultdict(list)
    for label, sound, rate in samples:
        if sound.any():
            part = sound[:SPECTRUM_SAMPLES].astype(float)
            energy = np.cumsum(np.abs(np.fft.rfft(part, max(len(part), rate // 4))) ** 2)
            shapes[label].append(_shape(energy, rate))
            hertz = np.searchsorted(energy, FAIR_PART * energy[-1]) / len(energy) * rate / 2
            by_class[label].append((rate, hertz, samples_to_seconds(len(sound), rate)))
    if not by_class:
        return None
    rates, hertz, seconds = np.transpose([np.median(rows, axis=0) for rows in by_class.values()])
    spreads = [_spread(np.array(rows)) for rows in shapes.values() if len(rows) > 1]
    spread = float(np.median(spreads)) if spreads else None
    return DataStatistics(int(rates.max()), float(hertz.max()), seconds.tolist(), spread)


def _shape(energy: np.ndarray, rate: int) -> np.ndarray:
    """Decibels in 32 bands, down to 30 under the strongest, from the cumulative spectrum."""
    edges = np.geomspace(100, max(8000, rate / 6), 33)
    bands = np.diff(np.interp(edges, np.linspace(0, rate / 2, len(energy)), energy))
    decibels = 10 * np.log10(bands + 1e-3 * bands.max() + 1e-9 * energy[-1])
    return decibels - decibels.mean()


def _spread(shapes: np.ndarray) -> float:
    distances = np.sqrt(np.mean((shapes[:, None] - shapes) ** 2, axis=-1))
    return float(np.median(np.sort(distances)[:, 1]))
