"""The package works away from the checkout. Its dependencies are borrowed from this environment."""

import json
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_jemsweep_runs_the_demo_from_another_folder(tmp_path, monkeypatch, source):
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT)
        (package,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env")
    python = tmp_path / "env/bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", package)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert run(python, "-c", "import orchestrator; print(orchestrator.__file__)").startswith(str(packages))
    short = ["search.trials=1", "models.cnn.epochs=1", "models.jem.epochs=1"]
    assert json.loads(run(tmp_path / "env/bin/jemsweep", "run", "demo", *short, "--json"))["state"] == "finished"
