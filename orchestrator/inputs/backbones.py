"""A sweep's pretrained backbones: fetched once, pinned by their hash, and kept in the store for workers and `pull`.

Importing this module loads no torch.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors import safe_open

from orchestrator.records.storage import Records
from trainables.data.cache import cache_folder
from trainables.errors import InputError, JemsweepError
from trainables.settings import Network
from trainables.settings.network import BACKBONE_FILE

PREFIX = "backbone "  # of a backbone's key among a sweep's first weights


def backbone_key(network: Network) -> str:
    return PREFIX + (network.path or network.name)


def pins(weights: Mapping[str, Path]) -> dict[str, str]:
    """The hash of each backbone among these first weights, by its name or folder. A file is named for its hash."""
    return {key.removeprefix(PREFIX): path.stem for key, path in weights.items() if key.startswith(PREFIX)}


def backbone_file(network: Network, pinned: Mapping[str, str], records: Records | None) -> Path:
    """The backbone's weights in the cache. A sweep that has started gets those that it began with."""
    name = network.path or network.name
    digest = pinned.get(name)
    with TemporaryDirectory(dir=cache_folder()) as folder:
        fresh = Path(folder, BACKBONE_FILE)
        if digest and _cached(digest).exists():
            return _cached(digest)
        if not (digest and records and records.store.download(_key(records, digest), fresh)):
            _fetch(network, fresh)
        found = _digest_in(fresh)
        if digest and found != digest:
            raise InputError(
                f"The weights of {name} have changed since the sweep began, and the store has lost its copy. "
                "Put the earlier ones back, or start a new sweep with name=ANOTHER."
            )
        return fresh.replace(_cached(found))


def store_backbones(records: Records, weights: Mapping[str, Path]) -> None:
    """Uploads those that the store lacks."""
    files = [path for key, path in weights.items() if key.startswith(PREFIX)]
    stored = set(records.store.keys(records.key("data"))) if files else set()
    for file in files:
        if _key(records, file.stem) not in stored:
            records.store.upload(_key(records, file.stem), file)


def add_backbone(records: Records, weights: Path) -> Path | None:
    """Puts a frozen model's backbone beside its weights, which hold the head alone. Any other model needs none."""
    with safe_open(weights, "numpy") as tensors:
        if "scaling.mean" not in tensors.keys():  # noqa: SIM118 (it is no dictionary)
            return None
    key, beside = _key(records, _digest_in(weights)), weights.with_name(BACKBONE_FILE)
    if not records.store.download(key, beside):
        raise JemsweepError(f"{records.store.address(key)} is missing. `jemsweep resume {records.name}` puts it back.")
    return beside


def _fetch(network: Network, file: Path) -> None:
    from safetensors.torch import save_file

    from trainables.networks.backbones.fetch import backbone_weights
    from trainables.training.checkpointer import for_safetensors

    save_file(for_safetensors(backbone_weights(network)), file)


def _digest_in(weights: Path) -> str:
    with safe_open(weights, "numpy") as tensors:
        return json.loads(tensors.get_tensor("architecture").tobytes())["digest"]


def _cached(digest: str) -> Path:
    return cache_folder() / f"{digest}.safetensors"


def _key(records: Records, digest: str) -> str:
    return records.key("data", f"{digest}.safetensors")
