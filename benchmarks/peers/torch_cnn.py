"""Paper A's CNN and its training in PyTorch, channels-last."""

from typing import Any

import numpy as np
import torch
from torch import nn


def tensor(array: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(array))


def network(weights: Any) -> nn.Module:
    """The network that holds these sedjax weights."""
    params, statistics = weights.params["cnn"], weights.statistics["cnn"]
    layers: list[nn.Module] = []
    for i, (inputs, outputs) in enumerate([(1, 6), (6, 12)]):
        norm, conv = nn.BatchNorm2d(inputs), nn.Conv2d(inputs, outputs, 5)
        norm.weight.data = tensor(params[f"BatchNorm_{i}"]["scale"])
        norm.bias.data = tensor(params[f"BatchNorm_{i}"]["bias"])
        norm.running_mean = tensor(statistics[f"BatchNorm_{i}"]["mean"])
        norm.running_var = tensor(statistics[f"BatchNorm_{i}"]["var"])
        conv.weight.data = tensor(params[f"ConvReluPool_{i}"]["kernel"]).permute(3, 2, 0, 1)
        conv.bias.data = tensor(params[f"ConvReluPool_{i}"]["bias"])
        layers += [norm, conv, nn.ReLU(inplace=True), nn.AvgPool2d(2)]
    dense = nn.Linear(*params["Dense_0"]["kernel"].shape)
    dense.weight.data = tensor(params["Dense_0"]["kernel"]).T.contiguous()
    dense.bias.data = tensor(params["Dense_0"]["bias"])
    return nn.Sequential(*layers, nn.Flatten(), dense).to(memory_format=torch.channels_last)


def prepare(patches: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
    """Denoised, normalised and compressed `[batch, 1, frames, bands]`."""
    above = (patches - noise[:, None]).clamp_(min=0)
    above /= above.amax(dim=(1, 2), keepdim=True).clamp_(min=1e-30)
    return above.sqrt_()[..., None].permute(0, 3, 1, 2)


def loss(
    cnn: nn.Module,
    patches: torch.Tensor,
    noise: torch.Tensor,
    labels: torch.Tensor,
    smoothing: float,
) -> torch.Tensor:
    logits = cnn(prepare(patches, noise))
    return nn.functional.cross_entropy(logits, labels, label_smoothing=smoothing)


def train(cnn: nn.Module, data: Any, settings: Any) -> float:
    """`settings.steps` updates on a sedjax `PatchSet`; the last loss."""
    patches, firsts, counts = map(tensor, data)
    shifted = patches.unfold(1, settings.patch, 1).transpose(2, 3)
    optimiser = torch.optim.AdamW(cnn.parameters(), weight_decay=settings.weight_decay, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, settings.learning_rate, settings.steps, pct_start=1 / 8, cycle_momentum=False
    )
    cnn.train()
    for _ in range(settings.steps):
        draws = torch.rand(4, settings.batch_size)
        labels = (draws[0] * len(counts)).long()
        chosen = firsts[labels] + (draws[1] * counts[labels]).long()
        batch = shifted[chosen, (draws[2] * shifted.shape[1]).long()]
        level = 10 ** (-(3 + draws[3] * settings.training_floor_db) / 20)
        noise = (level * batch.amax(dim=(1, 2)))[:, None]
        value = loss(cnn, batch, noise, labels, settings.label_smoothing)
        optimiser.zero_grad()
        value.backward()
        optimiser.step()
        schedule.step()
    return value.item()
