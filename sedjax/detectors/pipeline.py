"""A detector's parts, put together as pure functions from audio to events."""

import dataclasses
import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Bool, Float, Int

from sedjax import config
from sedjax.config import Auto, ranged
from sedjax.detection.counting import Marks
from sedjax.detection.decoders import Decoder, Runs
from sedjax.detection.decoding import Scores
from sedjax.detectors.protocol import Selecting, Tree, Weights, features_of
from sedjax.errors import UsageError
from sedjax.events import (
    Band,
    frames_to_samples,
    rounded_up,
    samples_to_seconds,
    seconds_to_samples,
)
from sedjax.features.fourier import Framing, hold_ends, transform
from sedjax.features.frontends import (
    Context,
    Grid,
    LogContrast,
    MelSpectrogram,
    Preprocessor,
    Spectrogram,
    as_front_end,
)
from sedjax.networks.calling import (
    Masked,
    Streaming,
    apply_network,
    as_network,
    in_windows,
    init_network,
    window_advance,
)
from sedjax.networks.layers import map_valid
from sedjax.networks.stream_net import StreamNet
from sedjax.scenes.scale import Scale

USUAL_ROWS = 256  # in a plain network's window
LONG_FACTOR = 32  # on a window, to measure by how much a network shortens it
ROW_MULTIPLE = 16  # so that pooling by two, again and again, leaves nothing over


@dataclass(frozen=True, repr=False)
class Pipeline:
    """A front end, a network and a decoder. See docs/parts.md.

    Args:
        frontend: a `Spectrogram`, or any Flax module with a `sample_rate`, a `window` and a `hop`
            that gives a frame for each whole window of its `[samples]`.
        network: a Flax module with a field `classes`, or its class.
        decoder: how logits become events.
        context: the seconds in a plain network's window; by default, those of 256 rows.
        preprocessor: what comes before the network. By default a `Spectrogram` gets
            `LogContrast`, and any other front end's frames reach the network as they are.
        members: networks that train apart, and so err apart. Their logits are averaged.
        name: what messages and reports call it.
    """

    frontend: Any = field(default_factory=MelSpectrogram)
    network: Any = StreamNet
    decoder: Decoder = field(default_factory=Runs)
    context: float | Auto = ranged(None, 1e-5, 100_000)
    preprocessor: Any = None
    members: int | Auto = ranged(1, 1, 16)
    name: str = "custom"

    def __post_init__(self) -> None:
        config.check_ranges(self)
        object.__setattr__(self, "frontend", as_front_end(self.frontend))
        object.__setattr__(self, "network", as_network(self.network))
        if self.preprocessor is None:
            usual = LogContrast() if isinstance(self.frontend, Spectrogram) else Preprocessor()
            object.__setattr__(self, "preprocessor", usual)
        for name, kind in (("decoder", Decoder), ("preprocessor", Preprocessor)):
            if not isinstance(part := vars(self)[name], kind):
                raise UsageError(f"the {name} must be a {kind.__name__}, not {part!r}")

    def __repr__(self) -> str:
        """The same in every process, as it holds no function's address."""
        return f"Pipeline({self.name!r}, {config.kinds_of(self)}, {config.settings_of(self)})"

    def for_classes(self, count: int) -> Self:
        outputs = count * len(self.decoder.head_weights)
        return dataclasses.replace(self, network=self.network.clone(classes=outputs))

    @property
    def classes(self) -> int:
        return self.network.classes // len(self.decoder.head_weights)

    @property
    def variants(self) -> tuple[str, ...]:
        """What a sweep compares. `detect` uses the first."""
        return self.preprocessor.variants if self.selects else (self.name,)

    @cached_property
    def selects(self) -> bool:
        return isinstance(self.preprocessor, Selecting)

    @cached_property
    def is_plain(self) -> bool:
        """Whether the network needs windows of one length."""
        return not isinstance(self.network, Masked)

    @property
    def built_in(self) -> bool:
        """Whether every layer is one of ours, whose gradients a CPU is quick at in a loop."""
        parts = self.frontend, self.preprocessor, self.network
        return all(type(part).__module__.startswith("sedjax.") for part in parts)

    # Time. A frame is the front end's, a row the preprocessor's and a step the network's.

    @property
    def sample_rate(self) -> int:
        return self.frontend.sample_rate

    @cached_property
    def framing(self) -> Framing:
        if isinstance(self.frontend, Spectrogram):
            return self.frontend.framing
        return Framing(self.frontend.window, self.frontend.hop, self.frontend.window)

    @property
    def hop(self) -> int:
        return self.framing.hop

    @property
    def grid(self) -> Grid:
        return Grid(self.sample_rate, self.hop, self.framing.window)

    @property
    def band(self) -> Band | None:
        """What it hears, if that is not the whole spectrum."""
        return self.frontend.band if isinstance(self.frontend, MelSpectrogram) else None

    @property
    def scale(self) -> Scale:
        """That of its training and validation. Without a band, it is for everyday sounds."""
        if self.band is None:
            return Scale.everyday(self.sample_rate)
        return Scale.of(self.band, self.sample_rate, 2 * self.hop)

    @property
    def row_samples(self) -> int:
        return frames_to_samples(self.preprocessor.frames_per_row, self.hop)

    @property
    def _asked_rows(self) -> int:
        if self.selects:
            return self.preprocessor.patch
        if self.context is None:
            return USUAL_ROWS
        rows = seconds_to_samples(self.context, self.sample_rate) / self.row_samples
        return ROW_MULTIPLE * max(1, round(rows / ROW_MULTIPLE))

    @property
    def window_rows(self) -> int:
        """Those that a plain network sees at once: a whole number of steps."""
        rows = self._asked_rows
        return rows if self.selects else max(rows - rows % self.rows_per_step, self.rows_per_step)

    @cached_property
    def rows_per_step(self) -> int:
        if not self.is_plain:
            return self.network.rows_per_step
        rows = self._asked_rows
        factor = round(rows / (steps := self._steps_for(rows)))
        # Pooling by 31 and by 32 differ only in a longer window, which not every network takes.
        with suppress(Exception):
            if (more := self._steps_for(LONG_FACTOR * rows)) > steps:
                factor = round(LONG_FACTOR * rows / more)
        rows -= rows % factor
        if (steps := self._steps_for(rows)) * factor != rows:
            raise UsageError(
                f"{type(self.network).__name__} must shorten its frames by a whole factor, but "
                f"gave {steps} steps for {rows}; pad any convolutions"
            )
        return factor

    def _steps_for(self, rows: int) -> int:
        network = self.network.clone(classes=max(self.network.classes, 2))

        def logits(key: Array) -> Any:
            return network.init_with_output(key, self._init_inputs(key, rows)[0][0], False)[0]

        result = jax.eval_shape(logits, jax.random.key(0))
        found: Any = result.shape if isinstance(result, jax.ShapeDtypeStruct) else (result,)
        if not (found[1:] == (network.classes,) and 0 < found[0] <= rows):
            raise UsageError(
                f"{type(network).__name__} must give logits of [frames // k, classes], but gave "
                f"{found} for {rows} frames and {network.classes} classes"
            )
        return found[0]

    @property
    def step_samples(self) -> int:
        return self.hop if self.selects else self.row_samples * self.rows_per_step

    def _wait_for(self, rows: int) -> int:
        """The samples from a step's start to the end of the last frame of so many rows more."""
        return self.step_samples + rows * self.row_samples - self.hop + self.framing.window // 2

    @cached_property
    def module(self) -> nn.Module:
        """The network. One that streams looks as far ahead as its `delay` allows."""
        network: Any = self.network
        if isinstance(self.network, Streaming):
            spare = seconds_to_samples(network.delay, self.sample_rate) - self._wait_for(0)
            if not 0 <= (ahead := spare // self.row_samples) <= network.longest_look_ahead():
                least, most = (
                    rounded_up(samples_to_seconds(self._wait_for(rows), self.sample_rate), 3)
                    for rows in (0, network.longest_look_ahead())
                )
                raise UsageError(
                    f"delay must be from {least:g} to {most:g} s with this resolution, window and "
                    "number of layers"
                )
            return network.clone(look_ahead=ahead)
        return network

    @cached_property
    def margins(self) -> Context:
        """What a chunk needs around it, to score as it does in the whole recording."""
        before, after, stride = self.preprocessor.context(self.grid)
        if self.selects:
            return Context(before, after, stride)
        reach = (self.window_rows,) * 2 if self.is_plain else self.module.reach()
        steps = window_advance(self.window_rows, self.rows_per_step) if self.is_plain else 1
        smoothing = self.decoder.reach * self.step_samples
        return Context(
            before + reach[0] * self.row_samples + self.framing.window + smoothing,
            after + self._wait_for(reach[1]) + smoothing,
            math.lcm(stride, steps * self.step_samples),
        )

    @property
    def wait(self) -> int:
        """The samples from a step's start until its scores are known."""
        return self.preprocessor.separation * self.hop if self.selects else self.margins.after

    @property
    def lag(self) -> int:
        """The samples after a stream's end that bring out its last event."""
        return self.wait + (self.decoder.gap + 1) * self.step_samples

    @property
    def separation(self) -> float:
        """The seconds that it needs between the onsets of two events."""
        steps = (self.preprocessor if self.selects else self.decoder).separation
        return samples_to_seconds(steps * self.step_samples, self.sample_rate)

    @property
    def summary(self) -> str:
        step, before, wait = (
            samples_to_seconds(samples, self.sample_rate)
            for samples in (self.step_samples, self.margins.before, self.wait)
        )
        band = ", hearing {:g} to {:g} Hz".format(*self.band) if self.band else ""
        times = (
            f"{self.sample_rate} Hz{band}, steps of {1000 * step:.4g} ms, {before:.3g} s of context"
        )
        decisions = f", decisions {rounded_up(wait, 2):g} s after an onset"
        return times + (decisions if isinstance(self.network, Streaming) else "")

    @property
    def shortest(self) -> int:
        """The samples of the shortest recording that is scored at all."""
        return self.framing.window // 4

    def frame_mask(self, frames: int, length: Array) -> Bool[Array, " frames"]:
        """The frames whose centres lie in a recording of `length` samples."""
        centres = frames_to_samples(jnp.arange(frames), self.hop)
        return (centres < length) & (length >= self.shortest)

    # The stages, in order.

    @property
    def networks(self) -> list[str]:
        """The members' keys in `Weights`."""
        return ["network", *(f"network_{number}" for number in range(2, self.members + 1))]

    def init(self, key: Array) -> Weights:
        """Untrained weights, for a pipeline that is `configured` and made `for_classes`."""
        rows, parts = self._init_inputs(jax.random.fold_in(key, 1), self.window_rows)
        keys = [key, *jax.random.split(key, self.members - 1)]
        for part, own in zip(self.networks, keys, strict=True):
            parts[part] = init_network(self.module, own, rows)
        params = {part: each.pop("params") for part, each in parts.items() if "params" in each}
        return Weights(params, {part: each for part, each in parts.items() if each})

    def _init_inputs(self, key: Array, count: int) -> tuple[Array, dict[str, Tree]]:
        """`count` rows of silence as the network gets it, and the variables that made it."""
        count *= self.preprocessor.frames_per_row
        silence = jnp.zeros(self.framing.span(count))
        frames, frontend = self.frontend.init_with_output(jax.random.fold_in(key, 1), silence)
        if frames.ndim != 2 or len(frames) != count:
            raise UsageError(
                f"{type(self.frontend).__name__} must give [frames, bands], with a frame for each "
                f"whole window, but gave {frames.shape} for {count} windows; pad nothing"
            )
        inputs = frames[None], jnp.ones((1, count), bool), self.grid
        rows, preprocessor = self.preprocessor.init_with_output(key, *inputs)
        rows = rows.reshape(*rows.shape[:2], -1) if self.is_plain else rows
        return rows, {"frontend": frontend, "preprocessor": preprocessor}

    def spectrum(self, audio: Float[Array, "*batch samples"]) -> Array:
        """The part of the front end that is linear: the STFT, or else the samples themselves."""
        return transform(audio, self.framing) if isinstance(self.frontend, Spectrogram) else audio

    def features(self, weights: Weights, spectrum: Array) -> Float[Array, "*batch frames bands"]:
        """The rest of the front end."""
        apply = partial(self.frontend.apply, weights.of("frontend"))
        if isinstance(self.frontend, Spectrogram):
            return apply(spectrum, method="of_spectrum")
        return jnp.vectorize(apply, signature="(samples)->(frames,bands)")(spectrum)

    def preprocess(self, weights: Weights, *inputs: Any, method: str = "__call__") -> Any:
        return self.preprocessor.apply(weights.of("preprocessor"), *inputs, method=method)

    def logits(
        self,
        weights: Weights,
        rows: Float[Array, "batch rows *width"],
        mask: Bool[Array, "batch rows"] | None = None,
        keys: Array | None = None,
    ) -> tuple[Float[Array, "members batch steps outputs"], dict[str, Tree]]:
        """Each member's logits and new statistics. With a key for each example, it trains."""
        each, statistics = [], dict[str, Tree]()
        for number, part in enumerate(self.networks):
            own = None if keys is None else jax.vmap(partial(jax.random.fold_in, data=number))(keys)
            logits, updated = apply_network(self.module, weights.of(part), rows, mask, own)
            each.append(logits.astype(jnp.float32))
            statistics |= {part: updated} if updated else {}
        return jnp.stack(each), statistics

    def scores(
        self,
        weights: Weights,
        features: Float[Array, "frames bands"],
        length: Int[Array, ""],
        variant: str | None = None,
    ) -> Scores:
        """All the costly work after the front end. What follows `length` samples is padding."""
        return self.compare(weights, features, length, [variant or self.variants[0]])[0]

    def compare(
        self,
        weights: Weights,
        features: Float[Array, "frames bands"],
        length: Int[Array, ""],
        variants: Sequence[str],
    ) -> list[Scores]:
        """The `scores` of several variants, which share their work."""
        if self.selects:
            return self._at_candidates(weights, features, length, variants)
        mask = self.frame_mask(len(features), length)
        rows = self.preprocess(weights, features[None], mask[None], self.grid)[0]
        mask = mask[:: self.preprocessor.frames_per_row]
        if self.is_plain:
            rows = jnp.where(mask[:, None], rows.reshape(len(rows), -1), 0)
            network = partial(self.mean_logits, weights)
            logits = in_windows(network, rows, mask, self.window_rows, self.rows_per_step)
        else:
            logits = self.mean_logits(weights, rows[None], mask[None])[0]
        starts = frames_to_samples(jnp.arange(len(logits)), self.step_samples)
        ends = jnp.minimum(starts + self.step_samples, length)
        return [self.scored(logits, mask[:: self.rows_per_step], starts, starts, ends)]

    def mean_logits(
        self, weights: Weights, rows: Array, mask: Array | None = None
    ) -> Float[Array, "batch steps outputs"]:
        return self.logits(weights, rows, mask)[0].mean(axis=0)

    def classify(
        self, weights: Weights, features: Array, recording: Tree, centres: Int[Array, " n"]
    ) -> Float[Array, "n outputs"]:
        """The logits of the patches around these frames: the mean of each patch's steps."""
        patches = self.preprocess(weights, features, centres, recording, method="around")
        return self.mean_logits(weights, patches).mean(axis=1)

    def _at_candidates(
        self, weights: Weights, features: Array, length: Array, variants: Sequence[str]
    ) -> list[Scores]:
        inputs = features, length, self.grid, variants
        chosen, recording = self.preprocess(weights, *inputs, method="select")
        centres, valid, _, _ = map(jnp.concatenate, zip(*chosen, strict=True))
        logits = map_valid(partial(self.classify, weights, features, recording), centres, valid)
        shares = jnp.split(logits, np.cumsum([len(each.valid) for each in chosen])[:-1])
        hop = self.hop
        return [
            self.scored(share, valid, at * hop, starts * hop, jnp.minimum(ends * hop, length))
            for share, (at, valid, starts, ends) in zip(shares, chosen, strict=True)
        ]

    def scored(self, logits: Array, valid: Array, at: Array, starts: Array, ends: Array) -> Scores:
        """The decoder's reading of the logits of steps that lie `at` these samples."""
        times = at, starts, ends, self.sample_rate
        scores = Scores(logits, logits, valid, *times, step_samples=self.step_samples)
        return self.decoder.scored(scores)

    def marks(self, scores: Scores, thresholds: Float[Array, " classes"]) -> Marks:
        """The detections that a sweep counts, and when each could be known."""
        return self.decoder.marks(scores, thresholds, self.wait)


@partial(jax.jit, static_argnames="pipeline")
def score_audio(
    pipeline: Pipeline, weights: Weights, audio: Float[Array, " samples"], length: Int[Array, ""]
) -> Scores:
    """A pipeline's stages in a row."""
    if pipeline.framing.holds_ends:
        audio = hold_ends(audio, 0, length)
    return pipeline.scores(weights, features_of(pipeline, weights, audio), length)
