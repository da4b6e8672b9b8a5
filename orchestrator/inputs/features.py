"""Computes the features of frozen backbones before a sweep trains, so that all trials and nodes share them."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from orchestrator.inputs.loading import Inputs
from search_spaces.schema import SweepConfig
from trainables.data.dataset import PixelFile
from trainables.settings import Training


def with_features(sweep: SweepConfig, inputs: Inputs, say: Callable[[str], None]) -> Inputs:
    """The inputs, with the features' files among those that a cluster's nodes fetch."""
    if inputs.staged:
        return inputs
    files: list[Path] = []
    for name, model in sweep.models.items():
        prepared = inputs.prepared[name]
        pixels = {table.pixels.path: table.pixels for table in prepared.sets.values() if table.pixels}
        shifted = (images.pixels for images in prepared.split("val").shifted.values())
        pixels |= {one.path: one for one in shifted if isinstance(one, PixelFile)}
        frozen = [settings for settings in model.space.pairwise_settings() if settings.network.head_only]
        for settings in {(one.network.name, one.network.path, one.network.input_size): one for one in frozen}.values():
            backbone = inputs.first_weights(name, settings)
            assert backbone
            files += _cached_features(settings, backbone, list(pixels.values()), say)
    if not sweep.file.keep_features:  # then they stay off the store, and each node computes its own
        return inputs
    return replace(inputs, weights=inputs.weights | {f"features {file.name}": file for file in files})


def _cached_features(
    settings: Training, backbone: Path, sets: list[PixelFile], say: Callable[[str], None]
) -> list[Path]:
    from safetensors.torch import load_file

    from trainables.networks.backbones.encoder import Encoder
    from trainables.training.trainer import default_device

    encoder = Encoder(settings.network, load_file(backbone), default_device())
    missing = [pixels for pixels in sets if not encoder.file_for(pixels).exists()]
    if missing:
        count = sum(pixels.shape[0] for pixels in missing)
        say(f"Computing the features of {count:,} images with {settings.network.name}. They are kept for later sweeps.")
        console, before = Console(stderr=True), 0
        with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
            bar = progress.add_task("Features", total=count)
            for pixels in missing:
                for done in encoder.caching(pixels):
                    progress.update(bar, completed=before + done)
                before += pixels.shape[0]
    return [encoder.file_for(pixels) for pixels in sets]
