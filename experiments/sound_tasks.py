"""The kinds of task in `any_sound`: what a detector learns from, and how it is scored.

A task at another `speed` has the same samples with another rate, and times that are scaled alike.
"""

import csv
import math
import statistics
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import jax
import numpy as np
from early_detection import RATE as PAPER_RATE
from rwcp import split_corpus

from sedjax import Event, Model, SedjaxError
from sedjax.io.audio import Source, find_audio, open_audio, write_audio
from sedjax.io.audio.arrays import to_float
from sedjax.io.audio.limits import MAX_SAMPLE_RATE, MIN_SAMPLE_RATE, RATE_RANGE
from sedjax.io.datasets import open_backgrounds, open_clips, read_backgrounds, read_clips
from sedjax.io.recordings import Labelled, open_labelled
from sedjax.io.segments import rejoined
from sedjax.metrics import Counts, score_events
from sedjax.metrics.matching import largest_matching
from sedjax.metrics.scoring import Tolerance
from sedjax.scenes import SceneSettings, mix, recipes, synthesize
from sedjax.scenes.bank import Clips, audible_span
from sedjax.scenes.mixtures import PAPER_EBRS, render_noisy
from sedjax.sweep import Conditions, run_sweep
from sedjax.sweep.scene import TOLERANCE_SECONDS
from sedjax.training import Setup

BOTH_ENDS = Tolerance(0.02, 0, onset_only=False)
NOISE_SECONDS, NOISE_DRAWS = 5, 5
SCENE_RATE, EVENTS_A_MINUTE = 16_000, 8
PAPER_SNRS = {"clean": None, "0 dB": 0.0}

# The baseline's scenes. Those to learn from are short and dense, so that its updates see much.
TRAINING_MIXTURES, HELD_OUT_MIXTURES = SceneSettings(360, 10.0, 3), SceneSettings(40, 30.0, 4)
TRAINING_EBRS = (*PAPER_EBRS, 12.0)
TRAINING_SCENES, HELD_OUT_SCENES = SceneSettings(120, 10.0, 10), SceneSettings(10)  # at each SNR

Sides = Sequence[Sequence[Event]]  # the events of each recording


class NoSuchSpeedError(SedjaxError):
    """A task cannot be relabelled so."""


class Detects(Protocol):
    def detect(self, source: Source, /) -> list[Event]: ...


class Figures(NamedTuple):
    f1: dict[str, float]  # by what it is of; each is a line of the table
    others: dict[str, float]  # shown beside them
    of_labels: dict[str, float]  # likewise, but the same for any detector
    details: dict[str, Any]  # only kept


class Examples(NamedTuple):
    """A baseline's, from the very split that sedjax makes."""

    training: Iterable[Labelled]
    held_out: Iterable[Labelled]


def onsets_within(seconds: float) -> Tolerance:
    return Tolerance(seconds, 0, onset_only=True)


def relabelled_source(source: Source, speed: Fraction) -> Source:
    """The same samples, at the nearest whole rate."""
    rate = round(source.sample_rate * speed)
    return replace(source, sample_rate=rate, duration=source.duration * (source.sample_rate / rate))


def relabelled(recording: Labelled, speed: Fraction) -> Labelled:
    """Each label stays on its samples, however the rate was rounded."""
    source = relabelled_source(recording.source, speed)
    factor = recording.source.sample_rate / source.sample_rate
    return Labelled(source, *(_scaled(marks, factor) for marks in recording[1:]))


def _scaled(events: Iterable[Event], factor: float) -> list[Event]:
    return [e._replace(onset=e.onset * factor, offset=e.offset * factor) for e in events]


def _check_rates(rates: Iterable[int], speed: Fraction) -> None:
    if not all(MIN_SAMPLE_RATE <= rate * speed <= MAX_SAMPLE_RATE for rate in rates):
        raise NoSuchSpeedError(f"a sample rate would leave {RATE_RANGE}")


