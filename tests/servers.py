"""Real servers on loopback, and a relay in front of one that can be cut."""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from urllib.request import urlopen
from uuid import uuid4

import boto3
import psutil
from botocore.exceptions import BotoCoreError, ClientError

from tests.waiting import free_port, wait_for


class Server:
    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None
        self.url = f"http://127.0.0.1:{self.port}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def launch(self, command, environment):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                command, env=os.environ | environment, stdout=log, stderr=log, cwd=self.folder
            )
        try:
            wait_for(self.ready)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        if self.process and self.process.poll() is None:
            for member in (*psutil.Process(self.process.pid).children(recursive=True), self.process):
                with suppress(psutil.Error):
                    member.kill()
            self.process.wait()


class Seaweed(Server):
    """With the bucket `sweeps`."""

    def start(self):
        self.keys = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": uuid4().hex}
        self.environment = self.keys | {"AWS_ENDPOINT_URL": self.url, "AWS_DEFAULT_REGION": "us-east-1"}
        ports = {part: free_port() for part in ("master", "volume", "filer", "admin")} | {"s3": self.port}
        command = "weed mini -ip 127.0.0.1 -ip.bind 127.0.0.1 -master.telemetry=false -webdav=false -s3.port.iceberg=0"
        options = [f"-{part}.port={port}" for part, port in ports.items()]
        self.launch([*command.split(), *options, "-dir", self.folder], self.keys)

    def ready(self):
        client = boto3.client("s3", "us-east-1", endpoint_url=self.url, **{k.lower(): v for k, v in self.keys.items()})
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket="sweeps")
            return client.put_object(Bucket="sweeps", Key="probe", Body=b"probe")
        except (BotoCoreError, ClientError):
            return False


class Mlflow(Server):
    def start(self):
        command = f"-m mlflow server --host 127.0.0.1 --port {self.port} --workers 1 --backend-store-uri sqlite:///db"
        quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_MODEL_CATALOG_URI": ""}
        self.launch([sys.executable, *command.split()], quiet)

    def ready(self):
        with suppress(OSError):
            return urlopen(f"{self.url}/health").status == 200


class Relay:
    """Passes connections on to a port while its `state` is `up`. When `down` it drops them, when `frozen` it holds."""

    def __init__(self, port):
        self.target, self.state = ("127.0.0.1", port), "up"
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while near := self.listener.accept()[0]:
                far = socket.create_connection(self.target)
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink):
        with suppress(OSError), source:
            while (chunk := source.recv(2**16)) and wait_for(lambda: self.state != "frozen") and self.state == "up":
                sink.sendall(chunk)
            sink.shutdown(socket.SHUT_RDWR)
