"""Paper B's network in PyTorch, channels-last, and the levelling that its loss starts with."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from peers.spectrograms import magnitude, mel_matrix
from peers.tensors import DEVICE, conv, dense, kept_channels, norm, tensor
from torch import nn
from torch.nn import functional

POOLS = ((1, 1), (2, 4), (2, 2), (1, 2))
ERROR_SCALE = 10.0
BLOCK, DEPTH, QUIETEST, ROUNDING = 8, 1e-3, 1e-9, 1e-4


def recurrent(kind: type, params: Any) -> nn.Module:
    kernels = tensor(params["inputs"]["kernel"]).T.chunk(2)
    biases, hidden = tensor(params["inputs"]["bias"]).chunk(2), tensor(params["recurrent"]).mT
    units = hidden.shape[-1]
    forget = torch.zeros_like(biases[0])
    forget[units : 2 * units] = kind is nn.LSTM
    layer = kind(kernels[0].shape[1], units, batch_first=True, bidirectional=True)
    layer.load_state_dict(
        {
            f"{name}_l0{suffix}": values
            for i, suffix in enumerate(("", "_reverse"))
            for name, values in zip(
                ("weight_ih", "weight_hh", "bias_ih", "bias_hh"),
                (kernels[i], hidden[i], biases[i], forget),
                strict=True,
            )
        }
    )
    for constant in (layer.bias_hh_l0, layer.bias_hh_l0_reverse):
        constant.requires_grad_(False)
    return layer


def cells(maps: torch.Tensor, channels: int) -> torch.Tensor:
    """Regroup frequency and channels; in channels-last memory it moves nothing."""
    return (
        maps.permute(0, 2, 3, 1).reshape(len(maps), maps.shape[2], -1, channels).permute(0, 3, 1, 2)
    )


def levelled(magnitudes: torch.Tensor, reach: int, floor: float) -> tuple[torch.Tensor, ...]:
    """Magnitudes over the level within `reach` blocks, and the denoiser's two views of them."""
    batch, frames, _ = magnitudes.shape
    spare = -frames % BLOCK

    def in_blocks(values: torch.Tensor) -> torch.Tensor:
        values = functional.pad(values, (0, 0, 0, spare)) if spare else values
        return values.view(batch, -1, BLOCK, values.shape[-1])

    starts = torch.arange(0, frames, BLOCK, device=DEVICE)
    triangle = (reach + 1 - (starts[:, None] - starts).abs() / BLOCK).relu_()
    triangle /= triangle @ (frames - starts[:, None]).clamp(max=BLOCK).float()

    def local_mean(blocks: torch.Tensor) -> torch.Tensor:
        blocks[:, -1, BLOCK - spare :] = 0
        return (triangle @ blocks.sum(dim=2))[:, :, None]

    blocks = in_blocks(magnitudes)
    loudness = blocks.mean(dim=-1, keepdim=True)
    loudest = functional.max_pool1d(loudness.amax(dim=(2, 3)), 2 * reach + 1, 1, reach)
    silence = (DEPTH * loudest).clamp_(QUIETEST, ROUNDING)[..., None, None]
    relative = blocks / local_mean((loudness + silence).log_()).exp_()
    logarithm = (relative + floor).log_()
    contrast = logarithm - local_mean(logarithm)
    return tuple(each.flatten(1, 2)[:, :frames] for each in (relative, logarithm.div_(2), contrast))


