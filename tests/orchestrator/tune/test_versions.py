from importlib.metadata import distributions, version

import numpy as np
import pytest
from safetensors.numpy import save_file

from orchestrator.inputs.loading import Inputs
from orchestrator.remote import doctor
from orchestrator.tune.versions import Inventory, extras_of, installed
from search_spaces.schema import SweepConfig
from tests.samples import tiny_document
from trainables.errors import InputError, JemsweepError

RAY, TIMM = version("ray"), version("timm")


@pytest.fixture(scope="module")
def head():
    """`head(timm=None)` is this machine without timm."""
    own = {one.name: one.version for one in distributions()}

    def head(python="3.12.1", runs=RAY, **changed):
        return Inventory.of(runs, python, [(name, found) for name, found in (own | changed).items() if found])

    return head


def test_what_the_head_lacks_is_named_at_this_machines_version(head):
    assert head().to_install(["timm"], pytest.fail) == []
    assert head("3.13.0rc1", optuna="3.0").to_install([], pytest.fail) == [f"optuna=={version('optuna')}"]


@pytest.mark.parametrize("timm", [None, "0.9.0"])
def test_an_extra_is_installed_only_for_a_sweep_that_needs_it(head, timm):
    assert head(timm=timm).to_install(["transformers"], pytest.fail) == []
    assert head(timm=timm).to_install(["timm"], pytest.fail) == [f"timm=={TIMM}"]


def test_another_allowed_version_of_an_extra_is_named(head):
    said = []
    assert head(timm="1.99").to_install(["timm"], said.append) == []
    assert f"timm 1.99, not {TIMM}" in said[0]


@pytest.mark.parametrize(
    ("differs", "said"),
    [
        ({"python": "3.10.14"}, "runs Python 3.10.14, and jemsweep needs >=3.11"),
        ({"ray": "2.40.0", "runs": "2.40.0"}, "runs Ray 2.40.0"),
        ({"ray": "2.40.0"}, "not the one that runs Ray"),
    ],
)
def test_a_wrong_python_or_ray_is_refused(head, differs, said):
    with pytest.raises(InputError, match=said):
        head(**differs)


def test_doctor_compares_the_extras_of_the_head_and_of_each_node(head):
    assert head(timm="1.99", transformers=None).compared(doctor.COMPARED).endswith(f"1.99, not {TIMM}; no transformers")
    with pytest.raises(InputError, match=r"timm 0\.9\.0, and jemsweep needs"):
        head(timm="0.9.0").compared(doctor.COMPARED)
    with pytest.raises(JemsweepError, match=f"timm {TIMM}, not 1.99"):
        doctor._compare(installed(doctor.COMPARED) | {"timm": "1.99"})


def test_a_sweep_needs_its_backbones_library_and_what_its_own_code_imports(tmp_path, monkeypatch):
    (tmp_path / "needs_lightning.py").write_text("def body(shape):\n    from lightning.pytorch import Trainer\n")
    monkeypatch.syspath_prepend(tmp_path)
    save_file({"architecture": np.frombuffer(b'{"library": "timm"}', np.uint8)}, tmp_path / "backbone")
    save_file({"weight": np.zeros(1)}, tmp_path / "other")
    inputs = Inputs({}, {name: tmp_path / name for name in ("backbone", "other")})

    def sweep(network):
        return SweepConfig.parse(tiny_document(models={"cnn": {"method": "classifier", "network": network}}))

    assert extras_of(sweep("convnet"), Inputs({})) == []
    assert extras_of(sweep("needs_lightning:body"), inputs) == ["timm", "lightning"]
    assert extras_of(sweep("timm/resnet18.a1_in1k"), Inputs({}, staged=True)) == ["timm", "transformers"]
