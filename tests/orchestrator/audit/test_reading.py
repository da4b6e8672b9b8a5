"""Sheets as other tools write them give scikit-learn's figures, or a message that names the cause."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax
from sklearn.metrics import average_precision_score, brier_score_loss, log_loss, roc_auc_score

from orchestrator.audit import cells
from orchestrator.audit.cells import read_cells
from orchestrator.audit.options import AuditOptions, Remarks
from orchestrator.audit.reading import read
from orchestrator.report.spreadsheet import write_sheet
from trainables.errors import InputError
from trainables.evaluation.figures import metrics_of, named
from trainables.evaluation.predictions import Predictions
from trainables.evaluation.table import GroundTruth, PredictionTable

RANDOM = np.random.default_rng(0)
IMAGES = np.array([f"{number:03}.png" for number in range(60)])
ILL = np.arange(60) % 3 // 2
P = expit(2 * ILL - 1 + 1.5 * RANDOM.normal(size=60)).round(4)
WORDS = np.array(["normal", "pneumonia"])[ILL]
CALLED, SURE = P > 0.5, np.maximum(P, 1 - P)
BOXES = dict.fromkeys(["x", "y", "width", "height"], np.arange(60))

KINDS = np.arange(60) % 3
LOGITS = np.eye(3)[KINDS] + RANDOM.normal(size=(60, 3))
CLASSES = np.array(["viral", "bacterial", "normal"])

FINDINGS = ["Edema", "Pleural Effusion"]
MARKS = RANDOM.integers(0, 2, (60, 2))
CHANCES = expit(MARKS + RANDOM.normal(size=(60, 2)))
LISTS = pd.Series(["|".join(np.array(FINDINGS)[marks == 1]) or "No Finding" for marks in MARKS])
SURE_OF_FINDINGS = {f"conf_{name}": np.maximum(p, 1 - p) for name, p in zip(FINDINGS, CHANCES.T, strict=True)}


def audited(source, labels=None, **given):
    """The metrics and the cautions."""
    options, remarks = AuditOptions(**given), Remarks()
    own = read_cells(pd.DataFrame(source) if isinstance(source, dict) else source, "own", options)
    sheet = None if labels is None else read_cells(pd.DataFrame(labels), "sheet", options)
    reading = read(own, sheet, options, remarks)
    truth = GroundTruth(reading.labels, np.arange(len(reading.labels)), positive=reading.positive)
    table = PredictionTable(truth, Predictions(reading.log_probabilities, {}))
    return named(metrics_of(table), reading.classes), " ".join(remarks.cautions)


def assert_binary(found, rows=slice(None)):
    for name, oracle in (("auroc", roc_auc_score), ("ap", average_precision_score), ("brier", brier_score_loss)):
        assert found[name] == pytest.approx(oracle(ILL[rows], P[rows]), abs=1e-9)


def columns(pattern, names, values):
    return {pattern.format(name): column for name, column in zip(names, values.T, strict=True)}


@pytest.mark.parametrize(
    ("sheet", "options"),
    [
        ({"y_true": ILL, "y_pred": P > 0.5, "y_score": P}, {}),
        ({"label": ILL * 1.0, "pred": (P > 0.5) * 1, "prob": P}, {}),
        ({"Ground Truth": ILL == 1, "Probability (%)": P * 100}, {}),
        ({"label": 2 * ILL - 1, "logit": logit(P)}, {}),
        ({"label": np.where(ILL, "Yes", "no"), "score": logit(P)}, {}),
        ({"label": ILL, "risk": P * 100}, {}),
        ({"label": ILL, "p": [f"{100 * p:.2f} %".replace(".", ",") for p in P]}, {}),
        ({"label": ILL, "output": [f"tensor([{p}], device='cuda:0')" for p in P]}, {}),
        ({"label": ILL, "log_prob": np.log(P)}, {}),
        ({"label": WORDS, "probability": P}, {}),
        ({"label": np.where(ILL, "tumour", "no tumour"), "probability": P}, {}),
        ({"label": np.where(ILL, "cat", "dog"), "probability": P}, {"positive": "Cat"}),
        ({"label": ILL + 1, "probability": P}, {"positive": "2"}),
        ({"label": np.where(ILL, "COVID", "Normal"), "p_COVID": P, "p_Normal": 1 - P}, {}),
        ({"label": WORDS, "p_normal": 1 - P}, {}),
        ({"label": np.where(P > 0.5, WORDS, np.char.add(WORDS, ".")), "p_pneumonia": P}, {}),
        ({"label": np.where(ILL, "cat", "dog"), "p_dog": 1 - P}, {"positive": "cat"}),
        ({"label": np.where(ILL, "cat", "dog"), "p_cat": P, "p_dog": 1 - P}, {"positive": "cat"}),
        ({"label": WORDS, "predicted": WORDS, "p_normal": 1 - P, "p_pneumonia": P, "msp": P, "logpx": -P}, {}),
        ({"truth": WORDS, ".pred_class": WORDS, ".pred_normal": 1 - P, ".pred_pneumonia": P}, {}),
        ({"target": ILL, "prob0": 1 - P, "prob1": P, "max_prob": np.maximum(P, 1 - P)}, {}),
        ({"target": ILL, "logit_class_0": -logit(P) / 2, "logit_class_1": logit(P) / 2}, {}),
        ({"target": ILL, "P(y=1)": P}, {}),
        ({"label": ILL, "normal": 1 - P, "pneumonia": P}, {}),
        ({"age": 20 + KINDS, "Pneumonia": ILL, "Pneumonia_prob": P}, {}),
        ({"label": ILL, "densenet": P}, {}),
        ({"# label": [f"{ill:.18e}" for ill in ILL], "p_0": 1 - P, "p_1": P}, {}),
        ({"label": [f"tensor({ill})" for ill in ILL], "prob": P}, {}),
        ({"label": ILL == 1, "p_0": 1 - P, "p_1": P}, {}),
        ({"label": 2 * ILL - 1, "p_-1": 1 - P, "p_1": P}, {}),
        (
            {"label": np.where(ILL, "high risk", "low risk"), "p_low risk": 1 - P, "p_high risk": P},
            {"positive": "High risk"},
        ),
        ({"Edema": ILL, "logit_Mass": -logit(P), "logit_Edema": logit(P)}, {"label": ("Edema",)}),
        ({"label": np.where(ILL, "Mass|Pneumonia", "Mass"), "p_Pneumonia": P}, {}),
        ({"label": WORDS, "p_healthy": 1 - P}, {}),
        ({"label": 2 * ILL - 1, "predicted": 2 * CALLED - 1, "confidence": SURE}, {}),
        ({"target": ILL, "prediction_label": CALLED * 1, "prediction_score": SURE}, {}),
        (
            {"label": WORDS, "top1": np.where(CALLED, "Pneumonia", "Normal"), "top1_conf": SURE, "top2_conf": 1 - SURE},
            {},
        ),
        ({"label": ILL, "predicted": P > 0.2, "confidence (%)": 100 * np.where(P > 0.2, P, 1 - P)}, {}),
        (
            {"label": np.where(ILL, "cat", "dog"), "pred": np.where(CALLED, "cat", "dog"), "p": SURE},
            {"positive": "cat"},
        ),
        ({"Pleural Effusion": ILL, "Edema": 1 - ILL, "p_Effusion": P}, {}),
        ({"label": np.where(ILL, "Mass Pneumonia", "Mass"), "p_Pneumonia": P}, {}),
        ({"krank": ILL, "a": P, "b": 1 - P, "label": KINDS}, {"label": ("Krank",), "probability": ("a",)}),
    ],
    ids=lambda value: " ".join(value),
)
def test_two_classes_in_other_tools_layouts(sheet, options):
    assert_binary(audited(sheet, **options)[0])


@pytest.mark.parametrize(
    "sheet",
    [
        {"label": CLASSES[KINDS], **columns("p_{}", CLASSES, softmax(LOGITS, axis=1))},
        {"Diagnosis": np.char.upper(CLASSES[KINDS]), **columns("{}", CLASSES, 100 * softmax(LOGITS, axis=1))},
        {"label": KINDS, **columns("class_{}", range(3), LOGITS)},
        {"label": KINDS + 1, **columns("{} logit", CLASSES, LOGITS)},
        columns("true_{}", CLASSES, np.eye(3)[KINDS]) | columns("pred_{}", CLASSES, softmax(LOGITS, axis=1)),
    ],
    ids=lambda sheet: " ".join(sheet),
)
def test_three_classes(sheet):
    found, p = audited(sheet)[0], softmax(LOGITS, axis=1)
    assert found["auroc"] == pytest.approx(roc_auc_score(KINDS, p, multi_class="ovr"))
    assert found["loss"] == pytest.approx(log_loss(KINDS, p))


@pytest.mark.parametrize(
    ("sheet", "options"),
    [
        ({"Finding Labels": LISTS, **columns("prob_{}", ["Edema", "Pleural_Effusion"], CHANCES)}, {}),
        ({"labels": LISTS.str.replace("|", ", ").replace("No Finding", ""), **columns("{}", FINDINGS, CHANCES)}, {}),
        (columns("{}", FINDINGS, MARKS) | columns("{}_pred", FINDINGS, logit(CHANCES)), {}),
        (columns("label_{}", FINDINGS, MARKS) | columns("p_{}", FINDINGS, CHANCES) | {"label": LISTS}, {}),
        *(
            ({"labels": LISTS.str.replace("|", by), **columns("p_{}", FINDINGS, CHANCES)}, {})
            for by in (" ", "-", " and ")
        ),
        ({"labels": LISTS, **columns("{}", ["Edema", "Effusion"], CHANCES)}, {}),
        (columns("{}", ["Edema", "Pleural Effusions"], MARKS) | columns("p_{}", ["Oedema", "Effusion"], CHANCES), {}),
        (columns("true_{}", FINDINGS, MARKS) | columns("pred_{}", FINDINGS, CHANCES > 0.5) | SURE_OF_FINDINGS, {}),
        (columns("{}", FINDINGS, np.where(MARKS, "x", "")) | columns("{} (score)", FINDINGS, CHANCES), {}),
        (
            columns("{}", FINDINGS, MARKS) | columns("out{}x", "ab", CHANCES),
            {"label": ("Edema,Pleural Effusion",), "probability": ("out*",)},
        ),
    ],
    ids=lambda value: " ".join(value),
)
def test_several_findings(sheet, options):
    found = audited(sheet, **options)[0]
    assert found["auroc"] == pytest.approx(roc_auc_score(MARKS, CHANCES))
    assert found["brier/Edema"] == pytest.approx(brier_score_loss(MARKS[:, 0], CHANCES[:, 0]))


@pytest.mark.parametrize(
    ("more", "options", "blank", "uncertain"),
    [
        ({}, {}, -1, -1),
        ({"Frontal/Lateral": "Frontal"}, {}, 0, -1),
        ({}, {"blank": "absent", "uncertain": "ones"}, 0, 1),
        ({}, {"blank": "absent", "uncertain": "zeros"}, 0, 0),
        ({}, {"blank": "unknown", "uncertain": "ignore"}, -1, -1),
    ],
)
def test_empty_and_uncertain_labels(more, options, blank, uncertain):
    """A sheet with `Frontal/Lateral` is CheXpert's, in which an empty cell means absent."""
    written, meant = MARKS.astype(float), MARKS[:, 0].copy()
    written[:8, 0], written[8:16, 0], meant[:8], meant[8:16] = np.nan, -1, blank, uncertain
    labels = {"Path": IMAGES, **columns("{}", FINDINGS, written), **more}
    found, cautions = audited({"Path": IMAGES, **columns("{}", FINDINGS, CHANCES)}, labels, **options)
    assert found["auroc/Edema"] == pytest.approx(roc_auc_score(meant[meant >= 0], CHANCES[meant >= 0, 0]))
    assert ("8 labels are uncertain (-1), and are left out. --uncertain" in cautions) == (not options)
    assert ("8 images have an empty cell" in cautions) == (not options and not more)


