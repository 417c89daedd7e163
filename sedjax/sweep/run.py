"""Share a sweep's scenes among the devices and add up their counts."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import jax
import numpy as np

from sedjax import devices
from sedjax.errors import UsageError
from sedjax.events import samples_to_seconds, seconds_to_samples
from sedjax.inference.model import Model
from sedjax.networks.kernels import on_cpu
from sedjax.scenes.bank import Clips, audible_span, pack
from sedjax.scenes.recipes import SceneSettings, scene_bank
from sedjax.sweep.results import LONGEST_DELAY_MS, Conditions, SweepResult
from sedjax.sweep.scene import Inputs, Plan, Tally, count_scenes

ROUND_SAMPLES = 160_000_000  # over all conditions, of the scenes that a device gets at a time


def run_sweep(
    model: Model,
    clips: Clips,
    scenes: SceneSettings = SceneSettings(),
    conditions: Conditions = Conditions(),
    *,
    backgrounds: Sequence[np.ndarray] = (),
    front_ends: Sequence[str] | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> SweepResult:
    """Score scenes made of `clips`, which are at the model's sample rate.

    The noise is white, unless there are `backgrounds` to take it from.
    """
    variants = tuple(front_ends or model.detector.variants)
    if unknown := [name for name in variants if name not in model.detector.variants]:
        raise UsageError(f"{model.detector.name} has no front end {unknown[0]!r}")
    samples = seconds_to_samples(scenes.duration, model.sample_rate)
    plan = Plan(model.detector, variants, samples, scenes.events, on_cpu())
    hosts = jax.process_count()
    count = min(devices.available(), math.ceil(scenes.scenes / hosts))
    most = max(1, ROUND_SAMPLES // (samples * len(conditions.keeps) * len(conditions.snrs)))
    most *= 3 if plan.on_cpu else 1  # it takes them in turn, so more cost no memory
    rounds = math.ceil(scenes.scenes / (hosts * count * most))
    batch = math.ceil(scenes.scenes / (hosts * count * rounds))
    with devices.failing_together():
        given = _inputs(model, clips, scenes, conditions, backgrounds)
    devices.require_same("model, clips and settings", (plan, scenes), given)
    inputs = devices.replicate(given, count)

    numbers = np.arange(rounds * hosts * count * batch, dtype=np.int32)
    totals = [np.zeros((), np.int64)] * 3
    for shares in numbers.reshape(rounds, hosts, count, batch):
        share = shares[jax.process_index()]
        tally = _program(plan, count)(inputs, share)
        hits, detections, delays = (np.asarray(part)[share < scenes.scenes] for part in tally)
        counts = hits.sum(axis=0), detections.sum(axis=0), _histogram(delays, model.sample_rate)
        totals = [total + more for total, more in zip(totals, counts, strict=True)]
        progress(min(int(shares.max()) + 1, scenes.scenes), scenes.scenes)
    return SweepResult(plan.variants, conditions, scenes, *map(devices.sum_over_hosts, totals))


def _histogram(delays: np.ndarray, sample_rate: int) -> np.ndarray:
    """The hits of `[scenes, keeps, snrs, variants, events]`, by whole milliseconds of delay."""
    counts = np.zeros((*delays.shape[1:-1], LONGEST_DELAY_MS + 1), np.int64)
    hits = np.nonzero(delays >= 0)
    milliseconds = np.ceil(samples_to_seconds(1000.0 * delays[hits], sample_rate)).astype(int)
    np.add.at(counts, (*hits[1:-1], np.minimum(milliseconds, LONGEST_DELAY_MS)), 1)
    return counts


@lru_cache(maxsize=8)
def _program(plan: Plan, count: int) -> Callable[[Inputs, np.ndarray], Tally]:
    return devices.parallel(partial(count_scenes, plan), count)


def _inputs(
    model: Model,
    clips: Clips,
    scenes: SceneSettings,
    conditions: Conditions,
    backgrounds: Sequence[np.ndarray],
) -> Inputs:
    grid = np.repeat(np.array(conditions.thresholds)[:, None], len(model.classes), axis=1)
    snrs = [math.inf if snr is None else snr for snr in conditions.snrs]
    bank = scene_bank(model.in_class_order(clips), scenes, model.sample_rate)
    leads = [audible_span(sound, model.sample_rate).start for sound in bank.sounds()]
    return Inputs(
        weights=model.weights,
        bank=bank,
        leads=jax.device_put(np.array(leads, np.int32)),
        backgrounds=pack({"": backgrounds}) if len(backgrounds) else None,
        seed=jax.device_put(np.uint32(scenes.seed)),
        keeps=jax.device_put(np.array(conditions.keeps, np.float32)),
        snrs=jax.device_put(np.array(snrs, np.float32)),
        thresholds=jax.device_put(np.vstack([grid, model.thresholds]).astype(np.float32)),
    )
