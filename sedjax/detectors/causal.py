"""A streaming detector: dilated convolutions that look a stated time ahead, and no further."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Complex, Float, Int

from sedjax.config import check_ranges, check_rules, ranged
from sedjax.detection.candidates import Candidates, Pace, follow, no_candidates
from sedjax.detection.counting import Marks
from sedjax.detection.decoding import Chunk, Events
from sedjax.detection.scores import Scores
from sedjax.detection.windows import in_blocks, over_windows
from sedjax.detectors import causal_stream, causal_training
from sedjax.detectors.base import Extensible
from sedjax.detectors.causal_suiting import MOST_LAYERS, RATES, USUAL_RATE, framing_for, variety_for
from sedjax.detectors.protocol import Context, Phase, Weights
from sedjax.events import (
    DataStatistics,
    frames_to_samples,
    samples_to_seconds,
    seconds_to_samples,
)
from sedjax.features.bands import project
from sedjax.features.contrast import relative_views, step_sums
from sedjax.features.fourier import Framing
from sedjax.features.mel import MelSettings, mel_means
from sedjax.networks.layers import STEM_POOL
from sedjax.networks.stream_net import StreamNet, tap_offsets
from sedjax.scenes.sound_bank import DataSet

FRAMES = 2  # in a step


@dataclass(frozen=True)
class Causal(Extensible):
    """Lengths are seconds unless named otherwise. See docs/causal.md."""

    name: ClassVar[str] = "causal"
    variants: ClassVar[tuple[str, ...]] = (name,)
    features_scale: ClassVar[bool] = True
    thresholds_filter: ClassVar[bool] = True
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {
        "quick": {"steps": 800, "channels": 64, "stem_channels": 16, "members": 1},
        "standard": {},
    }

    sample_rate: int = ranged(USUAL_RATE, RATES[0], RATES[-1])
    resolution: float = ranged(0.016, 0.002, 0.256)
    window: float = ranged(0.032, 0.002, 0.512)
    bands: int = ranged(64, 16, 256)
    memory_steps: int = ranged(128, 2, 4096)

    delay: float = ranged(0.16, 0.002, 60)
    members: int = ranged(1, 1, 16)
    layers: int = ranged(6, 1, MOST_LAYERS)
    channels: int = ranged(128, 4, 1024)
    stem_channels: int = ranged(32, 2, 128)

    beginning_steps: int = ranged(4, 1, 100)
    gap_steps: int = ranged(4, 1, 1000)
    patience_steps: int = ranged(64, 1, 10_000)
    support: float = ranged(0.0, 0, 1)

    steps: int = ranged(5000, 1, 10**8)
    batch_size: int = ranged(16, 2, 4096)
    crop_steps: int = ranged(160, 16, 4096)
    learning_rate: float = ranged(0.007, 1e-8, 1)
    weight_decay: float = ranged(0.1, 0, 1)
    dropout: float = ranged(0.05, 0, 0.9)

    event_chance: float = ranged(0.6, 0.01, 1)
    distractor_chance: float = ranged(0.5, 0, 1)
    layer_chance: float = ranged(0.7, 0, 1)
    quiet_chance: float = ranged(0.25, 0, 1)
    cut_chance: float = ranged(0.15, 0, 1)
    lowest_ebr: float = ranged(-9.0, -60, 120)
    highest_ebr: float = ranged(15.0, -60, 120)
    speed: float = ranged(1.25, 1, 4)
    equaliser_db: float = ranged(5.0, 0, 24)

    def __post_init__(self) -> None:
        check_ranges(self)
        least, most = (self._delay_at(steps) for steps in (0, 2**self.layers))
        check_rules(
            {
                f"bands must be a multiple of {STEM_POOL}": self.bands % STEM_POOL == 0,
                "window must be from half of resolution to 16 times it": (
                    self.framing.hop <= self.framing.window <= 32 * self.framing.hop
                ),
                "window must hold at least as many samples as there are bands": (
                    self.framing.window >= self.bands
                ),
                f"delay must be from {least:g} to {most:g} s with this resolution, window and "
                "number of layers": 0 <= self.look_ahead <= 2**self.layers,
            }
        )

    def suited_to(self, survey: DataStatistics, given: Mapping[str, Any]) -> dict[str, Any]:
        """The `given` settings, and the others that follow from them and from the sounds."""
        return {**framing_for(survey, given, self.bands), **variety_for(survey), **given}

    @property
    def summary(self) -> str:
        return (
            f"{self.sample_rate} Hz, steps of {1000 * self._seconds(self.step_samples):.3g} ms, "
            f"{self._seconds(self.context.before):.2g} s of context, "
            f"decisions {self._delay_at(self.look_ahead):.2g} s after an onset"
        )

    @property
    def framing(self) -> Framing:
        hop = seconds_to_samples(self.resolution / FRAMES, self.sample_rate)
        window = 2 * seconds_to_samples(self.window / 2, self.sample_rate)
        return Framing(window, hop, window, holds_ends=True)

    @property
    def step_samples(self) -> int:
        return frames_to_samples(FRAMES, self.framing.hop)

    @property
    def look_ahead(self) -> int:
        """In steps: the most that keep a decision within `delay`."""
        spare = seconds_to_samples(self.delay, self.sample_rate) - self._wait(0)
        return spare // self.step_samples

    @property
    def wait(self) -> int:
        """The samples from a step's start until its scores are known."""
        return self._wait(self.look_ahead)

    def _wait(self, steps: int) -> int:
        framing = self.framing
        return frames_to_samples(steps + 1, self.step_samples) - framing.hop + framing.window // 2

    def _delay_at(self, steps: int) -> float:
        return math.ceil(1000 * self._seconds(self._wait(steps))) / 1000

    def _seconds(self, samples: int) -> float:
        return samples_to_seconds(samples, self.sample_rate)

    @property
    def context(self) -> Context:
        back = self.memory_steps - sum(
            taps[0] for taps in tap_offsets(self.layers, self.look_ahead)
        )
        before = frames_to_samples(back, self.step_samples) + self.framing.window
        return Context(before, self.wait, stride=self.step_samples)

    @property
    def pace(self) -> Pace:
        return Pace(
            self.step_samples,
            self.beginning_steps,
            self.gap_steps,
            self.patience_steps,
            self.support,
        )

    def network(self, classes: int) -> StreamNet:
        return StreamNet(classes, self.stem_channels, self.channels, self.layers, self.look_ahead)

    @property
    def parts(self) -> list[str]:
        """Networks that train apart, and so err apart. Their logits are averaged."""
        return ["network", *(f"network_{number}" for number in range(2, self.members + 1))]

    def classes_of(self, weights: Weights) -> int:
        return len(weights.params["network"]["head"]["bias"]) // 2

    def init(self, key: Array, classes: int) -> Weights:
        views = jnp.zeros((1, self.bands, 2 * FRAMES + 2))
        init = partial(self.network(classes).init, views=views, present=jnp.ones(1, bool))
        keys = [key, *jax.random.split(key, self.members - 1)]
        return Weights(
            {part: init(key)["params"] for part, key in zip(self.parts, keys, strict=True)}, {}
        )

    def features(
        self, weights: Weights, spectrum: Complex[Array, "*batch frames bins"]
    ) -> Float[Array, "*batch frames bands"]:
        """Mel bands above the two lowest bins, which are all that a DC offset reaches."""
        window, hop, fft = self.framing.window, self.framing.hop, self.framing.fft
        mel = MelSettings(self.sample_rate, window, hop, fft, self.bands, self.sample_rate / fft)
        return project(spectrum, mel_means(mel))

    @property
    def shortest(self) -> int:
        """The samples of the shortest recording that is heard at all."""
        return self.framing.window // 4

    def heard(self, frames: int, length: Array) -> Bool[Array, " frames"]:
        """The frames whose centres lie in a recording of `length` samples."""
        centres = frames_to_samples(jnp.arange(frames), self.framing.hop)
        return (centres < length) & (length >= self.shortest)

    def views(
        self,
        features: Float[Array, "frames bands"],
        heard: Bool[Array, " frames"],
        past: Float[Array, "memory sums"] | None = None,
    ) -> tuple[Float[Array, "steps bands views"], Float[Array, "all sums"]]:
        """What the network sees, and the sums of the `past` steps and of these."""
        bands, heard = in_blocks(features, FRAMES, 0), in_blocks(heard, FRAMES, False)
        sums = step_sums(bands, heard)
        memory, nearest = self.memory_steps, self.memory_steps // 16
        past = jnp.zeros((memory - 1, sums.shape[1]), sums.dtype) if past is None else past
        sums = jnp.concatenate([past, sums])
        recent = over_windows(jnp.add, sums, memory)
        highest = over_windows(jnp.maximum, sums[: len(sums) - nearest], memory - nearest)
        return relative_views(bands, heard, recent, highest), sums

    def scored(self, each: Sequence[Any], starts: Array, ends: Array) -> Scores:
        """From the members' `[steps, 2, classes]` logits."""
        logits = jnp.stack(each).mean(axis=0)
        valid = ends > starts
        activity, beginnings = jnp.where(valid[:, None], jax.nn.sigmoid(logits.swapaxes(0, 1)), 0)
        return Scores(
            *(logits[:, 0], activity, valid, starts, starts, ends, self.sample_rate),
            beginnings=beginnings,
            beginning_logits=logits[:, 1],
            beginning_steps=self.beginning_steps,
        )

    def scores(
        self,
        weights: Weights,
        features: Float[Array, "frames bands"],
        length: Int[Array, ""],
        variant: str,
    ) -> Scores:
        views, _ = self.views(features, self.heard(len(features), length))
        starts = frames_to_samples(jnp.arange(len(views)), self.step_samples)
        network = self.network(self.classes_of(weights))
        each = [
            network.apply({"params": weights.params[part]}, views, starts < length)
            for part in self.parts
        ]
        return self.scored(each, starts, jnp.minimum(starts + self.step_samples, length))

    def marks(self, scores: Scores, thresholds: Float[Array, " classes"]) -> Marks:
        started = follow(self.pace, self.start(len(thresholds)), scores)[1].started(thresholds)
        return Marks(started.valid, started.onsets, scores.positions + self.wait)

    def start(self, classes: int) -> Candidates:
        return no_candidates(classes)

    def decode(
        self, state: Candidates, scores: Scores, thresholds: Float[Array, " classes"], chunk: Chunk
    ) -> tuple[Candidates, Events]:
        state, course = follow(self.pace, state, scores)
        unfinished = course.unfinished(thresholds)
        unfinished = unfinished._replace(valid=unfinished.valid & chunk.last)
        events = jax.tree.map(
            lambda *rows: jnp.concatenate(rows), course.finished(thresholds), unfinished
        )
        return state, events._replace(offsets=jnp.minimum(events.offsets, scores.ends.max()))

    start_stream = causal_stream.start
    step = causal_stream.step

    @property
    def lag(self) -> int:
        return self.wait + frames_to_samples(self.gap_steps + 1, self.step_samples)

    def phases(self, data_set: DataSet) -> Sequence[Phase]:
        return [causal_training.phase(self, data_set)]
