"""A joint energy-based model (Grathwohl et al. 2019): a classifier whose logits are trained to be a density as well.

loss = cross_entropy(data) − mean f(data) + mean f(samples), with the samples drawn by SGLD
"""

from copy import deepcopy

import torch
from torch import Tensor

from trainables.data.dataset import ImageSet, Shape
from trainables.health import Health
from trainables.methods.base import Executor, Method, State
from trainables.networks import Net
from trainables.settings import Jem
from trainables.sgld import Sampler
from trainables.starts import GaussianStart, UniformStart


class JemMethod(Method):
    own_score = "logpx"
    settings: Jem

    def __init__(self, settings: Jem, net: Net, train: ImageSet) -> None:
        super().__init__(settings, net, train)
        # With less noise than the samples have, the data could be told from them by its smoothness alone.
        self.input_noise = max(settings.input_noise, settings.sgld.noise)
        gaussian = settings.sgld.start == "gaussian"
        self.start = GaussianStart(train, self.device) if gaussian else UniformStart(train.shape, self.device)
        self.sampler = Sampler(settings.sgld, settings.chains, self.start)
        self.sampling_net = net
        self.health = Health(train, self.input_noise, self.device)

    @classmethod
    def network(cls, settings: Jem, shape: Shape, classes: int) -> Net:
        return Net(settings.network, shape, classes, settings.energy_head)

    def step(self, images: Tensor, labels: Tensor, lr: float) -> None:
        self.execute(self._begin_sampling)
        for _ in range(self.settings.sgld.steps):
            self.execute(self._move)
        self.sampler.put_back()
        super().step(images, labels, lr)

    def _begin_sampling(self) -> None:
        self.sampling_net.eval()  # chains must not depend on each other, nor move the batch-norm statistics
        if self.sampling_net is not self.net:
            torch._foreach_copy_(list(self.sampling_net.state_dict().values()), list(self.net.state_dict().values()))
        self.sampler.draw()

    def _move(self) -> None:
        self.sampler.move(lambda x: self.sampling_net(x).logp)

    def loss(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        settings, samples = self.settings, self.sampler.chains
        both = torch.cat([images, samples]).requires_grad_(settings.slope_penalty > 0)
        logits, logp = self.net(both)
        logp_data, logp_samples = logp.split([len(images), len(samples)])
        cross_entropy = self.cross_entropy(logits[: len(images)])
        loss = cross_entropy - logp_data.mean() + logp_samples.mean()
        if settings.energy_penalty:
            loss = loss + settings.energy_penalty * (logp_data.square().mean() + logp_samples.square().mean())
        if settings.slope_penalty:
            (slope,) = torch.autograd.grad(logp.sum(), both, create_graph=True)
            loss = loss + settings.slope_penalty * settings.sgld.step_size * slope.square().sum() / len(both)
        health = self.health(logp_data.detach(), logp_samples.detach(), samples, self.sampler.slope)
        return loss, {"cross_entropy": cross_entropy, **health}

    def use(self, executor: Executor) -> None:
        super().use(executor)
        self.sampling_net = deepcopy(self.net).bfloat16().requires_grad_(False) if executor.half else self.net

    def evidence(self) -> State:
        return super().evidence() | {"samples": self.sampler.chains.clone(), "SGLD steps": self.sampler.slope.clone()}

    def state(self) -> State:
        start = {f"sampler.start.{name}": tensor for name, tensor in self.start.state_dict().items()}
        return super().state() | start | {"sampler.buffer": self.sampler.buffer}

    def samples(self) -> Tensor:
        return self.sampler.buffer[:64]

    def forget_samples(self) -> None:
        self.sampler.forget()
