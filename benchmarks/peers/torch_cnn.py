"""Paper A's CNN in PyTorch, channels-last."""

from typing import Any

import torch
from peers.tensors import DEVICE, conv, dense, norm
from torch import nn


def prepare(patches: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    """Denoised, normalised and compressed `[batch, frames, bands]`."""
    above = (patches - noise[:, None]).clamp_(min=0)
    above /= above.amax(dim=(1, 2), keepdim=True).clamp_(min=1e-30)
    return above.sqrt_()


class SeedCnn(nn.Module):
    def __init__(self, pipeline: Any, weights: Any) -> None:
        super().__init__()
        params, statistics = weights.params["network"], weights.statistics["network"]["batch_stats"]
        layers: list[nn.Module] = []
        for i in range(2):
            normalise = norm(nn.BatchNorm2d, params[f"BatchNorm_{i}"], statistics[f"BatchNorm_{i}"])
            layers += [normalise, conv(params[f"ConvReluPool_{i}"]), nn.ReLU(True), nn.AvgPool2d(2)]
        self.layers = nn.Sequential(*layers, nn.Flatten(), dense(params["Dense_0"]))
        self.to(DEVICE, memory_format=torch.channels_last)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        """Logits of prepared patches, with their leading axes joined."""
        return self.layers(patches.reshape(-1, *patches.shape[-2:], 1).permute(0, 3, 1, 2))

    def loss(self, recipe: Any, batch: Any, survives: torch.Tensor) -> torch.Tensor:
        patches, levels, labels, _ = batch
        logits = self(prepare(patches, (levels * patches.amax(dim=(1, 2)))[:, None]))
        return nn.functional.cross_entropy(
            logits, labels.long(), label_smoothing=recipe.label_smoothing
        )
