"""Stochastic gradient Langevin dynamics, with a replay buffer.

Each part works in place on tensors that stay on the device and never waits for the host, so it can run eagerly or be
captured as a CUDA graph.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from trainables.settings import Sgld

LogDensity = Callable[[Tensor], Tensor]  # images → f for each of them


def input_gradient(logp: LogDensity, images: Tensor) -> Tensor:
    """∂f/∂x, without touching the weights' gradients."""
    with torch.enable_grad():
        x = images.detach().requires_grad_()
        return torch.autograd.grad(logp(x).sum(), x)[0]


class Sampler:
    """A batch of SGLD chains, and the buffer from which they are drawn."""

    def __init__(self, settings: Sgld, chains: int, start: Callable[[int], Tensor]) -> None:
        self.settings = settings
        self.start = start
        self.buffer = start(settings.buffer)
        self.chains = self.buffer[:chains].clone()
        self.gradient = torch.zeros_like(self.chains)  # at the last move
        self.slots = torch.arange(chains, device=self.buffer.device)

    def draw(self) -> None:
        """Takes the chains from distinct slots of the buffer, and starts a few of them anew."""
        device = self.buffer.device
        self.gradient.zero_()
        lots = torch.rand(len(self.buffer), device=device)
        self.slots.copy_(lots.topk(len(self.slots)).indices)
        fresh = torch.rand(len(self.slots), 1, 1, 1, device=device) < self.settings.fresh
        self.chains.copy_(torch.where(fresh, self.start(len(self.slots)), self.buffer[self.slots]))

    def move(self, logp: LogDensity) -> None:
        """x ← x + step_size · ∂f/∂x + noise · N(0, 1). The chains stay float32 whatever the network computes in."""
        settings = self.settings
        gradient = self.gradient.copy_(input_gradient(logp, self.chains))
        if settings.clip:
            gradient = gradient.clamp(-settings.clip, settings.clip)
        self.chains.add_(gradient, alpha=settings.step_size)
        self.chains.add_(torch.randn_like(self.chains), alpha=settings.noise)
        if settings.clamp:
            self.chains.clamp_(-1, 1)

    def put_back(self) -> None:
        self.buffer.index_copy_(0, self.slots, self.chains)

    def forget(self) -> None:
        self.buffer.copy_(self.start(len(self.buffer)))
