"""A training step in PyTorch: gradients, clipping, and AdamW or Muon."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import torch
from peers.tensors import DEVICE
from torch import Tensor, nn

SMALLEST_MATRIX, MOMENTUM, ITERATIONS, QUINTIC = 8, 0.95, 4, (3.4445, -4.775, 2.0315)


def trainable(network: nn.Module) -> list[nn.Parameter]:
    return [parameter for parameter in network.parameters() if parameter.requires_grad]


class Muon:
    """`torch.optim.Muon` takes no convolution kernels. Kernels of one shape share the matmuls."""

    def __init__(self, kernels: Sequence[nn.Parameter], rate: float, decay: float) -> None:
        ordered = sorted(kernels, key=Tensor.size)
        self.groups = [list(group) for _, group in groupby(ordered, Tensor.size)]
        self.momenta = [torch.zeros_like(self._stacked(group)) for group in self.groups]
        self.rate, self.decay = rate, decay

    @staticmethod
    def _stacked(kernels: Sequence[Tensor]) -> Tensor:
        return torch.stack([kernel.detach().flatten(1) for kernel in kernels])

    @torch.no_grad()
    def step(self) -> None:
        for group, momentum in zip(self.groups, self.momenta, strict=True):
            gradient = self._stacked([kernel.grad for kernel in group])
            x = gradient.lerp_(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
            tall = x.shape[1] > x.shape[2]
            x = (x.mT if tall else x) / (x.norm(dim=(1, 2), keepdim=True) + 1e-8)
            for _ in range(ITERATIONS):
                gram = x @ x.mT
                gram = torch.baddbmm(gram, gram, gram, beta=QUINTIC[1], alpha=QUINTIC[2])
                x = torch.baddbmm(x, gram, x, beta=QUINTIC[0])
            size = self.rate * 0.2 * x.shape[2] ** 0.5
            for kernel, update in zip(group, x.mT if tall else x, strict=True):
                kernel.mul_(1 - self.rate * self.decay)
                kernel.sub_(update.reshape(kernel.shape), alpha=size)


class Trainer:
    def __init__(
        self, network: Any, recipe: Any, rate: float, dropout: float, compiled: bool = False
    ) -> None:
        self.parameters, self.recipe, self.dropout = trainable(network.train()), recipe, dropout
        self.loss: Callable[..., Tensor] = (
            torch.compile(network.loss, dynamic=False) if compiled else network.loss
        )
        muon, decay = recipe.optimiser.muon, recipe.optimiser.weight_decay
        kernels, rest = [], []
        for each in self.parameters:
            is_kernel = each.ndim == 4 or (each.ndim == 2 and min(each.shape) > SMALLEST_MATRIX)
            (kernels if muon and is_kernel else rest).append(each)
        adam = torch.optim.AdamW(rest, rate, weight_decay=0 if muon else decay, fused=True)
        self.optimisers = adam, Muon(kernels, rate, decay)

    def gradients(self, parts: Sequence[Any], dropout: float = 0.0) -> list[Tensor]:
        """The mean loss over the parts of a batch, and then its gradients."""
        for parameter in self.parameters:
            parameter.grad = None
        # As a tensor, so that one compiled program serves with dropout and without.
        total, survives = 0, torch.full((), 1 - dropout, device=DEVICE)
        for part in parts:
            loss = self.loss(self.recipe, part, survives) / len(parts)
            loss.backward()
            total += loss.detach()
        return [total, *(parameter.grad for parameter in self.parameters)]

    def train(self, parts: Sequence[Any], steps: int) -> None:
        for _ in range(steps):
            self.gradients(parts, self.dropout)
            nn.utils.clip_grad_norm_(self.parameters, self.recipe.optimiser.clip_norm, foreach=True)
            for optimiser in self.optimisers:
                optimiser.step()