@dataclass(frozen=True, kw_only=True)
class Collared:
    """A task whose hits lie within a `tolerance`, which is stated for the sounds' own speed."""

    tolerance: Tolerance
    speed: Fraction = Fraction(1)

    @property
    def measure(self) -> str:
        collar, fraction, onset_only = asdict(self.tolerance).values()
        offsets = f", offsets {fraction:.0%}" if fraction else ""
        return f"{'onsets' if onset_only else 'both ends'} {collar / self.speed:g} s{offsets}"

    def counts(self, truth: Sides, found: Sides) -> Counts:
        sides = ({str(n): events for n, events in enumerate(side)} for side in (truth, found))
        tolerance = replace(self.tolerance, collar=self.tolerance.collar / self.speed)
        return score_events(*sides, **asdict(tolerance))

    def f1(self, truth: Sides, found: Sides) -> float:
        return self.counts(truth, found).micro.f1


def _heard(detector: Detects, recordings: Iterable[Labelled]) -> tuple[Sides, Sides]:
    """The true events and those found, with one recording in memory at a time."""
    truth, found = zip(*((e.events, detector.detect(e.source)) for e in recordings), strict=True)
    return truth, found


def _summary(counts: Counts) -> dict[str, float]:
    return counts.micro._asdict() | counts.total._asdict()


@dataclass(frozen=True)
class Recordings(Collared):
    """A folder of `train` and `test` recordings, with `train.tsv` and `test.tsv`."""

    folder: Path
    hears_noise: bool = False  # whether the events found in white noise are counted
    second_labels: str | None = None  # another person's, of the test recordings

    def at(self, speed: Fraction) -> Self:
        files = find_audio([self.folder / "train", self.folder / "test"])
        _check_rates((open_audio(file.path).sample_rate for file in files), speed)
        return replace(self, speed=speed)

    def part(self, name: str, labels: str | None = None) -> list[Labelled]:
        (own,) = open_labelled([self.folder / name], self.folder / (labels or f"{name}.tsv"))
        return [relabelled(recording, self.speed) for recording in own]

    @contextmanager
    def training(self, seed: int) -> Iterator[dict[str, Any]]:
        """The arguments of `sedjax.train`."""
        with tempfile.TemporaryDirectory() as scratch:
            folder = self.folder if self.speed == 1 else self._written(Path(scratch))
            yield {"data": folder / "train", "labels": folder / "train.tsv"}

    def _written(self, folder: Path) -> Path:
        rows: list[Sequence[Any]] = [("filename", "onset", "offset", "event_label")]
        for source, events, ignored in self.part("train"):
            if ignored:
                raise SedjaxError(f"{source.name}: has ignored time, which cannot be relabelled")
            # The split goes by the names' words, so all of those stay.
            name = f"{Path(source.name).relative_to(self.folder / 'train').as_posix()}.wav"
            samples = np.concatenate(list(map(to_float, source.decode())))
            write_audio(folder / "train" / name, samples, source.sample_rate)
            rows += [(name, *event[:3]) for event in events] or [(name, "", "", "")]
        # `write_labels` rounds to microseconds, which would move a fast sound's labels.
        with (folder / "train.tsv").open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream, delimiter="\t").writerows(rows)
        return folder

    def examples(self, setup: Setup) -> Examples:
        """Point labels are points again: the lengths that sedjax gives them may touch."""
        labels = [event for each in self.part("train") for event in each.events]
        spans = {event.label for event in labels if event.offset > event.onset}

        def as_labelled(recording: Labelled) -> Labelled:
            own = [e if e.label in spans else e._replace(offset=e.onset) for e in recording.events]
            return recording._replace(events=own)

        training = rejoined(setup.data_set.segments, setup.pipeline.sample_rate)
        return Examples(map(as_labelled, training), setup.held_out.recordings)

    def figures(self, detector: Detects, seed: int) -> Figures:
        test = self.part("test")
        truth, found = _heard(detector, test)
        counts, others, of_labels = self.counts(truth, found), {}, {}
        if self.second_labels:
            second = [each.events for each in self.part("test", self.second_labels)]
            of_labels["second person's F1"] = self.f1(truth, second)
        if self.hears_noise:
            rate = statistics.median_low(each.source.sample_rate for each in test)
            shape = NOISE_DRAWS, round(NOISE_SECONDS * rate / self.speed)
            noises = np.random.default_rng(0).normal(0, 0.1, shape)
            alarms = [len(detector.detect(open_audio(noise, rate))) for noise in noises]
            others[f"events in {float(NOISE_SECONDS / self.speed):g} s of noise"] = np.mean(alarms)
        return Figures({self.measure: counts.micro.f1}, others, of_labels, _summary(counts))