class TwoStage(nn.Module):
    def __init__(self, pipeline: Any, weights: Any) -> None:
        super().__init__()
        self.settings = s = pipeline.preprocessor
        rate, levels = pipeline.sample_rate, s.denoiser.unet_levels
        self.level_frames = math.ceil(round(s.level_reach * rate) / pipeline.hop)
        mel = mel_matrix(rate, pipeline.framing.fft, s.mel_bands, s.lowest_hertz)
        self.register_buffer("mel", tensor(np.ascontiguousarray(mel / mel.sum(axis=0).clip(min=1))))
        unet, crnn = weights.params["preprocessor"]["denoiser"], weights.params["network"]
        statistics = weights.statistics["network"]["batch_stats"]
        self.down = nn.ModuleList(conv(unet[f"Conv_{i}"], padding=1) for i in range(levels))
        self.up = nn.ModuleList(conv(unet[f"Conv_{levels + i}"], padding=1) for i in range(levels))
        self.lstm, self.spread = recurrent(nn.LSTM, unet["Bidirectional_0"]), dense(unet["Dense_0"])
        self.convs = nn.ModuleList(conv(crnn[f"Conv_{i}"], padding=1) for i in range(4))
        self.norms = nn.ModuleList(
            norm(kind, crnn[f"BatchNorm_{i}"], statistics[f"BatchNorm_{i}"])
            for i, kind in enumerate([nn.BatchNorm1d] + [nn.BatchNorm2d] * 4)
        )
        self.gru, self.head = recurrent(nn.GRU, crnn["Bidirectional_0"]), dense(crnn["Dense_0"])
        self.to(DEVICE, memory_format=torch.channels_last)

    def mask(self, views: Sequence[torch.Tensor]) -> torch.Tensor:
        fold, bins = self.settings.denoiser.unet_fold, int(views[0].shape[-1])
        padding = -bins % (fold << (len(self.down) - 1))
        folded = [
            functional.pad(view, (0, padding)).reshape(*view.shape[:2], -1, fold) for view in views
        ]
        maps, skips = torch.cat(folded, dim=-1).permute(0, 3, 1, 2), []
        for layer in self.down:
            maps = functional.elu_(layer(cells(maps, layer.in_channels)))
            skips.append(maps)
        flat = functional.elu(self.spread(self.lstm(maps.permute(0, 2, 3, 1).flatten(2))[0]))
        maps = flat.reshape(*flat.shape[:2], -1, maps.shape[1]).permute(0, 3, 1, 2)
        for layer, skip in zip(self.up, reversed(skips), strict=True):
            maps = layer(cells(maps, layer.in_channels) + skip)
            maps = functional.softplus(maps) if layer is self.up[-1] else functional.elu_(maps)
        return maps.permute(0, 2, 3, 1).flatten(2)[..., :bins]

    def logits(self, relative: torch.Tensor, dropout: torch.Tensor | None = None) -> torch.Tensor:
        log_mel = torch.log(relative @ self.mel + self.settings.floor)
        maps = self.norms[0](log_mel.flatten(0, 1)).view(*log_mel.shape, 1).permute(0, 3, 1, 2)
        for i, (layer, normalise, pool) in enumerate(
            zip(self.convs, self.norms[1:], POOLS, strict=True)
        ):
            maps = normalise(layer(maps))
            maps = functional.relu_(maps if pool == (1, 1) else functional.max_pool2d(maps, pool))
            if dropout is not None:
                maps = maps * dropout[:, i, : maps.shape[1], None, None]
        return self.head(self.gru(maps.permute(0, 2, 3, 1).flatten(2))[0])

    def forward(self, relative: torch.Tensor, *views: torch.Tensor) -> torch.Tensor:
        return self.logits(relative * (self.mask(views) + self.settings.mask_floor))

    def loss(self, recipe: Any, batch: Any, survives: torch.Tensor) -> torch.Tensor:
        """The spectra have their real and imaginary parts on a last axis."""
        s, targets = self.settings, batch.targets
        noisy, clean = (magnitude(*each.unbind(-1)) for each in (batch.noisy, batch.clean))
        relative, *views = levelled(noisy, math.ceil(self.level_frames / BLOCK), s.floor)
        mask = self.mask(views)
        dropout = kept_channels(survives, len(mask), len(POOLS), self.convs[-1].out_channels)
        logits = self.logits((mask + s.mask_floor) * relative, dropout)
        earlier = torch.cat([targets[:, :1]] * 3 + [targets[:, :-3]], dim=1)
        weight = recipe.loss.event_weight * (1 + recipe.loss.onset_weight * (1 - earlier))
        emphasis = torch.where(targets > 0, weight, batch.weights)
        detection = functional.binary_cross_entropy_with_logits(logits, targets, emphasis)
        errors = functional.mse_loss(mask * noisy, clean, reduction="none").sum(dim=(1, 2))
        powers = torch.linalg.vector_norm(noisy, dim=(1, 2)) ** 2 + noisy[0].numel() * QUIETEST**2
        return detection + recipe.denoise_weight * ERROR_SCALE * (errors / powers).mean()
