"""How `causal` learns: from mixtures made afresh, and from any labelled recordings as they are."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jaxtyping import Bool, Complex, Float

from sedjax.detection.losses import BEGINNING_WEIGHT
from sedjax.detectors.optimisers import muon
from sedjax.detectors.protocol import NO_WEIGHTS, Phase, Weights
from sedjax.events import amplitude, frames_to_samples
from sedjax.features.fourier import hold_ends
from sedjax.scenes.colouring import equalise, narrow, sharpen
from sedjax.scenes.segments import Stretches, draw_segment, gather_stretches
from sedjax.scenes.sound_bank import DataSet, SoundBank, sound_bank
from sedjax.scenes.tracks import Draws, Placed, Variety, draw_mixture

if TYPE_CHECKING:
    from sedjax.detectors.causal import Causal

MOST_SLOTS = 8
START_CHANCE, END_CHANCE = 0.2, 0.4  # of a recording that starts, or ends, with an event
TIGHT_CHANCE = 0.3  # of one that is cut to a short event, or as short around anything else
SHORT_STEPS = 12  # a longer event is known by its middle, so fewer recordings need be cut to it
RUN_CHANCE = 0.12
PAUSE_CHANCE = 0.05  # of a background that sets in after digital silence, as a triggered one does
EDGE_STEPS, EDGE_WEIGHT = 8, 3.0  # a recording's ends are a small part of it, and unlike the rest
NARROW_CHANCE = 0.15
SEGMENT_SPEED = 1.08


class Example(NamedTuple):
    spectrum: Complex[Array, "*batch frames bins"]
    heard: Bool[Array, "*batch frames"]
    present: Bool[Array, "*batch steps"]
    targets: Float[Array, "*batch steps 2 classes"]
    weights: Float[Array, "*batch steps 2 classes"]  # of the targets; 0 where they are unknown
    dropout: Float[Array, "*batch members layers channels"]


def phase(detector: "Causal", data_set: DataSet) -> Phase:
    rate, samples = detector.sample_rate, _samples(detector)
    sounds, stretches = sound_bank(data_set, rate), None
    if data_set.segments:
        stretches = gather_stretches(
            data_set.segments, list(data_set.clips), rate, samples, SEGMENT_SPEED
        )
    lengths = (sounds.offsets - sounds.onsets)[: sounds.firsts[sounds.classes]]
    variety = Variety(
        event_chance=detector.event_chance,
        distractor_chance=detector.distractor_chance,
        layer_chance=detector.layer_chance,
        quiet_chance=detector.quiet_chance,
        ebr=(detector.lowest_ebr, detector.highest_ebr),
        speed=detector.speed,
        slots=int(
            np.clip(
                samples / (2 * lengths.mean() + 8 * detector.step_samples), 1, MOST_SLOTS
            ).round()
        ),
        cut_chance=detector.cut_chance,
        shortest_cut=detector.wait // 8,
        run_chance=RUN_CHANCE,
        run_gaps=(detector.gap_steps * detector.step_samples // 2, samples // 4),
    )
    warm_up = detector.steps // 20 + 1
    peak = detector.learning_rate
    ramps = (
        optax.linear_schedule(0, peak, warm_up),
        optax.linear_schedule(peak, 0, detector.steps - warm_up + 1),
    )
    return Phase(
        name="mixtures",
        data=(sounds, stretches),
        example=partial(examples, detector, variety),
        loss=partial(loss, detector),
        trainable=tuple(
            jax.eval_shape(partial(detector.init, classes=1), jax.random.key(0)).params
        ),
        schedule=optax.join_schedules(ramps, [warm_up]),
        steps=detector.steps,
        batch_size=detector.batch_size // (2 if stretches else 1),
        optimiser=partial(muon, weight_decay=detector.weight_decay),
        independent=True,
    )


def _samples(detector: "Causal") -> int:
    """Those of a crop, and the half windows that reach beyond it."""
    crop = frames_to_samples(detector.crop_steps, detector.step_samples)
    return detector.framing.span(crop // detector.framing.hop)


def examples(
    detector: "Causal", variety: Variety, data: tuple[SoundBank, Stretches | None], key: Array
) -> Example:
    """A mixture, and after it a segment if there are any."""
    sounds, stretches = data
    mixture_key, segment_key, *keys = jax.random.split(key, 4)
    events, rest, placed = draw_mixture(mixture_key, sounds, variety, _samples(detector))
    made = [_example(detector, keys[0], events, rest, placed)]
    if stretches:
        draws = Draws(segment_key)
        audio, placed = draw_segment(draws, stretches, sounds.classes, SEGMENT_SPEED, len(rest))
        audio *= draws.factor(10)
        balance = jnp.sqrt(jnp.mean(audio**2) / (jnp.mean(rest**2) + 1e-20))
        rest *= balance * amplitude(draws.between(-40, 0)) * draws.chance(0.5)
        made.append(_example(detector, keys[1], audio, rest, placed))
    return jax.tree.map(lambda *each: jnp.stack(each), *made)


def _recorded(detector: "Causal", draws: Draws, placed: Placed) -> tuple[Array, Array]:
    """The first sample and the stop of the part that stands for a whole recording.

    People cut recordings at their sounds, so an end often lies at an event's, or just beyond.
    """
    size, first = detector.step_samples, detector.framing.window // 2
    stop = first + detector.crop_steps * size
    onsets, offsets = placed.onsets, placed.offsets
    inside = (placed.labels >= 0) & (offsets > onsets) & (onsets >= first) & (onsets < stop - size)
    lengths = jnp.where(inside, offsets - onsets, jnp.inf)
    shortness = jnp.minimum(SHORT_STEPS * size / lengths, 1) ** 2
    chosen = jnp.argmax(shortness.cumsum() > draws.between(0, shortness.sum()))
    tight = draws.chance(TIGHT_CHANCE * shortness[chosen])
    earliest = jnp.where(tight, chosen, jnp.argmin(jnp.where(inside, onsets, jnp.inf)))
    latest = jnp.where(tight, chosen, jnp.argmax(jnp.where(inside, onsets, -1)))
    before, after = (size * jnp.maximum(draws.between(-6, 6), 0) for _ in range(2))
    # Else a short recording would be taken for an event, whatever it held.
    elsewhere = draws.between(first - onsets[earliest], stop / 2 - onsets[earliest])
    elsewhere *= tight & draws.chance(0.2)
    start = jnp.maximum(onsets[earliest] - before + elsewhere, first)
    end = jnp.minimum(offsets[latest] + after + elsewhere, stop)
    start = jnp.where(tight | draws.chance(START_CHANCE * shortness[earliest]), start, first)
    end = jnp.where(tight | draws.chance(END_CHANCE * shortness[latest]), end, stop)
    return start.astype(int), jnp.maximum(end, start + detector.shortest).astype(int)


def _targets(detector: "Causal", placed: Placed, first: Array) -> tuple[Array, Array]:
    """Whether each class is on and has just begun, and whether that is known, from `first` on."""
    steps = jnp.arange(detector.crop_steps)[:, None]
    onsets, offsets = ((ends - first) / detector.step_samples for ends in placed[:2])
    # Of an event that began earlier, a last trace is too little to know it by.
    real = (offsets > onsets) & ((offsets > 0.5) | (onsets > -0.5))
    begins = jnp.maximum(jnp.round(onsets), 0)
    begun = real & (steps >= begins)
    active = begun & (steps < jnp.maximum(jnp.round(offsets), begins + 1))
    beginning = begun & (steps < begins + detector.beginning_steps)
    classes = jax.nn.one_hot(placed.labels, placed.unknown.shape[1])
    targets = jnp.stack([active, beginning], axis=1).astype(float) @ classes > 0
    unknown = (active | beginning).astype(float) @ placed.unknown.astype(float) > 0
    return targets.astype(float), targets | ~unknown[:, None]


def _example(detector: "Causal", key: Array, events: Array, rest: Array, placed: Placed) -> Example:
    event_key, rest_key, draw_key, dropout_key = jax.random.split(key, 4)
    half, draws = detector.framing.window // 2, Draws(draw_key)
    first, stop = _recorded(detector, draws, placed)
    rest *= jnp.arange(len(rest)) >= draws.below(len(rest)) * draws.chance(PAUSE_CHANCE)

    def recorded(audio: Array) -> Array:
        moved = lax.dynamic_slice_in_dim(jnp.pad(audio, (0, len(audio))), first - half, len(audio))
        return hold_ends(moved, half, half + stop - first)

    # Stacked, or XLA would mix them again for every slice of the framing.
    events, rest = detector.spectrum(NO_WEIGHTS, jax.vmap(recorded)(jnp.stack([events, rest])))
    spectrum = equalise(event_key, events, detector.equaliser_db)
    spectrum += equalise(rest_key, sharpen(draws, rest), 1.5 * detector.equaliser_db)
    spectrum = narrow(draws, spectrum, detector.sample_rate, NARROW_CHANCE)
    # What starts after the end was not recorded.
    placed = placed._replace(offsets=jnp.where(placed.onsets < stop, placed.offsets, placed.onsets))
    targets, known = _targets(detector, placed, first)
    steps = jnp.arange(detector.crop_steps)
    left = (stop - first) / detector.step_samples - steps
    emphasis = jnp.where(jnp.minimum(steps, left) < EDGE_STEPS, EDGE_WEIGHT, 1.0)
    survives = 1 - detector.dropout
    dropout = jax.random.bernoulli(
        dropout_key, survives, (detector.members, detector.layers, detector.channels)
    )
    return Example(
        spectrum=spectrum,
        heard=detector.heard(len(spectrum), stop - first),
        present=jnp.arange(detector.crop_steps) * detector.step_samples < stop - first,
        targets=targets,
        weights=known * emphasis[:, None, None],
        dropout=dropout / survives,
    )


def loss(detector: "Causal", weights: Weights, batch: Example) -> tuple[Array, dict[str, Any]]:
    network = detector.network(batch.targets.shape[-1])

    def logits_of(example: Example) -> Any:
        views, _ = detector.views(detector.features(weights, example.spectrum), example.heard)
        each: list[Any] = [
            network.apply({"params": weights.params[part]}, views, example.present, None, dropout)
            for part, dropout in zip(detector.parts, example.dropout, strict=True)
        ]
        return jnp.stack(each)

    batch = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), batch)
    logits = jax.vmap(logits_of, out_axes=1)(batch)
    errors = batch.weights * (jax.nn.softplus(logits) - logits * batch.targets)
    per_step = errors.sum(axis=-1) @ jnp.array([1, BEGINNING_WEIGHT])
    return jnp.where(batch.present, per_step, 0).mean(), {}
