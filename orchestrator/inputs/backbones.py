"""Pins a sweep's pretrained weights by their hash, and keeps them in the store for workers and `pull`.

Importing this module loads no torch.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import safe_open

from orchestrator.records.storage import Records
from trainables.errors import JemsweepError
from trainables.settings.network import BACKBONE_FILE

PREFIX = "backbone "  # of the key of pretrained weights, among a sweep's first weights


def pins(weights: Mapping[str, Path]) -> dict[str, str]:
    """The hash of the pretrained ones among these first weights, by their source. A file is named for its hash."""
    return {key.removeprefix(PREFIX): path.stem for key, path in weights.items() if key.startswith(PREFIX)}


def store_backbones(records: Records, weights: Mapping[str, Path]) -> None:
    """Uploads those that the store lacks."""
    files = [path for key, path in weights.items() if key.startswith(PREFIX)]
    stored = set(records.store.keys(records.key("data"))) if files else set()
    for file in files:
        if store_key(records, file.stem) not in stored:
            records.store.upload(store_key(records, file.stem), file)


def add_backbone(records: Records, weights: Path) -> Path | None:
    """Puts a frozen model's backbone beside its weights, which hold the head alone. Any other model needs none."""
    with safe_open(weights, "numpy") as tensors:
        if "scaling.mean" not in tensors.keys():  # noqa: SIM118 (it is no dictionary)
            return None
    key, beside = store_key(records, backbone_digest(weights)), weights.with_name(BACKBONE_FILE)
    if not records.store.download(key, beside):
        raise JemsweepError(f"{records.store.address(key)} is missing. `jemsweep resume {records.name}` puts it back.")
    return beside


def backbone_digest(weights: Path) -> str:
    return architecture_in(weights)["digest"]


def architecture_in(weights: Path) -> dict[str, Any]:
    with safe_open(weights, "numpy") as tensors:
        return json.loads(tensors.get_tensor("architecture").tobytes())


def store_key(records: Records, digest: str) -> str:
    return records.key("data", f"{digest}.safetensors")
