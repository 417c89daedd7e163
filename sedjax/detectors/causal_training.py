"""How `causal` learns: from mixtures made afresh, and from any labelled recordings as they are."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jaxtyping import Bool, Complex, Float

from sedjax.detectors.optimisers import muon
from sedjax.detectors.protocol import NO_WEIGHTS, Phase, Weights
from sedjax.events import amplitude, frames_to_samples
from sedjax.networks.layers import softplus
from sedjax.scenes.colouring import equalise, narrow, sharpen
from sedjax.scenes.ingredients import Ingredients, Material, gather_ingredients
from sedjax.scenes.passages import Stretches, draw_passage, gather_stretches
from sedjax.scenes.tracks import Draws, Placed, Variety, draw_mixture

if TYPE_CHECKING:
    from sedjax.detectors.causal import Causal

BEGINNING_WEIGHT = 3.0
MOST_SLOTS = 8
EDGE_CHANCE = 0.1  # of a recording that starts at an event; half of those end with it too
NARROW_CHANCE = 0.15
PASSAGE_SPEED = 1.08


class Example(NamedTuple):
    spectrum: Complex[Array, "*batch frames bins"]
    heard: Bool[Array, "*batch frames"]
    present: Bool[Array, "*batch steps"]
    targets: Float[Array, "*batch steps 2 classes"]
    dropout: Float[Array, "*batch members layers channels"]


def phase(detector: "Causal", material: Material) -> Phase:
    rate, samples = detector.sample_rate, _samples(detector)
    sounds, stretches = gather_ingredients(material, rate), None
    if material.passages:
        stretches = gather_stretches(
            material.passages, list(material.clips), rate, samples, PASSAGE_SPEED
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
    detector: "Causal", variety: Variety, data: tuple[Ingredients, Stretches | None], key: Array
) -> Example:
    """A mixture, and after it a passage if there are any."""
    sounds, stretches = data
    mixture_key, passage_key, *keys = jax.random.split(key, 4)
    events, rest, placed = draw_mixture(mixture_key, sounds, variety, _samples(detector))
    made = [_example(detector, keys[0], events, rest, placed, sounds.classes)]
    if stretches:
        draws = Draws(passage_key)
        audio, placed = draw_passage(draws, stretches, PASSAGE_SPEED, len(rest))
        audio *= draws.factor(10)
        balance = jnp.sqrt(jnp.mean(audio**2) / (jnp.mean(rest**2) + 1e-20))
        rest *= balance * amplitude(draws.between(-40, 0)) * draws.chance(0.5)
        made.append(_example(detector, keys[1], audio, rest, placed, sounds.classes))
    return jax.tree.map(lambda *each: jnp.stack(each), *made)


def _example(
    detector: "Causal", key: Array, events: Array, rest: Array, placed: Placed, classes: int
) -> Example:
    event_key, rest_key, draw_key, dropout_key = jax.random.split(key, 4)
    framing, size, draws = detector.framing, detector.step_samples, Draws(draw_key)
    # Stacked, or XLA would mix them again for every slice of the framing.
    events, rest = detector.spectrum(NO_WEIGHTS, jnp.stack([events, rest]))
    spectrum = equalise(event_key, events, detector.equaliser_db)
    spectrum += equalise(rest_key, sharpen(draws, rest), 1.5 * detector.equaliser_db)
    spectrum = narrow(draws, spectrum, detector.sample_rate, NARROW_CHANCE)

    # In steps from the first frame's centre. The crop stands for a whole recording.
    onsets, offsets = ((ends - framing.window // 2) / size for ends in placed[:2])
    real = (offsets > jnp.maximum(onsets, 0.5)) & (onsets < detector.crop_steps - 1)
    one = jnp.argmax(real)
    first, stop = jnp.floor(onsets[one] - draws.between(-1, 6)), offsets[one] + draws.between(1, 8)
    alone = draws.chance(EDGE_CHANCE / 2)
    first = jnp.where(real[one] & (alone | draws.chance(EDGE_CHANCE / 2)), jnp.maximum(first, 0), 0)
    stop = jnp.where(real[one] & alone, jnp.minimum(stop, detector.crop_steps), detector.crop_steps)

    steps = jnp.arange(detector.crop_steps)[:, None]
    begins = jnp.maximum(jnp.round(onsets), first)
    begun = real & (offsets > first) & (steps >= begins)
    active = begun & (steps < jnp.maximum(jnp.round(offsets), begins + 1))
    beginning = begun & (steps < begins + detector.beginning_steps)
    counts = jnp.stack([active, beginning], axis=1).astype(float) @ jax.nn.one_hot(
        placed.labels, classes
    )
    survives = 1 - detector.dropout
    dropout = jax.random.bernoulli(
        dropout_key, survives, (detector.members, detector.layers, detector.channels)
    )
    return Example(
        spectrum=spectrum,
        heard=detector.heard(len(spectrum), first * size, stop * size),
        present=(steps[:, 0] >= first) & (steps[:, 0] < stop),
        targets=jnp.minimum(counts, 1),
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
    errors = softplus(logits) - logits * batch.targets
    per_step = errors.sum(axis=-1) @ jnp.array([1, BEGINNING_WEIGHT])
    return jnp.where(batch.present, per_step, 0).mean(), {}
