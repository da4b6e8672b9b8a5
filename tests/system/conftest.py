import json
import os
import subprocess
import sys

import psutil
import pytest
from mlflow import MlflowClient

from search_spaces.documents import to_yaml
from tests.samples import tiny_document


class Shell:
    """The real command, in a folder that holds `tiny.yaml`."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []
        (folder / "tiny.yaml").write_text(to_yaml(tiny_document()))

    def start(self, line, before=()):
        # With -P, as with the installed command, the current folder is not on the path.
        command = [*before, sys.executable, "-P", "-m", "orchestrator", *line.split()]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.started.append(subprocess.Popen(command, cwd=self.folder, text=True, start_new_session=True, **pipes))
        return self.started[-1]

    def finish(self, process, status=0):
        out, self.err = process.communicate(timeout=400)
        assert process.returncode == status, self.err
        assert "Traceback" not in self.err
        return json.loads(out) if "--json" in process.args and out else out

    def __call__(self, line, status=0):
        return self.finish(self.start(line), status)

    def wait_until_training(self, driver):
        self.wait_for_line(driver, ": epoch ")

    def wait_for_line(self, driver, words):
        lines = []
        while words not in (line := driver.stderr.readline()):
            assert line, f"it ended without saying {words!r}:\n{''.join(lines)}"
            lines.append(line)

    def workers(self, process):
        children = psutil.Process(process.pid).children(recursive=True)
        return [one for one in children if title(one).startswith(("ray::Worker", "ray::_Inner"))]  # idle, and busy

    def assert_mlflow_mirrors(self, sweep, status="FINISHED"):
        """One run for each trial and no others, with every epoch once."""
        client = MlflowClient(os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{self.folder}/sweeps/mlflow.db")
        runs = client.search_runs([client.get_experiment_by_name("tiny").experiment_id])
        assert {run.info.run_id: run.info.status for run in runs} == {
            t["mlflow_run_id"]: status for t in sweep["trials"]
        }
        for trial in sweep["trials"]:
            steps = sorted(point.step for point in client.get_metric_history(trial["mlflow_run_id"], "val/ece"))
            assert steps == list(range(1, trial["epoch"] + 1))
        assert {run.info.run_name for run in runs if run.data.tags["winner"] == "true"} == set(sweep["best"].values())


def title(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""


@pytest.fixture
def shell(tmp_path):
    yield (made := Shell(tmp_path))
    for process in made.started:
        if process.poll() is None:
            for member in (*psutil.Process(process.pid).children(recursive=True), process):
                member.kill()
            process.wait()
