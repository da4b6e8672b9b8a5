"""What the trainer asks of a method: a training step, its state, and predictions with scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.augment import augmented
from trainables.data.dataset import ImageSet, Shape
from trainables.networks import Net

State = dict[str, Tensor]
Part = Callable[[], None]  # works in place on tensors that outlive it, so that it can be captured and replayed


class Executor:
    """Runs the parts of a step. This one simply calls them; `graphs` has the fast one."""

    half = False  # whether to sample in bfloat16

    def __call__(self, part: Part) -> None:
        part()


class Method(ABC):
    own_score: ClassVar[str]  # the OOD score that stands for this method

    def __init__(self, settings: Any, net: Net, train: ImageSet) -> None:
        self.settings = settings
        self.net = net
        self.device = device = net.mean.device
        self.execute = Executor()
        self.input_noise = settings.input_noise
        self.images = torch.zeros(min(settings.batch_size, len(train)), *train.shape, device=device)
        self.labels = torch.zeros(len(self.images), dtype=torch.long, device=device)
        self.signal_names: tuple[str, ...] = ()
        self.signals = torch.zeros(0)  # of the last step

        counts = np.bincount(train.labels, minlength=net.head.out_features).clip(min=1)
        weighted = settings.balance == "weights"
        self.class_weights = torch.tensor(1 / counts, dtype=torch.float32, device=device) if weighted else None

        self.lr = torch.tensor(settings.lr, device=device)  # a tensor, so that a captured update follows the warm-up
        self.optimizer = torch.optim.AdamW(
            net.parameters(), self.lr, weight_decay=settings.weight_decay, fused=True, capturable=device.type == "cuda"
        )
        for weight in net.parameters():  # Adam would make these at its first step, too late to load a state into
            moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
            self.optimizer.state[weight] = {"step": torch.zeros((), device=device), **moments}

    @classmethod
    def network(cls, settings: Any, shape: Shape, classes: int) -> Net:
        return Net(settings.network, shape, classes)

    @abstractmethod
    def loss(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss on the augmented batch, and the signals for the guard, `cross_entropy` among them."""

    def step(self, images: Tensor, labels: Tensor, lr: float) -> None:
        self.images.copy_(images)
        self.labels.copy_(labels)
        self.lr.fill_(lr)
        self.execute(self._update)

    def cross_entropy(self, logits: Tensor) -> Tensor:
        return F.cross_entropy(logits, self.labels, self.class_weights)

    def _update(self) -> None:
        self.net.train()
        self.optimizer.zero_grad()
        loss, signals = self.loss(augmented(self.images, self.settings.augment, self.input_noise))
        loss.backward(inputs=list(self.net.parameters()))
        self.optimizer.step()
        self.signal_names, self.signals = tuple(signals), torch.stack(list(signals.values())).detach()

    def use(self, executor: Executor) -> None:
        self.execute = executor

    def evidence(self) -> State:
        """What the last step computed, by which a fast executor is checked against the eager one."""
        return {"gradients": torch.cat([w.grad.flatten() for w in self.net.parameters() if w.grad is not None])}

    def state(self) -> State:
        """The live tensors on which the next step depends. Those of the network begin with `model.`."""
        state = {f"model.{name}": tensor for name, tensor in self.net.state_dict().items()}
        for name, weight in self.net.named_parameters():
            state |= {f"optimizer.{name}.{key}": tensor for key, tensor in self.optimizer.state[weight].items()}
        return state

    def load(self, state: Mapping[str, Tensor]) -> None:
        """In place, so that captured graphs stay valid."""
        for name, tensor in self.state().items():
            tensor.copy_(state[name])

    def samples(self) -> Tensor | None:
        """Images that the model has made, if it makes any."""
        return None

    def forget_samples(self) -> None:  # noqa: B027 (most methods have none)
        """Starts every chain anew."""

    @staticmethod
    def predict(net: Net, images: Tensor) -> tuple[Tensor, State]:
        """Log-probabilities, and every OOD score, each higher for a more familiar image."""
        with torch.enable_grad():
            x = images.detach().requires_grad_()
            logits, logp = net(x)
            (slope,) = torch.autograd.grad(logp.sum(), x)
        log_probabilities = logits.detach().double().log_softmax(dim=1)
        probabilities = log_probabilities.exp()
        return log_probabilities, {
            "msp": probabilities.amax(dim=1),
            "logpx": logp.detach().double(),
            "mass": -slope.flatten(1).double().norm(dim=1),
            "entropy": (probabilities * log_probabilities).sum(dim=1),
        }
