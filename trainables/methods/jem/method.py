"""A joint energy-based model (Grathwohl et al. 2019): a classifier whose logits are trained to be a density as well.

loss = cross_entropy(data) − mean f(data) + mean f(samples), with the samples drawn by SGLD
"""

from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from trainables.data.augmentation import augmented
from trainables.data.dataset import ImageSet, Shape
from trainables.errors import InputError
from trainables.methods.base import BUFFER, START, Executor, State
from trainables.methods.gradient import GradientMethod
from trainables.methods.jem.diagnostics import SamplerDiagnostics, sampler_health
from trainables.methods.jem.sampler import LogDensity, Sampler, SplitSampler
from trainables.methods.jem.starts import fitted_start, stored_start
from trainables.methods.team import Team
from trainables.networks import Net, Predictor
from trainables.settings import Jem
from trainables.tasks import Task

MAX_GENERATING_STEPS = 2000  # of SGLD, unless more are asked for
SHOWN_SAMPLES = 64


class JemMethod(GradientMethod):
    """Draws samples by SGLD before each loss, and trains the data to be likelier than they are."""

    own_score = Jem.own_score
    capturable = True
    first_draw_is_plain = True
    settings: Jem
    sampler_health = staticmethod(sampler_health)

    def __init__(self, settings: Jem, net: Net, train: ImageSet) -> None:
        super().__init__(settings, net, train)
        self.input_noise = self.data_noise()
        self.start = self.fit_start(train)
        self.sampler = Sampler(settings.sgld, settings.chains // settings.accumulate, self.start)
        self.diagnostics = SamplerDiagnostics(train, self.input_noise, self.device)
        self._sample_with(self.execute)

    def data_noise(self) -> float:
        """With less noise than the samples have, the data could be told from them by its smoothness alone."""
        return max(self.settings.input_noise, self.settings.sgld.noise)

    def fit_start(self, train: ImageSet) -> nn.Module:
        return fitted_start(self.settings.sgld.start, train, self.net.task, self.device)

    @classmethod
    def network(cls, settings: Jem, shape: Shape, task: Task) -> Net:
        return Net(settings.network, shape, task, settings.energy_head)

    def join(self, team: Team) -> None:
        super().join(team)
        self.sampler = SplitSampler(self.sampler, team)

    def before_loss(self) -> None:
        if self.sampling_net is not self.net:
            self.execute(self._copy_weights)
        self.execute_with_team(self.sampler.draw)
        for _ in range(self.settings.sgld.steps):
            self.execute(self._move)
        self.sampler.put_back()

    def _copy_weights(self) -> None:
        torch._foreach_copy_(list(self.sampling_net.state_dict().values()), list(self.net.state_dict().values()))

    def _move(self) -> None:
        if self.sampling_net.training:
            self.sampling_net.eval()  # chains must not depend on each other, nor move the batch-norm statistics
        self.sampler.move(self.sampling_logp)

    def loss(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        settings, samples = self.settings, self.sampler.chains
        # If the density is not to learn some of the augmentations, it gets the batch in a pass of its own.
        two_passes = settings.density_augment != settings.augment
        data = augmented(self.images, settings.density_augment, self.input_noise) if two_passes else images
        both = torch.cat([data, samples]).requires_grad_(settings.slope_penalty > 0)
        # The slope penalty differentiates twice, which only the plain kind of attention allows.
        with sdpa_kernel(SDPBackend.MATH) if settings.slope_penalty else nullcontext():
            logits, logp = self.net(both)
        logp_data, logp_samples = logp.split([len(data), len(samples)])
        class_logits = self.net(images).logits if two_passes else logits[: len(data)]
        loss, signals = self.classification(class_logits, self.labels)
        loss = loss - logp_data.mean() + logp_samples.mean()
        if settings.energy_penalty:
            loss = loss + settings.energy_penalty * (logp_data.square().mean() + logp_samples.square().mean())
        if settings.slope_penalty:
            (gradient,) = torch.autograd.grad(logp.sum(), both, create_graph=True)
            loss = loss + settings.slope_penalty * settings.sgld.step_size * gradient.square().sum() / len(both)
        measured = logp_data.detach(), logp_samples.detach(), samples, self.sampler.gradient
        return loss, signals | self.diagnostics(*map(self.team.whole, measured))

    def loss_precision(self) -> AbstractContextManager[object]:
        """Always float32, since the loss is a small difference between two large means."""
        return nullcontext()

    def use(self, executor: Executor) -> None:
        if (executor.half, executor.compiled) != (self.execute.half, self.execute.compiled):
            self._sample_with(executor)
        super().use(executor)

    def _sample_with(self, executor: Executor) -> None:
        if executor.compiled:
            # torch compiles one function at most eight times in a process, which may train many trials.
            torch.compiler.reset()
        net = self.net
        if executor.half or executor.compiled:  # frozen, or the compiled pass would find the weights' gradients too
            net = deepcopy(net).to(torch.bfloat16 if executor.half else torch.float32).requires_grad_(False)
        logp: LogDensity = lambda images: net(images).logp  # noqa: E731
        self.sampling_net = net
        self.sampling_logp = torch.compile(logp, dynamic=False) if executor.compiled else logp

    def step_results(self) -> State:
        sampled = {"samples": self.sampler.chains.clone(), "SGLD steps": self.sampler.gradient.clone()}
        return super().step_results() | sampled

    def rounded_results(self) -> State:
        return self.step_results()

    def state(self) -> State:
        return super().state() | self.start.state_dict(prefix=START) | {BUFFER: self.sampler.buffer}

    def samples(self) -> Tensor | None:
        return self.sampler.buffer[:SHOWN_SAMPLES]

    def forget_samples(self) -> None:
        self.sampler.forget()

    @classmethod
    def generate(
        cls, settings: Jem, net: Predictor, start: State, shape: Shape, label: int, count: int, steps: int | None = None
    ) -> Tensor:
        """Runs SGLD on log p(x, label). By default a chain runs as long as one did in training, on average."""
        sgld = settings.sgld
        if sgld.start != "uniform" and not start:
            raise InputError("This model was stored without the Gaussian that its chains began from. Train it on.")

        def joint_logp(images: Tensor) -> Tensor:
            logits, logp = net(images)
            return logp + net.task.of_classes(logits.log_softmax(dim=-1))[:, label]

        steps = steps or round(sgld.steps / max(sgld.fresh, sgld.steps / MAX_GENERATING_STEPS))
        first_images = stored_start(start, shape, label, net.device)
        drawn = []
        for done in range(0, count, settings.chains):
            chains = min(settings.chains, count - done)
            sampler = Sampler(replace(sgld, buffer=chains), chains, first_images)
            for _ in range(steps):
                sampler.move(joint_logp)
            drawn.append(sampler.chains)
        return torch.cat(drawn)
