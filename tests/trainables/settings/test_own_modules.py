import sys
from importlib import import_module

import pytest

from trainables.settings.own_code import OwnCode

FILES = {
    "study.py": "import json, torch, jemsweep, pandas, near\nfrom kit.parts import size\ndef f():\n    import late\n",
    "near.py": "import importlib\nimportlib.import_module('by_name')\nraise SystemExit",
    "late.py": "VALUE = 1\n",
    "by_name.py": "def broken(:",
    "kit/__init__.py": "",
    "kit/parts.py": "from . import sibling\nfrom .inner.deep import size\n",
    "kit/sibling.py": "",
    "kit/inner/deep.py": "size = 1",
    "kit/unused.py": "",
    "unused.py": "",
    "site-packages/lab/__init__.py": "from lab import nets\nimport other",
    "site-packages/lab/nets.py": "",
    "site-packages/other.py": "",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    return tmp_path


def test_own_code_is_what_references_name_and_what_that_imports(folder):
    found = OwnCode.of(["study:f", "torch.nn:Flatten", "gone:f"]).modules
    assert list(found) == ["by_name", "kit", "kit.inner.deep", "kit.parts", "kit.sibling", "late", "near", "study"]
    assert list(OwnCode.of(["lab:f"]).modules) == ["lab", "lab.nets"]


def test_line_endings_are_no_change_but_an_edit_is(folder):
    before = OwnCode.of(["study:f"]).hashes
    (folder / "study.py").write_text(FILES["study.py"], encoding="utf-8-sig", newline="\r\n")
    (folder / "late.py").write_text("VALUE = 2\n")
    assert OwnCode.of(["study:f"]).changed_since(before) == ["late"]


def test_a_pinned_module_is_imported_as_it_was_read(folder, monkeypatch):
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    OwnCode.of(["study:f"]).pin()
    (folder / "late.py").write_text("VALUE = 2\n")
    (folder / "kit/parts.py").unlink()
    late, parts = import_module("late"), import_module("kit.parts")
    for name in ("late", "kit", "kit.parts", "kit.sibling", "kit.inner", "kit.inner.deep"):
        del sys.modules[name]
    assert (late.VALUE, late.__file__, parts.size) == (1, str(folder / "late.py"), 1)
