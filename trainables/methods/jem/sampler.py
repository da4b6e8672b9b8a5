"""Stochastic gradient Langevin dynamics, with a replay buffer.

Each part works in place on tensors that stay on the device and never waits for the host, so it can run eagerly or be
captured as a CUDA graph.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from trainables.methods.team import Team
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
        self.team = Team()
        self.buffer = start(settings.buffer)
        self.chains = self.buffer[:chains].clone()
        self.gradient = torch.zeros_like(self.chains)  # at the last move
        self.slots = torch.arange(chains, device=self.buffer.device)

    def draw(self) -> None:
        """Takes the chains from distinct slots of the buffer, and starts a few of them anew."""
        device = self.buffer.device
        self.gradient.zero_()
        lots = torch.rand(self.settings.buffer, device=device)
        self.slots.copy_(lots.topk(len(self.slots)).indices)
        fresh = torch.rand(len(self.slots), 1, 1, 1, device=device) < self.settings.fresh
        self.chains.copy_(self.team.mine(torch.where(fresh, self.start(len(self.slots)), self._in_slots())))

    def move(self, logp: LogDensity) -> None:
        """x ← x + step_size · ∂f/∂x + noise · N(0, 1). The chains stay float32 whatever the network computes in."""
        settings = self.settings
        gradient = self.gradient.copy_(input_gradient(logp, self.chains))
        if settings.clip:
            gradient = gradient.clamp(-settings.clip, settings.clip)
        self.chains.add_(gradient, alpha=settings.step_size)
        self.chains.add_(self.team.noise(self.chains.shape, self.chains.device), alpha=settings.noise)
        if settings.clamp:
            self.chains.clamp_(-1, 1)

    def put_back(self) -> None:
        self.buffer.index_copy_(0, self.slots, self.chains)

    def forget(self) -> None:
        self.buffer.copy_(self.team.mine(self.start(self.settings.buffer)))

    def _in_slots(self) -> Tensor:
        return self.buffer[self.slots]


class SplitSampler(Sampler):
    """One worker's rows of the chains and of the buffer.

    All workers choose the same slots from the whole buffer, and pass each other the images that lie in them. So the
    chains are those of a single process, on any number of workers.
    """

    def __init__(self, whole: Sampler, team: Team) -> None:
        self.settings, self.start, self.slots, self.team = whole.settings, whole.start, whole.slots, team
        self.chains = team.mine(whole.chains).clone()
        self.gradient = torch.zeros_like(self.chains)
        # A spare last row stands for the other workers' slots. Leaving those out would mean waiting for the device.
        self._rows = torch.cat([team.mine(whole.buffer), torch.zeros_like(whole.buffer[:1])])
        self.buffer = self._rows[:-1]

    def put_back(self) -> None:
        self._rows.index_copy_(0, self._own_rows(), self.team.whole(self.chains))
        self._rows[-1].zero_()

    def _in_slots(self) -> Tensor:
        if not self.team.connected:  # a step that is only tried out makes do with this worker's images
            return self.buffer[self.slots % len(self.buffer)]
        return self.team.summed(self._rows[self._own_rows()])

    def _own_rows(self) -> Tensor:
        is_mine = self.slots % self.team.size == self.team.rank
        return torch.where(is_mine, self.slots // self.team.size, len(self.buffer))
