"""A classifier whose f(x) is trained too: to be high on the data, and low on made-up outliers.

With no more than that, it is the control that shows what a JEM's sampler adds.
"""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor
from torch.nn import functional as F

from trainables.data.augmentation import augmented
from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet, Shape
from trainables.data.outliers import made_up
from trainables.methods.gradient import GradientMethod
from trainables.methods.team import Team
from trainables.networks import Net, Output
from trainables.networks.net import batch_norms
from trainables.settings.density import Density
from trainables.tasks import Task


def bounded(logp_data: Tensor, logp_others: Tensor) -> Tensor:
    """The logistic loss of telling the data from other images by f. It cannot fall below 0, so it cannot run away."""
    return (F.softplus(-logp_data).mean() + F.softplus(logp_others).mean()) / 2


class DensityMethod(GradientMethod):
    """Adds the loss against outliers to the cross-entropy."""

    own_score = "logpx"
    capturable = True
    allows_half = False
    multilabel = True
    first_draw_is_plain = True
    settings: Density

    def __init__(self, settings: Density, net: Net, train: ImageSet) -> None:
        if settings.batch_norm_mode == "fixed":
            net.fixed_layers += batch_norms(net)
        super().__init__(settings, net, train)
        self.labelled_set = self.density_set = train
        self.own_batch = self._room_for(settings.density_batch) if settings.density_batch else None
        # What f is raised on in this pass, unless that is the cross-entropy's batch, and what it is lowered on.
        self.density_images: Tensor | None = None
        self.outlier_images: Tensor | None = None

    @classmethod
    def network(cls, settings: Density, shape: Shape, task: Task) -> Net:
        return Net(settings.network, shape, task, settings.has_energy_head)

    def add_unlabelled(self, images: ImageSet) -> None:
        self.density_set = ImageSet.pooled([self.labelled_set, images])
        self.own_batch = self._room_for(self.settings.density_batch or self.settings.batch_size)

    def _room_for(self, images: int) -> Tensor:
        return torch.zeros(images // self.settings.accumulate, *self.labelled_set.shape, device=self.device)

    def join(self, team: Team) -> None:
        super().join(team)
        if self.own_batch is not None:
            self.own_batch = team.mine(self.own_batch).clone()

    def before_loss(self) -> None:
        if self.own_batch is not None:
            rows = torch.randint(len(self.density_set), (len(self.own_batch) * self.team.size,))
            self.own_batch.copy_(scaled(self.density_set.take(self.team.mine(rows).numpy()), self.device))

    def drawn_inputs(self) -> Tensor:
        images, settings = super().drawn_inputs(), self.settings
        plain = self.images if self.own_batch is None else self.own_batch
        if plain is not self.images or settings.density_augment != settings.augment or settings.adversarial.radius:
            self.density_images = augmented(plain, settings.density_augment, self.input_noise)
        if settings.has_outliers:  # as noisy as the data, or that alone would give them away
            self.outlier_images = made_up(plain) + self.input_noise * torch.randn_like(plain)
        return images

    def loss(self, images: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        data, outliers = self.passed(self.for_density(images), self.outlier_images)
        assert data
        return self.shared_loss(images, data, outliers)

    def for_density(self, images: Tensor) -> Tensor:
        return images if self.density_images is None else self.density_images

    def passed(self, *batches: Tensor | None) -> list[Output | None]:
        """The network's output for each batch that there is."""
        given = [batch for batch in batches if batch is not None]
        if self.settings.batch_norm_mode == "apart":
            outputs = map(self.net, given)
        else:
            sizes = [len(batch) for batch in given]
            logits, logp = self.net(torch.cat(given))
            outputs = map(Output, logits.split(sizes), logp.split(sizes))
        return [None if batch is None else next(outputs) for batch in batches]

    def shared_loss(self, images: Tensor, data: Output, outliers: Output | None) -> tuple[Tensor, dict[str, Tensor]]:
        """The cross-entropy, and the loss against the outliers."""
        logits = data.logits if self.density_images is None else self.net(images).logits
        loss, signals = self.classification(logits, self.labels)
        if outliers:
            signals["outliers"] = bounded(data.logp, outliers.logp)
            loss = loss + self.settings.outliers * signals["outliers"]
        return loss, signals

    def loss_precision(self) -> AbstractContextManager[object]:
        """Always float32, since a density's loss can be a small difference between two large means."""
        return nullcontext()
