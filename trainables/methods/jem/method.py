"""A joint energy-based model (Grathwohl et al. 2019): a classifier whose logits are trained to be a density as well.

loss = cross_entropy(data) − mean f(data) + mean f(samples), with the samples drawn by SGLD
"""

from copy import deepcopy

import torch
from torch import Tensor

from trainables.data.augmentation import augmented
from trainables.data.dataset import ImageSet, Shape
from trainables.methods.base import Executor, State
from trainables.methods.gradient import GradientMethod
from trainables.methods.jem.diagnostics import SamplerDiagnostics
from trainables.methods.jem.sampler import LogDensity, Sampler
from trainables.methods.jem.starts import START, fitted_start
from trainables.networks import Net
from trainables.settings import Augment, Jem


class JemMethod(GradientMethod):
    own_score = "logpx"
    capturable = True
    settings: Jem

    def __init__(self, settings: Jem, net: Net, train: ImageSet) -> None:
        super().__init__(settings, net, train)
        # With less noise than the samples have, the data could be told from them by its smoothness alone.
        self.input_noise = max(settings.input_noise, settings.sgld.noise)
        self.start = fitted_start(settings.sgld.start, train, self.device)
        self.sampler = Sampler(settings.sgld, settings.chains // settings.accumulate, self.start)
        self.diagnostics = SamplerDiagnostics(train, self.input_noise, self.device)
        self.use(self.execute)

    @classmethod
    def network(cls, settings: Jem, shape: Shape, classes: int) -> Net:
        return Net(settings.network, shape, classes, settings.energy_head)

    def before_loss(self) -> None:
        self.execute(self._begin_sampling)
        for _ in range(self.settings.sgld.steps):
            self.execute(self._move)
        self.sampler.put_back()

    def _begin_sampling(self) -> None:
        self.sampling_net.eval()  # chains must not depend on each other, nor move the batch-norm statistics
        if self.sampling_net is not self.net:
            torch._foreach_copy_(list(self.sampling_net.state_dict().values()), list(self.net.state_dict().values()))
        self.sampler.draw()

    def _move(self) -> None:
        self.sampler.move(self.sampling_logp)

    def loss(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        settings, samples = self.settings, self.sampler.chains
        apart = not settings.augment_density and settings.augment != Augment()
        data = augmented(self.images, Augment(), self.input_noise) if apart else images
        both = torch.cat([data, samples]).requires_grad_(settings.slope_penalty > 0)
        logits, logp = self.net(both)
        logp_data, logp_samples = logp.split([len(data), len(samples)])
        loss, signals = self.classification(self.net(images).logits if apart else logits[: len(data)], self.labels)
        loss = loss - logp_data.mean() + logp_samples.mean()
        if settings.energy_penalty:
            loss = loss + settings.energy_penalty * (logp_data.square().mean() + logp_samples.square().mean())
        if settings.slope_penalty:
            (slope,) = torch.autograd.grad(logp.sum(), both, create_graph=True)
            loss = loss + settings.slope_penalty * settings.sgld.step_size * slope.square().sum() / len(both)
        return loss, signals | self.diagnostics(logp_data.detach(), logp_samples.detach(), samples, self.sampler.slope)

    def use(self, executor: Executor) -> None:
        super().use(executor)
        net = self.net
        if executor.half or executor.compiled:  # frozen, or the compiled pass would find the weights' gradients too
            net = deepcopy(net).to(torch.bfloat16 if executor.half else torch.float32).requires_grad_(False)
        logp: LogDensity = lambda images: net(images).logp  # noqa: E731
        self.sampling_net, self.sampling_logp = net, torch.compile(logp, dynamic=False) if executor.compiled else logp

    def evidence(self) -> State:
        return super().evidence() | {"samples": self.sampler.chains.clone(), "SGLD steps": self.sampler.slope.clone()}

    def state(self) -> State:
        return super().state() | self.start.state_dict(prefix=START) | {"sampler.buffer": self.sampler.buffer}

    def samples(self) -> Tensor:
        return self.sampler.buffer[:64]

    def forget_samples(self) -> None:
        self.sampler.forget()