@dataclass(frozen=True)
class OverBackgrounds(Collared):
    """Two folders, each with `train` and `test`: one of class folders, and one of backgrounds."""

    clips: Path
    backgrounds: Path
    scenes: int = 50  # minutes at each EBR
    tolerance: Tolerance = field(default=onsets_within(0.2), kw_only=True)

    def at(self, speed: Fraction) -> Self:
        files = find_audio([self.clips, self.backgrounds])
        _check_rates([SCENE_RATE, *(open_audio(file.path).sample_rate for file in files)], speed)
        return replace(self, speed=speed)

    def _relabelled(self, sources: Iterable[Source]) -> list[Source]:
        return [relabelled_source(source, self.speed) for source in sources]

    @contextmanager
    def training(self, seed: int) -> Iterator[dict[str, Any]]:
        clips = open_clips(self.clips / "train")
        yield {
            "data": {label: self._relabelled(sources) for label, sources in clips.items()},
            "backgrounds": self._relabelled(open_backgrounds(self.backgrounds / "train")),
        }

    def _mixed(
        self,
        clips: Clips,
        noises: Sequence[np.ndarray],
        own_rate: int,
        settings: SceneSettings,
        ebrs: Sequence[float],
    ) -> Iterator[Labelled]:
        """Mixed at the sounds' own speed, so that every speed has the same scenes."""
        for mixture in mix(clips, noises, own_rate, settings, ebrs):
            scene = Labelled(open_audio(mixture.audio, own_rate), mixture.events)
            yield relabelled(scene, self.speed)

    def examples(self, setup: Setup) -> Examples:
        (clips, noises, *_), held_out, seed = setup.data_set, setup.held_out, setup.seed
        rate = setup.pipeline.sample_rate
        spared = [source.read(rate) for source in held_out.backgrounds]
        own_rate = round(rate / self.speed)
        dense, sparse = (replace(s, seed=seed) for s in (TRAINING_MIXTURES, HELD_OUT_MIXTURES))
        return Examples(
            self._mixed(clips, noises, own_rate, dense, TRAINING_EBRS),
            self._mixed(held_out.clips, spared, own_rate, sparse, PAPER_EBRS),
        )

    def figures(self, detector: Detects, seed: int) -> Figures:
        clips = read_clips(self.clips / "test", SCENE_RATE)
        noises = read_backgrounds(self.backgrounds / "test", SCENE_RATE)
        truth, found, details = [], [], {}
        for number, ebr in enumerate(PAPER_EBRS):
            settings = SceneSettings(self.scenes, 60.0, EVENTS_A_MINUTE, seed=number)
            sides = _heard(detector, self._mixed(clips, noises, SCENE_RATE, settings, [ebr]))
            details[f"{ebr:g} dB"] = _summary(self.counts(*sides))
            truth, found = [*truth, *sides[0]], [*found, *sides[1]]
        details["pooled"] = pooled = _summary(self.counts(truth, found))
        sources = self._relabelled(open_backgrounds(self.backgrounds / "test"))
        alarms = sum(len(detector.detect(source)) for source in sources)
        minutes = sum(source.duration for source in sources) / 60
        others = {f"false alarms in {minutes:.1f} min": alarms}
        return Figures({self.measure: pooled["f1"]}, others, {}, details)


