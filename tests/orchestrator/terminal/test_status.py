"""What a person sees of a sweep, in the terminal and from Python, is what `status --json` has."""

import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import jemsweep as python
from orchestrator.records.storage import Records
from orchestrator.records.usage import Usage
from orchestrator.search.headline import spelt
from orchestrator.search.summary import status
from orchestrator.store import open_store
from orchestrator.sweep.starting import starting
from orchestrator.terminal import live
from orchestrator.terminal.console import results
from orchestrator.terminal.status import print_status
from orchestrator.tracking import contents
from tests.orchestrator.search.test_advice import record_of
from tests.samples import tiny_document, tiny_sweep, trial
from tests.waiting import wait_for

CNN = {"cnn": tiny_document()["models"]["cnn"] | {"epoch_steps": 8}}


def test_a_winner_that_guesses_is_warned_of_beside_the_reports_headline(drive, sweeps, jemsweep):
    untrained = {"cnn": {"method": "classifier", "epochs": 1, "lr": 1e-9}}
    seen = drive(tiny_sweep(models=untrained, search={"trials": 1, "repeats": 1}), sweeps, report=True)
    shown = jemsweep("status tiny")
    assert all(f"Warning: {warning}" in shown for warning in seen["warnings"])
    assert "constant guess" in shown
    assert "logistic regression" in " ".join(seen["warnings"])
    assert "cnn, mean of 2" in shown
    for figure in seen["headline"][0]["metrics"].values():
        assert spelt(figure) in shown
        assert spelt(figure) in python.open_sweep("tiny")._repr_html_()
    assert "test/ood/nines/auroc" in shown

    Path("sweeps/tiny/trials/cnn-000/trial.json").unlink()
    assert jemsweep("status tiny --json")["best"] == {}
    assert "cnn-000/trial.json is missing" in jemsweep("status tiny")


def test_the_next_step_pulls_the_best_model(drive, sweeps, jemsweep):
    untrained = {"method": "classifier", "epochs": 1, "lr": 1e-9}
    models = {"before": untrained, **CNN, "after": untrained}
    drive(tiny_sweep(models=models, search={"trials": 1, "objective": "val/loss"}), sweeps)
    assert "pull tiny --model cnn " in jemsweep("status tiny")


def test_a_sweep_is_followed_from_its_start_to_its_end(drive, sweeps, jemsweep, monkeypatch, capsys):
    stands = []
    with starting(Records(sweeps, "tiny")):
        wait_for(lambda: jemsweep("list --json"))
        sweep = python.open_sweep("tiny")
        stands.append(sweep.status())
        with pytest.raises(TimeoutError, match="still starting"):
            sweep.wait(0.01)

    def look(driver, job, update):
        if len(driver.trials["cnn-000"].epochs) == 1 and len(stands) == 1:
            driver.state.refresh(now=True)
            driver.state.stored()
            stands.append(sweep.status())
        return update

    drive(tiny_sweep(models=CNN), sweeps, look)
    stands.append(sweep.wait().status())
    monkeypatch.setattr(live, "WATCH_EVERY", 0)
    assert live.watch(iter(stands).__next__, results)["state"] == "finished"
    first, second = capsys.readouterr().out.splitlines()
    assert first == "It is reading its data."
    assert second.startswith("0 of 2 trials done, 1 running.")
    assert second.endswith("Best so far: cnn-000.")

    assert repr(sweep) == f"<Sweep tiny: finished, 2 of 2 trials, best {sweep.best['cnn']}>"
    assert python.list_sweeps().loc["tiny", "done"] == 2
    history = sweep.history()
    assert list(zip(history.trial, history.epoch, strict=True)) == [(t, e) for t in sweep.trials.index for e in (1, 2)]
    best = history[history.best].set_index("trial")
    assert best[["objective", "val/auroc"]].equals(sweep.trials[["objective", "val/auroc"]].rename_axis("trial"))
    assert any("finished after 2 epochs" in line for line in sweep.stop().logs("cnn-001"))
    assert python.check("tiny", "search.trials=3")["search"]["trials"] == 3
    assert python.data(tiny_document(), labels_only=True)["classes"] == ["0", "1", "2"]
    sweep.delete()
    assert python.list_sweeps().empty


def test_what_trials_took_of_their_gpus_and_what_they_gave_up(capsys, tmp_path):
    took = Usage(share=0.5, gpu_seconds=5400, utilisation=0.87, peak_memory=3 * 2**30, fallbacks=("No graphs.",))
    record, trials = record_of(), [trial(0, [0.9], usage=took), trial(1, [0.5], usage=took), trial(2, [0.1])]
    records = Records(open_store(str(tmp_path)), "tiny")
    records.write_sweep(record := replace(record, shapes={"jem": (1, 8, 8)}))
    for one in trials:
        records.write_trial(one)
    print_status(status(records), "sweeps")
    shown = capsys.readouterr().out
    assert re.search(r"jem-000 .* 87% +3.0 +1.50", shown)
    assert "jem-000, jem-001: No graphs.\n" in shown
    assert "3.00 GPU hours" in shown

    logged = {metric.key: metric.value for metric in contents.results(record, trials[0], winner=False)}
    assert (logged["gpu/hours"], logged["gpu/utilisation"], logged["gpu/peak_memory_gib"]) == (1.5, 0.87, 3)
    assert contents.tags(records, record, trials[0], [])["fallbacks"] == "No graphs."


def test_the_python_interface_is_listed_in_the_manual_and_loads_lazily():
    manual = (Path(__file__).parents[3] / "docs/python.md").read_text()
    methods = [name for name in vars(python.Sweep) if not name.startswith("_")]
    assert [name for name in python.__all__ if f"`{name}" not in manual and f"jemsweep.{name}" not in manual] == []
    assert [name for name in methods if f".{name}" not in manual] == []
    assert all(getattr(python, name) for name in python.__all__)
    script = "import sys, jemsweep; print(*sys.modules); jemsweep.list_sweeps; print(*sys.modules)"
    at_first, later = (line.split() for line in subprocess.getoutput(f"{sys.executable} -c '{script}'").splitlines())
    assert {"numpy", "orchestrator"}.isdisjoint(at_first)
    assert {"torch", "ray", "mlflow"}.isdisjoint(later)
