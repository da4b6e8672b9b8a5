"""The workers that train one model together, and what they exchange. A team of one exchanges nothing.

Rows are dealt like cards: worker r of n has rows r, r + n, r + 2n and so on. So two batches that are joined on each
worker are that worker's share of the two whole batches joined.

Their ports have no password, so they send only tensors and JSON. torch's calls for objects would unpickle what came.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch import distributed as dist

T = TypeVar("T")


@dataclass
class Team:
    """One worker's view of its team. Every worker must make the same exchanges, in the same order."""

    rank: int = 0
    size: int = 1
    connected: bool = False  # to the others, through the default process group

    @property
    def first(self) -> bool:
        """Whether this worker validates, decides and stores for all."""
        return self.rank == 0

    @contextmanager
    def apart(self) -> Iterator[None]:
        """For steps that are only tried out. Each worker takes its own, as if the others had found the same."""
        connected, self.connected = self.connected, False
        try:
            yield
        finally:
            self.connected = connected

    def mine(self, whole: Tensor) -> Tensor:
        """This worker's rows."""
        return whole[self.rank :: self.size] if self.size > 1 else whole

    def whole(self, mine: Tensor) -> Tensor:
        """Every worker's rows, in their order. Gradients flow back to the worker that a row came from."""
        if not self.connected:
            return mine.repeat_interleave(self.size, dim=0) if self.size > 1 else mine
        places = [mine if rank == self.rank else torch.zeros_like(mine) for rank in range(self.size)]
        return self.summed(torch.stack(places, dim=1).flatten(0, 1))

    def summed(self, tensor: Tensor) -> Tensor:
        """Over the workers. It can be differentiated any number of times."""
        return _Sum.apply(tensor) if self.connected else self.size * tensor

    def average(self, tensors: Sequence[Tensor]) -> None:
        """Replaces each tensor by its mean over the workers, all in one exchange."""
        if self.connected:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            dist.all_reduce(flat)
            means = flat.div_(self.size).split([tensor.numel() for tensor in tensors])
            torch._foreach_copy_(list(tensors), [mean.view_as(old) for mean, old in zip(means, tensors, strict=True)])

    def noise(self, shape: Sequence[int], device: torch.device, dim: int = 0) -> Tensor:
        """Standard normal noise: this worker's rows, along `dim`, of what one process would draw for all."""
        whole = [length * self.size if axis == dim else length for axis, length in enumerate(shape)]
        drawn = torch.normal(0.0, 1.0, whole, device=device)
        return self.mine(drawn.movedim(dim, 0)).movedim(0, dim) if self.size > 1 else drawn

    def agreed(self, value: T, kind: Any = None, sender: int = 0) -> T:
        """The sender's value. The others read its JSON as a `kind`, which is the type of their own value by default."""
        if not self.connected:
            return value
        from trainables.settings.parsing import parse, to_json  # here, so that a lone worker needs nothing but torch

        if self.rank != sender:
            return parse(kind or type(value), json.loads(self.receive(sender)))
        content = to_json(value, indent=None)
        for rank in range(self.size):
            if rank != sender:
                self.send(content, rank)
        return value

    def send(self, content: bytes, receiver: int) -> None:
        dist.send(torch.tensor([len(content)]), receiver)
        dist.send(torch.frombuffer(bytearray(content), dtype=torch.uint8), receiver)

    def receive(self, sender: int) -> bytes:
        length = torch.tensor([0])
        dist.recv(length, sender)
        content = torch.empty(int(length), dtype=torch.uint8)
        dist.recv(content, sender)
        return content.numpy().tobytes()


class _Sum(torch.autograd.Function):
    """The sum over all workers, whose gradient is the sum of theirs."""

    @staticmethod
    def forward(context: Any, tensor: Tensor) -> Tensor:
        total = tensor.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(total)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        return _Sum.apply(gradient)
