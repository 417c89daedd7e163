"""Paper B's test protocol: mixtures with at most one event, each scored for one class."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sedjax import Event, Model, open_audio
from sedjax.events import seconds_to_samples
from sedjax.io.audio import Source
from sedjax.metrics import Tally, score_events
from sedjax.scenes import SceneSettings, mix
from sedjax.scenes.bank import Clips, split_at_pauses

SECONDS, COLLAR = 30.0, 0.5


class Trial(NamedTuple):
    """One without an event is also given an EBR and a source, to share out the false alarms."""

    audio: Source
    label: str
    event: Event | None
    ebr: float
    source: object  # the clip that the event was cut from
    clean: np.ndarray | None = None


def stand_in_trials(
    clips: Clips, backgrounds: Sequence[np.ndarray], sample_rate: int, count: int
) -> Iterator[Trial]:
    """`count` mixtures for each class, of which every other one holds a piece of a clip."""
    for seed, (label, sounds) in enumerate(clips.items()):
        pieces = [len(split_at_pauses({label: [sound]}, sample_rate)[label]) for sound in sounds]
        sources = np.repeat(np.arange(len(sounds)), pieces)
        settings = SceneSettings(count, SECONDS, events=1, seed=seed)
        for number, made in enumerate(mix({label: sounds}, backgrounds, sample_rate, settings)):
            origin = made.ebrs[0], sources[made.pieces[0]]
            if number % 2:
                yield Trial(open_audio(made.audio - made.clean, sample_rate), label, None, *origin)
            else:
                audio = open_audio(made.audio, sample_rate)
                yield Trial(audio, label, made.events[0], *origin, made.clean)


def judge(model: Model, trial: Trial) -> Tally:
    """As in the paper, only the longest run counts, and only by its onset."""
    runs = [event for event in model.detect(trial.audio) if event.label == trial.label]
    longest = sorted(runs, key=lambda run: round(run.onset - run.offset, 6))[:1]
    if not (longest and trial.event):
        return Tally(0, len(longest), int(trial.event is not None))
    return score_events([trial.event], longest, collar=COLLAR, onset_only=True).total


def si_sdr(estimate: np.ndarray, clean: np.ndarray) -> float:
    """The scale-invariant signal-to-distortion ratio in dB, and -60 for silence."""
    estimate, clean = estimate.astype(float), clean.astype(float)
    target = clean * (estimate @ clean) / (clean @ clean)
    ratio = target @ target / max(np.sum((estimate - target) ** 2), 1e-30)
    return 10 * np.log10(max(ratio, 1e-6))


def si_sdr_gains(model: Model, trial: Trial) -> tuple[float, float]:
    """What denoising gains over the whole mixture, and over the event's own span."""
    rate = trial.audio.sample_rate
    noisy, denoised = trial.audio.read(rate), model.denoise(trial.audio)
    span = slice(*(seconds_to_samples(time, rate) for time in trial.event[:2]))
    return tuple(
        si_sdr(denoised[part], trial.clean[part]) - si_sdr(noisy[part], trial.clean[part])
        for part in (slice(None), span)
    )
