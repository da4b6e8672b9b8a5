"""Each set remembers which of its labels rest on an uncertain mark."""

import pytest

from tests.samples import save_pictures
from tests.trainables.data.importers.test_sheets import chexpert
from trainables.data.importing import SweepSources
from trainables.migrations.catalogs import UnmendedSources
from trainables.settings.sources import Data, External, Ood

CASES = [{"Edema": "1"}, {"Edema": "-1"}, {"Fracture": "-1"}, {"Edema": "1", "Fracture": "-1"}, {"Fracture": "1"}]


@pytest.fixture
def path(tmp_path):
    (tmp_path / "a.csv").write_text(chexpert(CASES))
    return str(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"classes": ("Fracture", "Edema")}, ["00", "01", "10", "10", "00"]),
        ({"classes": ("Edema", "none")}, ["0", "1", "0", "0", "0"]),
        ({"classes": ("Edema", "none"), "uncertain": "zeros"}, ["0", "1", "0", "0", "0"]),
        ({"classes": ("Edema", "Fracture"), "multilabel": False, "uncertain": "zeros"}, ["0", "1", "0"]),
        ({"uncertain": "drop"}, []),
    ],
)
def test_the_data(path, data, expected):
    assert list(SweepSources(Data(path=path, **data), {}, 0).labelled().table.get("uncertain", [])) == expected


def test_a_held_out_finding_leaves_the_column_and_only_its_sure_images_are_foreign(path):
    ood = Ood(classes=("Fracture",))
    sources = SweepSources(Data(path=path, classes=("Pneumonia", "Edema")), {"broken": ood}, 0)
    assert list(sources.labelled().table["uncertain"]) == ["00", "01"]
    assert (len(sources.foreign(ood).table), sources.foreign(ood).dropped) == (1, {"uncertain finding": 2})


def test_in_an_external_set_one_sure_finding_outweighs_an_uncertain_one(path):
    sources = SweepSources(Data(path=path), {}, 0)
    either = External(path=path, labels={"Edema": "ill", "Fracture": "ill", "none": "well"})
    assert list(sources.external(either, ("ill", "well"), False).table["uncertain"]) == ["0", "1", "1", "0", "0"]
    found = sources.external(External(path=path), ("Mass", "Edema"), True)
    assert list(found.table["uncertain"]) == ["00", "01", "00", "00", "00"]


def test_a_sweep_of_an_earlier_format_reads_its_sets_unmended(path, tmp_path):
    sources = UnmendedSources(Data(path=path, multilabel=True), {}, 0)
    assert "uncertain" not in sources.labelled().table
    assert "uncertain" not in sources.external(External(path=path), ("Edema",), True).table
    save_pictures(tmp_path / "set", ["a/0.png", "a/0_mask.png", "b/0.png"])
    folder = str(tmp_path / "set")
    sources = UnmendedSources(Data(path=folder), {}, 0)
    catalogs = (
        sources.labelled(),
        sources.foreign(Ood(path=folder)),
        sources.external(External(path=folder), "ab", False),
    )
    assert [len(catalog.table) for catalog in catalogs] == [3, 3, 3]
