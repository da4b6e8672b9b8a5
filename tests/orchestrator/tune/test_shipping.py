from orchestrator.tune.shipping import copy_own_code
from trainables.settings.own_code import Module


def test_the_users_code_goes_along_but_for_what_would_hide_jemsweep_or_python(tmp_path):
    shipped = ["mine.py", "nets/__init__.py", "nets/trainables.py"]
    for name in (*shipped, "trainables.py", "jemsweep.py", "orchestrator/__init__.py", "random.py", "labels.csv"):
        (tmp_path / "code" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "code" / name).touch()
    copy = copy_own_code(tmp_path / "code", tmp_path / "copy")
    assert sorted(str(file.relative_to(copy)) for file in copy.rglob("*.*")) == shipped


def test_the_script_that_starts_a_sweep_goes_without_the_url_of_notify(tmp_path):
    (tmp_path / "start.py").write_text("submit('demo', 'notify=https://chat.example/hunter2')")
    copy = copy_own_code(tmp_path, tmp_path / "copy", "https://chat.example/hunter2")
    original, shipped = (Module("", (folder / "start.py").read_bytes()) for folder in (tmp_path, copy))
    assert shipped.source.startswith(b"submit('demo', 'notify=')\n#")
    assert b"hunter2" not in shipped.source
    assert shipped.hash == original.hash
