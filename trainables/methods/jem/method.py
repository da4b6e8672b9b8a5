"""A joint energy-based model (Grathwohl et al. 2019): a classifier whose logits are trained to be a density as well.

loss = cross_entropy(data) + generative_weight · (mean f(samples) − mean f(data)), with the samples drawn by SGLD
"""

from collections.abc import Mapping
from contextlib import nullcontext
from copy import deepcopy

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import wrap_torch_function

from trainables.data.dataset import ImageSet, Shape
from trainables.methods.ascent import gradient_of
from trainables.methods.base import BUFFER, START, Executor, State
from trainables.methods.density import DensityMethod
from trainables.methods.health import SamplerHealth
from trainables.methods.jem.curriculum import Curriculum
from trainables.methods.jem.diagnostics import SamplerDiagnostics, sampler_health
from trainables.methods.jem.losses import generative_loss
from trainables.methods.jem.replay import ReplayBuffer
from trainables.methods.jem.sampler import new_sampler, take_step
from trainables.methods.jem.starts import Start, new_start, stored_start
from trainables.methods.team import Team
from trainables.networks import Net, Predictor
from trainables.networks.net import batch_norms
from trainables.settings import Jem, Training
from trainables.settings.references import is_reference
from trainables.tasks import Task

MAX_GENERATING_STEPS = 2000  # of the sampler, unless more are asked for
SHOWN_SAMPLES = 64
CURRICULUM = f"{START}curriculum."  # a pulled model takes as many steps as training had come to