@pytest.mark.parametrize("label", ["Edmea", "left edema", "pending", "NA"])
def test_a_label_that_may_mean_a_finding_does_not_count_as_its_absence(label):
    lists = LISTS.replace("No Finding", "").mask(LISTS.index < 9, label)
    found, cautions = audited({"labels": lists, **columns("p_{}", FINDINGS, CHANCES)})
    assert found["auroc/Edema"] == pytest.approx(roc_auc_score(MARKS[9:, 0], CHANCES[9:, 0]))
    assert repr(label) in cautions or "no label in 9 rows" in cautions


@pytest.mark.parametrize("label", ["efusion", "Pleural Effusion", "left effusion"])
def test_nor_does_it_beside_a_single_column(label):
    labels = np.where(np.arange(60) < 20, label, np.where(ILL, "Effusion", "normal"))
    assert_binary(audited({"label": labels, "p_Effusion": P})[0], slice(20, None))


@pytest.mark.parametrize("labels", [columns("{}", FINDINGS, MARKS), {"labels": LISTS}], ids=["columns", "lists"])
def test_a_finding_does_not_drop_out_for_its_name(labels):
    labels, own = {"image": IMAGES, **labels}, {"image": IMAGES, "p_Edema": P}
    for other in ({"image": IMAGES, "Edema": P, "Fluid": P}, own | {"p_Fluid": P}, own | {"Effusion_score": P}):
        with pytest.raises(InputError, match=r"match (Fluid|Effusion_score) of own.* match Pleural Effusion of sheet"):
            audited(other, labels)
    assert "match Fluid" in audited(own | {"p_Fluid": P}, labels, probability=("p_*",))[1]
    assert re.search("Hernia.*Pleural Effusion", audited(own | {"p_Hernia": P}, labels)[1])


