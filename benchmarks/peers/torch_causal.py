"""The `causal` detector in PyTorch, channels-last, from mel bands to logits."""

from collections.abc import Callable
from typing import Any

import torch
from peers.spectrograms import magnitude, mel_matrix
from peers.tensors import DEVICE, conv, dense, kept_channels, tensor
from torch import Tensor, nn
from torch.nn import functional

from sedjax.features.mel import band_means
from sedjax.networks.stream_net import tap_offsets

FRAMES, DEPTH, QUIETEST, ROUNDING = 2, 1e-3, 1e-9, 1e-4


def trailing(combine: Callable[[Tensor, Tensor], Tensor], values: Tensor, width: int) -> Tensor:
    """Combine every `width` steps in a row. Doubling the span is faster than pooling."""
    result, span = values, 1
    for bit in f"{width:b}"[1:]:
        result, span = combine(result[:, span:], result[:, :-span]), 2 * span
        if bit == "1":
            result, span = combine(values[:, span:], result[:, :-1]), span + 1
    return result


def step_sums(bands: Tensor, mask: Tensor) -> Tensor:
    """Of `[batch, steps, frames, bands]`, and ones or zeros in `[batch, steps, frames, 1]`."""
    return torch.cat([bands.sqrt() * mask, mask], dim=-1).sum(dim=2)


def views(bands: Tensor, mask: Tensor, recent: Tensor, highest: Tensor) -> Tensor:
    """`[batch, steps, bands, views]`, from the total and the maximum of the past's sums."""
    usual = (recent[:, :, None, :-1] / recent[:, :, None, -1:].clamp(min=1)).square()
    usual_level = usual.mean(dim=-1, keepdim=True)
    level = bands.mean(dim=(2, 3), keepdim=True)
    silence = (DEPTH * torch.maximum(level, usual_level)).clamp(QUIETEST, ROUNDING)
    floor = DEPTH * usual_level + torch.where(level > 0, silence, ROUNDING)
    levels = (bands + (floor + DEPTH * bands.mean(dim=-1, keepdim=True))).log()
    shape = (levels - levels.mean(dim=-1, keepdim=True)) * (mask / 1.5)
    base = (usual + floor).log()
    contrast = levels - base
    peaks = (((highest[:, :, None, :-1] / FRAMES).square() + floor).log() - base).relu()
    novelty = (contrast.amax(dim=2, keepdim=True) - peaks).relu()
    whole = mask.amin(dim=2, keepdim=True)
    stacked = torch.cat([shape, contrast * mask, peaks * (whole / 2), novelty * whole], dim=2)
    return stacked.transpose(2, 3)


def normalised(hidden: Tensor) -> Tensor:
    return hidden * ((hidden * hidden).mean(dim=-1, keepdim=True) + 1e-6).rsqrt()


class Dilated(nn.Module):
    """Three taps over `[batch, steps, channels]`, as a convolution or as one matmul."""

    def __init__(self, params: Any, dilation: int, by_matmul: bool) -> None:
        super().__init__()
        self.dilation, self.by_matmul = dilation, by_matmul
        kernel = params["kernel"].reshape(1, 3, -1, params["kernel"].shape[-1])
        # Conv1d has no channels-last form, and would transpose its input and its output.
        self.conv = conv({**params, "kernel": kernel}, dilation=(1, dilation))

    def forward(self, rows: Tensor) -> Tensor:
        if not self.by_matmul:
            return self.conv(rows[:, None].permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1, 2)
        gap = self.dilation
        taps = torch.cat([rows[:, : -2 * gap], rows[:, gap:-gap], rows[:, 2 * gap :]], dim=-1)
        kernel = self.conv.weight.permute(0, 2, 3, 1).flatten(1)
        return functional.linear(taps, kernel, self.conv.bias)


