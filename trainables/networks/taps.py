"""Taps: the layers at which a network's features are read for the OOD scores."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from trainables.data.dataset import Shape

LAST = "last"  # the features that the head reads
DEPTHS = (0.25, 0.5, 0.75)  # of the early taps. Early layers see artefacts that the last one has learnt to ignore


def body_taps(body: nn.Module) -> dict[str, nn.Module]:
    """A body may name its early taps' layers in `tap_layers`."""
    layers = getattr(body, "tap_layers", None)
    layers = _spaced_layers(body) if layers is None else layers
    return {tap: body.get_submodule(layer) for tap, layer in layers.items()} | {LAST: body}


def checked_tap_layers(body: nn.Module, shape: Shape) -> dict[str, str]:
    """The layers of the early taps, less those that turn out to give no features of single images.

    Such a layer is never called, or sees only positions, or has the images along another axis than the first.
    """
    layers = _spaced_layers(body)
    taps = {tap: body.get_submodule(layer) for tap, layer in layers.items()} | {LAST: body}
    images = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0))
    two, other_two, three = (_rows_at(taps, batch) for batch in (images[:2], images[::2], images))
    if (len(two[LAST]), len(three[LAST])) != (2, 3):
        raise ValueError(f"it gives {len(three[LAST])} rows of features for 3 images")

    def keeps_images_apart(tap: str) -> bool:
        first, first_again = two[tap].chunk(2)[0], other_two[tap].chunk(2)[0]
        return torch.allclose(first, first_again, atol=1e-4, equal_nan=True)

    mixes_anyway = not keeps_images_apart(LAST)  # as batch norm without running statistics does
    return {
        tap: layer
        for tap, layer in layers.items()
        if tap in two and 3 * len(two[tap]) == 2 * len(three[tap]) and (mixes_anyway or keeps_images_apart(tap))
    }


@contextmanager
def tapped(taps: Mapping[str, nn.Module]) -> Iterator[dict[str, Tensor]]:
    """Gives a mapping, which the block's first forward pass fills with each tap's (images, width) features."""
    features: dict[str, Tensor] = {}

    def keep(tap: str, rows: Tensor) -> None:
        if LAST in features:
            return
        features.setdefault(tap, rows)
        if tap == LAST:  # attention within windows makes several rows of each image
            for early in list(features)[:-1]:
                features[early] = features[early].unflatten(0, (rows.shape[0], -1)).mean(dim=1)

    with _hooked(taps, keep):
        yield features


def _spaced_layers(body: nn.Module) -> dict[str, str]:
    layers = [name for name, layer in body.named_modules() if isinstance(layer, nn.Conv2d | nn.Linear)]
    places = sorted({int(depth * len(layers)) for depth in DEPTHS}) if layers else []
    return {f"early{number}": layers[place] for number, place in enumerate(places, 1)}


def _rows_at(taps: Mapping[str, nn.Module], images: Tensor) -> dict[str, Tensor]:
    rows: dict[str, Tensor] = {}
    with torch.no_grad(), torch.random.fork_rng([]), _hooked(taps, rows.setdefault):
        taps[LAST](images.clone())
    return rows


@contextmanager
def _hooked(taps: Mapping[str, nn.Module], keep: Callable[[str, Tensor], object]) -> Iterator[None]:
    def hook(tap: str, layer: nn.Module, _: Any, output: Tensor) -> None:
        output = (output[0] if isinstance(output, tuple) else output).float()
        keep(tap, output.flatten(1) if tap == LAST else _pooled(layer, output))

    with ExitStack() as hooks:
        for tap, layer in taps.items():
            hooks.enter_context(layer.register_forward_hook(partial(hook, tap)))
        yield


def _pooled(layer: nn.Module, output: Tensor) -> Tensor:
    """How strongly each channel fires, over all the places of each row."""
    channels_last = output.movedim(1, -1) if isinstance(layer, nn.Conv2d) else output
    return torch.atleast_2d(channels_last).relu().unsqueeze(1).flatten(1, -2).mean(dim=1)
