"""Checks each model's network before training, and puts the weights that it starts from into the cache."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from orchestrator.inputs.backbones import backbone_file, backbone_key
from orchestrator.records.storage import Records
from search_spaces.schema import ModelSearch
from trainables.data.cache import cache_folder
from trainables.data.prepared import Prepared
from trainables.errors import InputError, JemsweepError, gist
from trainables.settings import Training


def weights_key(settings: Training, size: int) -> str:
    """The size is part of it, since a head that fits one size may not fit another."""
    if settings.network.is_backbone and not settings.init:
        return backbone_key(settings.network)
    return f"{(settings.network.name, settings.network.pretrained, settings.init)!r} {size}"


def first_weights_of(
    model: ModelSearch, prepared: Prepared, pinned: Mapping[str, str], records: Records | None
) -> dict[str, Path]:
    """Builds each network that might not build, and returns the files of their first weights by `weights_key`."""
    files: dict[str, Path] = {}
    size = prepared.data.shape[1]
    for settings in {repr(settings.network): settings for settings in model.space.pairwise_settings()}.values():
        network, key = settings.network, weights_key(settings, size)
        if network.name.startswith("densenet") and not network.is_backbone and size < 32:
            raise InputError(f"{network.name} needs images of at least 32 px. Raise data.size.")
        if settings.starts_trained and key not in files:
            is_backbone = network.is_backbone and not settings.init
            files[key] = backbone_file(network, pinned, records) if is_backbone else _cached(settings, prepared)
        if settings.references or settings.starts_trained:  # otherwise torch need not be imported
            _build(settings, prepared, files.get(key))
    return files


def _build(settings: Training, prepared: Prepared, first_weights: Path | None) -> None:
    import torch
    from safetensors.torch import load_file

    from trainables.evaluation.ood_scores.detectors import kinds_for
    from trainables.methods.building import new_network, with_architecture
    from trainables.networks.backbones.architecture import Backbone
    from trainables.networks.backbones.encoder import Extractor

    kinds_for(settings)  # refuses a score of the user's that cannot be imported
    settings = with_architecture(settings, load_file(first_weights) if first_weights else {})
    new_network(settings, prepared.data.shape, prepared.task)
    backbone = settings.network
    if isinstance(backbone, Backbone) and backbone.size != backbone.architecture.input_size:
        try:
            with torch.no_grad():
                Extractor(backbone).eval()(torch.zeros(1, *prepared.data.shape))
        except JemsweepError:
            raise
        except Exception as error:  # each architecture refuses in its own way
            raise InputError(
                f"{backbone.name} cannot take images of {backbone.size} px: {gist(error)}\n"
                f"Change network.input_size, or leave it out for the backbone's own {backbone.architecture.input_size}."
            ) from error


def _cached(settings: Training, prepared: Prepared) -> Path:
    """The weights of `init` or `network.pretrained`, in the cache, so that no worker needs their source."""
    from safetensors.torch import save

    from trainables.inference.first_weights import init_weights
    from trainables.networks.pretrained import pretrained_weights
    from trainables.training.checkpointer import for_safetensors

    if settings.init:
        weights = init_weights(settings, prepared.data.shape, prepared.classes, prepared.task)
    else:
        weights = pretrained_weights(settings.network, prepared.data.shape, len(prepared.classes))
    content = save(for_safetensors(weights))
    path = cache_folder() / f"{hashlib.sha256(content).hexdigest()[:32]}.safetensors"
    if not path.exists() or path.stat().st_size != len(content):
        path.write_bytes(content)
    return path
