"""Taps: the layers at which a network's features are read for the OOD scores."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from torch import Tensor, nn

LAST = "last"  # the features that the head reads
DEPTHS = (0.25, 0.5, 0.75)  # of the early taps. Early layers see artefacts that the last one has learnt to ignore


def body_taps(body: nn.Module) -> dict[str, nn.Module]:
    layers = [layer for layer in body.modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    places = sorted({int(depth * len(layers)) for depth in DEPTHS}) if layers else []
    return {f"early{number}": layers[place] for number, place in enumerate(places, 1)} | {LAST: body}


@contextmanager
def tapped(taps: Mapping[str, nn.Module]) -> Iterator[dict[str, Tensor]]:
    """Gives a mapping, which the block's first forward pass fills with each tap's (images, width) features."""
    features: dict[str, Tensor] = {}

    def keep(name: str, layer: nn.Module, _: Any, output: Tensor) -> None:
        if name not in features:
            output = (output[0] if isinstance(output, tuple) else output).float()
            features[name] = output.flatten(1) if name == LAST else _pooled(layer, output)

    with ExitStack() as hooks:
        for name, layer in taps.items():
            hooks.enter_context(layer.register_forward_hook(partial(keep, name)))
        yield features


def _pooled(layer: nn.Module, output: Tensor) -> Tensor:
    """How strongly each channel fires, over the whole image."""
    channels_last = output.movedim(1, -1) if isinstance(layer, nn.Conv2d) else output
    return channels_last.relu().unsqueeze(1).flatten(1, -2).mean(dim=1)