@dataclass(frozen=True)
class PaperA:
    """`early_detection`'s protocol, on whole clips."""

    corpus: Path
    class_list: Path | None = None
    scenes: int = SceneSettings().scenes

    def at(self, speed: Fraction) -> Self:
        if speed != 1:
            raise NoSuchSpeedError("its protocol fixes the sample rate")
        return self

    @contextmanager
    def training(self, seed: int) -> Iterator[dict[str, Any]]:
        training, _ = split_corpus(self.corpus, self.class_list, seed)
        yield {"data": training, "settings": {"sample_rate": PAPER_RATE}}

    def f1(self, truth: Sides, found: Sides) -> float:
        """As a sweep counts: an onset finds one clip of its class that it lies in."""
        hits = 0
        for clips, events in zip(truth, found, strict=True):
            pairs = [
                (row, column)
                for row, (onset, offset, label, _) in enumerate(clips)
                for column, event in enumerate(events)
                if event.label == label
                and onset - TOLERANCE_SECONDS <= event.onset < offset + TOLERANCE_SECONDS
            ]
            hits += len(largest_matching(*np.transpose(pairs))[0]) if pairs else 0
        return 2 * hits / sum(map(len, (*truth, *found)))

    def examples(self, setup: Setup) -> Examples:
        held_out = replace(HELD_OUT_SCENES, seed=setup.seed)
        return Examples(
            _audibly_labelled(setup.data_set.clips, setup.seed),
            (
                scene
                for snr in PAPER_SNRS.values()
                for scene in _swept(setup.held_out.clips, held_out, snr)
            ),
        )

    def figures(self, detector: Detects, seed: int) -> Figures:
        clips = read_clips(split_corpus(self.corpus, self.class_list, seed)[1], PAPER_RATE)
        scenes = SceneSettings(self.scenes, seed=seed)
        if isinstance(detector, Model):
            result = run_sweep(detector, clips, scenes, Conditions((1.0,), (*PAPER_SNRS.values(),)))
            f1s = [result.own(result.front_ends[0], 1.0, snr).f1 for snr in PAPER_SNRS.values()]
        else:
            sweeps = (_swept(clips, scenes, snr) for snr in PAPER_SNRS.values())
            f1s = [self.f1(*_heard(detector, sweep)) for sweep in sweeps]
        return Figures(dict(zip(PAPER_SNRS, f1s, strict=True)), {}, {}, {})


def _swept(clips: Clips, scenes: SceneSettings, snr: float | None) -> Iterator[Labelled]:
    for audio, events in synthesize(clips, PAPER_RATE, scenes, snr=snr):
        yield Labelled(open_audio(audio, PAPER_RATE), events)


def _audibly_labelled(clips: Clips, seed: int) -> Iterator[Labelled]:
    """Scenes at each of the paper's SNRs, whose labels leave out the clips' silent ends."""
    dense, usual = TRAINING_SCENES, SceneSettings()
    bank = recipes.scene_bank(clips, dense, PAPER_RATE)
    spans = [audible_span(sound, PAPER_RATE) for sound in bank.sounds()]
    starts, stops = np.transpose([(span.start, span.stop) for span in spans])
    bank, samples = jax.device_put(bank), round(dense.duration * PAPER_RATE)
    # An SNR is the whole scene's, so a denser one needs a higher one for the same noise.
    denser = 10 * math.log10(dense.events / dense.duration / (usual.events / usual.duration))
    for scene, snr in enumerate(dense.scenes * Conditions().snrs):
        recipe_key, noise_key = recipes.scene_keys(seed, scene)
        recipe = recipes.draw_recipe(recipe_key, bank, dense.events, samples)
        noise, level = recipes.draw_noise(noise_key, samples), None if snr is None else snr + denser
        audio, (onsets, _, labels) = jax.device_get(render_noisy(bank, recipe, 1.0, noise, level))
        chosen = np.asarray(recipe.clips)
        audible = onsets + starts[chosen], onsets + stops[chosen], labels
        events = recipes.as_events(audible, list(clips), PAPER_RATE)
        yield Labelled(open_audio(audio, PAPER_RATE), events)


Task = Recordings | OverBackgrounds | PaperA
