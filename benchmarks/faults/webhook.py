"""A webhook that knows which process posts to it, and so whether a "has failed" is that process's to tell."""

import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

import psutil

from orchestrator.records import lease
from orchestrator.records.storage import Records
from trainables.errors import JemsweepError


class Webhook(ThreadingHTTPServer):
    """Has a URL for each sweep."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Post)
        self.sweeps: dict[str, Records] = {}
        self.posts = 0
        self.violations: list[str] = []
        self.failed: set[int | None] = set()  # the processes that have posted "has failed"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def url_for(self, records: Records) -> str:
        self.sweeps[f"/{records.name}"] = records
        return f"http://127.0.0.1:{self.server_port}/{records.name}"


class Post(BaseHTTPRequestHandler):
    server: Webhook

    def do_POST(self) -> None:
        self.server.posts += 1
        if b"has failed" in self.rfile.read(int(self.headers["Content-Length"])):
            records = self.server.sweeps[self.path]
            pids = (one.pid for one in psutil.net_connections("tcp") if one.laddr == self.client_address)
            poster = next(filter(None, pids), None)
            self.server.failed.add(poster)
            with suppress(JemsweepError):  # the store is away
                if poster and poster not in [one.pid for one in lease.holders(records)] and _is_healthy(records):
                    self.server.violations.append(
                        f'false alarm: process {poster} never held {records.name}, but posted "has failed"'
                    )
        self.send_response_only(204)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


def _is_healthy(records: Records) -> bool:
    record = records.find_sweep()
    return bool(lease.live_holder(records) or (record and record.state in ("finished", "stopped")))
