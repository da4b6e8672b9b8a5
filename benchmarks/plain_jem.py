"""JEM's training step as the paper gives it: eager float32, with the replay buffer on the host."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainables.networks import Net
from trainables.settings import Jem


class PlainJem:
    """The baseline against which jemsweep's step is timed."""

    def __init__(self, settings: Jem, net: Net, shape: tuple[int, int, int]) -> None:
        self.settings = settings
        self.net = nn.Sequential(net.body, net.head).to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        self.device = net.device
        self.optimizer = torch.optim.Adam(self.net.parameters(), settings.lr)
        self.buffer = torch.empty(settings.sgld.buffer, *shape).uniform_(-1, 1)

    def f(self, images: Tensor) -> Tensor:
        return self.net(images).logsumexp(dim=1)

    def move(self, chains: Tensor) -> Tensor:
        sgld = self.settings.sgld
        for _ in range(sgld.steps):
            chains = chains.detach().requires_grad_()
            (gradient,) = torch.autograd.grad(self.f(chains).sum(), chains)
            chains = chains + sgld.step_size * gradient + sgld.noise * torch.randn_like(chains)
        return chains.detach()

    def loss(self, images: Tensor, labels: Tensor, samples: Tensor) -> Tensor:
        logits = self.net(images)
        return F.cross_entropy(logits, labels) - logits.logsumexp(dim=1).mean() + self.f(samples).mean()

    def step(self, images: Tensor, labels: Tensor) -> float:
        slots = torch.randint(len(self.buffer), (self.settings.chains,))
        fresh = torch.rand(len(slots), 1, 1, 1) < self.settings.sgld.fresh
        chains = torch.where(fresh, torch.empty_like(self.buffer[slots]).uniform_(-1, 1), self.buffer[slots])
        samples = self.move(chains.to(self.device))
        self.buffer[slots] = samples.cpu()
        images = images.to(self.device)
        loss = self.loss(images + self.settings.input_noise * torch.randn_like(images), labels.to(self.device), samples)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()  # the paper's loop checks it for divergence at every step
