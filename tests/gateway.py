"""An HTTP gateway in front of a real server, which answers as a stricter or a failing server would."""

import threading
from contextlib import closing, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANG_UP = "hang up"  # without passing the request on
LOSE_REPLY = "lose the reply"  # after the server has carried the request out


class Gateway:
    """`rule(request)` returns None to pass a request on, one of the two faults, or a status with S3's error code."""

    def __init__(self, port, rule=lambda request: None):
        self.target, self.rule = port, rule
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Request)
        self.server.gateway = self
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # the client or the server has gone
            super().handle()

    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        verdict = self.server.gateway.rule(self)
        if isinstance(verdict, tuple):
            content = f"<Error><Code>{verdict[1]}</Code></Error>".encode()
            self.reply(verdict[0], [("Content-Length", len(content))], content)
            return
        if verdict != HANG_UP:
            with closing(HTTPConnection("127.0.0.1", self.server.gateway.target)) as server:
                server.request(self.command, self.path, body, dict(self.headers))
                response = server.getresponse()
                content = response.read()
        if verdict:
            self.close_connection = True
            return
        headers = [(name, value) for name, value in response.getheaders() if name.lower() != "transfer-encoding"]
        if response.getheader("Content-Length") is None:
            headers.append(("Content-Length", len(content)))
        self.reply(response.status, headers, content)

    do_GET = do_HEAD = do_PUT = do_POST = do_PATCH = do_DELETE = answer

    def reply(self, status, headers, content):
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)