def test_a_confidence_in_the_healthy_class_alone_is_turned_round():
    found = audited({"label": WORDS, "predicted": "normal", "confidence": 1 - P / 2})[0]
    assert found["auroc"] == pytest.approx(roc_auc_score(ILL, P))


def test_the_probabilities_of_a_very_sure_model_are_no_confidences():
    assert audited({"label": ILL, "pred": ILL, "confidence": 0.995 * ILL + P / 1000})[0]["auroc"] == 1


def test_a_constant_guess_is_no_confidence():
    assert audited({"label": ILL, "p": 0.7 + P / 1000})[0]["auroc"] == pytest.approx(roc_auc_score(ILL, P))


def test_a_row_of_units_does_not_hide_the_patients_in_the_names():
    names = ["(file)", *(f"patient{number // 2}/{number}.png" for number in range(1, 60))]
    options = AuditOptions()
    sheet = pd.DataFrame({"image": names, "label": with_cell(ILL, 0, ""), "p": with_cell(P, 0, "")})
    assert read(read_cells(sheet, "own", options), None, options, Remarks()).facts["patient"].nunique() == 30


def test_an_empty_cell_is_absent_in_a_copy_of_chexperts_labels():
    others = dict.fromkeys(["Cardiomegaly", "Atelectasis", "Consolidation", "Support Devices"], KINDS - 1)
    written = np.where(ILL, "1", np.where(KINDS, "0", ""))
    assert_binary(audited({"image": IMAGES, "Fracture": written, **others, "p_Fracture": P})[0])


