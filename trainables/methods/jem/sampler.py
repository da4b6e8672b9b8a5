"""Samplers, which move a batch of chains towards the places where f is high."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from trainables.methods.ascent import stepped
from trainables.methods.jem.parts import class_named
from trainables.settings import Jem, Sgld

LogDensity = Callable[[Tensor], Tensor]  # images → f for each of them


class Sampler:
    """A batch of chains. A subclass overrides `move`. The tensors that it keeps on `self` are saved with the trial."""

    # Whether it may take the fast path. `move` must then read no value on the host, and update its tensors in place.
    capturable = False

    def __init__(self, chains: Tensor, settings: Sgld, options: Mapping[str, Any]) -> None:
        self.chains = chains  # float32, whatever the network computes in
        self.settings = settings
        self.options = options
        self.gradient = torch.zeros_like(chains)  # what `slope` last found, which the guard watches
        self.has_slope = False  # whether `move` calls it

    def begin(self) -> None:
        """Is called when `chains` holds new ones, before their first move."""

    def move(self, logp: LogDensity) -> None:
        """One step of Langevin dynamics (Welling and Teh 2011): x ← x + step_size · ∂f/∂x + noise · N(0, 1)."""
        settings, gradient = self.settings, self.slope(logp)
        if settings.clip:
            gradient = gradient.clamp(-settings.clip, settings.clip)
        self.chains.add_(gradient, alpha=settings.step_size)
        self.chains.add_(torch.randn_like(self.chains), alpha=settings.noise)
        if settings.clamp:
            self.chains.clamp_(-1, 1)

    def slope(self, logp: LogDensity) -> Tensor:
        """∂f/∂x at the chains. It leaves the weights' gradients alone."""
        with torch.enable_grad():
            x = self.chains.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(logp(x).sum(), x)
        self.gradient.copy_(gradient)
        self.has_slope = True
        return gradient

    def take_step(self, logp: LogDensity) -> None:
        """Calls `move`, which may put a new tensor in `chains`. The old one gets its values, as CUDA graphs need."""
        chains, self.chains = self.chains, self.chains.detach()
        with torch.enable_grad():
            self.move(logp)
        self.chains = chains.copy_(self.chains.detach())


class Langevin(Sampler):
    """The usual step."""

    capturable = True


class UnitSteps(Sampler):
    """Steps of the length `step_size` along ∂f/∂x. However steep f grows, they cannot overshoot."""

    capturable = True

    def move(self, logp: LogDensity) -> None:
        self.chains = stepped(self.chains, self.slope(logp), self.settings.step_size, self.chains, radius=None)
        self.chains.add_(torch.randn_like(self.chains), alpha=self.settings.noise)


BUILT_IN = {"langevin": Langevin, "unit": UnitSteps}


def new_sampler(settings: Jem, chains: Tensor) -> Sampler:
    sgld = settings.sgld
    return class_named(sgld.sampler, BUILT_IN, Sampler)(chains, sgld, settings.options | sgld.options)
