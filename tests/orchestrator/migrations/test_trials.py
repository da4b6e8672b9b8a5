"""What the earliest releases left out of a trial's record is filled in."""

from types import SimpleNamespace

import pytest

from orchestrator.migrations.trials import migrate_trial


def migrated(starts=None, **fields):
    trial = {"model": "jem", "number": 0, "params": {"lr": 0.1, "warmup": 5}, "crashes": 0, "tested": None} | fields
    migrate_trial(
        trial, lambda: SimpleNamespace(starts=starts or {}, classes=("0", "1"), multilabel=False, positive="1")
    )
    return trial


@pytest.mark.parametrize(
    ("fields", "given"),
    [({}, {"lr": 0.1}), ({"params": {"lr": 0.2}}, None), ({"number": 1}, None), ({"given": None}, None)],
)
def test_the_first_trial_is_noted_to_have_run_start_from(fields, given):
    assert migrated({"jem": {"lr": 0.1}}, **fields).get("given") == given


def test_crashes_and_tests_are_counted():
    trial = migrated(crashes=2, tested={"key": "a", "metrics": {}})
    assert (trial["crashed"], trial["tests"]) == (2, 1)
    assert migrated(crashes=1, crashed=5)["crashed"] == 5
