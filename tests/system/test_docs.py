"""The docs' examples, as they stand."""

import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from orchestrator.store import open_store
from search_spaces.loading import load_sweep
from tests.manual import examples_in, save_examples
from tests.orchestrator.conftest import drive_sweep
from tests.samples import save_pictures

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.slow
@pytest.mark.xdist_group("ray")
def test_the_tutorials_commands(shell):
    save_pictures(shell.folder / "xrays/NORMAL", [f"IM-{n:04}-0001.png" for n in range(30)])
    save_pictures(shell.folder / "xrays/PNEUMONIA", [f"person{n // 2}_virus_{n}.png" for n in range(40)], first=30)
    save_pictures(shell.folder / "new-xrays", ["a.png", "b.png"], first=70)
    (shell.folder / "study.yaml").write_text(re.sub(r"epochs: \d+", "epochs: 2", blocks("tutorial.md", "yaml")[0]))
    lines = "".join(blocks("tutorial.md", "sh")).replace("jemsweep ", "").splitlines()
    lines.remove("ui")  # It serves until Ctrl-C, and has a test of its own.

    printed = {line.split()[0]: shell(line) for line in lines}

    assert re.search(r"patients +50 ", printed["data"])
    assert "test/ood/inverted/auroc" in printed["run"]
    assert "Noticing foreign images" in (shell.folder / "report.html").read_text()
    predictions = pd.read_csv(shell.folder / "predictions.csv")
    assert predictions["image"].tolist() == ["new-xrays/a.png", "new-xrays/b.png"]
    assert {"predicted", "p_PNEUMONIA", "review", "reason"} <= set(predictions)


@pytest.mark.slow
@pytest.mark.xdist_group("ray")
def test_the_python_examples(tmp_path):
    save_pictures(tmp_path / "new-images", ["a.png", "b.png"])
    once_more = 'assert jemsweep.run("demo", "name=again", "models.jem=null", "search.trials=1").state == "finished"'
    script = "\n".join([*blocks("python.md", "python"), once_more, 'print(jemsweep.open_sweep("again").best)'])
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert all(words in printed for words in ("jem-001", "new-images/b.png", "{'cnn': 'cnn-000'}"))


def winner_of(sweep):
    return next(trial for trial in sweep["trials"] if trial["id"] == sweep["best"]["smoothed"])


def test_the_example_of_ones_own_code_trains(tmp_path):
    with examples_in(tmp_path):
        sweep = load_sweep(str(tmp_path / "mine.yaml"), ["ood.turned.rotate=90"])
        best = winner_of(drive_sweep(sweep, open_store(str(tmp_path / "sweeps"))))

    assert best["metrics"]["test/auroc"] > 0.95
    assert 0.01 <= best["params"]["options.smoothing"] <= 0.2
    assert {"test/ood/turned/Brightness/auroc", "test/ood/turned/Odin/auroc", "test/f1"} <= best["metrics"].keys()


@pytest.mark.slow
@pytest.mark.xdist_group("ray")
def test_the_example_of_ones_own_code_is_found_by_the_commands(shell):
    save_examples(shell.folder)
    best = winner_of(shell("run mine.yaml --json"))
    assert best["metrics"]["test/auroc"] > 0.95
    shell("pull mine --model smoothed --to best")
    shell("evaluate best", status=2)
    assert "mine:Smoothed, mine:body" in shell.err
    found = shell("evaluate best --allow-code --json")["metrics"]
    assert found["test/auroc"] == pytest.approx(best["metrics"]["test/auroc"])


def test_the_example_of_a_sweep_file(tmp_path):
    (tmp_path / "study.yaml").write_text(blocks("sweep-file.md", "yaml")[0])
    (tmp_path / "data").mkdir()
    for name in ("pneumoniamnist.npz", "breastmnist.npz"):
        (tmp_path / "data" / name).touch()
    assert list(load_sweep(str(tmp_path / "study.yaml")).models) == ["cnn", "jem"]


def test_the_tutorials_sweep_file(tmp_path):
    (tmp_path / "study.yaml").write_text(blocks("tutorial.md", "yaml")[0])
    (tmp_path / "xrays").mkdir()
    assert list(load_sweep(str(tmp_path / "study.yaml")).models) == ["cnn", "jem"]


@pytest.mark.parametrize("block", blocks("data.md", "yaml"), ids=lambda block: block.split(":")[0])
def test_the_examples_of_data(tmp_path, block):
    for name in ("study.xlsx", "scans", "CheXpert-v1.0-small", "breastmnist.npz", "nih", "clinic.xlsx"):
        (tmp_path / name).touch()
    for name in ("study.csv", "archive"):
        (tmp_path / name).touch()
    data = "" if block.startswith("data:") else "data: builtin:digits\n"
    (tmp_path / "study.yaml").write_text(data + block + "models: {cnn: {method: classifier}}")
    assert list(load_sweep(str(tmp_path / "study.yaml")).models) == ["cnn"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_every_image_is_shown():
    text = "".join(page.read_text() for page in PAGES)
    assert [image.name for image in ROOT.glob("docs/*.png") if f"]({image.name})" not in text] == []


def test_the_architecture_names_every_folder_and_no_path_that_is_gone():
    text = (ROOT / "docs/architecture.md").read_text()
    folders = [path.parent for name in ("trainables", "orchestrator") for path in ROOT.glob(f"{name}/*/__init__.py")]
    assert sorted(re.findall(r"^  (\w+)/ ", text, re.MULTILINE)) == sorted(folder.name for folder in folders)
    paths = re.findall(r"`((?:trainables|orchestrator|tests)/[\w/.]*)`", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []
