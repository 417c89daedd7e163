"""The default recipe: mixtures made afresh, and any labelled recordings as they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jaxtyping import Bool, Float

from sedjax import losses
from sedjax.config import Auto, Checked, check_rules, ranged
from sedjax.detectors.phases import Optimiser, Phase, transformation
from sedjax.detectors.pipeline import Pipeline
from sedjax.detectors.protocol import Tree, Weights
from sedjax.events import amplitude
from sedjax.features.fourier import Framing, hold_ends, inverse_stft, stft
from sedjax.features.frontends import Spectrogram
from sedjax.scenes.augmentation import (
    Augmentation,
    Draws,
    equalise,
    narrowing,
    sharpen,
    transformed,
)
from sedjax.scenes.segments import Stretches, draw_segment, gather_stretches
from sedjax.scenes.sound_bank import DataSet, SoundBank, sound_bank
from sedjax.scenes.tracks import Layout, Placed, draw_mixture

MOST_SLOTS = 8
START_CHANCE, END_CHANCE = 0.2, 0.4  # of a recording that starts, or ends, with an event
TIGHT_CHANCE = 0.3  # of one that is cut to a short event
ELSEWHERE_CHANCE = 0.2  # that such a cut is moved: else any short recording would pass for an event
SHORT_ROWS = 12  # a longer event is known by its middle, so fewer recordings need be cut to it
MARGIN_ROWS = 6  # the most that people leave beside a sound; as often they leave none
PADDED_CHANCE = 0.15  # of a recording shorter than a plain network's window
RUN_CHANCE, RUN_GAP_ROWS = 0.12, 2  # the gap is the least, unless the decoder needs more
PAUSE_CHANCE = 0.05  # of a background that sets in after digital silence, as a triggered one does
EDGE_ROWS, EDGE_WEIGHT = 8, 3.0  # a recording's ends are a small part of it, and unlike the rest
NARROW_CHANCE = 0.15
SEGMENT_SPEED = 1.08
COLOURING = Framing(512, 256, 512)  # for a front end that has no STFT of its own


class Example(NamedTuple):
    """`Pipeline.features` takes the `spectrum`.

    A batch's second axis holds a mixture, and after it a segment if there are labelled recordings.
    """

    spectrum: Array
    mask: Bool[Array, "*batch frames"]
    targets: Float[Array, "*batch steps outputs"]
    weights: Float[Array, "*batch steps outputs"]  # of the targets; 0 where they are unknown
    key: Array  # for dropout and the augmentation's `transform`


@dataclass(frozen=True)
class Recipe(Checked):
    """How a pipeline that scores every frame learns. See docs/parts.md.

    Args:
        loss: from logits and targets, both `[batch, steps, outputs]`, to a loss for each.
        optimiser: an `Optimiser`, or any Optax transformation.
        augmentation: how much the examples vary.
        steps: the number of updates.
        batch_size: the examples in each.
        crop_steps: an example's length. A plain network's is its pipeline's `context` instead.
    """

    loss: losses.Loss = optax.sigmoid_binary_cross_entropy
    optimiser: Optimiser | optax.GradientTransformation = field(default_factory=Optimiser)
    augmentation: Augmentation = field(default_factory=Augmentation)
    steps: int | Auto = ranged(3000, 1, 10**8)
    batch_size: int = ranged(16, 2, 4096)
    crop_steps: int = ranged(160, 16, 4096)

    def phases(self, pipeline: Pipeline, data_set: DataSet) -> Sequence[Phase]:
        frames = crop_frames(pipeline, self.crop_steps)
        rate, samples = pipeline.sample_rate, pipeline.framing.span(frames)
        sounds, stretches = sound_bank(data_set, pipeline.scale), None
        if data_set.segments:
            labelled = data_set.segments, list(data_set.clips)
            stretches = gather_stretches(*labelled, rate, pipeline.scale, samples, SEGMENT_SPEED)
        lengths = (sounds.offsets - sounds.onsets)[: sounds.firsts[sounds.classes]]
        slots = samples / (2 * lengths.mean() + 8 * pipeline.row_samples)
        gap = max(
            RUN_GAP_ROWS * pipeline.row_samples, pipeline.decoder.gap * pipeline.step_samples // 2
        )
        layout = Layout(
            slots=int(np.clip(slots, 1, MOST_SLOTS).round()),
            shortest_cut=min(pipeline.wait, samples // 2) // 8,
            run_chance=RUN_CHANCE,
            run_gaps=(gap, samples // 4),
            bandwidth=pipeline.scale.band[1] - pipeline.scale.band[0],
        )
        phase = Phase(
            name="mixtures",
            data=(sounds, stretches),
            example=partial(self._examples, pipeline, layout, frames),
            loss=partial(self._loss, pipeline),
            optimiser=transformation(self.optimiser, self.steps),
            steps=self.steps,
            batch_size=self.batch_size // (2 if stretches else 1),
            built_in=pipeline.built_in,
        )
        return [phase]

    def _examples(
        self,
        pipeline: Pipeline,
        layout: Layout,
        frames: int,
        data: tuple[SoundBank, Stretches | None],
        key: Array,
    ) -> Example:
        """A mixture, and after it a segment if there are any."""
        (sounds, stretches), samples = data, pipeline.framing.span(frames)
        mixture_key, segment_key, *keys = jax.random.split(key, 4)
        example = partial(_example, pipeline, self.augmentation.equaliser_db, frames)
        events, rest, placed = draw_mixture(mixture_key, sounds, self.augmentation, samples, layout)
        made = [example(keys[0], events, rest, placed, NARROW_CHANCE)]
        if stretches:
            draws = Draws(segment_key)
            audio, placed = draw_segment(draws, stretches, sounds.classes, SEGMENT_SPEED, samples)
            audio *= draws.factor(10)
            balance = stretches.in_band * jnp.sqrt(jnp.mean(audio**2) / (jnp.mean(rest**2) + 1e-20))
            rest *= balance * amplitude(draws.between(-40, 0)) * draws.chance(0.5)
            # Its events can't be told from its background, so narrowing might remove them.
            made.append(example(keys[1], audio, rest, placed, narrow_chance=0))
        return jax.tree.map(lambda *each: jnp.stack(each), *made)

    def _loss(self, pipeline: Pipeline, weights: Weights, batch: Example) -> tuple[Array, Tree]:
        batch = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), batch)
        frames = pipeline.features(weights, batch.spectrum)
        rows = pipeline.preprocess(weights, frames, batch.mask, pipeline.grid)
        rows = transformed(self.augmentation.transform, batch.key, rows)
        mask = batch.mask[:, :: pipeline.preprocessor.frames_per_row]
        logits, statistics = pipeline.logits(weights, rows, mask, batch.key)
        mean = losses.weighted_mean(self.loss, logits, batch.targets, batch.weights)
        return mean * logits.shape[-1], statistics  # a class counts alike however many there are


def crop_frames(pipeline: Pipeline, steps: int) -> int:
    """The frames of an example of so many steps, or of the window that a plain network needs."""
    check_rules({"a pipeline that classifies patches needs a PatchRecipe": not pipeline.selects})
    rows = pipeline.window_rows if pipeline.is_plain else steps * pipeline.rows_per_step
    return rows * pipeline.preprocessor.frames_per_row


def coloured(
    pipeline: Pipeline, colour: Callable[[Array], Array], tracks: Float[Array, "tracks samples"]
) -> Array:
    """The `Pipeline.spectrum` of the tracks, after `colour` has changed their STFTs."""
    if isinstance(pipeline.frontend, Spectrogram):
        return colour(pipeline.spectrum(tracks))
    spectra = colour(stft(jnp.pad(tracks, ((0, 0), (0, COLOURING.hop))), COLOURING))
    return jax.vmap(partial(inverse_stft, framing=COLOURING))(spectra)[:, : tracks.shape[1]]


def step_targets(
    pipeline: Pipeline, placed: Placed, first: Array | int, frames: int
) -> tuple[Float[Array, "steps outputs"], Float[Array, "steps outputs"]]:
    """The targets and their weights, for a crop whose first frame is centred on sample `first`."""
    steps = frames * pipeline.hop // pipeline.step_samples
    onsets, offsets = ((ends - first) / pipeline.step_samples for ends in placed[:2])
    on = pipeline.decoder.targets(onsets, offsets, steps)
    targets = on.astype(float) @ jax.nn.one_hot(placed.labels, placed.unknown.shape[1]) > 0
    unknown = on.any(axis=1).astype(float) @ placed.unknown.astype(float) > 0
    weights = (targets | ~unknown[:, None]) * jnp.array(pipeline.decoder.head_weights)[:, None]
    return targets.astype(float).reshape(steps, -1), weights.reshape(steps, -1)


def _recorded(pipeline: Pipeline, frames: int, draws: Draws, placed: Placed) -> tuple[Array, Array]:
    """The first sample and the stop of the part that stands for a whole recording.

    People cut recordings at their sounds, so an end often lies at an event's, or just beyond.
    """
    size, first = pipeline.row_samples, pipeline.framing.window // 2
    stop = first + frames * pipeline.hop
    onsets, offsets = placed.onsets, placed.offsets
    inside = (placed.labels >= 0) & (offsets > onsets) & (onsets >= first) & (onsets < stop - size)
    lengths = jnp.where(inside, offsets - onsets, jnp.inf)
    shortness = jnp.minimum(SHORT_ROWS * size / lengths, 1) ** 2
    chosen = jnp.argmax(shortness.cumsum() > draws.between(0, shortness.sum()))
    tight = draws.chance(TIGHT_CHANCE * shortness[chosen])
    earliest = jnp.where(tight, chosen, jnp.argmin(jnp.where(inside, onsets, jnp.inf)))
    latest = jnp.where(tight, chosen, jnp.argmax(jnp.where(inside, onsets, -1)))
    before, after = (size * jax.nn.relu(draws.between(-MARGIN_ROWS, MARGIN_ROWS)) for _ in range(2))
    elsewhere = draws.between(first - onsets[earliest], stop / 2 - onsets[earliest])
    elsewhere *= tight & draws.chance(ELSEWHERE_CHANCE)
    start = jnp.maximum(onsets[earliest] - before + elsewhere, first)
    end = jnp.minimum(offsets[latest] + after + elsewhere, stop)
    start = jnp.where(tight | draws.chance(START_CHANCE * shortness[earliest]), start, first)
    end = jnp.where(tight | draws.chance(END_CHANCE * shortness[latest]), end, stop)
    if pipeline.is_plain:
        end = jnp.where(draws.chance(PADDED_CHANCE), draws.between(start, end), end)
    return start.astype(int), jnp.maximum(end, start + pipeline.shortest).astype(int)


def _example(
    pipeline: Pipeline,
    equaliser_db: float,
    frames: int,
    key: Array,
    events: Array,
    rest: Array,
    placed: Placed,
    narrow_chance: float,
) -> Example:
    event_key, rest_key, draw_key, network_key = jax.random.split(key, 4)
    half, top, draws = pipeline.framing.window // 2, pipeline.scale.band[1], Draws(draw_key)
    first, stop = _recorded(pipeline, frames, draws, placed)
    rest *= jnp.arange(len(rest)) >= draws.below(len(rest)) * draws.chance(PAUSE_CHANCE)

    def recorded(audio: Array) -> Array:
        moved = lax.dynamic_slice_in_dim(jnp.pad(audio, (0, len(audio))), first - half, len(audio))
        if pipeline.framing.holds_ends:
            return hold_ends(moved, half, half + stop - first)
        since = jnp.arange(len(audio)) - half
        return jnp.where((since >= 0) & (since < stop - first), moved, 0)

    def mixed(spectra: Array) -> Array:
        spectrum = equalise(event_key, spectra[0], equaliser_db, top)
        spectrum += equalise(rest_key, sharpen(draws, spectra[1]), 1.5 * equaliser_db, top)
        return (spectrum * narrowing(draws, spectra[0], top, narrow_chance))[None]

    # Or XLA would mix them again for every slice that is taken of them.
    tracks = lax.optimization_barrier(jnp.stack([events, rest]))
    spectrum = coloured(pipeline, mixed, jax.vmap(recorded)(tracks))[0]
    # What starts after the end was not recorded.
    placed = placed._replace(offsets=jnp.where(placed.onsets < stop, placed.offsets, placed.onsets))
    targets, weights = step_targets(pipeline, placed, first, frames)
    starts = pipeline.step_samples * jnp.arange(len(targets))
    to_an_end = jnp.minimum(starts, stop - first - starts)
    emphasis = jnp.where(to_an_end < EDGE_ROWS * pipeline.row_samples, EDGE_WEIGHT, 1.0)
    weights *= (emphasis * (starts < stop - first))[:, None]
    mask = pipeline.frame_mask(frames, stop - first)
    return Example(spectrum, mask, targets, weights, jax.random.key_data(network_key))
