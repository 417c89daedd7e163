"""Paper B's network in PyTorch, channels-last, from magnitudes as sedjax levels them."""

from typing import Any

import torch
from peers.torch_cnn import tensor
from torch import nn
from torch.nn import functional

POOLS = ((1, 1), (2, 4), (2, 2), (1, 2))


def conv(params: Any) -> nn.Conv2d:
    kernel = tensor(params["kernel"]).permute(3, 2, 0, 1)
    layer = nn.Conv2d(kernel.shape[1], kernel.shape[0], 3, padding=1, bias="bias" in params)
    layer.load_state_dict(
        {"weight": kernel} | ({"bias": tensor(params["bias"])} if "bias" in params else {})
    )
    return layer


def dense(params: Any) -> nn.Linear:
    layer = nn.Linear(*params["kernel"].shape)
    layer.load_state_dict({"weight": tensor(params["kernel"]).T, "bias": tensor(params["bias"])})
    return layer


def norm(kind: type, params: Any, statistics: Any) -> nn.Module:
    layer = kind(len(params["scale"]), momentum=0.02)
    layer.weight.data, layer.bias.data = tensor(params["scale"]), tensor(params["bias"])
    layer.running_mean, layer.running_var = tensor(statistics["mean"]), tensor(statistics["var"])
    return layer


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
    return layer


def cells(maps: torch.Tensor, channels: int) -> torch.Tensor:
    """Regroup frequency and channels; in channels-last memory it moves nothing."""
    return (
        maps.permute(0, 2, 3, 1).reshape(len(maps), maps.shape[2], -1, channels).permute(0, 3, 1, 2)
    )


class TwoStage(nn.Module):
    def __init__(self, settings: Any, weights: Any, mel: torch.Tensor) -> None:
        super().__init__()
        self.settings, self.mel, levels = settings, mel, settings.unet_levels
        unet, crnn = weights.params["denoiser"], weights.params["crnn"]
        self.down = nn.ModuleList(conv(unet[f"Conv_{i}"]) for i in range(levels))
        self.up = nn.ModuleList(conv(unet[f"Conv_{levels + i}"]) for i in range(levels))
        self.lstm, self.spread = recurrent(nn.LSTM, unet["Bidirectional_0"]), dense(unet["Dense_0"])
        self.convs = nn.ModuleList(conv(crnn[f"Conv_{i}"]) for i in range(4))
        self.norms = nn.ModuleList(
            norm(kind, crnn[f"BatchNorm_{i}"], weights.statistics["crnn"][f"BatchNorm_{i}"])
            for i, kind in enumerate([nn.BatchNorm1d] + [nn.BatchNorm2d] * 4)
        )
        self.gru, self.head = recurrent(nn.GRU, crnn["Bidirectional_0"]), dense(crnn["Dense_0"])
        self.to(memory_format=torch.channels_last)

    def mask(self, views: list[torch.Tensor]) -> torch.Tensor:
        fold, bins = self.settings.unet_fold, views[0].shape[-1]
        padding = -bins % (fold << (len(self.down) - 1))
        folded = [functional.pad(view, (0, padding)).unflatten(2, (-1, fold)) for view in views]
        maps, skips = torch.cat(folded, dim=-1).permute(0, 3, 1, 2), []
        for layer in self.down:
            maps = functional.elu_(layer(cells(maps, layer.in_channels)))
            skips.append(maps)
        flat = functional.elu(self.spread(self.lstm(maps.permute(0, 2, 3, 1).flatten(2))[0]))
        maps = flat.unflatten(2, (-1, maps.shape[1])).permute(0, 3, 1, 2)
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

    def loss(self, batch: Any, error_weight: float) -> torch.Tensor:
        mask = self.mask(batch.views)
        logits = self.logits(mask * batch.relative, batch.dropout)
        earlier = torch.cat([batch.targets[:, :1]] * 3 + [batch.targets[:, :-3]], dim=1)
        emphasis = 1 + self.settings.onset_weight * batch.targets * (1 - earlier)
        detection = functional.binary_cross_entropy_with_logits(logits, batch.targets, emphasis)
        return detection + error_weight * functional.mse_loss(mask * batch.noisy, batch.clean)