def test_an_image_has_the_findings_of_all_its_boxes():
    boxes = pd.DataFrame({"image": IMAGES, "class_name": LISTS.str.split("|"), **BOXES}).explode("class_name")
    boxes = pd.concat([boxes, boxes.assign(x=1)]).assign(box_id=lambda rows: range(len(rows)))
    found = audited({"image": IMAGES, **columns("p_{}", FINDINGS, CHANCES)}, boxes)[0]
    assert found["auroc"] == pytest.approx(roc_auc_score(MARKS, CHANCES))

    once = pd.DataFrame({"image": IMAGES, "Target": ILL, **BOXES})
    twice = pd.concat([once, once[ILL == 1].assign(x=1)])
    assert_binary(audited({"image": IMAGES, "p": P}, twice)[0])
    assert_binary(audited(twice.assign(p=P[twice.index]).rename(columns={"image": "patientId"}))[0])


@pytest.mark.parametrize(
    "classes", [("-1", "0", "1"), ("-", "+", "++"), ("=a", "(b)", ".c"), ("-ve", "+ve", "#ve2"), ("<5%", "5-9%", ">9%")]
)
def test_the_file_of_predict_is_read_whatever_the_classes_are_called(classes, tmp_path):
    p, names = softmax(LOGITS, axis=1), np.char.add("-", IMAGES)
    own = {"image": names, "predicted": np.array(classes)[p.argmax(axis=1)], **columns("p_{}", classes, p), "msp": P}
    write_sheet(tmp_path / "a.csv", [list(own), *zip(*(column.tolist() for column in own.values()), strict=True)])
    found = audited(tmp_path / "a.csv", {"image": names, "label": np.array(classes)[KINDS]})[0]
    for number, name in enumerate(classes):
        assert found[f"auroc/{name}"] == pytest.approx(roc_auc_score(number == KINDS, p[:, number]))


