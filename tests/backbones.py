"""Tiny backbones with random weights, saved as timm and transformers save theirs."""

import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from safetensors.torch import save_file

from trainables.settings import Network

MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.25, 0.3]
SIZE = 32
SWIN = {"embed_dim": 8, "depths": [2, 2], "num_heads": [1, 2], "window_size": 2}
TIMM = {
    "timm-resnet": ("test_resnet", {}),
    "timm-vit": ("vit_tiny_patch16_224", {"img_size": SIZE, "patch_size": 8, "embed_dim": 24, "depth": 2}),
    "timm-swin": ("swin_tiny_patch4_window7_224", SWIN | {"img_size": SIZE}),
    "timm-swinv2": ("swinv2_tiny_window8_256", SWIN | {"img_size": SIZE, "depths": [1, 1]}),
    "timm-maxvit": ("maxvit_pico_rw_256", {"img_size": 64, "embed_dim": [32] * 4, "depths": [1] * 4}),
    "timm-tinyvit": (
        "tiny_vit_5m_224",
        {"embed_dims": [8, 8, 16], "depths": [1, 2, 2], "num_heads": [1] * 3, "window_sizes": [2, 2, 1]},
    ),
}
TOKENS = {"hidden_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2, "image_size": SIZE, "patch_size": 8}
TRANSFORMERS = {
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 24], "depths": [1, 1], "layer_type": "basic"},
    "vit": TOKENS | {"intermediate_size": 32},
    "dinov2": TOKENS,
    "dinov2_with_registers": TOKENS | {"num_register_tokens": 3},
    "deit": TOKENS | {"intermediate_size": 32},
    "vit_mae": TOKENS | {"intermediate_size": 32},
    "swin": SWIN | {"image_size": SIZE},
    "mobilevit": {
        "hidden_sizes": [16] * 3,
        "neck_hidden_sizes": [8] * 6 + [16],
        "output_stride": 8,
        "initializer_range": 0.4,
    },
}
KINDS = ["timm-resnet", "timm-vit", "resnet", "vit", "dinov2"]
_SCRATCH = TemporaryDirectory(prefix="jemsweep-backbones-")


def save_backbone(kind, folder, seed=0):
    """Returns the model, with a classifier's head on it as published ones have."""
    folder.mkdir(parents=True, exist_ok=True)
    with torch.random.fork_rng([]):
        torch.manual_seed(seed)
        return (_save_timm if kind in TIMM else _save_transformers)(kind, folder).eval()


def _save_timm(kind, folder):
    import timm

    architecture, arguments = TIMM[kind]
    model = timm.create_model(architecture, num_classes=7, **arguments)
    trained_on = {"input_size": [3, SIZE, SIZE], "mean": MEAN, "std": STD}
    config = {"architecture": architecture, "num_classes": 7, "model_args": arguments, "pretrained_cfg": trained_on}
    (folder / "config.json").write_text(json.dumps(config))
    save_file(model.state_dict(), folder / "model.safetensors")
    return model


def _save_transformers(kind, folder):
    from transformers import AutoConfig, AutoModel, AutoModelForImageClassification

    build = AutoModel if kind in ("vit_mae", "deit") else AutoModelForImageClassification
    model = build.from_config(AutoConfig.for_model(kind, **TRANSFORMERS[kind]))
    model.save_pretrained(folder)
    processor = {"image_processor_type": "ViTImageProcessor", "size": SIZE, "image_mean": MEAN, "image_std": STD}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    return model


@cache
def saved_backbone(kind):
    """Its folder, and the model in it."""
    folder = Path(_SCRATCH.name, kind)
    return folder, save_backbone(kind, folder)


def tiny_backbone(kind="timm-resnet", **settings):
    return Network(name=f"tiny/{kind}", path=str(saved_backbone(kind)[0]), **settings)
