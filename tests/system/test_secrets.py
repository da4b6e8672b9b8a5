"""What a real head keeps and shows of a sweep. It has no workers, so the sweep waits until it is stopped."""

from pathlib import Path

import pytest

from tests.orchestrator.tracking.test_notify import webhook  # noqa: F401 (a fixture)
from tests.system.test_cluster import TOKEN, Nodes
from tests.waiting import wait_for

pytestmark = pytest.mark.slow


def test_a_submitted_sweep_notifies_though_the_head_has_no_url(shell, webhook, tmp_path_factory, monkeypatch, request):  # noqa: F811
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", TOKEN)
    nodes = Nodes(tmp_path_factory.mktemp("nodes"), {})
    request.addfinalizer(nodes.cluster.shutdown)
    (shell.folder / "start.py").write_text(f"NOTIFY = '{webhook.url}'")
    shell(f"submit tiny.yaml code=. notify={webhook.url} --address {nodes.address}")
    shell("stop tiny")
    wait_for(lambda: "stopped" in [post["event"] for post in webhook.posts])
    with monkeypatch.context() as joined:
        joined.setenv("RAY_ADDRESS", nodes.cluster.address)
        driver = shell.start(f"run tiny.yaml code=. notify={webhook.url}")
    shell.wait_for_line(driver, "Running tiny")
    driver.kill()

    from ray.job_submission import JobSubmissionClient

    assert "hunter2" not in str(JobSubmissionClient(nodes.address).list_jobs())
    folders = Path(nodes.cluster.head_node.get_session_dir_path()), nodes.folder, shell.folder / "sweeps"
    files = [file for folder in folders for file in folder.rglob("*") if file.is_file()]
    assert {"request.json", "start.py"} <= {file.name for file in files}
    assert [file for file in files if b"hunter2" in file.read_bytes() or file.name.startswith(".notify")] == []
