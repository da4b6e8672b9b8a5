"""What a test or the baselines leave in the store for the report: predictions and a few images, as plain arrays."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from io import BytesIO
from typing import TYPE_CHECKING, Any, Self
from zipfile import BadZipFile

import numpy as np
from pydantic import ConfigDict, TypeAdapter

from orchestrator.migrations.predictions import migrate_predictions
from trainables.errors import JemsweepError
from trainables.evaluation.bootstrap import Estimate
from trainables.evaluation.counterfactuals import Counterfactual
from trainables.evaluation.model_results import ModelResults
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
    counterfactuals: Sequence[Counterfactual] = ()  # one for each image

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
    measures: dict[str, Estimate] = field(default_factory=dict)  # the optional ones, on the test images

    @property
    def table(self) -> PredictionTable:
        """Of the test images. For a fold, those are the ones that it held out."""
        return self.results.table(self.ground_truth)

    def about(self, positive: int | None) -> Self:
        """With this class as the positive one, whichever was when it was stored."""
        external = {name: table.about(positive) for name, table in self.external.items()}
        return replace(self, ground_truth=replace(self.ground_truth, positive=positive), external=external)


SCHEMA = TypeAdapter(dict[str, StoredPredictions], config=ConfigDict(arbitrary_types_allowed=True, defer_build=True))


def pack(predictions: dict[str, StoredPredictions]) -> bytes:
    """A .npz whose `index` is JSON, in which `{"array": NAME}` stands for one of its other arrays."""
    arrays: dict[str, Any] = {}

    def set_aside(array: np.ndarray) -> dict[str, Any]:
        name = f"a{len(arrays)}"
        arrays[name] = array
        return {"array": name}

    index = json.dumps({name: asdict(one) for name, one in predictions.items()}, default=set_aside)
    file = BytesIO()
    np.savez_compressed(file, index=np.array(index), **arrays)
    return file.getvalue()


def unpack(stored: bytes, address: str = "A file of predictions") -> dict[str, StoredPredictions]:
    try:
        with np.load(BytesIO(stored), allow_pickle=False) as arrays:

            def put_back(value: dict[str, Any]) -> Any:
                return arrays[value["array"]] if isinstance(value.get("array"), str) else value

            index = json.loads(str(arrays["index"]), object_hook=put_back)
        migrate_predictions(index)
        return SCHEMA.validate_python(index)
    except (BadZipFile, zlib.error, EOFError, OSError, ValueError, KeyError, TypeError, NotImplementedError) as error:
        raise DamagedPredictions(f"{address} is damaged.") from error
