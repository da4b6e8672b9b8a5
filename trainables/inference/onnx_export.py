"""A pulled model as one ONNX file: from bytes at the training size to probabilities, raw and calibrated."""

import json
import logging
import math
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from trainables.data.dataset import ImageSet, Shape
from trainables.errors import InputError, JemsweepError, gist, some
from trainables.evaluation.operating_points import usual_points
from trainables.inference.manifest import ModelManifest
from trainables.inference.model import Model
from trainables.methods.base import log_mean
from trainables.methods.registry import method_of
from trainables.private_files import move_privately
from trainables.settings.references import is_reference

log = logging.getLogger(__name__)

INPUT = "image"
TOLERANCE = 1e-3  # on a probability


@dataclass(frozen=True)
class Exported:
    """What an exported file takes and gives, and how closely it follows the pulled model."""

    input: str
    outputs: tuple[str, ...]
    largest_difference: float


class WholeModel(nn.Module):
    """All that lies between an image's bytes and its probabilities."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.settings, self.task = model.settings, model.task
        self.members = nn.ModuleList([model.net, *model.others])
        self.backbone = model.net.encoder.extractor if model.net.encoder else None  # if it is frozen
        self.outputs: tuple[str, ...] = ("probabilities",)
        if model.fitted:
            self.outputs += ("calibrated_probabilities",)
            self.scale = nn.Buffer(torch.tensor(model.fitted.calibration.scale, dtype=torch.float32))
            self.bias = nn.Buffer(torch.tensor(model.fitted.calibration.bias, dtype=torch.float32))
        self.noise: list[Tensor] = []  # that the method draws, filled by the first pass

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        inputs = image.float() / 127.5 - 1
        features = self.backbone(inputs) if self.backbone else None
        drawn = []
        with _Substitutes(self.noise):
            for net in self.members:
                own_inputs = inputs if features is None else net.scaling(features)  # type: ignore[operator]
                draws = method_of(self.settings).draws(self.settings, net, own_inputs)
                drawn += [output.logits.log_softmax(dim=-1) for output in draws]
        log_probabilities = log_mean(torch.stack(drawn))
        outputs = [log_probabilities.exp()]
        if len(self.outputs) > 1:
            outputs.append((self.scale * log_probabilities + self.bias).softmax(dim=-1))
        return tuple(self.task.of_classes(output) for output in outputs)


class _Substitutes(TorchFunctionMode):
    """Stands in for the functions that would give other values under ONNX.

    A method's random draws are seeded, and so the same each time. ONNX would draw anew, so they become constants.
    """

    def __init__(self, drawn: list[Tensor]) -> None:
        super().__init__()
        self.drawn, self.used = drawn, 0

    def __torch_function__(self, function: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function is torch.special.log_ndtr:
            return _log_ndtr(*args)
        if function not in (torch.rand, torch.randn):
            return function(*args, **kwargs or {})
        if self.used == len(self.drawn):
            self.drawn.append(function(*args, **kwargs or {}))
        self.used += 1
        return self.drawn[self.used - 1]


def _log_ndtr(x: Tensor) -> Tensor:
    """The log of the normal distribution function. ONNX has only erf, which rounds to −1 in the far tail."""
    near, far = x.clamp(min=-4), x.clamp(max=-4)
    series = -(far**2) / 2 - (-far * math.sqrt(2 * math.pi)).log() + (1 - far**-2 + 3 * far**-4).log()
    return torch.where(x > -4, ((1 + (near / math.sqrt(2)).erf()) / 2).log(), series)


def export_onnx(model: Model, manifest: ModelManifest, to: Path) -> Exported:
    """The file is written only once ONNX Runtime has given the pulled model's probabilities with it."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # ONNX Runtime reads it on import, and ignores DO_NOT_TRACK
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise InputError("Exporting needs ONNX. Install it with: pip install 'jemsweep[onnx]'")
    if to.suffix.lower() != ".onnx" or not to.parent.is_dir():
        raise InputError(f"Cannot write {to}: give a name that ends in .onnx, in a folder that exists.")

    if own := list(filter(is_reference, model.settings.scores or ())):
        log.warning("An ONNX file holds no OOD score, so %s is left out. `predict` and MLflow give it.", some(own))

    images = _probes(model.shape)
    raw = model.predict(ImageSet.of(images)).log_probabilities
    expected = [raw, model.fitted.calibration.apply(raw)] if model.fitted else [raw]
    whole = WholeModel(model).cpu().eval()
    with TemporaryDirectory(prefix=".jemsweep-", dir=to.parent) as folder:
        file = Path(folder, to.name)
        _write(whole, torch.from_numpy(images[:2]), _metadata(model, manifest), file)
        found = _run(file, images)
        difference = float(np.abs(np.subtract(found, [model.task.probabilities(one) for one in expected])).max())
        if not difference <= TOLERANCE:
            raise JemsweepError(
                f"Under ONNX Runtime a probability differs by {difference:.2g} from the pulled model's, so nothing "
                "was written. Serve this model through MLflow, or load it in Python."
            )
        for written in Path(folder).iterdir():  # weights past 2 GB lie in a second file
            move_privately(written, to.with_name(written.name))
    shape = ", ".join(map(str, model.shape))
    return Exported(f"`{INPUT}` as uint8 of shape (images, {shape})", whole.outputs, difference)


def _write(whole: WholeModel, example: Tensor, metadata: dict[str, str], file: Path) -> None:
    with torch.no_grad(), _quietly():
        whole(example)  # which draws the noise
        try:
            program = torch.onnx.export(
                whole,
                (example,),
                input_names=[INPUT],
                output_names=whole.outputs,
                dynamic_shapes=[{0: "images"}],
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            cause = error.__cause__ if isinstance(error.__cause__, Exception) else error
            raise JemsweepError(
                f"This model cannot be written as ONNX ({gist(cause)}). Serve it through MLflow, or load it in Python."
            ) from None
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.model.metadata_props.update(metadata)
    program.save(file)


def _run(file: Path, images: np.ndarray) -> list[np.ndarray]:
    import onnxruntime

    return onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"]).run(None, {INPUT: images})


def _probes(shape: Shape) -> np.ndarray:
    """Smooth random pictures, from coarse to fine. They are more than the export's example, as a batch may be."""
    random, pictures = torch.Generator().manual_seed(0), []
    for side in (1, 2, 2, 3, 4, 8, 16):
        coarse = torch.rand(1, shape[0], side, side, generator=random)
        pictures.append(F.interpolate(coarse, shape[1:], mode="bilinear"))
    return (255 * torch.cat(pictures)).byte().numpy()


def _metadata(model: Model, manifest: ModelManifest) -> dict[str, str]:
    """The operating points are thresholds of the output `probabilities`."""
    points = {}
    if fitted := model.fitted:
        points = usual_points(fitted.log_probabilities, fitted.labels, model.classes, model.positive, model.sensitivity)
    described = {
        "classes": manifest.classes,
        "multilabel": manifest.multilabel,
        "positive": None if model.positive is None else model.classes[model.positive],
        "preprocessing": asdict(manifest.preprocessing),
        "operating_points": points,
    }
    origin = {"model": f"{manifest.sweep}: {manifest.name}", "input": "0 is black and 255 is white"}
    return origin | {key: json.dumps(value) for key, value in described.items()}


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of much that does not matter, since its result is checked."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
