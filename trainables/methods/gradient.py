"""What all methods that descend a loss share: the optimiser, accumulated gradients and averaged weights."""

from abc import abstractmethod
from contextlib import AbstractContextManager, ExitStack, nullcontext
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from trainables.data.augmentation import augmented
from trainables.data.dataset import ImageSet
from trainables.errors import InputError
from trainables.methods.ascent import ascend
from trainables.methods.base import Method, State, StepPart
from trainables.methods.sharpness import at_worst_nearby
from trainables.methods.team import Team
from trainables.methods.whole_batch import WholeBatch
from trainables.networks.backbones.body import with_stored_names


class GradientMethod(Method):
    """A method that descends a loss. A subclass need only define `loss`."""

    allows_half = True

    def __init__(self, settings: Any, net: Any, train: ImageSet) -> None:
        super().__init__(settings, net, train)
        self.input_noise = settings.input_noise
        batch_size = min(settings.batch_size, len(train))
        pass_size = max(1, batch_size // settings.accumulate) * self.orders  # images in one pass through the network
        self.images = torch.zeros(pass_size, *train.shape, device=self.device)
        self.labels = torch.zeros(pass_size, *net.task.label_shape, dtype=torch.long, device=self.device)

        self.class_weights = None
        if settings.balance == "weights":
            self.class_weights = torch.tensor(net.task.answer_weights(train.labels)).float().to(self.device)

        self.weights = [weight for weight in net.parameters() if weight.requires_grad]
        self.lr = torch.tensor(settings.lr, device=self.device)  # a tensor, so that a captured update follows it
        self.body_lr = self.lr * settings.backbone_lr
        self.optimizer = _optimizer(settings, self._weight_groups(), self.lr)
        if settings.average:
            self.model = deepcopy(net).requires_grad_(False)
            self.updates = torch.zeros((), device=self.device)
        for weight in self.weights:
            weight.grad = torch.zeros_like(weight)

    def _weight_groups(self) -> list[dict[str, Any]]:
        """The heads' weights, which learn at `lr`, and the bodies'."""
        in_body = {weight for member in self.net.nets() for weight in member.body.parameters()}
        heads = [weight for weight in self.weights if weight not in in_body]
        bodies = [weight for weight in self.weights if weight in in_body]
        return [{"params": heads}, *([{"params": bodies, "lr": self.body_lr}] if bodies else [])]

    @abstractmethod
    def loss(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss on augmented images whose labels are `self.labels`, and signals, `cross_entropy` among them."""

    def classification(self, logits: Tensor, labels: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss that the settings ask for, and its signal."""
        task = self.net.task
        if self.class_weights is not None:  # a weighted mean is not the mean of the workers' weighted means
            logits, labels = self.team.whole(logits), self.team.whole(labels)
        loss = cross_entropy = task.cross_entropy(logits, labels, self.class_weights)
        if self.settings.loss == "squared_error":
            loss = task.squared_error(logits, labels, self.class_weights)
        return loss, {"cross_entropy": cross_entropy / task.question_count}

    def join(self, team: Team) -> None:
        self.team = team
        self.images, self.labels = team.mine(self.images).clone(), team.mine(self.labels).clone()

    def step(self, images: Tensor, labels: Tensor, lr: float) -> None:
        self.lr.fill_(lr)
        self.body_lr.fill_(lr * self.settings.backbone_lr)
        self.execute(self._clear)
        size, signals = len(self.images), []
        for start in range(0, len(images) - size + 1, size):
            self.images.copy_(images[start : start + size])
            self.labels.copy_(labels[start : start + size])
            self.before_loss()
            self.execute_with_team(self._accumulate)
            signals.append(self._signals.clone())
        self.signals = torch.stack(signals).mean(dim=0)
        self.team.average([*self._gradients(), self.signals])
        self.execute(self._update)

    def execute_with_team(self, part: StepPart) -> None:
        """For a part in which workers exchange tensors. It is captured only when there is one worker."""
        if self.team.size == 1:
            self.execute(part)
        else:
            part()

    def loss_precision(self) -> AbstractContextManager[object]:
        if not self.execute.half:
            return nullcontext()
        return torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)  # graphs would keep stale casts

    def before_loss(self) -> None:
        """Work for the coming part of the batch that is not itself differentiated."""

    def _clear(self) -> None:
        self.optimizer.zero_grad(set_to_none=False)  # captured graphs add into these very tensors

    def drawn_inputs(self) -> Tensor:
        """Makes the random draws that a pass needs, and returns the images for `loss`."""
        images = augmented(self.images, self.settings.augment, self.input_noise)
        return self._attacked(images) if self.settings.adversarial.radius else images

    def _attacked(self, images: Tensor) -> Tensor:
        attack = self.settings.adversarial

        def losses(images: Tensor) -> Tensor:
            return -self.net.task.log_likelihoods(self.net(images).logits, self.labels)

        self.net.eval()
        return ascend(losses, images, steps=attack.steps, length=2 * attack.radius / attack.steps, radius=attack.radius)

    def _accumulate(self) -> None:
        with self.as_whole_batch(rows_per_deal=self.orders):
            images = self.drawn_inputs()
        self.net.train()
        loss, signals = self._pass(images)
        with ExitStack() as uphill:
            if self.settings.sharpness:
                uphill.enter_context(at_worst_nearby(self.net, loss, self.settings.sharpness, self.team))
                loss, _ = self._pass(images)
            (loss / self.settings.accumulate).backward(inputs=self.weights)
        self.signal_names, self._signals = tuple(signals), torch.stack([self._number(one) for one in signals.values()])

    def _number(self, signal: Tensor | float) -> Tensor:
        return signal.detach().float().mean() if isinstance(signal, Tensor) else self.lr.new_full((), signal)

    def _pass(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        with self.as_whole_batch(), self.loss_precision():
            given = self.loss(images)
        if isinstance(given, Tensor) or "cross_entropy" not in given[1]:
            raise InputError(f'{self.settings.method}: `loss` must return the loss and {{"cross_entropy": a tensor}}.')
        return given

    def as_whole_batch(self, rows_per_deal: int = 1) -> AbstractContextManager[object]:
        return WholeBatch(self.team, rows_per_deal) if self.team.size > 1 else nullcontext()

    def _update(self) -> None:
        self.optimizer.step()
        if self.settings.average:
            self.updates += 1
            # A young average is short, or it would long remember the random weights that it began with.
            share = (9 / (9 + self.updates)).clamp(min=1 - self.settings.average)
            for mean, now in zip(self.model.state_dict().values(), self.net.state_dict().values(), strict=True):
                if mean.is_floating_point():
                    mean.lerp_(now, share)
                else:
                    mean.copy_(now)

    def _gradients(self) -> list[Tensor]:
        return [weight.grad for weight in self.weights]

    def step_results(self) -> State:
        return {"gradients": torch.cat([gradient.flatten() for gradient in self._gradients()])}

    def rounded_results(self) -> State:
        """Not the gradients' directions: in a new, deep network with batch norm, any rounding turns those far."""
        sizes = torch.stack([gradient.norm() for gradient in self._gradients()])
        return {"losses": self.signals, "gradients' sizes": sizes}

    def state(self) -> State:
        state = super().state()
        for name, weight in self.net.named_parameters():
            moments = self.optimizer.state.get(weight, {})
            state |= {f"optimizer.{name}.{key}": tensor for key, tensor in moments.items()}
        if self.settings.average:
            state |= {f"live.{name}": tensor for name, tensor in self.net.state_dict().items()}
            state["updates"] = self.updates
        return with_stored_names(self.net, state)


def _optimizer(settings: Any, groups: list[dict[str, Any]], lr: Tensor) -> torch.optim.Optimizer:
    """An optimiser with its state made. torch would make it at the first step, too late to load a checkpoint."""
    optimizer: torch.optim.Optimizer
    weights = [weight for group in groups for weight in group["params"]]
    shared = {"weight_decay": settings.weight_decay, "fused": True}
    if settings.optimizer in ("sgd", "nesterov"):
        optimizer = torch.optim.SGD(groups, lr, settings.momentum, nesterov=settings.optimizer == "nesterov", **shared)
        if settings.momentum:
            for weight in weights:
                optimizer.state[weight] = {"momentum_buffer": torch.zeros_like(weight)}
        return optimizer
    kind = torch.optim.Adam if settings.optimizer == "adam" else torch.optim.AdamW
    optimizer = kind(groups, lr, capturable=lr.is_cuda, **shared)
    for weight in weights:
        moments = {name: torch.zeros_like(weight) for name in ("exp_avg", "exp_avg_sq")}
        optimizer.state[weight] = {"step": torch.zeros_like(lr), **moments}
    return optimizer
