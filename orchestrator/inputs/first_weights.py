"""Checks each model's network before training, and puts the weights that it starts from into the cache."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors import SafetensorError

from orchestrator.inputs.backbones import PREFIX, architecture_in, backbone_digest, store_key
from orchestrator.records.storage import Records
from search_spaces.schema import ModelSearch
from trainables.data.cache import cache_folder
from trainables.data.prepared import Prepared
from trainables.errors import InputError, JemsweepError, blaming, gist
from trainables.inference.manifest import WEIGHTS, sha256_of
from trainables.settings import Classifier, Training
from trainables.settings.sources import SIZE


def weights_key(settings: Training, size: int) -> str:
    """For `init` the size is part of it, since a head that fits one size may not fit another."""
    network = settings.network
    if settings.init:
        return f"{(network.name, network.pretrained, settings.init)!r} {size}"
    if network.is_backbone:
        return PREFIX + (network.path or network.name)
    return f"{PREFIX}{network.name} from {'torchvision' if network.pretrained is True else network.pretrained}"


def backbone_size(model: ModelSearch, pinned: dict[str, str], records: Records | None) -> int | None:
    """The largest input among the model's backbones, if it has any. Those that it must fetch for that join `pinned`."""
    sizes = []
    for settings in model.space.pairwise_settings():
        network = settings.network
        if network.input_size:
            sizes.append(network.input_size)
        elif network.is_backbone and settings.init:
            with suppress(OSError, SafetensorError):  # `init_weights` will say what is wrong
                sizes.append(architecture_in(Path(settings.init, WEIGHTS))["input_size"])
        elif network.is_backbone:
            source = network.path or network.name
            file = _cached(settings, None, pinned.get(source), records)
            pinned[source] = file.stem
            sizes.append(architecture_in(file)["input_size"])
    return min(max(sizes), SIZE["le"]) if sizes else None


def first_weights_of(
    model: ModelSearch, prepared: Prepared, pinned: Mapping[str, str], records: Records | None
) -> dict[str, Path]:
    """Builds each network that might not build, and returns the files of their first weights by `weights_key`."""
    files: dict[str, Path] = {}
    size = prepared.data.shape[1]
    for settings in {repr((one.network, one.references)): one for one in model.space.pairwise_settings()}.values():
        network, key = settings.network, weights_key(settings, size)
        if network.name.startswith("densenet") and not network.is_backbone and size < 32:
            raise InputError(f"{network.name} needs images of at least 32 px. Raise data.size.")
        if settings.starts_trained and key not in files:
            files[key] = _cached(settings, prepared, pinned.get(key.removeprefix(PREFIX)), records)
        if settings.references or settings.starts_trained:  # otherwise torch need not be imported
            _build(settings, prepared, files.get(key))
    if judge := sample_judge(model.space.settings(model.space.first)):
        key = weights_key(judge, size)
        with blaming("samples"):
            files[key] = files.get(key) or _cached(judge, prepared, pinned.get(key.removeprefix(PREFIX)), records)
            _build(judge, prepared, files[key])
    return files


def sample_judge(settings: Training) -> Training | None:
    """A model on the backbone that judges this one's samples, so that it is fetched and staged as any other is."""
    return Classifier(network=settings.sampling.network) if settings.sampling else None


def _build(settings: Training, prepared: Prepared, first_weights: Path | None) -> None:
    import torch
    from safetensors.torch import load_file

    from trainables.evaluation.ood_scores.detectors import kinds_for
    from trainables.methods.building import new_network, with_architecture
    from trainables.methods.trying import try_own_code
    from trainables.networks.backbones.architecture import Backbone
    from trainables.networks.backbones.encoder import Extractor

    kinds_for(settings)  # refuses a score of the user's that cannot be imported
    try_own_code(settings, prepared.data.shape)
    settings = with_architecture(settings, load_file(first_weights) if first_weights else {})
    new_network(settings, prepared.data.shape, prepared.task)
    backbone = settings.network
    if isinstance(backbone, Backbone) and backbone.size != backbone.architecture.input_size:
        try:
            with torch.no_grad():
                Extractor(backbone).eval()(torch.zeros(2, *prepared.data.shape))
        except JemsweepError:
            raise
        except Exception as error:  # each architecture refuses in its own way
            raise InputError(
                f"{backbone.name} cannot take images of {backbone.size} px: {gist(error)}\n"
                f"Change network.input_size, or leave it out for the backbone's own {backbone.architecture.input_size}."
            ) from error


def _cached(settings: Training, prepared: Prepared | None, pin: str | None, records: Records | None) -> Path:
    """The first weights in the cache, so that no worker needs their source. With a `pin`, those with that hash."""
    cached = cache_folder() / f"{pin}.safetensors"
    if pin and cached.exists():
        return cached
    with TemporaryDirectory(dir=cache_folder()) as folder:
        fresh = Path(folder, WEIGHTS)
        if pin and records and records.store.download(store_key(records, pin), fresh):
            return fresh.replace(cached)
        digest = _fetch(settings, prepared, fresh)
        if pin and digest != pin:
            raise InputError(
                f"The weights of {settings.network.name} have changed since the sweep began, and the store has lost "
                "its copy. Put the earlier ones back, or start a new sweep with name=ANOTHER."
            )
        return fresh.replace(cached.with_stem(digest))


def _fetch(settings: Training, prepared: Prepared | None, file: Path) -> str:
    """Writes the first weights, and returns their hash. A backbone carries its own, by which its heads find it."""
    from safetensors.torch import save_file

    from trainables.inference.first_weights import init_weights
    from trainables.networks.backbones.fetch import pretrained_weights
    from trainables.training.checkpointer import for_safetensors

    if settings.init:
        assert prepared
        weights = init_weights(settings, prepared.data.shape, prepared.classes, prepared.task)
    else:
        weights = pretrained_weights(settings.network)
    save_file(for_safetensors(weights), file)
    return backbone_digest(file) if settings.network.is_backbone and not settings.init else sha256_of(file)[:32]
