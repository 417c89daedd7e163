"""The default recipe's examples: mixtures made afresh, and crops of each kind of recording."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float

from sedjax.config import check_rules
from sedjax.detectors.pipeline import Pipeline
from sedjax.events import QUIETEST, Band, amplitude
from sedjax.features.fourier import Framing, hold_ends, inverse_stft, stft
from sedjax.features.frontends import Spectrogram
from sedjax.scenes.augmentation import Augmentation, Draws, equalise, narrowing, sharpen
from sedjax.scenes.segments import (
    Stretches,
    Tagged,
    draw_segment,
    draw_tagged,
    gather_stretches,
    gather_tagged,
)
from sedjax.scenes.sound_bank import DataSet, SoundBank, sound_bank
from sedjax.scenes.tracks import Layout, Placed, draw_mixture

logger = logging.getLogger(__name__)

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
MOST_CROPS = 16  # that cover a weakly labelled recording
SALIENT_BINS, SALIENT_STEPS = 16, 5  # that are summed, so that noise hardly varies
SALIENT_POWER = 5  # times its median
PAIR_CHANCE = 0.15  # of two weakly labelled recordings that play at once


class Packed(NamedTuple):
    """A data set as arrays for a device."""

    sounds: SoundBank
    labelled: Stretches | None
    unlabelled: Stretches | None
    tagged: Tagged | None


class Example(NamedTuple):
    """`Pipeline.features` takes the `spectrum`.

    In a batch, the first five fields have a second axis. It holds those of these that the data set
    has: a mixture, a labelled crop, an unlabelled one, and those of a weakly labelled recording.
    """

    spectrum: Array
    mask: Bool[Array, "*batch frames"]
    targets: Float[Array, "*batch steps outputs"]
    weights: Float[Array, "*batch steps outputs"]  # of the targets; 0 where they are unknown
    key: Array  # for dropout and the augmentation's `transform`
    plain: Array | None = None  # the spectrum of the unlabelled crop before any change
    tags: Array | None = None  # 1 for each class of the weakly labelled recording
    salient: Array | None = None  # 1 at each step of its crops in which something stands out


def pack_examples(pipeline: Pipeline, frames: int, data_set: DataSet) -> Packed:
    scale, classes = pipeline.scale, list(data_set.clips)
    how = classes, pipeline.sample_rate, scale, pipeline.framing.span(frames), SEGMENT_SPEED
    unlabelled = [each._replace(audio=scale.in_band(each.audio)) for each in data_set.unlabelled]
    return Packed(
        sound_bank(data_set, scale),
        gather_stretches(data_set.segments, *how) if data_set.segments else None,
        gather_stretches(unlabelled, *how) if unlabelled else None,
        gather_tagged(data_set.tagged, classes, scale) if data_set.tagged else None,
    )


@dataclass(frozen=True)
class Examples:
    """Draws one example of each kind from a `Packed` data set."""

    pipeline: Pipeline
    augmentation: Augmentation
    frames: int  # of a crop
    layout: Layout
    mixtures: int  # this and the next two are 0 or 1
    labelled: int
    unlabelled: int
    tagged: int  # the crops that cover a weakly labelled recording

    @classmethod
    def of(cls, pipeline: Pipeline, augmentation: Augmentation, frames: int, data: Packed) -> Self:
        sounds, samples = data.sounds, pipeline.framing.span(frames)
        lengths = (sounds.offsets - sounds.onsets)[: sounds.firsts[sounds.classes]]
        slots = samples / (2 * lengths.mean() + 8 * pipeline.row_samples) if len(lengths) else 1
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
        mixtures, labelled, unlabelled = (int(bool(n)) for n in (len(lengths), *data[1:3]))
        tagged = _crops_to_cover(pipeline, frames, data.tagged.bank.lengths) if data.tagged else 0
        return cls(pipeline, augmentation, frames, layout, mixtures, labelled, unlabelled, tagged)

    @property
    def crops(self) -> int:
        return self.mixtures + self.labelled + self.unlabelled + self.tagged

    def __call__(self, data: Packed, key: Array) -> Example:
        mixture_key, segment_key, *keys = jax.random.split(key, 4)
        events, rest, placed = self._mixture(mixture_key, data.sounds)
        made, plain, tags, salient = [], None, None, None
        if self.mixtures:
            made.append(self._example(keys[0], events, rest, placed, NARROW_CHANCE))
        if data.labelled:
            draws = Draws(segment_key)
            audio, placed = self._crop(draws, data.labelled)
            audio *= draws.factor(10)
            under = _under(draws, audio, rest, data.labelled.in_band)
            made.append(self._example(keys[1], audio, under, placed))
        if data.unlabelled:
            example = self._unlabelled(jax.random.fold_in(key, 4), data.sounds, data.unlabelled)
            made, plain = [*made, example._replace(plain=None)], example.plain
        parts = [jax.tree.map(lambda leaf: leaf[None], each) for each in made]
        if data.tagged:
            crops, tags, salient = self._tagged(jax.random.fold_in(key, 5), data.tagged, rest)
            parts.append(crops)
        stacked = jax.tree.map(lambda *each: jnp.concatenate(each), *parts)
        return stacked._replace(plain=plain, tags=tags, salient=salient)

    @property
    def _samples(self) -> int:
        return self.pipeline.framing.span(self.frames)

    @property
    def _example(self) -> Callable[..., Example]:
        return partial(_example, self.pipeline, self.augmentation.equaliser_db, self.frames)

    def _mixture(
        self, key: Array, sounds: SoundBank, over: Array | None = None
    ) -> tuple[Array, Array, Placed]:
        return draw_mixture(key, sounds, self.augmentation, self._samples, self.layout, over)

    def _crop(self, draws: Draws, stretches: Stretches) -> tuple[Array, Placed]:
        return draw_segment(draws, stretches, self.pipeline.classes, SEGMENT_SPEED, self._samples)

    def _unlabelled(self, key: Array, sounds: SoundBank, stretches: Stretches) -> Example:
        """A mixture over the crop. Its targets lack the events that the crop may hide."""
        crop_key, mixture_key, key = jax.random.split(key, 3)
        audio, _ = self._crop(Draws(crop_key), stretches)
        audio /= audio.std() + QUIETEST
        return self._example(key, *self._mixture(mixture_key, sounds, audio), plain=audio / 100)

    def _tagged(self, key: Array, tagged: Tagged, rest: Array) -> tuple[Example, Array, Array]:
        """Neighbouring crops, in which the classes without a tag are known to be absent."""
        keys, advance = jax.random.split(key, self.tagged + 1), self.frames * self.pipeline.hop
        draws, samples = Draws(keys[0]), (self.tagged - 1) * advance + self._samples
        audio, tags = draw_tagged(draws, tagged, self.augmentation.speed, samples)
        other, more = draw_tagged(draws, tagged, self.augmentation.speed, samples)
        paired = draws.chance(PAIR_CHANCE)
        audio = (audio + paired * draws.factor(2) * other) * amplitude(draws.between(-55, -20))
        tags |= paired & more
        crops = jnp.stack([audio[n * advance :][: self._samples] for n in range(self.tagged)])
        under = _under(draws, audio, rest, tagged.in_band)
        nothing = Placed(jnp.zeros(1), jnp.zeros(1), jnp.full(1, -1), jnp.zeros_like(tags)[None])
        made = jax.vmap(self._example, (0, 0, None, None))(keys[1:], crops, under, nothing)
        # Of a tagged class, the other outputs learn what its first one implies.
        unknown = jnp.pad(tags, (0, made.weights.shape[-1] - len(tags)))
        shape, step = made.weights.shape[:2], self.pipeline.step_samples
        steps = jnp.pad(audio, (0, step))[self.pipeline.framing.window // 2 :]
        steps = steps[: math.prod(shape) * step].reshape(-1, step)
        salient = _stands_out(steps, self.pipeline.scale.band).reshape(shape)
        weights = made.weights * ~unknown
        return made._replace(weights=weights), tags.astype(float), salient.astype(float)


def _stands_out(steps: Float[Array, "steps samples"], band: Band) -> Bool[Array, " steps"]:
    """Where a part of the `band`, in cycles a sample, has well over its usual power."""
    size = steps.shape[1]
    first = min(int(band[0] * size), size // 2 - 1)
    spectra = jnp.fft.rfft(steps * np.hanning(size))[:, first : max(int(band[1] * size), first + 1)]
    parts = int(np.clip(spectra.shape[1] // SALIENT_BINS, 1, SALIENT_BINS))
    spectra = spectra[:, : spectra.shape[1] // parts * parts].reshape(len(steps), parts, -1)
    power = lax.optimization_barrier(jnp.abs(spectra) ** 2).sum(axis=-1)
    power = lax.reduce_window(power, 0.0, lax.add, (SALIENT_STEPS, 1), (1, 1), "SAME")
    return (power > SALIENT_POWER * jnp.median(power, axis=0)).any(axis=1)


def _under(draws: Draws, audio: Array, rest: Array, in_band: np.ndarray) -> Array:
    """Half the time, a mixture's background at a level that leaves a recording's events clear."""
    balance = in_band * jnp.sqrt(jnp.mean(audio**2) / (jnp.mean(rest**2) + 1e-20))
    return rest * (balance * amplitude(draws.between(-40, 0)) * draws.chance(0.5))


def _crops_to_cover(pipeline: Pipeline, frames: int, lengths: np.ndarray) -> int:
    """Enough for nine in ten, as a few long recordings would slow every step."""
    crop = frames * pipeline.hop
    crops = min(math.ceil(np.percentile(lengths, 90) / crop), MOST_CROPS)
    if longer := np.count_nonzero(lengths > 1.25 * crops * crop):
        logger.warning(
            "%d of %d weakly labelled recordings are heard %.3g s at a time, which may lack the "
            "sound; cut them, and label the parts",
            *(longer, len(lengths), crops * crop / pipeline.sample_rate),
        )
    return crops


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
    narrow_chance: float = 0,
    plain: Array | None = None,
) -> Example:
    """Only a mixture may be narrowed, as a recording's events might be lost by that.

    `plain` is unlabelled audio within the `rest`, which must therefore stay.
    """
    event_key, rest_key, draw_key, network_key = jax.random.split(key, 4)
    half, top, draws = pipeline.framing.window // 2, pipeline.scale.band[1], Draws(draw_key)
    first, stop = _recorded(pipeline, frames, draws, placed)
    if plain is None:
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
    plain = None if plain is None else pipeline.spectrum(recorded(lax.optimization_barrier(plain)))
    return Example(spectrum, mask, targets, weights, jax.random.key_data(network_key), plain)
