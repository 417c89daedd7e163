"""What the machine can do at best: the fastest side of each row is its limit."""

import jax
import jax.numpy as jnp
import numpy as np
import scipy.fft
import torch
from harness import Way, compare
from peers.spectrograms import in_threads
from peers.tensors import DEVICE, tensor
from results import Result, Setup
from rows.common import spread

from sedjax.networks.kernels import on_cpu

FFT, TILE = 512, 128


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _in_jax(result: Result) -> Result:
    """No sedjax code runs here, so nothing is a speed-up."""
    result.timings[0].name = "JAX"
    for timing in result.timings:
        timing.is_peer = False
    return result


def matmul(setup: Setup, size: int) -> Result:
    left, right = _noise(2, size, size)
    a, b, out = tensor(left), tensor(right), tensor(left)
    others = {
        "PyTorch": [Way(lambda: torch.mm(a, b, out=out))],
        "NumPy": [Way(lambda: left @ right)],
    }
    ours = spread(lambda right, rows: rows @ right, right, left)
    return _in_jax(compare(setup, ours, others, 1e-5, flops=2 * size**3))


def fft(setup: Setup, count: int) -> Result:
    """One tile again and again, so that it stays in a CPU's cache. 2.5 n log2 n FLOPs each."""
    tile = _noise(TILE if on_cpu() else count // 2, FFT)
    turns, pair = count // len(tile), tensor([tile] * 2)

    def in_jax(_: None, tiles: jax.Array) -> jax.Array:
        def again(_: int, last: jax.Array) -> jax.Array:
            # Without a tie to the last result, XLA would transform only once.
            tied = tiles.at[0, 0, 0].add(0 * last[0, 0, 0].real)
            return jnp.fft.rfft(tied)

        first = jnp.zeros((*tiles.shape[:2], FFT // 2 + 1), jnp.complex64)
        return jax.lax.fori_loop(0, turns // 2, again, first)

    def in_scipy(_: int) -> np.ndarray:
        for _ in range(turns // 2):
            last = scipy.fft.rfft(tile)
        return last

    def with_torch() -> torch.Tensor:
        for _ in range(turns // 2):
            last = torch.fft.rfft(pair)
        return last

    others = {
        "PyTorch": [Way(with_torch)],
        "SciPy": [Way(lambda: np.stack(in_threads(in_scipy, range(2))))],
    }
    ours = spread(in_jax, None, np.stack([tile] * 2))
    return _in_jax(compare(setup, ours, others, 1e-5, flops=count * 2.5 * FFT * np.log2(FFT)))


def memory(setup: Setup, megabytes: int) -> Result:
    """Negate an array in place: one read and one write."""
    values = _noise(megabytes * 250_000)
    held, in_torch = [jnp.array(values)], torch.tensor(values, device=DEVICE)
    negate = jax.jit(jnp.negative, donate_argnums=0)

    def in_jax() -> jax.Array:
        held[0] = negate(held[0])
        return held[0]

    ours = Way(in_jax, output=in_jax)
    others = {"PyTorch": [Way(in_torch.neg_, output=in_torch.neg_)]}
    return _in_jax(compare(setup, ours, others, 1e-6, bytes_moved=2 * values.nbytes))
