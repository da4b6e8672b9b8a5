import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from jemsweep import InputError, JemsweepError, calibrate, export, load
from tests.samples import digits
from trainables.inference import onnx_export

RELEASE = Path(__file__).parents[2] / "formats/2f87b67"
IMAGES = digits().val.images.take(slice(0, 11))


def run(file):
    session = onnxruntime.InferenceSession(file)
    return session.run(None, {"image": IMAGES}), session.get_modelmeta().custom_metadata_map


def predicted(folder, **options):
    return load(folder, **options).predict(IMAGES[:, 0]).filter(regex="^p_").to_numpy()


def test_an_exported_model_gives_the_raw_and_the_calibrated_probabilities(tmp_path):
    folder = calibrate(RELEASE / "pulled", "builtin:digits", tmp_path / "here")
    (raw, calibrated), metadata = run(export(folder, tmp_path / "model.onnx"))
    assert raw == pytest.approx(predicted(folder), abs=1e-5)
    assert calibrated == pytest.approx(predicted(folder, calibrated=True), abs=1e-4)
    assert np.abs(raw - calibrated).max() > 0.1
    assert json.loads(metadata["classes"]) == ["0", "1", "2"]
    assert b"trainables" not in (tmp_path / "model.onnx").read_bytes()
    with pytest.raises(InputError, match=r"ends in \.onnx"):
        export(folder, folder / "model.safetensors")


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
