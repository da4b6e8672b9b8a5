"""Reads pretrained weights from the Hugging Face Hub, torchvision, a folder or a file. No code in them is run."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from trainables.errors import InputError, gist, some
from trainables.networks.backbones.architecture import ARCHITECTURE, Architecture
from trainables.networks.backbones.body import BackboneBody, libraries
from trainables.networks.backbones.names import loaded
from trainables.networks.backbones.processor import PROCESSOR_FILES, measured_input
from trainables.networks.taps import body_taps, checked_tap_layers, tapped
from trainables.networks.torchvision_models import vision_body
from trainables.settings import WEIGHT_FILES, Network

State = dict[str, Tensor]

CONFIG = "config.json"
WEIGHT_PATTERNS = ("model*.safetensors*", "pytorch_model*.bin*")  # in the order of preference
MAX_CONFIG_BYTES = 50_000_000  # a config that lists 22,000 classes has 2 MB
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}  # of torchvision's networks
EXTRA_TOKENS = ("register_tokens", "distillation_token")


def pretrained_weights(network: Network) -> State:
    """Part of a `Net`'s state: the body's weights, their normalisation, and for a backbone its architecture."""
    if network.is_backbone:
        return backbone_weights(network)
    if isinstance(network.pretrained, bool):
        return _read(network, None)
    if network.pretrained.endswith(WEIGHT_FILES):
        return _read(network, Path(network.pretrained))
    return _from_hub(network, network.pretrained)


def backbone_weights(network: Network) -> State:
    """Those of a model in timm's or transformers' format."""
    if not network.path:
        return _from_hub(network, network.name)
    if not Path(network.path, CONFIG).is_file():
        raise InputError(
            f"{network.path} has no {CONFIG}. network.path names a model's folder, as timm or transformers saves it."
        )
    return _read(network, Path(network.path))


def _from_hub(network: Network, name: str) -> State:
    with suppress(InputError):  # the cached copy needs no internet, but it may be only a part of the model
        return _read(network, _snapshot(name, offline=True))
    return _read(network, _snapshot(name, offline=False))


def _read(network: Network, source: Path | None) -> State:
    """From a folder or a file. None stands for torchvision's own weights."""
    try:
        if not network.is_backbone:
            return _of_torchvision(network, source)
        assert source
        config = _json(source / CONFIG)
        return _checked(*(_of_transformers if "model_type" in config else _of_timm)(source, config))
    except Exception as error:  # several libraries, each with errors of its own
        raise InputError(
            f"Cannot use the pretrained weights {source or 'of torchvision'} for {network.name}: {gist(error)}\n"
            "They must be that network's, and tensors alone. With no internet, `jemsweep data` fetches them beforehand."
        ) from error


def misfits(wanted: State, given: State) -> list[str]:
    """The names of the wanted tensors that are not given, or have another shape."""
    return [name for name, tensor in wanted.items() if name not in given or given[name].shape != tensor.shape]


def _snapshot(name: str, offline: bool) -> Path:
    """The model's folder in the Hub's cache."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import GatedRepoError

    try:
        for pattern in WEIGHT_PATTERNS:
            wanted = [CONFIG, *PROCESSOR_FILES, pattern]
            folder = Path(snapshot_download(name, allow_patterns=wanted, local_files_only=offline))
            if any(folder.glob(pattern)):
                return folder
        raise FileNotFoundError("it holds no PyTorch weights")
    except GatedRepoError as error:
        raise InputError(
            f"{name} is a gated model. Accept its terms on its page on the Hugging Face Hub, "
            "and then log in with `hf auth login`, or set HF_TOKEN."
        ) from error
    except Exception as error:  # the Hub's client raises those of its HTTP library too
        raise InputError(
            f"Cannot fetch {name} from the Hugging Face Hub: {gist(error)}\n"
            "Check the name, and for a private or gated model log in with `hf auth login`. On a machine with no "
            "internet, copy the model there and name it in network.path, or for one of torchvision's networks in "
            "network.pretrained."
        ) from error


def _json(file: Path) -> dict[str, Any]:
    if file.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"its {file.name} is larger than {MAX_CONFIG_BYTES // 10**6} MB.")
    return json.loads(file.read_bytes())


def _tensors(source: Path) -> State:
    """Those of a file, or of a model's folder."""
    if source.is_dir():
        files = [source / name for name in ("model.safetensors", "pytorch_model.bin") if (source / name).is_file()]
        if not files:
            raise InputError("it has neither model.safetensors nor pytorch_model.bin.")
        source = files[0]
    return load_file(source) if source.suffix == ".safetensors" else dict(torch.load(source, "cpu", weights_only=True))


def _of_torchvision(network: Network, source: Path | None) -> State:
    from torchvision.models import get_model_weights

    own = get_model_weights(network.name)["DEFAULT"]
    given = _tensors(source) if source else own.get_state_dict(check_hash=True, weights_only=True)
    # torchvision's DenseNet files predate its layers' present names.
    given = {re.sub(r"\.(norm|conv)\.([12])\.", r".\1\2.", name): tensor for name, tensor in given.items()}
    body = vision_body(network)[0].state_dict()
    wanted = {name: tensor for name, tensor in body.items() if not name.endswith("num_batches_tracked")}
    surplus = [name for name in given if name not in body and not name.startswith(("fc.", "classifier."))]
    if unfit := misfits(wanted, given) + surplus:
        raise InputError(f"they are another network's ({some(sorted(unfit), 3)} do not fit).")
    return _net_state({name: given[name] for name in wanted}, **IMAGENET)


