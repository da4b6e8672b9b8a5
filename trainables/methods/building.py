"""Builds a method's network: new for training, or with its trained weights."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from trainables.data.dataset import ImageSet, Shape
from trainables.errors import InputError, JemsweepError
from trainables.methods.base import START, State
from trainables.methods.registry import method_of
from trainables.networks import Predictor
from trainables.networks.backbones.architecture import ARCHITECTURE, Architecture, Backbone
from trainables.networks.backbones.encoder import Encoder
from trainables.networks.backbones.scaling import FIT_IMAGES, FeatureScaler, ScaledFeatures
from trainables.settings import Augment, OwnMethod, Training
from trainables.settings.network import BACKBONE_FILE
from trainables.tasks import Task


def with_architecture(settings: Training, weights: Mapping[str, Tensor]) -> Training:
    """Settings from which a pretrained backbone can be built."""
    if not settings.network.is_backbone:
        return settings
    settings = replace(settings, network=Backbone.of(settings.network, weights))
    # Its features are computed once, so no image can change from step to step.
    return replace(settings, augment=Augment()) if settings.network.head_only else settings


def new_network(settings: Training, shape: Shape, task: Task) -> Predictor:
    """With random weights. For a frozen backbone, `shape` is that of the scaled features."""
    kind = method_of(settings)
    if task.multilabel and isinstance(settings, OwnMethod) and not kind.multilabel:
        raise InputError(
            f"The method {settings.method} expects one class for each image, and this data has several findings. "
            "If its loss takes logits of shape (images, findings, 2), as `self.classification` does, "
            "set `multilabel = True` in its class."
        )
    net = kind.network(settings, shape, task)
    if isinstance(settings.network, Backbone):
        net.register_buffer(ARCHITECTURE, settings.network.architecture.tensor())
    return net


def encoded(
    settings: Training, encoder: Encoder, train: ImageSet, state: State | None
) -> tuple[FeatureScaler, ImageSet]:
    """The scaling of a frozen backbone's features, and the training set with those in place of its pixels."""
    features = encoder.for_head(train.pixels)
    if state:
        scaling = FeatureScaler(state["model.scaling.mean"].cpu(), state["model.scaling.factors"].cpu())
    else:
        scaling = method_of(settings).fit_scaling(torch.from_numpy(features[train.some(FIT_IMAGES).rows]))
    return scaling, as_features(train, encoder, scaling)


def as_features(images: ImageSet, encoder: Encoder, scaling: FeatureScaler) -> ImageSet:
    return replace(images, pixels=ScaledFeatures(encoder.for_head(images.pixels), scaling))  # type: ignore[arg-type]


def restored(
    file: Path, settings: Training, shape: Shape, task: Task, device: torch.device
) -> tuple[Training, Predictor, State]:
    """The settings to predict with, the trained network, and the tensors from which its sampler starts."""
    from safetensors.torch import load_file  # here, so that training steps need nothing but torch

    weights = load_file(file)
    start = {name: weights.pop(name) for name in list(weights) if name.startswith(START)}
    settings = with_architecture(settings, weights)
    if isinstance(settings.network, Backbone) and settings.network.head_only:
        scaling = FeatureScaler(weights["scaling.mean"], weights["scaling.factors"])
        net = new_network(settings, scaling.shape, task)
        net.scaling = scaling
        net.encoder = Encoder(settings.network, _backbone_beside(file, settings.network.architecture), device)
    else:
        net = new_network(settings, shape, task)
    net.load_state_dict(weights)
    return settings, net.place(device).eval(), start


def _backbone_beside(file: Path, architecture: Architecture) -> State:
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    path = file.with_name(BACKBONE_FILE)
    try:
        weights = load_file(path)
    except (OSError, SafetensorError):
        weights = {}
    if architecture.digest_of(weights) != architecture.digest:
        raise JemsweepError(f"{path} is missing, cut off or altered. Pull the model again.")
    return weights
