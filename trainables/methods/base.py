"""What the trainer asks of a method: a training step, its state, and predictions with scores."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from trainables.data.dataset import ImageSet, Shape
from trainables.errors import InputError
from trainables.methods.health import SamplerHealth
from trainables.methods.keeping.attributes import OwnAttributes, own_attributes
from trainables.methods.keeping.keeper import Keeper
from trainables.methods.team import Team
from trainables.networks import Net, Output, Predictor
from trainables.networks.backbones.body import with_stored_names
from trainables.networks.backbones.scaling import FeatureScaler
from trainables.tasks import Task

State = dict[str, Tensor]
StepPart = Callable[[], None]  # works in place on tensors that outlive it, so that it can be captured and replayed

# The prefix of the tensors that say where a sampler starts. Drawing images needs them, so a pulled model holds them.
START = "sampler.start."
BUFFER = "sampler.buffer"  # the one tensor of which each worker holds only its own rows


@dataclass
class Executor:
    """Runs the parts of a step. This one simply calls them; `graphs` has the fast one."""

    half: bool = False  # whether to use bfloat16: a JEM for its sampler, other methods for their loss
    compiled: bool = False  # whether to compile what the sampler calls

    def __call__(self, part: StepPart) -> None:
        part()

    def prepare(self, step: Callable[[], None]) -> None:
        """May take some steps, to learn the parts. The method's state is restored afterwards."""