class JemMethod(DensityMethod):
    """Draws samples before each loss, and trains the data to be likelier than they are."""

    settings: Jem

    def __init__(self, settings: Jem, net: Net, train: ImageSet) -> None:
        settings = Jem.of(settings)
        super().__init__(settings, net, train)
        self.input_noise = self.data_noise()
        self.generative_loss = generative_loss(settings)
        rise_at = settings.sgld.rise_at
        self.curriculum = Curriculum(settings.sgld.steps, rise_at).to(self.device) if rise_at else None
        self._start_chains()
        self._sample_with(self.execute)
        self.allows_half = self.sampler.capturable
        self.capturable = self.capturable and self.sampler.capturable and not self.curriculum

    @classmethod
    def network(cls, settings: Training, shape: Shape, task: Task) -> Net:
        return super().network(Jem.of(settings), shape, task)

    def data_noise(self) -> float:
        """With less noise than the samples have, the data could be told from them by its smoothness alone."""
        return max(self.settings.input_noise, self.settings.sgld.noise)

    def new_start(self) -> Start:
        return new_start(self.settings, self.labelled_set.shape, self.device)

    def _start_chains(self) -> None:
        settings, chains = self.settings, self.settings.chains // self.settings.accumulate
        self.start = self.new_start()
        self.start.learn(self.labelled_set if settings.sgld.start == "classes" else self.density_set, self.net.task)
        self.replay = ReplayBuffer(settings.sgld, chains, self.start)
        self.sampler = new_sampler(settings, self.replay.images[:chains].clone())
        self.diagnostics = SamplerDiagnostics(self.density_set, self.input_noise, self.device)

    def add_unlabelled(self, images: ImageSet) -> None:
        super().add_unlabelled(images)
        self._start_chains()

    def join(self, team: Team) -> None:
        super().join(team)
        self.replay.join(team)
        self.sampler = new_sampler(self.settings, team.mine(self.sampler.chains).clone())

    def before_loss(self) -> None:
        super().before_loss()
        if self.sampling_net is self.net:
            self.net.eval()  # chains must not depend on each other, nor move the batch-norm statistics
        else:
            self.execute(self._copy_weights)
        self.execute_with_team(self._draw)
        execute = self.execute_with_team if self.settings.batch_norm_mode == "apart" else self.execute
        for _ in range(int(self.curriculum.steps) if self.curriculum else self.settings.sgld.steps):
            execute(self._move)
        if not self.sampler.has_slope_for_guard:
            self.sampler.slope_for_guard.copy_(gradient_of(self._height, self.sampler.chains))
        self.replay.put_back(self.sampler.chains)

    def _copy_weights(self) -> None:
        torch._foreach_copy_(list(self.sampling_net.state_dict().values()), list(self.net.state_dict().values()))

    def _draw(self) -> None:
        self.sampler.chains.copy_(self.replay.draw())
        with self.as_whole_batch():
            self.sampler.begin()

    def _move(self) -> None:
        with self.as_whole_batch():
            take_step(self.sampler, self._height)

    def _height(self, images: Tensor) -> Tensor:
        """What the chains climb."""
        output = self.sampling_pass(images)
        if not self.settings.sgld.conditional:
            return output.logp
        labels = self.labels[torch.arange(len(images), device=self.device) % len(self.labels)]
        return output.logp + self.net.task.log_likelihoods(output.logits, labels)

    def loss(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        settings = self.settings
        inputs = [self.for_density(images), self.sampler.chains]
        inputs = [batch.detach().requires_grad_(settings.slope_penalty > 0) for batch in inputs]
        # The slope penalty differentiates twice, which only the plain kind of attention allows.
        with sdpa_kernel(SDPBackend.MATH) if settings.slope_penalty else nullcontext():
            data, samples, outliers = self.passed(*inputs, self.outlier_images)
        assert data and samples  # noqa: PT018
        loss, signals = self.shared_loss(images, data, outliers)
        # A loss need not be a mean over images, so each worker finds it for the whole batch.
        logp_data, logp_samples = self.team.whole(data.logp), self.team.whole(samples.logp)
        generative = self.generative_loss(logp_data, logp_samples)
        generative, own_signals = generative if isinstance(generative, tuple) else (generative, {})
        if settings.energy_penalty:
            energies = logp_data.square().mean() + logp_samples.square().mean()
            generative = generative + settings.energy_penalty * energies
        if settings.slope_penalty:
            slopes = torch.cat(torch.autograd.grad(data.logp.sum() + samples.logp.sum(), inputs, create_graph=True))
            penalty = settings.slope_penalty * settings.sgld.step_size * slopes.square().sum() / len(slopes)
            generative = generative + penalty
        sampled = map(self.team.whole, (self.sampler.chains, self.sampler.slope_for_guard))
        signals |= own_signals | self.diagnostics(logp_data.detach(), logp_samples.detach(), *sampled)
        if self.curriculum:
            signals["sampler_steps"] = self.curriculum.steps.clone()
        return loss + settings.generative_weight * generative, signals

    def step(self, images: Tensor, labels: Tensor, lr: float) -> None:
        super().step(images, labels, lr)
        if self.curriculum:
            self.curriculum.see(self.signals[self.signal_names.index("separation")], self.settings.chains)

    def sampler_health(self, signals: Mapping[str, float]) -> SamplerHealth | None:
        """Under a bounded loss the samples are meant to stay apart from the data, and the gap cannot run away."""
        return None if self.settings.generative_loss == "bounded" else sampler_health(signals)

    def use(self, executor: Executor) -> None:
        if (executor.half, executor.compiled) != (self.execute.half, self.execute.compiled):
            self._sample_with(executor)
        super().use(executor)

    def _sample_with(self, executor: Executor) -> None:
        if executor.compiled:
            # torch compiles one function at most eight times in a process, which may train many trials.
            torch.compiler.reset()
        net, apart = self.net, self.settings.batch_norm_mode == "apart"
        if executor.half or executor.compiled or apart or is_reference(self.settings.sgld.sampler):
            # Frozen, or a compiled pass and a user's `backward()` would find the weights' gradients too.
            net = deepcopy(net).to(torch.bfloat16 if executor.half else torch.float32).requires_grad_(False)
            training = [layer for layer in batch_norms(net.train(apart)) if layer.training]  # none of a frozen stage
            net.eval()
            for layer in training:
                layer.train()
        forward = lambda images: net(images)  # noqa: E731
        self.sampling_net = net
        # Workers who share batch norm's statistics exchange tensors within the pass, which then cannot be compiled.
        shares_statistics = apart and self.team.size > 1
        if executor.compiled and not shares_statistics:
            # As one function of torch's, so that `WholeBatch` does not reach into it and break it into pieces.
            forward = wrap_torch_function(lambda images: (images,))(torch.compile(forward, dynamic=False))
        self.sampling_pass = forward

    def step_results(self) -> State:
        sampled = {"samples": self.sampler.chains.clone(), "SGLD steps": self.sampler.slope_for_guard.clone()}
        return super().step_results() | sampled

    def rounded_results(self) -> State:
        return self.step_results()

    def state(self) -> State:
        state = super().state() | self.start.state_dict(prefix=START)
        state |= {BUFFER: self.replay.images} if self.settings.sgld.buffer else {}
        return state | (self.curriculum.state_dict(prefix=CURRICULUM) if self.curriculum else {})

    def parts(self) -> dict[str, object]:
        return super().parts() | {"sampler": self.sampler, "start": self.start}

    def samples(self) -> Tensor | None:
        return self.replay.images[:SHOWN_SAMPLES]

    def forget_samples(self) -> None:
        self.replay.forget()

    @classmethod
    def generate(
        cls, settings: Jem, net: Predictor, start: State, shape: Shape, label: int, count: int, steps: int | None = None
    ) -> Tensor:
        """Runs the sampler on log p(x, label). By default a chain runs as long as one did in training, on average."""
        settings = Jem.of(settings)
        sgld = settings.sgld

        def joint_logp(images: Tensor) -> Tensor:
            logits, logp = net(images)
            return logp + net.task.of_classes(logits.log_softmax(dim=-1))[:, label]

        first_images = stored_start(settings, start, shape, label, net.device)
        at_once = max(1, int(start.get(f"{CURRICULUM}steps", sgld.steps)))
        steps = steps or round(at_once / max(sgld.fresh if sgld.buffer else 1, at_once / MAX_GENERATING_STEPS))
        drawn = []
        for done in range(0, count, settings.chains):
            sampler = new_sampler(settings, first_images(min(settings.chains, count - done)))
            sampler.begin()
            for _ in range(steps):
                take_step(sampler, joint_logp)
            drawn.append(sampler.chains)
        return torch.cat(drawn)
