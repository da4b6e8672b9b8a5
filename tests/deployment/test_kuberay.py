"""The KubeRay files: pods by Kubernetes' schema, and groups by the code with which Ray's autoscaler reads them."""

import pytest
from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr
from ruamel.yaml import YAML


def load(root, name):
    return {one["kind"]: one for one in YAML(typ="safe").load_all(root / "cluster" / name)}


@pytest.fixture(params=["raycluster.yaml", "rayjob.yaml"])
def documents(root, request):
    return load(root, request.param)


@pytest.fixture
def cluster(documents):
    return documents["RayJob"]["spec"]["rayClusterSpec"] if "RayJob" in documents else documents["RayCluster"]["spec"]


@pytest.fixture
def pods(documents, cluster):
    submitter = [documents["RayJob"]["spec"]["submitterPodTemplate"]] if "RayJob" in documents else []
    return [group["template"] for group in [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]] + submitter


def test_pods_and_config_maps_fit_the_schema_of_kubernetes(documents, pods):
    schemas = pytest.importorskip("kubernetes_validate", reason="kubernetes-validate is missing; see `make install`.")
    plain = [one for one in documents.values() if one["apiVersion"] == "v1"]
    for one in plain + [{"apiVersion": "v1", "kind": "Pod"} | pod for pod in pods]:
        schemas.validate(one, "1.33", strict=True)
    with pytest.raises(schemas.ValidationError):  # the schema does notice a misspelt key
        schemas.validate({"apiVersion": "v1", "kind": "Pod", "spec": pods[0]["spec"] | {"volume": []}}, "1.33", True)


def test_the_autoscaler_finds_gpu_workers_that_scale_from_zero(cluster):
    resource = {"metadata": {"name": "jemsweep", "namespace": "default"}, "spec": cluster}
    config = _derive_autoscaling_config_from_ray_cr(resource)  # which also validates it
    head, workers = (config["available_node_types"][name] for name in (config["head_node_type"], "gpu"))
    assert cluster["enableInTreeAutoscaling"]
    assert head["resources"]["CPU"] == 0
    assert workers["resources"]["GPU"] == 1
    assert workers["min_workers"] == 0 < workers["max_workers"]


def test_secrets_are_named_and_never_written(cluster, pods):
    assert cluster["authOptions"] == {"mode": "token", "secretName": "jemsweep-token"}
    assert cluster["headGroupSpec"]["serviceType"] == "ClusterIP"
    head, worker = (pod["spec"]["containers"][0] for pod in pods[:2])
    assert head["envFrom"] == worker["envFrom"] == [{"secretRef": {"name": "jemsweep-env"}}]
    written = {one["name"]: one["value"] for one in head["env"] + worker.get("env", []) if "value" in one}
    assert written == {"RAY_JOB_STOP_WAIT_TIME_S": "300"}


def test_no_container_may_be_root(cluster, pods):
    for container in [cluster["autoscalerOptions"], *(one for pod in pods for one in pod["spec"]["containers"])]:
        assert container["securityContext"]["runAsNonRoot"] is True
        assert container["securityContext"]["allowPrivilegeEscalation"] is False


def test_ray_is_the_version_in_the_image(root, cluster):
    assert f"ARG RAY_VERSION={cluster['rayVersion']}\n" in (root / "docker/Dockerfile").read_text()


def test_a_retry_runs_the_same_sweep_on_a_store_that_outlives_the_pod(root):
    documents = load(root, "rayjob.yaml")
    job, files = documents["RayJob"]["spec"], documents["ConfigMap"]
    head = job["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]
    [container], [volume], [(name, text)] = head["containers"], head["volumes"], files["data"].items()
    assert job["backoffLimit"] > 0
    assert volume["configMap"]["name"] == files["metadata"]["name"]
    assert job["entrypoint"] == f"jemsweep run {container['volumeMounts'][0]['mountPath']}/{name}"
    assert "JEMSWEEP_STORE" in [one["name"] for one in container["env"]]
    assert YAML(typ="safe").load(text)["resources"] == {"gpus": 1}
