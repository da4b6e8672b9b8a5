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


class Careless(Sampler):
    """Langevin's step with `backward()`, with names that a base class might have too, and returning the chains."""

    slope = 0.5

    def gradient(self, logp):
        with torch.no_grad():
            logp(self.chains[:1])
        x = self.chains.clone().requires_grad_()
        logp(x).sum().backward()
        return x.grad

    def move(self, logp):
        moved = self.chains + self.settings.step_size * self.gradient(logp)
        return moved + self.settings.noise * torch.randn_like(moved)


class NearTheMean(Start):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.layer = torch.nn.PReLU(init=0.0, device=self.device)

    def fit(self, images):
        self.mean = images.mean(dim=0)
        self.layer.weight.data.fill_(1)

    def forward(self, count):
        return self.layer(self.mean).detach() + self.options["spread"] * torch.randn(
            count, *self.shape, device=self.device
        )


def hinge(logp_data, logp_samples, margin):
    short = (margin - logp_data.mean() + logp_samples.mean()).relu()
    return short, {"short": short}


class Counting(JemMethod):
    def loss(self, images):
        self.buffer = getattr(self, "buffer", 0) + torch.ones(())
        self.data = self.train = self.pool = self.outliers = 0
        loss, signals = super().loss(images)
        return loss, signals | {"calls": self.buffer}