@pytest.mark.parametrize(("form", "options"), [("p_{}", {}), ("{}", {}), ("c{}", {"probability": ("c*",)})])
def test_too_many_classes_are_refused_before_the_rows_are_read(form, options, tmp_path):
    header = ",".join(["label", "score", *map(form.format, range(1001))])
    (tmp_path / "a.csv").write_text(f"{header}\n7,1{',0.001' * 1001}\n{'1,' * 2000}\n")
    with pytest.raises(InputError, match="1,001 classes"):
        audited(tmp_path / "a.csv", **options)


def test_a_class_that_no_image_has_is_still_one_of_the_classes():
    p, seen = softmax(LOGITS, axis=1), KINDS < 2
    found = audited({"label": CLASSES[KINDS][seen], **columns("{}", CLASSES, p[seen])})[0]
    assert found["accuracy"] == pytest.approx((p.argmax(axis=1) == KINDS)[seen].mean())


def test_rows_without_a_label_or_a_probability_are_left_out_and_counted():
    sheet = pd.DataFrame({"image": IMAGES, "label": WORDS, "p": P}).astype(object)
    sheet.loc[:1, "label"], sheet.loc[2:4, "p"] = [None, "NA"], [np.nan, "#N/A", ""]
    found, cautions = audited(pd.concat([sheet, sheet.tail(7)]))
    assert_binary(found, slice(5, None))
    assert all(text in cautions for text in ("no label in 2 rows", "no probability in 3 rows", "7 rows twice"))


@pytest.mark.parametrize(
    "names", [IMAGES, np.char.add("C:\\scans\\", IMAGES), np.arange(60)], ids=lambda names: names[1]
)
def test_a_sheet_of_labels_is_joined_by_name_and_not_by_order(names):
    labels = pd.DataFrame({"Study": IMAGES, "label": ILL})[2:].sample(frac=1, random_state=0)
    found, cautions = audited({"scan": names[:-3], "p": P[:-3]}, labels, on="scan=Study")
    assert_binary(found, slice(2, -3))
    assert "sheet lacks 2 rows" in cautions
    assert "no prediction for 3 rows" in cautions


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.csv", {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"}),
        ("a.tsv.gz", {"sep": "\t", "float_format": "%.4E"}),
        ("a.txt", {"sep": " ", "index": False}),
        ("a.xlsx", {"startrow": 2, "startcol": 1, "index": False}),
    ],
)
def test_files_as_people_save_them(name, save, tmp_path):
    frame = pd.DataFrame({"image": IMAGES, "label": ILL, "probability": P})
    (frame.to_excel if name.endswith("xlsx") else frame.to_csv)(tmp_path / name, **save)
    assert_binary(audited(tmp_path / name)[0])


def test_a_second_worksheet_of_predictions_is_not_passed_over(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for name in ("val", "test"):
            pd.DataFrame({"label": ILL, "p": P}).to_excel(book, sheet_name=name)
    with pytest.raises(InputError, match="worksheets val, test"):
        audited(tmp_path / "a.xlsx")


def test_a_title_with_a_comma_is_not_the_header(tmp_path):
    rows = pd.DataFrame({"Bild": IMAGES, "krank": ILL, "Wert": P}).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "a.csv").write_text(f"Predictions, second model\n\n{rows}")
    assert_binary(audited(tmp_path / "a.csv", label=("krank",), probability=("Wert",))[0])


def test_a_probability_of_zero_keeps_its_place_in_the_order():
    found = audited({"label": [0, 1, 0, 1], "p": [0, 1e-30, 1e-40, 1]})[0]
    assert found["auroc/1"] == 1
    assert np.isfinite(found["loss"])


def with_cell(values, row, cell):
    return [*values[:row], cell, *values[row + 1 :]]