def _of_timm(folder: Path, config: dict[str, Any]) -> tuple[Architecture, State]:
    if "architecture" not in config:
        raise InputError(f"its {CONFIG} has neither timm's `architecture` nor transformers' `model_type`.")
    with libraries():
        from timm import get_pretrained_cfg
        from timm.data import resolve_data_config

    usual = get_pretrained_cfg(config["architecture"])  # for whatever the folder does not state
    trained_on = resolve_data_config(
        pretrained_cfg=(vars(usual) if usual else {}) | config.get("pretrained_cfg", config)
    )
    kept = {key: config[key] for key in ("architecture", "global_pool", "model_args") if key in config}
    channels, size, width = trained_on["input_size"]
    arguments = config.get("model_args", {})  # timm saves a model that was built for other images with its old input
    channels = arguments.get("in_chans", channels)
    size, width = np.broadcast_to(arguments.get("img_size", (size, width)), 2).tolist()
    architecture = Architecture(
        library="timm",
        config=kept | {"input_size": [channels, size, width]},
        input_size=size,
        mean=_per_channel(trained_on["mean"], channels),
        std=_per_channel(trained_on["std"], channels),
        widths={},
    )
    return architecture, _tensors(folder)


def _of_transformers(folder: Path, raw: dict[str, Any]) -> tuple[Architecture, State]:
    with libraries():
        from transformers import CONFIG_MAPPING, AutoModel

    if raw["model_type"] not in CONFIG_MAPPING:
        raise InputError(
            f"transformers has no model type {raw['model_type']!r}, and jemsweep runs no code that comes with a model."
        )
    # Keys such as `_attn_implementation` can name kernels on the Hub, which are code too.
    plain = {key: value for key, value in raw.items() if "implementation" not in key and key != "auto_map"}
    config = CONFIG_MAPPING[raw["model_type"]].from_dict(plain)
    config = getattr(config, "vision_config", config)  # the half of a model such as CLIP that sees
    if not hasattr(config, "num_channels"):
        raise InputError(f"its type {raw['model_type']!r} takes no images.")
    if config.model_type == "vit_mae":
        config.mask_ratio = 0.0  # it would hide most of each image, also in evaluation

    weights = loaded(AutoModel, folder, config=config)
    trained_on = measured_input(folder, config)
    architecture = Architecture(
        library="transformers",
        config={key: value for key, value in json.loads(config.to_json_string(False)).items() if _describes(key)},
        input_size=trained_on.size,
        mean=_per_channel(trained_on.mean, config.num_channels),
        std=_per_channel(trained_on.std, config.num_channels),
        widths={},
        extra_tokens=sum(tensor.shape[1] for name, tensor in weights.items() if name.endswith(EXTRA_TOKENS)),
        takes_bgr=trained_on.takes_bgr,
    )
    return architecture, weights


def _describes(key: str) -> bool:
    """Whether a key of a config is about the layers, and not about the old head or where the file came from."""
    return not key.startswith("_") and key not in ("id2label", "label2id", "transformers_version")


def _per_channel(values: float | Sequence[float], channels: int) -> list[float]:
    if channels not in (1, 3):
        raise InputError(f"it takes {channels} channels, and images have one or three.")
    listed = np.ravel(values).tolist()
    return listed if len(listed) == channels else [sum(listed) / len(listed)] * channels


def _checked(architecture: Architecture, pretrained: State) -> State:
    """Builds the body as a worker will, and fills in what only running it tells."""
    body = BackboneBody(architecture, architecture.input_size).eval()
    missing, _ = body.model.load_state_dict(pretrained, strict=False)
    if missing:
        raise InputError(f"its weights lack {some(sorted(missing), 3)}, so they are another network's.")
    shape = len(architecture.mean), body.size, body.size
    body.tap_layers = checked_tap_layers(body, shape)
    with torch.no_grad(), tapped(body_taps(body)) as features:
        body(torch.zeros(1, *shape))
    widths = {name: values.shape[1] for name, values in features.items()}
    architecture = replace(architecture, widths=widths, tap_layers=body.published_layers(body.tap_layers))

    weights = _net_state(body.state_dict(), architecture.mean, architecture.std)
    return weights | {ARCHITECTURE: replace(architecture, digest=architecture.digest_of(weights)).tensor()}


def _net_state(body: State, mean: list[float], std: list[float]) -> State:
    """Under a `Net`'s names, with the channels' statistics moved from [0, 1] to [-1, 1]."""
    normalisation = {"mean": 2 * torch.tensor(mean).view(-1, 1, 1) - 1, "std": 2 * torch.tensor(std).view(-1, 1, 1)}
    return {f"body.{name}": tensor.clone() for name, tensor in body.items()} | normalisation
