"""The image and the compose stack, as far as they can be checked without a container engine."""

import json
import re
import shutil
import subprocess
import tomllib

import pytest

from orchestrator.privacy import NO_TELEMETRY

SECRETS = ["RAY_AUTH_TOKEN", "POSTGRES_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY"]


def make_env(root, folder):
    return subprocess.run([shutil.copy(root / "docker/make-env.sh", folder)], capture_output=True, text=True)


def read_env(folder):
    return dict(re.findall(r"^export (\w+)=(.*)$", (folder / ".env").read_text(), re.MULTILINE))


@pytest.fixture(scope="module")
def folder(root, tmp_path_factory):
    """Holds a new .env, so that the user's own is never read."""
    folder = tmp_path_factory.mktemp("docker")
    make_env(root, folder).check_returncode()
    return folder


@pytest.fixture(scope="module")
def config(root, folder, validator):
    command = [validator("docker-compose"), "--file", root / "docker/compose.yaml", "--env-file", folder / ".env"]

    def run(*options, **environment):
        words = [*command, *options, "config", "--format", "json"]
        return subprocess.run(words, env={"HOME": str(folder)} | environment, capture_output=True, text=True)

    return run


@pytest.fixture(scope="module")
def services(config):
    result = config("--profile", "gpu")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)["services"]


def test_only_the_gpu_profile_asks_for_a_gpu(config, services):
    assert "nvidia" not in config().stdout
    assert services["ray-gpu-worker"]["deploy"]["resources"]["reservations"]["devices"][0]["driver"] == "nvidia"


def test_ports_are_published_on_loopback_alone(services):
    ports = {(port.get("host_ip"), port["published"]) for one in services.values() for port in one.get("ports", [])}
    assert ports == {("127.0.0.1", "5000"), ("127.0.0.1", "8265"), ("127.0.0.1", "8333")}
    assert not any("network_mode" in service for service in services.values())


@pytest.mark.parametrize("name", SECRETS)
def test_a_missing_secret_is_refused(config, name):
    result = config(**{name: ""})
    assert result.returncode
    assert name in result.stderr
    assert "make-env.sh" in result.stderr


def test_secrets_come_from_the_env_file_and_go_only_into_environments(services, folder):
    secrets = {read_env(folder)[name] for name in SECRETS}
    for service in services.values():
        assert {v for k, v in service["environment"].items() if re.search("TOKEN|PASSWORD|KEY", k)} <= secrets
        rest = json.dumps(service | {"environment": None})
        assert not any(secret in rest for secret in secrets)


def test_the_users_own_aws_keys_stay_out_of_the_stack(config):
    result = config(AWS_ACCESS_KEY_ID="the-users-own", AWS_SECRET_ACCESS_KEY="the-users-own")
    assert result.returncode == 0
    assert "the-users-own" not in result.stdout


def test_the_host_is_given_the_stacks_store(services, folder):
    host, head = read_env(folder), services["ray-head"]["environment"]
    for name in ["JEMSWEEP_STORE", "RAY_AUTH_TOKEN", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]:
        assert host[name] == head[name]
    assert f'Bucket="{head["JEMSWEEP_STORE"].split("/")[2]}"' in services["bucket"]["command"][-1]


@pytest.mark.parametrize("name", ["ray-head", "ray-worker", "ray-gpu-worker"])
def test_ray_takes_each_nodes_command_and_wants_a_token(services, ray_options, name):
    command, environment = services[name]["command"], services[name]["environment"]
    assert command[:2] == ["ray", "start"]
    options = ray_options(command[2:])
    assert options["block"]
    assert options["object_store_memory"] < int(services[name]["shm_size"])
    assert environment["RAY_AUTH_MODE"] == "token"
    assert environment["RAY_AUTH_TOKEN"]
    if options["head"]:
        assert int(environment["RAY_JOB_STOP_WAIT_TIME_S"]) >= 60


def test_mlflow_answers_to_the_name_that_the_head_uses(services):
    hosts = next(word for word in services["mlflow"]["command"] if word.startswith("--allowed-hosts="))
    assert services["ray-head"]["environment"]["MLFLOW_TRACKING_URI"].removeprefix("http://") in re.split("[=,]", hosts)


def test_each_env_file_is_new_and_private_and_never_overwritten(root, folder, tmp_path):
    make_env(root, tmp_path).check_returncode()
    first = read_env(tmp_path)
    assert all(len(first[name]) >= 20 and first[name] != read_env(folder)[name] for name in SECRETS)
    assert (tmp_path / ".env").stat().st_mode & 0o077 == 0
    assert make_env(root, tmp_path).returncode == 1
    assert read_env(tmp_path) == first
    assert ".env" in (root / "docker/.gitignore").read_text().split()


def test_the_image_does_not_run_as_root(root, services):
    assert re.findall(r"^USER (.*)", (root / "docker/Dockerfile").read_text(), re.MULTILINE)[-1] == "1000:1000"
    assert not any("user" in service or "privileged" in service for service in services.values())


def test_the_build_sees_the_package_and_nothing_else(root):
    project = tomllib.loads((root / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    rules = [line for line in (root / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*"
    assert {rule[1:] for rule in rules if rule[0] == "!"} == {"pyproject.toml", project["project"]["readme"], *packages}


def test_no_library_in_the_image_calls_home(root):
    words = (root / "docker/Dockerfile").read_text().split()
    assert {"ORT_DISABLE_TELEMETRY=1", *(f"{name}={value}" for name, value in NO_TELEMETRY.items())} <= set(words)


def test_the_image_has_what_gke_and_triton_need(root):
    dockerfile = (root / "docker/Dockerfile").read_text()
    assert "LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in dockerfile
    assert {"gcc", "libc6-dev"} <= set(re.search(r"apt-get install (.*)", dockerfile)[1].split())


@pytest.mark.parametrize(("index", "options"), [("", []), ("https://a.example", ["--index-url", "https://a.example"])])
def test_the_build_of_torch_is_an_argument(root, index, options):
    line = re.search(r"^ARG TORCH_INDEX=\nRUN (.*)", (root / "docker/Dockerfile").read_text(), re.MULTILINE)[1]
    words = subprocess.check_output(["/bin/sh", "-c", f"echo {line}"], env={"TORCH_INDEX": index}, text=True).split()
    assert words == ["pip", "install", "--no-cache-dir", *options, "torch", "torchvision"]
