"""A sweep on data whose sick class has a marker: its alarm, wherever a person looks."""

import json
from pathlib import Path

import numpy as np
import pytest

from orchestrator.migrations.overviews import migrate_overview
from orchestrator.records.storage import Records
from orchestrator.report.blocks import AlarmText, ImageRows, Objection, kept
from orchestrator.report.results import Results
from orchestrator.report.sections.shortcuts import shortcuts
from orchestrator.tracking import contents
from tests.samples import tiny_document, tiny_sweep
from tests.trainables.data.test_shortcuts import SICK, painted
from trainables.data.checks.alarms import LEAD


def test_the_alarm_reaches_the_terminal_the_report_the_card_and_mlflow(drive, jemsweep, sweeps):
    np.savez("marked.npz", images=painted(SICK, np.s_[:4])[:120, ::2, ::2], labels=SICK[:120])
    cnn = {"method": "classifier", "epochs": 4, "warmup": 0, "lr": 3e-3, "batch_size": 16}
    sections = {"data": {"path": "marked.npz"}, "ood": {}, "models": {"cnn": cnn}, "search": {"trials": 1}}
    Path("tiny.yaml").write_text(json.dumps(tiny_document(**sections)))
    seen = jemsweep("data tiny.yaml --json")
    assert [(one["auroc"], one["alarm"]) for one in seen["shortcuts"].values()] == [(0.5, False), (1.0, True)]
    assert "Shortcut check border: alarm" in jemsweep("data tiny.yaml")

    drive(tiny_sweep(**sections), sweeps)
    records = Records(sweeps, "tiny")
    record, (trial,) = records.read_sweep(), records.read_trials().values()
    logged = {metric.key: metric.value for metric in contents.results(record, trial, winner=True)}
    assert logged["hidden/nothing/auroc"] == pytest.approx(logged["test/auroc"])
    assert logged["hidden/centre/auroc"] > 0.95 > 0.8 > logged["hidden/border/auroc"]
    assert contents.tags(records, record, trial, [trial.id])["shortcut_alarm"] == "true"
    assert contents.description(records, record, trial, True, [f"{LEAD} cnn"]).count(LEAD) == 1

    section = shortcuts(Results(records, record, [trial]))
    assert [alarm.lead for alarm in section.all(AlarmText)] == [LEAD]
    assert [objection.grave for objection in section.all(Objection)] == [True, False]
    assert section.all(Objection)[1].text.startswith("its AUROC is still")
    for images in (False, True):
        assert any(isinstance(block, ImageRows) for block in kept(section.blocks, images)) == images

    jemsweep("pull tiny --model cnn --to best")
    card = Path("best/MODEL_CARD.md").read_text()
    assert LEAD in card
    assert "AUROC with the centre hidden" in card
    assert ("`lr=" in card, "`decay=" in card) == (True, False)  # only the schedule `steps` has a decay


def test_the_columns_that_an_earlier_release_listed_are_named():
    listed = [{"column": "site", "class": "a", "auroc": 0.9}, {"column": "site", "class": "b", "auroc": 0.75}]
    migrate_overview(overview := {"groups": {}, "shortcuts": listed})
    assert overview["shortcuts"]["group/site"] == listed[0] | {"alarm": True, "classes": {"a": 0.9, "b": 0.75}}
    assert overview["shortcuts"]["files"]["auroc"] is None
