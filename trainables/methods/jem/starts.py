"""Where chains begin: uniform noise, a Gaussian fitted to the data, one for each class, or made-up outliers."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from trainables.data.batches import scaled
from trainables.data.dataset import ImageSet, Shape
from trainables.data.outliers import made_up
from trainables.errors import InputError
from trainables.methods.base import START
from trainables.settings import Jem
from trainables.settings.references import imported_subclass, is_reference
from trainables.tasks import Task

FIT_IMAGES = 2048
RANK = 128
FULL_VALUES = 4096  # in an image, at most, for a full covariance. At 224 px one would take 10 GB
FULL_IMAGES = 50_000
JITTER = 1e-4  # on a full covariance's diagonal, as in JEM++


class Start(nn.Module):
    """Uniform noise. A subclass overrides `forward`, and perhaps `fit`. A pulled model holds what `fit` has set."""

    def __init__(self, settings: Jem, shape: Shape, device: torch.device) -> None:
        super().__init__()
        self.settings, self.options = settings.sgld, settings.options | settings.sgld.options
        self.shape, self.device = shape, device

    def fit(self, images: Tensor) -> None:
        """Sets tensors on `self`, from a sample of the training images."""

    def forward(self, count: int) -> Tensor:
        """(count, *shape) in [-1, 1], on the device."""
        return torch.empty(count, *self.shape, device=self.device).uniform_(-1, 1)

    def learn(self, images: ImageSet, task: Task, most: int = FIT_IMAGES) -> None:
        self.fit(scaled(images.sample(most), self.device))
        for name in [name for name, value in vars(self).items() if isinstance(value, Tensor)]:
            self.register_buffer(name, vars(self).pop(name).contiguous())


class NormalStart(Start):
    """Standard normal noise, for whitened features."""

    def forward(self, count: int) -> Tensor:
        return torch.randn(count, *self.shape, device=self.device)


class GaussianStart(Start):
    """The data's leading principal components and each pixel's remaining spread, or its full covariance."""

    rank = RANK

    @property
    def is_full(self) -> bool:
        return self.settings.covariance == "full" and torch.Size(self.shape).numel() <= FULL_VALUES

    def learn(self, images: ImageSet, task: Task, most: int = FIT_IMAGES) -> None:
        super().learn(images, task, FULL_IMAGES if self.is_full else most)

    def fit(self, images: Tensor) -> None:
        pixels = images.flatten(1)
        self.mean = pixels.mean(dim=0)
        if self.is_full:
            jitter = JITTER * torch.eye(len(self.mean), device=self.device)
            self.components = torch.linalg.cholesky(pixels.double().T.cov(correction=0) + jitter).T.float()
        else:
            _, spread, directions = torch.pca_lowrank(pixels, q=min(self.rank, *pixels.shape))
            self.components = (directions * spread).T / len(pixels) ** 0.5
        self.rest = (pixels.var(dim=0, correction=0) - self.components.square().sum(dim=0)).clamp(min=0).sqrt()

    def forward(self, count: int) -> Tensor:
        along = torch.randn(count, len(self.components), device=self.device) @ self.components
        rest = torch.randn_like(along).mul_(self.rest)  # in place, since a whole buffer may take gigabytes
        return along.add_(self.mean).add_(rest).clamp_(-1, 1).view(count, *self.shape)


class OutlierStart(GaussianStart):
    """Outliers that are made of the Gaussian's draws, so that a pulled model needs no training image."""

    def forward(self, count: int) -> Tensor:
        return made_up(super().forward(count))


class ClassStart(Start):
    """A Gaussian for each class, each as often as its class."""

    def __init__(self, settings: Jem, shape: Shape, device: torch.device) -> None:
        super().__init__(settings, shape, device)
        self.new_gaussian = lambda: GaussianStart(settings, shape, device)
        self.gaussians = nn.ModuleDict()

    def learn(self, images: ImageSet, task: Task, most: int = FIT_IMAGES) -> None:
        has_class = task.truth(images.labels) == 1
        groups = {str(number): rows for number, rows in enumerate(has_class.T)} | {"none": ~has_class.any(axis=1)}
        groups = {name: rows for name, rows in groups.items() if rows.any()}
        for name, rows in groups.items():
            self.gaussians[name] = gaussian = self.new_gaussian()
            gaussian.rank = max(32, RANK // len(groups))
            gaussian.learn(images.subset(rows), task)
        counts = torch.tensor([rows.sum() for rows in groups.values()], dtype=torch.float64)
        self.shares = nn.Buffer((counts / counts.sum()).float().to(self.device))

    def forward(self, count: int) -> Tensor:
        first, *others = self.gaussians.values()
        images = first(count)
        lot = torch.rand(count, 1, 1, 1, device=self.device)
        for gaussian, before in zip(others, self.shares.cumsum(dim=0), strict=False):
            images = torch.where(lot > before, gaussian(count), images)
        return images


BUILT_IN = {"uniform": Start, "gaussian": GaussianStart, "classes": ClassStart, "outliers": OutlierStart}


def new_start(settings: Jem, shape: Shape, device: torch.device) -> Start:
    kind = BUILT_IN.get(settings.sgld.start) or imported_subclass(settings.sgld.start, Start)
    return kind(settings, shape, device)


def stored_start(settings: Jem, state: Mapping[str, Tensor], shape: Shape, label: int, device: torch.device) -> Start:
    """From a pulled model's tensors. Of several Gaussians it is this class's, or noise if the class has none."""
    name, prefix = settings.sgld.start, START
    if not state and name != "uniform" and not is_reference(name):
        raise InputError("This model was stored without the Gaussian that its chains began from. Train it on.")
    if name == "classes":
        prefix = f"{START}gaussians.{label}."
        settings = settings.changed({"sgld.start": "gaussian" if f"{prefix}mean" in state else "uniform"})
    start = new_start(settings, shape, device)
    own = {key.removeprefix(prefix): one.to(device) for key, one in state.items() if key.startswith(prefix)}
    for key in start.load_state_dict(own, strict=False, assign=True).unexpected_keys:  # what `fit` had set
        if "." not in key:
            setattr(start, key, own[key])
    return start
