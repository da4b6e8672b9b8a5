"""Parts of a JEM, written in the ways that users write them."""

import torch

from jemsweep import JemMethod, Sampler, Start


class Momentum(Sampler):
    """It makes its state late, puts new tensors in the place of old ones, and knows nothing of workers."""

    def move(self, logp):
        x = self.chains.requires_grad_()
        (gradient,) = torch.autograd.grad(logp(x).sum(), x)
        self.velocity = self.options["beta"] * getattr(self, "velocity", 0) + gradient
        self.chains = x + self.settings.step_size * self.velocity + self.settings.noise * torch.randn_like(x)


class FastMomentum(Sampler):
    capturable = True

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.velocity = torch.zeros_like(self.chains)

    def move(self, logp):
        self.velocity.mul_(self.options["beta"]).add_(self.slope(logp))
        self.chains += self.settings.step_size * self.velocity + self.settings.noise * torch.randn_like(self.chains)


class NearTheMean(Start):
    def fit(self, images):
        self.mean = images.mean(dim=0)

    def forward(self, count):
        return self.mean + self.options["spread"] * torch.randn(count, *self.shape, device=self.device)


def hinge(logp_data, logp_samples, margin):
    short = (margin - logp_data.mean() + logp_samples.mean()).relu()
    return short, {"short": short}


class Counting(JemMethod):
    def loss(self, images):
        self.buffer = getattr(self, "buffer", 0) + torch.ones(())
        loss, signals = super().loss(images)
        return loss, signals | {"calls": self.buffer}
