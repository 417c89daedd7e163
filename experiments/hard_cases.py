"""Whether a clear sound is found wherever it stands: after others, repeated, at an edge, or faint.

Each case holds the same clips, 20 dB over the same backgrounds, so all recalls should agree.
"""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sedjax import Event, SedjaxError
from sedjax.cli.runtime import start_jax

start_jax()

import jax  # noqa: E402

import sedjax  # noqa: E402
from sedjax.events import amplitude  # noqa: E402
from sedjax.io.datasets import read_backgrounds  # noqa: E402
from sedjax.metrics import score_events  # noqa: E402
from sedjax.scenes.bank import ClipBank, pack, split_at_pauses  # noqa: E402
from sedjax.scenes.noises import coloured_noises  # noqa: E402
from sedjax.scenes.recipes import Recipe, ebr_gains, render  # noqa: E402

LOUD_DB, FAINT_DB, QUIET_PEAK_DB = 20, -3, -90
LEAD_SECONDS, TAIL_SECONDS, REPEATS = 12, 2, 8
MOST_EVENTS = 2 * LEAD_SECONDS + 1  # as they stand half a second apart or more
COLLAR = 0.2

Case = tuple[np.ndarray, list[Event]]


class Sounds(NamedTuple):
    bank: ClipBank
    powers: jax.Array
    lengths: list[int]
    labels: list[str]


@jax.jit
def mixed(
    bank: ClipBank, recipe: Recipe, powers: jax.Array, background: jax.Array, ebrs: jax.Array
) -> jax.Array:
    gains = ebr_gains(bank, recipe, powers, background, ebrs)
    return background + render(bank, recipe, 1.0, len(background), gains)


class Stage:
    """One clip of a bank, and a background on which to place it and others."""

    def __init__(self, sounds: Sounds, clip: int, background: np.ndarray, rate: int) -> None:
        self.sounds, self.clip, self.rate = sounds, clip, rate
        self.label, self.length = sounds.labels[clip], sounds.lengths[clip]
        self.lead = LEAD_SECONDS * rate
        longest = sounds.bank.longest
        self.background = np.resize(background, 2 * self.lead + REPEATS * (longest + rate))

    def played(self, onsets: list[int], others: Sequence[tuple[int, int, float]] = ()) -> Case:
        """The clip at `onsets`, after the `others`: each a clip, its onset and its EBR."""
        placed = [(self.clip, onset, LOUD_DB) for onset in onsets] + list(others)
        placed += [(0, 0, -np.inf)] * (MOST_EVENTS - len(placed))  # so as to compile once
        clips, starts, ebrs = map(np.array, zip(*placed, strict=True))
        bank, powers = self.sounds.bank, self.sounds.powers
        audio = mixed(bank, Recipe(clips, starts), powers, self.background, ebrs)
        events = [
            Event(at / self.rate, (at + self.length) / self.rate, self.label) for at in onsets
        ]
        return np.asarray(audio)[: onsets[-1] + self.length + TAIL_SECONDS * self.rate], events

    def repeated(self, count: int = 1, gap: float = 0.0) -> Case:
        period = self.length + round(gap * self.rate)
        return self.played([self.lead + turn * period for turn in range(count)])

    def after(self, clips: Sequence[int], ebr: float, random: np.random.Generator) -> Case:
        others, stop = [], self.lead
        while True:
            clip = clips[random.integers(len(clips))]
            stop -= round(random.uniform(0.5, 1) * self.rate) + self.sounds.lengths[clip]
            if stop < 0:
                return self.played([self.lead], others)
            others.append((clip, stop, ebr))

    def cut(self, at_onset: bool, at_offset: bool) -> Case:
        audio, _ = self.repeated()
        first, stop = self.lead * at_onset, self.lead + self.length
        span = (self.lead - first) / self.rate, (stop - first) / self.rate
        return audio[first : stop if at_offset else None], [Event(*span, self.label)]

    def quiet(self) -> Case:
        audio, events = self.repeated()
        return audio * np.float32(amplitude(QUIET_PEAK_DB) / np.abs(audio).max()), events


def cases(clips: dict, backgrounds: list, rate: int, uses: int) -> Iterator[dict[str, Case]]:
    random = np.random.default_rng(0)
    bank, labels = pack(clips), [label for label, members in clips.items() for _ in members]
    powers = np.array([np.mean(sound**2) for sound in bank.sounds()])
    sounds = Sounds(*jax.device_put((bank, powers)), bank.lengths.tolist(), labels)
    everything = range(len(labels))
    for label in clips:
        own = [clip for clip in everything if labels[clip] == label]
        for clip in uses * own:
            background = backgrounds[random.integers(len(backgrounds))]
            stage = Stage(sounds, clip, np.roll(background, random.integers(len(background))), rate)
            yield {
                "alone": stage.repeated(),
                "after faint sounds of its class": stage.after(own, FAINT_DB, random),
                "after loud sounds of its class": stage.after(own, LOUD_DB, random),
                "after loud sounds of any class": stage.after(everything, LOUD_DB, random),
                "repeated with gaps of 1 s": stage.repeated(REPEATS, 1.0),
                "repeated with gaps of 0.25 s": stage.repeated(REPEATS, 0.25),
                "at the first sample": stage.cut(True, False),
                "at the last sample": stage.cut(False, True),
                "cut tight": stage.cut(True, True),
                f"with a peak of {QUIET_PEAK_DB} dBFS": stage.quiet(),
            }


def listened(model: sedjax.Model) -> Callable[[np.ndarray], list[Event]]:
    listener = sedjax.Listener(model)

    def events_in(audio: np.ndarray) -> list[Event]:
        start, notices = listener.seconds, [*listener.push(audio), *listener.close()]
        ended = (event for kind, event, _ in notices if kind == "end")
        return [e._replace(onset=max(e.onset - start, 0), offset=e.offset - start) for e in ended]

    return events_in


def recalls(
    model: sedjax.Model, clips: Path, backgrounds: Path | None, uses: int, listen: bool = False
) -> dict[str, float]:
    rate = model.sample_rate
    sounds = split_at_pauses(sedjax.read_clips(clips, rate), model.detector.scale.second)
    noises = (
        read_backgrounds(backgrounds, rate)
        if backgrounds
        else coloured_noises(model.detector.scale, seed=2)
    )
    events_in = listened(model) if listen else lambda audio: model.detect(audio, rate)
    shares: dict[str, list[float]] = {}
    for each in cases(sounds, noises, rate, uses):
        for name, (audio, truth) in each.items():
            counts = score_events(truth, events_in(audio), collar=COLLAR, onset_only=True)
            shares.setdefault(name, []).append(counts.micro.recall)
    return {name: float(np.mean(values)) for name, values in shares.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("clips", type=Path, help="class folders that the model has not heard")
    parser.add_argument("--backgrounds", type=Path, help="else made-up noise")
    parser.add_argument("--uses", type=int, default=4, help="of each clip in each case")
    parser.add_argument("--listen", action="store_true", help="stream the audio")
    given = parser.parse_args()
    try:
        model = sedjax.load(given.model)
        found = recalls(model, given.clips, given.backgrounds, given.uses, given.listen)
    except (SedjaxError, OSError) as error:
        sys.exit(f"error: {error}")
    print("| case | recall |\n|---|---|")
    for name, recall in found.items():
        print(f"| {name} | {recall:.3f} |")
