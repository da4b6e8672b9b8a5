"""The launcher's file, by Ray's schema, and its start commands with a stand-in for Ray."""

import os
import subprocess
import tomllib

import pytest
from ray.autoscaler._private.util import prepare_config, validate_config
from ruamel.yaml import YAML


@pytest.fixture
def config(root):
    return prepare_config(YAML(typ="safe").load(root / "cluster/machines.yaml"))


def test_it_fits_the_schema(config):
    validate_config(config)
    assert "auth_mode" not in config  # which Ray refuses before 2.61
    assert "ray stop" not in str(config)


def test_it_ships_the_package_and_nothing_else(root, config):
    project = tomllib.loads((root / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert set(config["file_mounts"].values()) == {"pyproject.toml", project["project"]["readme"], *packages}


@pytest.mark.parametrize("role", ["head", "worker"])
def test_a_node_starts_with_its_machines_own_environment(config, ray_options, tmp_path, role):
    programs = tmp_path / ".jemsweep/venv/bin"
    programs.mkdir(parents=True)
    (tmp_path / ".jemsweep/env").write_text("AWS_ACCESS_KEY_ID=own\n")
    (programs / "activate").write_text(f"PATH='{programs}'\n")  # so that no real Ray can be found
    shown = '"$AWS_ACCESS_KEY_ID" "$RAY_AUTH_MODE" "${RAY_JOB_STOP_WAIT_TIME_S:-unset}" "$@"'
    (programs / "ray").write_text(f"#!/bin/sh\necho {shown}\n")
    (programs / "ray").chmod(0o755)
    [command] = config[f"{role}_start_ray_commands"]
    environment = {"HOME": str(tmp_path), "PATH": os.defpath, "RAY_HEAD_IP": "127.0.0.1"}

    key, mode, wait, verb, *words = subprocess.check_output(["bash", "-c", command], env=environment, text=True).split()

    options = ray_options(words)
    assert (key, mode, verb) == ("own", "token", "start")
    if role == "head":
        assert (wait, options["head"], options["dashboard_host"]) == ("300", True, "127.0.0.1")
    else:
        assert options["address"] == "127.0.0.1:6379"
