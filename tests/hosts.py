"""Hosts on one machine. Each has a network namespace, a name and a disk of its own, and no route beyond the others."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import psutil

# Every host finds its own disk at the path of the folder that holds them all, which hides the others.
BOOT = """
set -e
hostname "$1"
mount --bind "$2/hosts" /etc/hosts
mount --bind "$2/$1" "$2"
cd "$2"
shift 2
exec "$@"
"""


def ip(words):
    subprocess.run(["ip", *words.split()], check=True, capture_output=True)


def can_make_hosts():
    return bool(shutil.which("ip")) and not subprocess.run(["unshare", "--net", "--mount", "--uts", "true"]).returncode


class Network(ExitStack):
    """Hosts on one switch. All of it is removed at the end of the `with` block, with whatever runs there."""

    def __init__(self):
        super().__init__()
        self.id, self.hosts = f"jemsweep-{uuid4().hex[:8]}", []

    def __enter__(self):
        self.folder = Path(self.enter_context(TemporaryDirectory(dir="/tmp")))  # short, for Ray's sockets
        self.namespace(self.id)
        return self

    def namespace(self, name):
        ip(f"netns add {name}")
        self.callback(ip, f"netns delete {name}")
        self.callback(kill_all_in, name)

    def add(self, name, environment):
        if not self.hosts:
            ip(f"-n {self.id} link add name switch up type bridge")
        host = Host(self, name, f"10.213.0.{len(self.hosts) + 1}", environment)
        self.namespace(host.namespace)
        port = f"port{len(self.hosts)}"
        ip(f"-n {self.id} link add name {port} master switch up type veth peer name eth0 netns {host.namespace}")
        for words in (f"address add {host.address}/24 dev eth0", "link set eth0 up", "link set lo up"):
            ip(f"-n {host.namespace} {words}")
        self.hosts.append(host)
        lines = ["127.0.0.1 localhost", *(f"{one.address} {one.name}" for one in self.hosts)]
        (self.folder / "hosts").write_text("\n".join(lines) + "\n")
        return host


class Host:
    def __init__(self, network, name, address, environment):
        self.name, self.address, self.namespace = name, address, f"{network.id}-{name}"
        self.home, self.disk = network.folder, network.folder / name  # as the host sees it, and as the test does
        self.disk.mkdir()
        (self.disk / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.environment = environment | {
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        }

    def start(self, *words):
        with (self.disk / "log").open("a") as log:
            return subprocess.Popen(self._command(words), env=self.environment, stdout=log, stderr=log)

    def run(self, *words):
        done = subprocess.run(self._command(words), env=self.environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def listens(self, port):
        return bool(subprocess.check_output(["ss", "-N", self.namespace, "-Hltn", f"sport = :{port}"]))

    def _command(self, words):
        inside = ["ip", "netns", "exec", self.namespace, "unshare", "--mount", "--uts"]
        return [*inside, "sh", "-c", BOOT, "boot", self.name, self.home, *words]


def kill_all_in(namespace):
    """Only what the test has started runs in its namespaces."""
    for pid in subprocess.check_output(["ip", "netns", "pids", namespace]).split():
        with suppress(psutil.Error):
            psutil.Process(int(pid)).kill()
