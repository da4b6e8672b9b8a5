"""A sweep whose user edits their own code."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import jemsweep as api
from orchestrator.records.storage import Records
from orchestrator.sweep.code_changes import checked_code, with_moved_code
from search_spaces.loading import load_sweep
from trainables.errors import InputError
from trainables.inference.manifest import read_manifest
from trainables.settings.references import imported

MODULE = """
from torch import nn
import edited_helper
def body(shape):
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 8), nn.LeakyReLU(edited_helper.SLOPE))
"""
SWEEP = {
    "data": {"path": "builtin:digits", "classes": [0, 1]},
    "models": {"own": {"method": "classifier", "network": {"name": "edited:body"}, "epochs": 1, "warmup": 0}},
    "search": {"trials": 1},
}


@pytest.fixture
def helper(jemsweep, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("code").mkdir()
    Path("code/tiny.yaml").write_text(json.dumps(SWEEP))
    Path("code/edited.py").write_text(MODULE)
    Path("code/edited_helper.py").write_text("SLOPE = 0.1\n")
    yield Path("code/edited_helper.py").absolute()
    for name in ("edited", "edited_helper"):
        sys.modules.pop(name, None)


def test_changed_code_is_refused_until_it_is_accepted_as_a_change(helper, drive, jemsweep, sweeps, caplog, monkeypatch):
    drive(sweep := load_sweep("code/tiny.yaml"), sweeps)
    records = Records(sweeps, "tiny")
    first = records.read_sweep()
    assert list(first.code) == ["edited", "edited_helper"]
    helper.write_text("SLOPE = 0.25\n")

    for line in ("run code/tiny.yaml", "resume tiny", "submit tiny --address http://127.0.0.1:1"):
        said = " ".join(jemsweep(line, status=2).split())
        assert all(words in said for words in ("edited_helper.py", "name=ANOTHER", "--accept-code"))
        assert "edited.py" not in said
    with pytest.raises(InputError, match="accept_code=True"):
        api.open_sweep("tiny").resume()
    assert records.read_sweep() == first
    assert jemsweep("debug tiny --trial own-000 --json")["state"] == "finished"

    checked_code(sweep, first, accept=True)
    (change,) = drive(sweep, sweeps)["changes"]
    record = records.read_sweep()
    assert change["keys"] == {"code.edited_helper": [first.code["edited_helper"], record.code["edited_helper"]]}
    assert "code.edited_helper edited" in " ".join(jemsweep("status tiny").split())
    checked_code(sweep, record, accept=False)

    jemsweep("pull tiny --model own --to best")
    assert read_manifest(Path("best")).code == first.code
    api.load("best", allow_code=True)
    assert f"Your code has changed since the model in best was trained: {helper}" in caplog.text

    caplog.clear()
    helper.write_text("SLOPE = 0.1\n", newline="\r\n")
    api.load("best", allow_code=True)
    assert not caplog.text

    Path("code").rename("moved")
    Path("moved/edited_helper.py").write_text("SLOPE = 0.25\n")
    monkeypatch.chdir("moved")
    assert checked_code(with_moved_code(sweep, record), record, accept=False).hashes == record.code


def test_a_second_sweep_in_one_process_gets_the_modules_of_its_own_folder(helper):
    shutil.copytree("code", "other")
    Path("other/edited_helper.py").write_text("SLOPE = 0.25\n")
    for folder, slope in (("code", 0.1), ("other", 0.25), ("code", 0.1)):
        checked_code(load_sweep(f"{folder}/tiny.yaml"), None, accept=False)
        assert imported("edited:body")(None)[2].negative_slope == slope
