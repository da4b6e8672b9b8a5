"""MC dropout (Gal and Ghahramani 2016): dropout stays on at prediction, and all else stays in evaluation mode."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from trainables.errors import InputError
from trainables.methods.classifier import ClassifierMethod
from trainables.networks import Output, Predictor
from trainables.settings import McDropout


class McDropoutMethod(ClassifierMethod):
    """Trains a classifier, and predicts with one dropout mask for each draw."""

    own_score = McDropout.own_score
    first_draw_is_plain = False

    @classmethod
    def draws(cls, settings: McDropout, net: Predictor, images: Tensor) -> Iterator[Output]:
        random = torch.Generator().manual_seed(settings.draw_seed)

        def drop(layer: Any, _: object, x: Tensor) -> Tensor:
            units = x.shape[1:] if isinstance(layer, nn.Dropout) else (x.shape[1], 1, 1)
            kept = torch.rand(units, generator=random) >= layer.p
            return x * kept.to(x) / (1 - layer.p)

        layers = [layer for layer in net.modules() if isinstance(layer, nn.Dropout | nn.Dropout2d) and layer.p]
        if not layers:
            raise InputError(f"MC dropout needs dropout, and {settings.network.name} has none. Set network.dropout.")
        with ExitStack() as hooks:
            for layer in layers:
                hooks.enter_context(layer.register_forward_hook(drop))
            for _ in range(settings.draws):
                yield net(images)