@pytest.mark.parametrize(
    ("sheet", "options", "message"),
    [
        ({"label": ILL, "p": with_cell(P, 4, 1.7)}, {}, "own, row 5: p is '1.7', which is no probability"),
        ({"label": ILL, "p": np.where(np.arange(60) < 20, -1, P)}, {}, "row 1: p is '-1'.* 19 more rows"),
        ({"label": ILL, "p": with_cell(100 * P, 4, -999)}, {}, "row 5: p is '-999', which is no percent"),
        ({"label": ILL, "p": with_cell(P, 4, "error")}, {}, "row 5: p is 'error', which is no number"),
        ({"label": ILL, "p": with_cell(P, 4, "12%")}, {}, "row 1: .* other cells end in %"),
        ({"label": ILL, "score": 1 + (4 * P).round()}, {}, "from 1 to 5 in score.*--scale"),
        ({"label": ILL, "p": [f"[{1 - p}, {p}]" for p in P]}, {"probability": ("p",)}, "no number"),
        ({"label": ILL, "pred": P > 0.5}, {}, "no column of probabilities.*--probability"),
        ({"label": ILL, "resnet": P, "densenet": P**2}, {}, "no column of probabilities.*resnet, densenet"),
        ({"label": ILL, "resnet_prob": P, "vit_prob": P**2}, {}, "If the columns are several models"),
        ({"label": ILL, "p": SURE}, {}, "never under 0.5.*, so it may be the confidence"),
        ({"label": KINDS, "pred": CALLED * 1, "p": SURE}, {}, "confidence in pred"),
        ({"label": ILL, "pred": CALLED, "logit": logit(SURE)}, {}, "confidence in pred"),
        ({"label": WORDS, "p_Mass": P}, {}, "nothing says whose probability p_Mass is"),
        ({"label": ILL, "pred": CALLED, "p": 0.5 + P / 2}, {}, "confidence in pred.*--scale probability"),
        ({"label": KINDS, "top1": LOGITS.argmax(1), "score": softmax(LOGITS, 1).max(1)}, {}, "confidence in top1"),
        ({"image": IMAGES[KINDS], "label": KINDS == 0, "p": P, **BOXES}, {}, "row 4: .* again, with another p"),
        ({"image": IMAGES, "sex": ILL, "p": P}, {}, "no column of labels.*--labels SHEET"),
        ({"label": ILL + 1, "p": P}, {}, "--positive"),
        ({"label": WORDS, "p": P}, {"positive": "pnemonia"}, "Did you mean 'pneumonia'"),
        ({"label": ILL, "p": P}, {"patient": "who"}, "--patient names 'who'"),
        ({"label": ILL, "prob": P}, {"probability": ("porb",)}, "Did you mean 'prob'"),
        ({"label": with_cell(WORDS, 2, "covid"), "p_normal": 1 - P, "p_pneumonia": P}, {}, "row 3: the label 'covid'"),
        ({"label": WORDS, "p_normal": with_cell(1 - P, 2, 1), "p_pneumonia": P}, {}, "row 3: .* sum to"),
        ({"label": [], "p": []}, {}, "no rows"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(sheet, options, message):
    with pytest.raises(InputError, match=message):
        audited(sheet, **options)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"image": np.char.add("x", IMAGES), "label": ILL}, "No image of own is in the column image of sheet"),
        ({"image": with_cell(IMAGES, 2, IMAGES[0]), "label": ILL}, "sheet, row 3: image is '000.png' again"),
        ({"Bild": IMAGES, "label": ILL}, "Say with --on"),
    ],
)
def test_a_join_that_cannot_be_made_is_refused(labels, message):
    with pytest.raises(InputError, match=message):
        audited({"image": IMAGES, "p": P}, labels)


@pytest.mark.parametrize(
    ("text", "message"), [("", "no header"), ("0,0.1\n1,0.9\n", "no header"), ("y,p\n", "no rows")]
)
def test_a_file_with_no_header_or_no_rows_is_refused(text, message, tmp_path):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        audited(tmp_path / "a.csv")


def test_a_sheet_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(cells, "MOST_CELLS", 100)
    with pytest.raises(InputError, match="too large"):
        audited({"label": ILL, "p": P})