class Causal(nn.Module):
    def __init__(self, pipeline: Any, weights: Any, by_matmul: bool = False) -> None:
        super().__init__()
        params, settings = weights.params["network"], pipeline.module
        self.memory = pipeline.preprocessor.memory_steps
        self.taps = tap_offsets(settings.layers, settings.look_ahead)
        if any(middle - first != last - middle for first, middle, last in self.taps):
            raise ValueError("with this delay, a layer's taps are not evenly spaced")
        if pipeline.members > 1:
            raise ValueError("the peer has one network, and the detector has several")
        layers = [params[f"Dense_{i}"] for i in range(1 + 2 * settings.layers)]

        def over_bands(n: int, steps: int) -> nn.Conv2d:
            kernel = params["Stem_0"][f"kernel_{n}"].reshape(4, steps, -1, settings.stem_channels)
            layer = {"kernel": kernel.swapaxes(0, 1), "bias": params["Stem_0"][f"bias_{n}"]}
            return conv(layer, stride=(1, 2), padding=(0, 1))

        self.stem = nn.ModuleList(map(over_bands, range(3), (3, 1, 1), strict=True))
        self.project, self.head = dense(layers[0]), dense(params["head"])
        self.dilated = nn.ModuleList(
            Dilated(layer, 2**i, by_matmul) for i, layer in enumerate(layers[1::2])
        )
        self.mix = nn.ModuleList(map(dense, layers[2::2]))
        rate, fft = pipeline.sample_rate, pipeline.framing.fft
        if pipeline.band:  # librosa has no mel scale that is stretched to a band
            low, high = (hertz * fft / rate for hertz in pipeline.band)
            mel = band_means(low, high, pipeline.framing.bins, pipeline.frontend.bands)
        else:
            mel = mel_matrix(rate, fft, pipeline.frontend.bands, rate / fft)
        self.register_buffer("mel", tensor(mel / mel.sum(axis=0).clip(min=1)))
        self.to(DEVICE, memory_format=torch.channels_last)

    def embed(self, seen: Tensor) -> Tensor:
        """The stem, on views that are padded in time already."""
        maps = seen.contiguous().permute(0, 3, 1, 2)
        for layer in self.stem:
            maps = layer(maps).relu_()
        return self.project(maps.permute(0, 2, 3, 1).flatten(2))

    def forward(
        self,
        features: Tensor,
        mask: Tensor,
        step_mask: Tensor | None = None,
        dropout: Tensor | None = None,
    ) -> Tensor:
        """`[batch, steps, activities and then onsets]`."""
        bands = features.reshape(len(features), -1, FRAMES, features.shape[-1])
        mask = mask.float().reshape(len(features), -1, FRAMES, 1)
        sums = functional.pad(step_sums(bands, mask), (0, 0, self.memory - 1, 0))
        nearest = self.memory // 16
        highest = trailing(torch.maximum, sums[:, :-nearest], self.memory - nearest)
        seen = views(bands, mask, trailing(torch.add, sums, self.memory), highest)
        if step_mask is not None:
            seen = seen * step_mask[..., None, None]
        hidden = self.embed(functional.pad(seen, (0, 0, 0, 0, -self.taps[0][0], self.taps[0][2])))
        for i, (before, _, after) in enumerate(self.taps[1:]):
            rows = normalised(hidden)
            if step_mask is not None:
                rows = rows * step_mask[..., None]
            inner = self.dilated[i](functional.pad(rows, (0, 0, -before, after))).relu()
            hidden = hidden + self.mix[i](inner if dropout is None else inner * dropout[:, i, None])
        return self.head(normalised(hidden))

    def loss(self, recipe: Any, batch: Any, survives: Tensor) -> Tensor:
        """The spectrum has its real and imaginary parts on a last axis."""
        spectrum, mask, targets, weights = (leaf.flatten(0, 1) for leaf in batch[:4])
        dropout = kept_channels(survives, len(mask), len(self.mix), self.project.out_features)
        logits = self(magnitude(*spectrum.unbind(-1)) @ self.mel, mask, mask[:, ::FRAMES], dropout)
        mean = functional.binary_cross_entropy_with_logits(logits, targets, weights)
        return mean * logits.shape[-1]
