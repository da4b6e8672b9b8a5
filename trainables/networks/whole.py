"""A user's whole network, head and all: `model: MODULE:NAME`."""

from contextlib import ExitStack
from inspect import signature
from typing import Any, Self

import torch
from torch import Tensor, nn

from trainables.data.dataset import Shape
from trainables.errors import InputError, gist
from trainables.networks.net import Output, Predictor
from trainables.networks.taps import LAST, checked_tap_layers
from trainables.settings import Network
from trainables.settings.references import imported
from trainables.tasks import Task


class OwnModel(Predictor):
    """Lets any module that gives logits be scored as a built-in network is. Its features are what its head reads."""

    def __init__(self, settings: Network, shape: Shape, task: Task) -> None:
        super().__init__(task)
        build = imported(settings.name)
        self.tap = nn.Identity()  # through which the features pass
        self.head_layer: str | None = None
        try:
            self.body = build(shape, task.classes, **_taken_by(build, settings.options))
            if not (isinstance(self.body, nn.Module) and list(self.body.parameters())):
                raise TypeError(f"it gives a {type(self.body).__name__}, and not an nn.Module with weights")
            modes = {layer: layer.training for layer in self.body.modules()}
            self._find_taps(shape)
        except Exception as error:  # the user's code may raise anything
            raise InputError(
                f"The model {settings.name} must take the shape {shape} and the number of classes, {task.classes}, "
                f"and return a module that turns such images into logits. {type(error).__name__}: {gist(error)}"
            ) from error
        for layer, training in modes.items():
            layer.training = training

    @torch.no_grad()
    def _find_taps(self, shape: Shape) -> None:
        """The head is the last layer to run that is as wide as the logits, or else the last one of all."""
        layers = {layer: name for name, layer in self.body.named_modules() if isinstance(layer, nn.Linear | nn.Conv2d)}
        called: list[Any] = []
        self.cpu().eval()
        with ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(lambda layer, given, _: called.append((layer, given))))
            self(torch.zeros(3, *shape))
        heads = [layer for layer, given in called if given and len(given[0]) == 3]
        fitting = [layer for layer in heads if len(layer.weight) in (self.task.classes, self.task.outputs)]
        self.head_layer = layers[(fitting or heads)[-1]] if heads else None
        early = checked_tap_layers(nn.Sequential(self.body), shape)
        self.tap_layers = {tap: name[2:] for tap, name in early.items() if name[2:] != self.head_layer}

    def place(self, device: torch.device) -> Self:
        """Not channels last, under which `view` would fail in the user's code."""
        return self.to(device)

    def nets(self) -> list[Any]:
        return [self]

    def taps(self) -> dict[str, nn.Module]:
        return {tap: self.body.get_submodule(layer) for tap, layer in self.tap_layers.items()} | {LAST: self.tap}

    def forward(self, images: Tensor) -> Output:
        read: list[Tensor] = []
        with ExitStack() as hooks:
            if self.tap._forward_hooks and self.head_layer is not None:
                head = self.body.get_submodule(self.head_layer)
                hooks.enter_context(head.register_forward_hook(lambda *call: read.append(_rows(head, call[1][0]))))
            logits = self._as_the_task_has_them(self.body(images.to(next(self.parameters()).dtype, copy=True)), images)
        self.tap(read[-1] if read else logits)
        return Output.of(logits)

    def _as_the_task_has_them(self, logits: Any, images: Tensor) -> Tensor:
        shapes = dict.fromkeys([(self.task.classes,), self.task.logit_shape])
        if not isinstance(logits, Tensor) or logits.shape[1:] not in shapes or logits.shape[0] != images.shape[0]:
            found = f"the shape {tuple(logits.shape)}" if isinstance(logits, Tensor) else f"a {type(logits).__name__}"
            wanted = " or ".join(str((len(images), *shape)) for shape in shapes)
            raise ValueError(f"it gives {found}, where a tensor of the shape {wanted} is wanted")
        if logits.shape[1:] == self.task.logit_shape:
            return logits.float()
        # One logit for each finding. It is split evenly, or log p(x) would rise with the findings.
        return torch.stack([-logits, logits], dim=-1).float() / 2


def _taken_by(build: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The options are the loop's too, so `build` need not take them all."""
    parameters = signature(build).parameters
    takes_all = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    return {name: value for name, value in options.items() if takes_all or name in list(parameters)[2:]}


def _rows(head: nn.Module, read: Tensor) -> Tensor:
    """One for each image, where the head reads a map or tokens."""
    channels_last = read.movedim(1, -1) if isinstance(head, nn.Conv2d) else read
    return channels_last.unsqueeze(1).flatten(1, -2).mean(dim=1)
