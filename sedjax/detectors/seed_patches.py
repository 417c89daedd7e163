"""The patches that `seed-cnn` trains on: the energy gate's choice from each clean clip."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from sedjax.detection.seeds import energy_gate
from sedjax.events import frames_to_samples, samples_to_frames
from sedjax.features.fourier import Framing
from sedjax.features.image import SifSettings, sif
from sedjax.scenes.bank import Clips, pack


class PatchSet(NamedTuple):
    """Class `c` has `counts[c]` patches, from `firsts[c]` on. A row is a frame, or a hop."""

    patches: Float[np.ndarray, "patches rows columns"]
    firsts: Int[np.ndarray, " classes"]
    counts: Int[np.ndarray, " classes"]


def gated_patches(
    clips: Clips,
    settings: SifSettings,
    width: int,
    hold_off: int,
    fraction: float,
    most: int,
    as_audio: bool = False,
) -> PatchSet:
    """Around each clip's `most` strongest frames that have over `fraction` of its peak energy.

    With `as_audio`, a patch is the samples that its frames are made of, in `audio_rows` of a hop.
    """
    # End to end, clips of any lengths take one compilation. The gaps keep them from interacting.
    gap = frames_to_samples(max(width, hold_off), settings.hop) + settings.window
    bank = pack(clips, gap=gap, grid=settings.hop)
    first_frames = samples_to_frames(bank.starts - gap // 2, settings.hop)
    image, frames, owners, chosen = jax.device_get(
        _gate(bank.samples, first_frames, settings, hold_off, fraction, most)
    )
    firsts = frames[chosen, None] - width // 2
    if as_audio:
        starts = frames_to_samples(firsts, settings.hop) - settings.window // 2
        size = frames_to_samples(audio_rows(width, settings.framing), settings.hop)
        patches = bank.samples.take(starts + np.arange(size), mode="clip")
        patches = patches.reshape(len(starts), -1, settings.hop)
    else:
        patches = image[firsts + np.arange(width)]
    counts = np.bincount(bank.labels[owners[chosen]], minlength=len(clips)).astype(np.int32)
    return PatchSet(patches, np.cumsum(counts, dtype=np.int32) - counts, counts)


def audio_rows(frames: int, framing: Framing) -> int:
    """The hops of audio that this many frames are made of."""
    return samples_to_frames(framing.span(frames), framing.hop)


@partial(jax.jit, static_argnames=("settings", "hold_off"))
def _gate(
    samples: Array,
    first_frames: Array,
    settings: SifSettings,
    hold_off: int,
    fraction: float,
    most: int,
) -> tuple[Array, Array, Array, Array]:
    image = sif(samples, settings)
    energy = image.sum(axis=1)
    owner = jnp.cumsum(jnp.zeros(len(energy), int).at[first_frames[1:]].set(1))
    peak = jax.ops.segment_max(energy, owner, len(first_frames))
    seeds = energy_gate(energy, fraction * peak[owner], hold_off)
    owners = jnp.where(seeds.valid, owner[seeds.frames], len(first_frames))
    owners, _, frames = lax.sort((owners, -energy[seeds.frames], seeds.frames), num_keys=2)
    rank = jnp.arange(len(owners)) - jnp.searchsorted(owners, owners)
    return image, frames, owners, seeds.valid & (rank < most)


def draw_patch(
    patches: PatchSet, draws: Float[Array, "3"], width: int
) -> tuple[Float[Array, "width columns"], Int[Array, ""]]:
    """From uniform numbers: any class alike, one of its patches, and `width` rows of that."""
    of_classes, of_class, of_shifts = draws
    _, stored, columns = patches.patches.shape
    label = (of_classes * len(patches.counts)).astype(int)
    index = patches.firsts[label] + (of_class * patches.counts[label]).astype(int)
    shift = (of_shifts * (stored - width + 1)).astype(int)
    return lax.dynamic_slice(patches.patches, (index, shift, 0), (1, width, columns))[0], label
