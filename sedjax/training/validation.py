"""The sounds that thresholds are chosen on, and scenes made of those that are clips."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from sedjax.events import samples_to_seconds
from sedjax.inference.model import Model
from sedjax.io.audio import Source, open_audio
from sedjax.io.recordings import Labelled, cut
from sedjax.scenes import SceneSettings, mix
from sedjax.scenes.bank import Clips, split_at_pauses
from sedjax.scenes.noises import coloured_noises, distractions

EBRS = (-6.0, 0.0, 6.0, 12.0, 30.0)
USES = 16  # of each validation clip, within the limits below
ALL_SCENES_SECONDS = 180, 2400
SCENE_SECONDS = 30, 600
EVENTS = 1, 6
OCCUPIED = 0.15  # of a scene
MIXED_SECONDS = 3600  # of the backgrounds are held in memory, to mix scenes from


class Validation(NamedTuple):
    """Clips to mix over the backgrounds, or else labelled recordings."""

    clips: Clips
    recordings: Sequence[Labelled]
    backgrounds: Sequence[Source]

    @property
    def labels(self) -> set[str]:
        return {*self.clips, *(event.label for each in self.recordings for event in each.events)}

    @property
    def sounds(self) -> int:
        events = sum(len(recording.events) for recording in self.recordings)
        return events + sum(map(len, self.clips.values()))

    def scenes(self, model: Model, seed: int) -> Iterator[Labelled]:
        """The clips over the backgrounds, or over made-up ones if there are none."""
        rate = model.sample_rate
        noises = _to_mix(self.backgrounds, rate) or _made_up(model, seed + 1)  # not training's
        for mixture in mix(self.clips, noises, rate, _scenes_for(self.clips, rate, seed), EBRS):
            yield Labelled(open_audio(mixture.audio, rate), mixture.events)


def _to_mix(backgrounds: Sequence[Source], rate: int) -> list[np.ndarray]:
    span = [(0, MIXED_SECONDS / max(len(backgrounds), 1))]
    sounds = (cut(source, span, rate)[0] for source in backgrounds)
    return [sound for sound in sounds if sound.any()]


def _made_up(model: Model, seed: int) -> list[np.ndarray]:
    noises = coloured_noises(model.sample_rate, seed)
    if getattr(model.detector, "closed_set", False):  # it would name every voice in babble
        return noises
    _, babbles = distractions(model.sample_rate, seed)
    return noises + babbles[:2]


def _scenes_for(clips: Clips, rate: int, seed: int) -> SceneSettings:
    lengths = [len(sound) for sounds in split_at_pauses(clips, rate).values() for sound in sounds]
    mean, longest = (samples_to_seconds(of(lengths), rate) for of in (np.mean, np.max))
    seconds = float(np.clip(2 * longest, *SCENE_SECONDS))
    events = int(np.clip(OCCUPIED * seconds / mean, *EVENTS))
    wanted = np.clip(USES * len(lengths) / events * seconds, *ALL_SCENES_SECONDS) / seconds
    return SceneSettings(max(round(wanted), 4), seconds, events, seed=seed)
