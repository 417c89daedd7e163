"""Framing and the short-time Fourier transform."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Complex, Float, Int, Num

from sedjax.errors import UsageError
from sedjax.events import frames_to_samples, samples_to_frames
from sedjax.networks.kernels import by_platform

# FFT input of one tile on a CPU. It stays in cache, and XLA does not pass it between threads.
TILE_SAMPLES = 2**14
FFT_LANES = 8  # a CPU transforms this many frames at once, and any left over singly


@dataclass(frozen=True)
class Framing:
    """Periodic Hann windows of `window` samples every `hop`, each padded with zeros to `fft`.

    Beyond a recording's ends lie zeros or, with `holds_ends`, its first and last samples, so that
    an offset or a rumble makes no click there.
    """

    window: int
    hop: int
    fft: int
    holds_ends: bool = False

    @property
    def bins(self) -> int:
        return self.fft // 2 + 1

    @property
    def hann(self) -> Float[np.ndarray, " window"]:
        return np.hanning(self.window + 1)[:-1]

    def span(self, frames: int) -> int:
        """The samples that `transform` needs for this many frames."""
        return frames_to_samples(frames - 1, self.hop) + self.fft


def transform(
    segment: Float[Array, "*batch samples"], framing: Framing
) -> Complex[Array, "*batch frames bins"]:
    """The spectra of the frames that start at samples 0, `hop`, ... and fit with their padding."""
    count = (segment.shape[-1] - framing.fft) // framing.hop + 1
    if framing.fft % framing.hop:
        cut = partial(lax.dynamic_slice_in_dim, segment, slice_size=framing.fft, axis=-1)
        frames = jax.vmap(cut, out_axes=-2)(frames_to_samples(jnp.arange(count), framing.hop))
    else:  # whole hops side by side need no gather, which is slow in a batch
        hops = segment[..., : framing.span(count)].reshape(*segment.shape[:-1], -1, framing.hop)
        parts = [hops[..., i : i + count, :] for i in range(framing.fft // framing.hop)]
        frames = jnp.concatenate(parts, axis=-1)
    hann, mesh = np.pad(framing.hann, (0, framing.fft - framing.window)), _mesh_of(segment)
    if all(size == 1 or name in mesh.manual_axes for name, size in mesh.shape.items()):
        return jnp.fft.rfft(frames * hann.astype(segment.dtype))
    # XLA shards a matmul, but would gather the whole batch for an FFT.
    basis = np.fft.rfft(np.diag(hann)).view(float).astype(segment.dtype)
    pairs = jnp.matmul(frames, basis, precision=lax.Precision.HIGHEST)
    return lax.complex(pairs[..., ::2], pairs[..., 1::2])


def hold_ends(
    audio: Float[Array, " samples"], first: Array | int, stop: Array | int
) -> Float[Array, " samples"]:
    """The samples from `first` up to `stop`, with the nearest of them in place of the others."""
    places, last = jnp.arange(len(audio)), jnp.maximum(stop - 1, first)
    return jnp.where(places < first, audio[first], jnp.where(places > last, audio[last], audio))


class Tiles:
    """Audio cut into `count` segments for `transform`, each of `size` centred frames.

    The last one ends with the last frame, so it may overlap the one before.
    """

    def __init__(self, audio: Float[Array, " samples"], framing: Framing, most: int) -> None:
        self.framing, self.frames = framing, samples_to_frames(len(audio), framing.hop)
        even = -(-self.frames // max(1, -(-self.frames // most)))
        self.size = max(1, min(even + -even % FFT_LANES, self.frames))
        self.count = max(1, -(-self.frames // self.size))
        self._before, self._span = framing.window // 2, framing.span(self.size)
        mode = "edge" if framing.holds_ends and len(audio) else "constant"
        self._audio = jnp.pad(audio, (0, max(0, self._span - len(audio))), mode)

    def first(self, tile: Int[Array, "*shape"]) -> Int[Array, "*shape"]:
        """The number of a tile's first frame."""
        return jnp.minimum(tile * self.size, max(self.frames - self.size, 0))

    def _read(self, tile: Int[Array, ""]) -> tuple[Float[Array, " span"], Int[Array, ""]]:
        """The audio nearest to a tile's, and how much later it lies."""
        start = frames_to_samples(self.first(tile), self.framing.hop) - self._before
        inside = jnp.clip(start, 0, len(self._audio) - self._span)
        return lax.dynamic_slice_in_dim(self._audio, inside, self._span), inside - start

    def _shifted(self, nearest: Float[Array, " span"], by: Int[Array, ""]) -> Float[Array, " span"]:
        """Into padding at the ends, which spares the whole audio a padded copy."""
        margin = self.framing.fft
        beyond = jnp.where(by > 0, nearest[0], nearest[-1]) if self.framing.holds_ends else 0
        padding = jnp.full(margin + self._span + margin, beyond, nearest.dtype)
        return lax.dynamic_update_slice_in_dim(padding, nearest, margin + by, 0)[margin:-margin]

    def segment(self, tile: Int[Array, ""]) -> Float[Array, " span"]:
        return self._shifted(*self._read(tile))

    def map(self, function: Callable[[Array], Array]) -> Array:
        """Join the `[size, width]` results of every segment."""
        if self.count == 1:
            return function(self.segment(jnp.int32(0)))[: self.frames]

        def of_tile(turn: tuple[Array, Array]) -> Array:
            nearest, by = self._read(turn[0])
            return function(self._shifted(_with_derivative_of(nearest, turn[1]), by))

        # Read in the loop, each tile's gradient would be as long as the whole audio.
        tiles = jnp.arange(self.count)
        parts = lax.map(of_tile, (tiles, jax.vmap(self._read)(tiles)[0]))
        rows = parts.reshape(-1, parts.shape[-1])
        return (
            rows
            if len(rows) == self.frames
            else rows[: self.frames].at[-self.size :].set(parts[-1])
        )


