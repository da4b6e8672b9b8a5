"""What a test or the baselines leave in the store for the report: predictions and a few images, as plain arrays."""

import json
import zlib
from dataclasses import asdict, dataclass, field
from io import BytesIO
from typing import TYPE_CHECKING, Any, Self
from zipfile import BadZipFile

import numpy as np

from trainables.errors import JemsweepError
from trainables.evaluation.model_results import ModelResults
from trainables.evaluation.predictions import Predictions, SplitPredictions
from trainables.evaluation.table import GroundTruth, PredictionTable

if TYPE_CHECKING:
    from trainables.data.dataset import ImageSet


class DamagedPredictions(JemsweepError):
    """A stored file of predictions cannot be read."""


@dataclass(frozen=True)
class Gallery:
    """A few images to show in the report."""

    places: np.ndarray  # in the set from which they come
    pixels: np.ndarray
    labels: np.ndarray
    names: list[str]
    heat: np.ndarray | None = None  # Grad-CAM's

    @classmethod
    def of(cls, images: "ImageSet", places: np.ndarray, heat: np.ndarray | None = None) -> Self:
        return cls(places, images.take(places), images.labels[places], list(map(str, images.names[places])), heat)


@dataclass
class StoredPredictions:
    """All that the report reads about one training or one baseline."""

    ground_truth: GroundTruth
    results: ModelResults
    parameters: int | None = None
    seconds: float | None = None
    screening: np.ndarray | None = None  # its score for each of a fixed sample of the training images
    galleries: dict[str, Gallery] = field(default_factory=dict)
    external: dict[str, PredictionTable] = field(default_factory=dict)  # by the name of each external test set
    calibration: str | None = None  # what was fitted, in words

    @property
    def table(self) -> PredictionTable:
        """Of the test images. For a fold, those are the ones that it held out."""
        return self.results.table(self.ground_truth)


STORED_NAMES = {"ground_truth": "truth", "results": "outcome"}  # the fields that have another name in the file


def pack(predictions: dict[str, StoredPredictions]) -> bytes:
    """A .npz whose `index` is JSON, in which `{"array": NAME}` stands for one of its other arrays."""
    arrays: dict[str, Any] = {}

    def set_aside(array: np.ndarray) -> dict[str, Any]:
        name = f"a{len(arrays)}"
        arrays[name] = array
        return {"array": name}

    entries = {
        name: {STORED_NAMES.get(key, key): value for key, value in asdict(one).items()}
        for name, one in predictions.items()
    }
    index = json.dumps(entries, default=set_aside)
    file = BytesIO()
    np.savez_compressed(file, index=np.array(index), **arrays)
    return file.getvalue()


def unpack(stored: bytes, address: str = "A file of predictions") -> dict[str, StoredPredictions]:
    try:
        with np.load(BytesIO(stored), allow_pickle=False) as arrays:

            def put_back(part: dict[str, Any]) -> Any:
                return arrays[part["array"]] if isinstance(part.get("array"), str) else part

            index = json.loads(str(arrays["index"]), object_hook=put_back)
        return {name: _parsed(entry) for name, entry in index.items()}
    except (BadZipFile, zlib.error, EOFError, OSError, ValueError, KeyError, TypeError, NotImplementedError) as error:
        raise DamagedPredictions(f"{address} is damaged.") from error


def _parsed(entry: dict[str, Any]) -> StoredPredictions:
    """A field that an earlier release did not store takes its default."""
    ground_truth = GroundTruth(**entry.pop(STORED_NAMES["ground_truth"]))
    results = entry.pop(STORED_NAMES["results"])
    familiar = Predictions(**results["test"].pop("familiar"))
    others = {kind: {name: Predictions(**one) for name, one in sets.items()} for kind, sets in results["test"].items()}
    results |= {"val": Predictions(**results["val"]), "test": SplitPredictions(familiar, **others)}
    entry["galleries"] = {name: Gallery(**gallery) for name, gallery in entry["galleries"].items()}
    entry["external"] = {
        name: PredictionTable(GroundTruth(**table["ground_truth"]), Predictions(**table["predictions"]))
        for name, table in entry.get("external", {}).items()
    }
    return StoredPredictions(ground_truth, ModelResults(**results), **entry)
