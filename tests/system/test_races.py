"""Two people's real commands at once, on a cluster whose head has no workers yet."""

import numpy as np
import pytest

from orchestrator.inputs.staging import staged_inputs
from orchestrator.records.storage import Records
from orchestrator.store import open_store
from tests.orchestrator.tracking.test_notify import webhook  # noqa: F401 (a fixture)
from tests.samples import picture
from tests.system.test_cluster import TOKEN, Nodes

pytestmark = pytest.mark.slow


@pytest.fixture
def head(s3_server, s3_uri, tmp_path_factory, monkeypatch):
    for name, value in {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": TOKEN, "JEMSWEEP_STORE": s3_uri}.items():
        monkeypatch.setenv(name, value)
    made = Nodes(tmp_path_factory.mktemp("nodes"), s3_server.environment)
    yield made
    made.cluster.shutdown()


def test_of_two_submits_under_one_name_one_wins_with_its_own_images(shell, head, s3_uri, webhook):  # noqa: F811
    counts, submits = (40, 60), {}
    for count in counts:
        images = np.stack([picture(100 * count + seed, 8) for seed in range(count)])
        np.savez(shell.folder / f"{count}.npz", images=images, labels=np.arange(count) % 2)
        line = f"submit tiny.yaml data={count}.npz ood=null notify={webhook.url} --address {head.address}"
        submits[count] = shell.start(line)
    won, lost = sorted(counts, key=lambda count: submits[count].wait(400))
    shell.finish(submits[won])
    shell.finish(submits[lost], 1)
    assert f"is being submitted by process {submits[won].pid}" in shell.err

    records = Records(open_store(s3_uri), "tiny")
    record = records.read_sweep()
    data = staged_inputs(records, record.staged).first.data
    assert record.document["data"]["path"].endswith(f"{won}.npz")
    assert (len(data.rows), data.fingerprint) == (won, record.fingerprints["data"])
    assert set(records.store.keys("tiny/data")) == {f"tiny/data/{record.staged}", f"tiny/data/{data.pixels.path.name}"}
    assert shell("stop tiny --json")["state"] == "stopped"
    assert "failed" not in [post["event"] for post in webhook.posts]
