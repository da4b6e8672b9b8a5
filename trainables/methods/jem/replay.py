"""The replay buffer, in which chains wait between training steps. Nothing here waits for the device."""

from collections.abc import Callable

import torch
from torch import Tensor

from trainables.methods.team import Team
from trainables.settings import Sgld


class ReplayBuffer:
    """One worker's rows of the buffer. A sampler without one has a row for each chain, and starts them all anew.

    All workers choose the same slots from the whole buffer, and pass each other the images that lie in them. So the
    chains are those of a single process, on any number of workers.
    """

    def __init__(self, settings: Sgld, chains: int, start: Callable[[int], Tensor]) -> None:
        self.start = start
        self.size, self.fresh = (settings.buffer, settings.fresh) if settings.buffer else (chains, 1.0)
        self.team = Team()
        self.images = self._rows = start(self.size)
        self.slots = torch.arange(chains, device=self.images.device)

    def join(self, team: Team) -> None:
        self.team = team
        # A spare last row stands for the other workers' slots. Leaving those out would mean waiting for the device.
        self._rows = torch.cat([team.mine(self.images), torch.zeros_like(self.images[:1])])
        self.images = self._rows[:-1]

    def draw(self) -> Tensor:
        """This worker's chains, from distinct slots. A few of them start anew."""
        device, chains = self.images.device, len(self.slots)
        self.slots.copy_(torch.rand(self.size, device=device).topk(chains).indices)
        fresh = torch.rand(chains, 1, 1, 1, device=device) < self.fresh
        return self.team.mine(torch.where(fresh, self.start(chains), self._in_slots()))

    def put_back(self, chains: Tensor) -> None:
        if self.team.size == 1:
            self.images.index_copy_(0, self.slots, chains)
        else:
            self._rows.index_copy_(0, self._own_rows(), self.team.whole(chains))
            self._rows[-1].zero_()

    def forget(self) -> None:
        self.images.copy_(self.team.mine(self.start(self.size)))

    def _in_slots(self) -> Tensor:
        if not self.team.connected:  # a step that is only tried out makes do with this worker's images
            return self.images[self.slots % len(self.images)]
        return self.team.summed(self._rows[self._own_rows()])

    def _own_rows(self) -> Tensor:
        is_mine = self.slots % self.team.size == self.team.rank
        return torch.where(is_mine, self.slots // self.team.size, len(self.images))
