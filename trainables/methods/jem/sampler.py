"""Samplers, which move a batch of chains towards the places where f is high."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from trainables.methods.ascent import gradient_of, stepped
from trainables.settings import Jem, Sgld
from trainables.settings.references import imported_subclass

LogDensity = Callable[[Tensor], Tensor]  # images → f for each of them


class Sampler:
    """A batch of chains. A subclass overrides `move`. The tensors that it keeps on `self` are saved with the trial."""

    # Whether it may take the fast path. `move` must then read no value on the host, and update its tensors in place.
    capturable = False

    def __init__(self, chains: Tensor, settings: Sgld, options: Mapping[str, Any]) -> None:
        self.chains = chains  # float32, whatever the network computes in
        self.settings = settings
        self.options = options
        self.slope_for_guard = torch.zeros_like(chains)
        self.has_slope_for_guard = False  # whether `move` calls `slope`, which notes what it finds

    def begin(self) -> None:
        """Is called when `chains` holds new ones, before their first move."""

    def move(self, logp: LogDensity) -> Tensor | None:
        """One step of Langevin dynamics (Welling and Teh 2011): x ← x + step_size · ∂f/∂x + noise · N(0, 1)."""
        settings, gradient = self.settings, self.slope(logp)
        if settings.clip:
            gradient = gradient.clamp(-settings.clip, settings.clip)
        self.chains.add_(gradient, alpha=settings.step_size)
        self.chains.add_(torch.randn_like(self.chains), alpha=settings.noise)
        if settings.clamp:
            self.chains.clamp_(-1, 1)
        return self.chains

    def slope(self, logp: LogDensity) -> Tensor:
        """∂f/∂x at the chains. It leaves the weights' gradients alone."""
        gradient = gradient_of(logp, self.chains)
        self.slope_for_guard.copy_(gradient)
        self.has_slope_for_guard = True
        return gradient


class Langevin(Sampler):
    """The usual step."""

    capturable = True


class UnitSteps(Sampler):
    """Steps of the length `step_size` along ∂f/∂x. However steep f grows, they cannot overshoot."""

    capturable = True

    def move(self, logp: LogDensity) -> Tensor:
        moved = stepped(self.chains, self.slope(logp), self.settings.step_size, self.chains, radius=None)
        return moved.add_(torch.randn_like(moved), alpha=self.settings.noise)


BUILT_IN = {"langevin": Langevin, "unit": UnitSteps}


def new_sampler(settings: Jem, chains: Tensor) -> Sampler:
    sgld = settings.sgld
    kind = BUILT_IN.get(sgld.sampler) or imported_subclass(sgld.sampler, Sampler)
    return kind(chains, sgld, settings.options | sgld.options)


def take_step(sampler: Sampler, logp: LogDensity) -> None:
    """`move` may change the chains, replace them or return new ones. They end up in place, as CUDA graphs need."""
    chains, sampler.chains = sampler.chains, sampler.chains.detach()
    with torch.enable_grad():
        returned = sampler.move(logp)
    moved = returned if isinstance(returned, Tensor) and returned.shape == chains.shape else sampler.chains
    sampler.chains = chains.copy_(moved.detach())