class Method(ABC):
    """One way to train a network and to predict with it."""

    own_score: ClassVar[str] = "msp"  # the OOD score that stands for this method
    capturable = False  # whether its step goes through `execute`, and can be replayed as graphs
    allows_half = False  # whether it makes use of `Executor.half`
    multilabel: ClassVar[bool] = False  # a user's own method says so once its loss works with any task
    first_draw_is_plain: ClassVar[bool] = False  # whether it runs the body as it is, so that features can be read off
    fit_scaling = FeatureScaler.standardizing  # of a frozen backbone's features
    orders = 1  # independent orders of the data. A step gets a batch of each, interleaved

    def __init__(self, settings: Any, net: Any, train: ImageSet) -> None:
        self.settings = settings
        self.net = net  # which is trained
        self.model = net  # which is scored and pulled
        self.device: torch.device = net.device
        self.execute = Executor()
        self.team = Team()
        self.signal_names: tuple[str, ...] = ()  # `cross_entropy` among them
        self.signals = torch.zeros(0)  # of the last step, for the divergence monitor
        self._keeper = Keeper(settings, self.device)
        self._own_attributes: dict[str, OwnAttributes] = {}

    @classmethod
    def network(cls, settings: Any, shape: Shape, task: Task) -> Predictor:
        return Net(settings.network, shape, task)

    @abstractmethod
    def step(self, images: Tensor, labels: Tensor, lr: float) -> None: ...

    def add_unlabelled(self, images: ImageSet) -> None:  # noqa: B027 (most methods have no use for them)
        """Shows a new method the images without labels that its batches will hold too."""

    def settle(self, batches: Iterable[Tensor]) -> None:  # noqa: B027 (most methods need none)
        """A pass over the training images, before each evaluation."""

    def state(self) -> State:
        """The live tensors on which the next step depends. Those of the model begin with `model.`."""
        return {f"model.{name}": tensor for name, tensor in self.model.state_dict().items()}

    def parts(self) -> dict[str, object]:
        """The objects whose class may be a user's, by names that are part of the stored format."""
        return {"self": self}

    def keep_own_state(self) -> None:
        """Once it is built. From now on, what a user's code has put on the parts is in `whole_state` and `load`."""
        self._own_attributes = own_attributes(self.parts())
        self._keeper.note(self._own_attributes)

    def whole_state(self) -> State:
        state = self.state()
        return state | self._keeper.pack(self._own_attributes, state)

    def lacking(self, state: Mapping[str, Tensor]) -> list[str]:
        """The objects in a checkpoint that the user's code has yet to make."""
        return self._keeper.lacking(self._own_attributes, state)

    def load(self, state: Mapping[str, Tensor]) -> None:
        """In place, so that captured graphs stay valid."""
        state = with_stored_names(self.model, state)
        self._keeper.restore(self._own_attributes, state, self.state())
        for name, tensor in self.state().items():
            tensor.copy_(state[name])

    def use(self, executor: Executor) -> None:
        self.execute = executor

    def join(self, team: Team) -> None:
        """From now on, a step gets only this worker's rows of the batch."""
        raise InputError(f"{self.settings.method} cannot train on several workers, since it is no GradientMethod.")

    def step_results(self) -> State:
        """What the last step computed, by which a fast executor is checked against the eager one."""
        return {"signals": self.signals}

    def rounded_results(self) -> State:
        """Those results that a step in a lower precision must still match."""
        return self.step_results()

    def samples(self) -> Tensor | None:
        """Images that the model has made, if it makes any."""
        return None

    def forget_samples(self) -> None:  # noqa: B027 (most methods have none)
        """Starts every chain anew."""

    def sampler_health(self, signals: Mapping[str, float]) -> SamplerHealth | None:
        """What a step's signals, or their means, say of the sampler. None if the method has no sampler."""
        return None

    @classmethod
    def generate(
        cls, settings: Any, net: Predictor, start: State, shape: Shape, label: int, count: int, steps: int | None = None
    ) -> Tensor:
        """New images of one class, (count, *shape) in [-1, 1]. `start` holds a pulled model's `START` tensors."""
        raise InputError(f"Only a JEM can draw images, and this model's method is {settings.method}.")

    @classmethod
    def draws(cls, settings: Any, net: Any, images: Tensor) -> Iterator[Output]:
        """The outputs whose mean is the prediction.

        A draw is one network for all the images, so that no image's prediction depends on the others in its batch.
        """
        yield net(images)

    @classmethod
    def predict(cls, settings: Any, net: Predictor, images: Tensor) -> tuple[Tensor, State]:
        """Log-probabilities, and the OOD scores that need no fitting, each higher for a more familiar image."""
        drawn, masses, with_mass = [], [], settings.wants("mass")
        with torch.set_grad_enabled(with_mass):
            x = images.detach().requires_grad_(with_mass)
            for logits, logp in cls.draws(settings, net, x):
                if with_mass:
                    (gradient,) = torch.autograd.grad(logp.sum(), x, retain_graph=True, materialize_grads=True)
                    masses.append(-gradient.flatten(1).double().norm(dim=1))
                drawn.append((logits.detach().double().log_softmax(dim=-1), logp.detach().double()))
                del logits, logp  # frees this draw's graph before the next is made
        each, logp = map(torch.stack, zip(*drawn, strict=True))  # each is (draws, images, *task.logit_shape)
        log_probabilities = log_mean(each)
        probabilities = log_probabilities.exp()
        scores = {"msp": image_means(probabilities.amax(dim=-1)), "logpx": logp.mean(dim=0)}
        if with_mass:
            scores["mass"] = torch.stack(masses).mean(dim=0)
        if settings.wants("entropy") or cls.own_score == "entropy":
            scores["entropy"] = image_means((probabilities * log_probabilities).sum(dim=-1))
        if len(each) > 1:
            scores |= cls.variances(each.exp())
        return log_probabilities, scores

    @staticmethod
    def variances(p: Tensor) -> State:
        """Negated variances of the draws' probabilities: the diagonals' means in Kwon et al. 2018."""
        p = p.flatten(2)  # (draws, images, all answers)
        return {"epistemic": -p.var(dim=0, correction=0).mean(dim=1), "aleatoric": -(p * (1 - p)).mean(dim=(0, 2))}


def image_means(values: Tensor) -> Tensor:
    """The mean of all that there is for each image, such as a value for each of the task's questions."""
    return values.reshape(len(values), -1).mean(dim=1)


def log_mean(log_probabilities: Tensor) -> Tensor:
    """The log of the mean probability, over the first dimension."""
    return log_probabilities.logsumexp(dim=0) - math.log(len(log_probabilities))
