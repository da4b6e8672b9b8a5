"""`audit` reads a sheet of labels as a sweep does."""

import numpy as np
import pandas as pd
import pytest

from orchestrator.audit.cells import read_cells
from orchestrator.audit.options import AuditOptions, Remarks
from orchestrator.audit.reading import read
from trainables.data.importers import read_catalog
from trainables.data.labels import label_matrix
from trainables.settings.sources import Source

COLUMNS = "image,Edema,Fracture\na,1,-1\nb,0,1\nc,,0\nd,1,NA\n"
LISTS = "image,findings\na,Edema|Fracture\nb,fracture\nc,\nd,Fracture\n"
FINDINGS = {
    "columns": COLUMNS,
    "semicolons under a title": "Chest study\n\n" + COLUMNS.replace(",", ";").replace("0", "0,0"),
    "crosses": "image,Edema,Fracture\na,x,\nb,,X\nc,,\n",
    "words": "image,Edema,Fracture\na,yes,u\nb,No,?\nc,FALSE,present\n",
    "a column for no finding": "image,Edema,Fracture,No Finding\na,1,,\nb,0,1,\nc,,,1\n",
    "absent only in another finding": "image,Edema,Fracture,Mass\na,1,,0\nb,,1,1\n",
    "CheXpert": "Path,Frontal/Lateral,Edema,Fracture,No Finding\npatient1/a,Frontal,,,1\npatient2/b,Frontal,0,-1,\n",
    "CheXpert's test sheet": "Path,Edema,Fracture\npatient1/study1/frontal,1,\npatient2/study1/frontal,0,1\n",
    "lists": LISTS,
    "lists with a word for none": LISTS + "e,No Finding\n",
    "lists of one name": "image,diagnoses\na,Edema\nb,Fracture\nc,\n",
    "patients": "image,Subject ID,labels\na,P1,\"['Edema', 'Fracture']\"\nb,p1,[]\nc,p2,['Edema']\n",
}


def read_by_both(path, text, classes, multilabel, **rules):
    path.write_text(text)
    catalog = read_catalog(
        Source(path=str(path), **{"uncertain": "ignore"} | rules), labelled=True, multilabel=multilabel
    )
    chances = np.random.default_rng(0).dirichlet([1, 1], len(catalog.table))
    predictions = pd.DataFrame(chances / 2 if multilabel else chances, columns=classes).add_prefix("p_")
    own = read_cells(predictions.assign(file=catalog.table["image"]), "own", AuditOptions())
    options = AuditOptions(multilabel=multilabel, **rules)
    return catalog, read(own, read_cells(path, "labels", AuditOptions()), options, Remarks())


@pytest.mark.parametrize(
    "rules", [{}, {"blank": "absent", "uncertain": "zeros"}, {"blank": "unknown", "uncertain": "ignore"}], ids=str
)
@pytest.mark.parametrize("text", FINDINGS.values(), ids=FINDINGS)
def test_findings(tmp_path, text, rules):
    catalog, reading = read_by_both(tmp_path / "a.csv", text, ["Edema", "Fracture"], multilabel=True, **rules)
    marks = pd.DataFrame(label_matrix(catalog.table), columns=catalog.classes)[["Edema", "Fracture"]]
    is_labelled = (marks >= 0).any(axis=1)  # an audit leaves the other rows out
    assert reading.labels.tolist() == marks[is_labelled].to_numpy().tolist()
    assert set(reading.facts.get("patient", [""])) == set(catalog.table["patient"][is_labelled])


def test_classes_patients_and_splits(tmp_path):
    text = (
        "File_Name;Class;PatientID;Set\na;very ill;A;Training\nb;Very_Ill;a;TRAIN\nc;well;7,0;dev\nd;very ill;8;test\n"
    )
    catalog, reading = read_by_both(tmp_path / "a.csv", text, ["very ill", "well"], multilabel=False)
    assert [reading.classes[number] for number in reading.labels] == list(catalog.table["label"])
    columns = ["image", "patient", "split"]
    assert reading.facts[columns].to_numpy().tolist() == catalog.table[columns].to_numpy().tolist()
