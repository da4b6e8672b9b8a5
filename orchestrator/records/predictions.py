"""What a test or a survey leaves in the store for the report: predictions and a few images, as plain arrays."""

import json
from dataclasses import asdict, dataclass, field
from io import BytesIO
from typing import Any, Self

import numpy as np

from trainables.data.dataset import ImageSet
from trainables.evaluation.model_results import GroundTruth, ModelResults
from trainables.evaluation.predictions import Predictions, SplitPredictions


@dataclass(frozen=True)
class Gallery:
    places: np.ndarray  # in the set from which they come
    pixels: np.ndarray
    labels: np.ndarray
    names: list[str]
    heat: np.ndarray | None = None  # Grad-CAM's

    @classmethod
    def of(cls, images: ImageSet, places: np.ndarray, heat: np.ndarray | None = None) -> Self:
        return cls(places, images.take(places), images.labels[places], list(map(str, images.names[places])), heat)


@dataclass
class StoredPredictions:
    truth: GroundTruth
    outcome: ModelResults
    parameters: int | None = None
    seconds: float | None = None
    screening: np.ndarray | None = None  # its score for each of a fixed sample of the training images
    galleries: dict[str, Gallery] = field(default_factory=dict)


def pack(evidence: dict[str, StoredPredictions]) -> bytes:
    """A .npz whose `index` is JSON, in which `{"array": NAME}` stands for one of its other arrays."""
    arrays: dict[str, Any] = {}

    def set_aside(array: np.ndarray) -> dict[str, Any]:
        arrays[name := f"a{len(arrays)}"] = array
        return {"array": name}

    index = json.dumps({name: asdict(one) for name, one in evidence.items()}, default=set_aside)
    np.savez_compressed(file := BytesIO(), index=np.array(index), **arrays)
    return file.getvalue()


def unpack(stored: bytes) -> dict[str, StoredPredictions]:
    with np.load(BytesIO(stored), allow_pickle=False) as arrays:

        def put_back(part: dict[str, Any]) -> Any:
            return arrays[part["array"]] if isinstance(part.get("array"), str) else part

        index = json.loads(str(arrays["index"]), object_hook=put_back)
    return {name: _evidence(raw) for name, raw in index.items()}


def _evidence(raw: dict[str, Any]) -> StoredPredictions:
    outcome, test = raw["outcome"], raw["outcome"]["test"]
    foreign = {name: Predictions(**found) for name, found in test["foreign"].items()}
    predictions = {
        "val": Predictions(**outcome["val"]),
        "test": SplitPredictions(Predictions(**test["familiar"]), foreign),
    }
    galleries = {name: Gallery(**gallery) for name, gallery in raw["galleries"].items()}
    whole: dict[str, Any] = {
        "truth": GroundTruth(**raw["truth"]),
        "outcome": ModelResults(**outcome | predictions),
        "galleries": galleries,
    }
    return StoredPredictions(**raw | whole)
