"""`data/index.json`, the tables of the decoded images that a cluster's nodes fetch. Its fields tell its age."""

import ast
from collections.abc import Callable
from typing import Any

import pandas as pd

from trainables.data.splits.by_patient import places


def migrate_staged(index: dict[str, Any], read_sweep: Callable[[], dict[str, Any]]) -> None:
    """`read_sweep` gives today's `sweep.json`, which knows what the index lacks."""
    if all("table" in prepared for prepared in index["prepared"].values()):
        return
    if any("derived" not in prepared for prepared in index["prepared"].values()):
        # Before format 3 these keys lacked the size. Only `init`, the last part of a key, depends on the size.
        index["weights"] = {
            f"{key} {size}": file
            for key, file in index["weights"].items()
            for size in index["prepared"]
            if len(index["prepared"]) == 1 or key.endswith("None)")
        }
    index["weights"] = {_weights_key(key): file for key, file in index["weights"].items()}
    sweep = read_sweep()
    model_of = {size: model for model, size in index["sizes"].items()}
    for size, old in index["prepared"].items():
        preprocessing = old.get("preprocessing") or sweep["preprocessing"][model_of[size]]
        index["prepared"][size] = _prepared(old, preprocessing, sweep["document"])


def _weights_key(old: str) -> str:
    """Weights for torchvision's networks were keyed as those of `init` still are: `(NAME, PRETRAINED, INIT) SIZE`."""
    if not old.startswith("("):
        return old
    name, pretrained, init = ast.literal_eval(old.rpartition(" ")[0])
    return old if init else f"backbone {name} from {'torchvision' if pretrained is True else pretrained}"


def _prepared(old: dict[str, Any], preprocessing: dict[str, Any], document: dict[str, Any]) -> dict[str, Any]:
    data = _image_table(old["data"])
    data["warnings"] = [text for text in old["cautions"] if "alone predicts" not in text]  # which is found anew
    rows = pd.DataFrame(data["rows"])
    data["rows"]["before"] = rows["before"].fillna(places(rows, seed=0)).tolist()  # the validation rows had none
    sets = {"data": data}
    sets |= {f"ood.{name}": _image_table(table) for name, table in old["ood"].items()}
    sets |= {f"tests.{name}": _image_table(table) for name, table in old.get("external", {}).items()}
    table = {key: old[key] for key in ("classes", "own_validation")} | {"sets": sets, "fold_names": []}
    return {
        "table": table | {key: preprocessing[key] for key in ("size", "channels")},
        "preprocessing": preprocessing,
        "ood_sources": document["ood"],
        "seed": document["seed"],
        "robust": old.get("robust", False),
        "notices": [],
    }


def _image_table(old: dict[str, Any]) -> dict[str, Any]:
    return {
        "rows": old["table"],
        "dropped": old["dropped"],
        "pixels": {"file": old["file"], "shape": old["shape"]},
        "fit": old.get("fit", "squeeze"),
        "pixel_range": None,
        "warnings": [],
    }
