"""A model that an earlier release logged in MLflow names a loader that today's `trainables` lacks."""

import subprocess
import sys
import tarfile
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest

RELEASE = Path(__file__).parents[2] / "formats/59d92a8"
PREDICT = """
import pathlib, sys, mlflow, pandas
files = sorted(pathlib.Path("data/clinic/images").iterdir())[:6]
model = mlflow.pyfunc.load_model("model")
print(model.predict(pandas.DataFrame({"image": [file.read_bytes() for file in files]})).to_csv(index=False))
assert ("model/code" in sys.modules["trainables"].__file__) == CARRIED
"""


@pytest.mark.parametrize(
    ("first", "carried"),
    [
        pytest.param("", True, marks=pytest.mark.slow),
        pytest.param("import jemsweep", True, marks=pytest.mark.slow),
        ("import trainables", False),
    ],
)
def test_it_predicts_alike_whatever_was_imported_first(first, carried, tmp_path):
    for archive, folder in (("mlflow-model.tar.xz", tmp_path / "model"), ("data.tar.xz", tmp_path)):
        with tarfile.open(RELEASE / archive) as opened:
            opened.extractall(folder, filter="data")
    script = first + PREDICT.replace("CARRIED", str(carried))
    served = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    expected = pd.read_csv(RELEASE / "pulled/findings.csv").drop(columns="image", errors="ignore")
    pd.testing.assert_frame_equal(pd.read_csv(StringIO(served)), expected, atol=1e-4)