@jax.custom_jvp
def _with_derivative_of(value: Array, same: Array) -> Array:
    """`value`; an equal array that only a derivative needs is never computed."""
    return value


_with_derivative_of.defjvp(lambda primals, tangents: (primals[0], tangents[1]))


def map_tiles(
    function: Callable[[Array], Array], audio: Float[Array, " samples"], framing: Framing
) -> Array:
    """Apply a frame-wise `function`, built on `transform`, to a clip's centred frames.

    A CPU takes a stretch at a time, so that the whole spectrogram never has to exist.
    """

    def in_tiles(audio: Array, most: int) -> Array:
        return Tiles(audio, framing, max(1, most)).map(function)

    return by_platform(
        audio,
        cpu=partial(in_tiles, most=TILE_SAMPLES // framing.fft),
        plain=partial(in_tiles, most=len(audio)),
    )


def check_floating(audio: Array | np.ndarray) -> None:
    if not jnp.issubdtype(audio.dtype, jnp.floating):
        raise UsageError(f"audio must be floating-point with full scale at 1, not {audio.dtype}")


def map_clips(
    function: Callable[..., Any],
    audio: Num[Array, "*batch samples"],
    *common: Any,
    in_turn: bool = True,
) -> Any:
    """`function(*common, clip)` over the leading axes: `in_turn` on a CPU, else by `vmap`.

    On a mesh each device maps its own clips, so `function` need know nothing of sharding. Pass
    weights in `common`: JAX lets it close over no array on a mesh with explicit axes.
    """

    def over_clips(audio: Array, common: Any) -> Any:
        one, batch = partial(function, *common), audio.shape[:-1]
        if not batch:
            return one(audio)
        clips = audio.reshape(math.prod(batch), audio.shape[-1])
        on_cpu = partial(lax.map, one) if in_turn else jax.vmap(one)
        result = by_platform(clips, cpu=on_cpu, plain=jax.vmap(one))
        return jax.tree.map(lambda leaf: leaf.reshape(*batch, *leaf.shape[1:]), result)

    check_floating(audio)
    audio = jnp.asarray(audio, jnp.promote_types(audio.dtype, jnp.float32))
    mesh = _mesh_of(audio)
    if mesh.empty or mesh.manual_axes:
        return over_clips(audio, common)
    with jax.sharding.use_abstract_mesh(mesh):
        if audio.ndim == 1:  # a caller's `vmap` may hide a sharded axis, which only XLA sees
            return jax.sharding.auto_axes(over_clips, out_sharding=jax.P())(audio, common)
        specs = _batch_spec(audio, mesh), jax.P()
        mapped = jax.shard_map(over_clips, in_specs=specs, out_specs=specs[0], check_vma=False)
        arguments = audio, common
        return mapped(*(jax.reshard(arguments, specs) if mesh.explicit_axes else arguments))


def _mesh_of(array: Array) -> jax.sharding.AbstractMesh:
    current = jax.sharding.get_abstract_mesh()
    return jax.typeof(array).sharding.mesh if current.empty else current


def _batch_spec(audio: Array, mesh: jax.sharding.AbstractMesh) -> jax.P:
    """Automatic axes do not show in a type, so each is given the first axis that it divides."""
    if mesh.explicit_axes:
        return jax.P(*jax.typeof(audio).sharding.spec[: audio.ndim - 1])
    left = np.array(audio.shape[:-1])
    names: list[tuple[str, ...]] = [()] * len(left)
    for name, size in mesh.shape.items():
        for axis in np.flatnonzero(left % size == 0)[:1]:
            names[axis], left[axis] = (*names[axis], name), left[axis] // size
    return jax.P(*names)


def spectrogram(
    reduce: Callable[[Array], Array], audio: Float[Array, "*batch samples"], framing: Framing
) -> Array:
    """`reduce(stft(audio))` for a frame-wise `reduce`, fused."""

    def of_segment(segment: Array) -> Array:
        return reduce(transform(segment, framing))

    return map_clips(partial(map_tiles, of_segment, framing=framing), audio)


@partial(jax.jit, static_argnames="framing")
def stft(
    audio: Float[Array, "*batch samples"], framing: Framing
) -> Complex[Array, "*batch frames bins"]:
    """Frame `i` is centred on sample `i * hop`, with zeros beyond the ends."""
    return spectrogram(lambda spectrum: spectrum, audio, framing)


@partial(jax.jit, static_argnames="framing")
def inverse_stft(
    spectrum: Complex[Array, "frames bins"], framing: Framing
) -> Float[Array, " samples"]:
    """The audio up to the last frame's centre whose `stft` is nearest, by least squares."""
    span = samples_to_frames(framing.window, framing.hop)

    def overlap_add(frames: Array) -> Array:
        padded = jnp.pad(
            frames, ((0, 0), (0, frames_to_samples(span, framing.hop) - framing.window))
        )
        hops = jnp.split(padded, span, axis=1)
        total = jnp.stack(
            [jnp.pad(part, ((i, span - 1 - i), (0, 0))) for i, part in enumerate(hops)]
        )
        return total.sum(axis=0).ravel()[framing.window // 2 :][
            : frames_to_samples(len(frames) - 1, framing.hop)
        ]

    hann = jnp.asarray(framing.hann, jnp.float32)
    frames = jnp.fft.irfft(spectrum, framing.fft)[:, : framing.window] * hann
    return overlap_add(frames) / overlap_add(jnp.broadcast_to(hann**2, frames.shape))
