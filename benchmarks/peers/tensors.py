"""Where PyTorch runs, and its layers from sedjax's weights."""

from typing import Any

import numpy as np
import torch
from torch import nn

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")

# As XLA does by default.
torch.set_flush_denormal(True)
torch.backends.cudnn.benchmark = True
if DEVICE.type == "cuda":
    torch.set_float32_matmul_precision("high")


def tensor(array: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(array)).to(DEVICE)


def on_host(values: Any) -> np.ndarray:
    return values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)


def kept_channels(survives: torch.Tensor, *shape: int) -> torch.Tensor:
    """Dropout's factors for all layers, in one draw as sedjax makes it."""
    return (torch.rand(shape, device=DEVICE) < survives) / survives


def conv(params: Any, **options: Any) -> nn.Conv2d:
    """The kernel is `[height, width, inputs, outputs]`."""
    *size, inputs, outputs = params["kernel"].shape
    layer = nn.Conv2d(inputs, outputs, tuple(size), bias="bias" in params, **options)
    return _holding(layer, tensor(params["kernel"]).permute(3, 2, 0, 1), params)


def dense(params: Any) -> nn.Linear:
    return _holding(nn.Linear(*params["kernel"].shape), tensor(params["kernel"]).T, params)


def _holding(layer: Any, weight: torch.Tensor, params: Any) -> Any:
    bias = {"bias": tensor(params["bias"])} if "bias" in params else {}
    layer.load_state_dict({"weight": weight} | bias)
    return layer


def norm(kind: type, params: Any, statistics: Any) -> nn.Module:
    layer = kind(len(params["scale"]))
    layer.weight.data, layer.bias.data = tensor(params["scale"]), tensor(params["bias"])
    layer.running_mean, layer.running_var = tensor(statistics["mean"]), tensor(statistics["var"])
    return layer
