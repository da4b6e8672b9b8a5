import json
from dataclasses import asdict
from itertools import product
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import onnxruntime
import pytest
from PIL import Image

from jemsweep import InputError, JemsweepError, calibrate, export, load
from tests.samples import digits, picture
from tests.system.test_docs import blocks
from trainables.data.decoding.preprocess import pixels_of
from trainables.inference import onnx_export
from trainables.inference.manifest import read_manifest
from trainables.settings.preprocessing import Preprocessing

RELEASE = Path(__file__).parents[2] / "formats/2f87b67"
IMAGES = digits().val.images.take(slice(0, 11))

# As the manual shows it.
READING = blocks("models.md", "python")[0]


def run(file):
    session = onnxruntime.InferenceSession(file)
    return session.run(None, {"image": IMAGES}), session.get_modelmeta().custom_metadata_map


def predicted(folder, **options):
    return load(folder, **options).predict(IMAGES[:, 0]).filter(regex="^p_").to_numpy()


def test_an_exported_model_gives_the_raw_and_the_calibrated_probabilities(tmp_path, monkeypatch):
    folder = calibrate(RELEASE / "pulled", "builtin:digits", tmp_path / "here")
    (raw, calibrated), metadata = run(export(folder, tmp_path / "model.onnx"))
    assert raw == pytest.approx(predicted(folder), abs=1e-5)
    assert calibrated == pytest.approx(predicted(folder, calibrated=True), abs=1e-4)
    assert np.abs(raw - calibrated).max() > 0.1
    assert json.loads(metadata["classes"]) == ["0", "1", "2"]
    assert b"trainables" not in (tmp_path / "model.onnx").read_bytes()
    with pytest.raises(InputError, match=r"ends in \.onnx"):
        export(folder, folder / "model.safetensors")
    assert json.loads(metadata["operating_points"]) == read_manifest(folder).fitted.operating_points != {}

    monkeypatch.chdir(tmp_path)
    Image.fromarray(picture(size=50)[:37]).save("xray.png")
    exec(READING, manual := {})
    assert manual["probabilities"] == pytest.approx(load(folder).predict("xray.png").filter(regex="^p_"), abs=1e-5)
    assert np.array_equal(manual["image"], load(folder).pixels("xray.png"))


@pytest.mark.parametrize("fit", ["squeeze", "crop", "pad"])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_manuals_lines_give_the_very_pixels_that_predict_reads(fit, channels, tmp_path, monkeypatch):
    preprocessing, session = Preprocessing(size=16, channels=channels, fit=fit), MagicMock()
    session.get_modelmeta().custom_metadata_map = {"preprocessing": json.dumps(asdict(preprocessing))}
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda _: session)
    monkeypatch.chdir(tmp_path)
    for mode, shape in product(("L", "LA", "RGB", "RGBA", "P"), ((32, 32), (45, 70), (13, 8))):
        noise = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
        Image.fromarray(noise).convert(mode).save("xray.png")
        exec(READING, manual := {})
        assert np.array_equal(manual["image"][0], pixels_of(Path("xray.png"), preprocessing)), (mode, shape)


@pytest.mark.slow  # the exporter takes seconds for each model
@pytest.mark.parametrize("folder", sorted(RELEASE.glob("methods/*/")), ids=lambda path: path.name)
def test_every_method_is_exported(folder, tmp_path):
    (raw,), _ = run(export(folder, tmp_path / "model.onnx"))
    assert raw == pytest.approx(predicted(folder), abs=1e-4)


@pytest.mark.slow
def test_a_file_that_disagrees_with_the_model_is_not_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_export, "_run", lambda *arguments, run=onnx_export._run: np.flip(run(*arguments), 2))
    with pytest.raises(JemsweepError, match="nothing was written"):
        export(RELEASE / "pulled", tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
