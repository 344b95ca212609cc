"""The parties of a deployment as processes on 127.0.0.1, and a relay that reads what passes between them."""

import io
import re
import ssl
import subprocess
import sys
import time
import zipfile
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import httpx
import numpy as np
from flwr.common.serde import message_from_proto
from flwr.proto.control_pb2 import StartRunRequest
from flwr.proto.fab_pb2 import Fab
from flwr.proto.fleet_pb2 import PullMessagesResponse, PushMessagesRequest

PATIENCE = 300  # Seconds. Only a failing test waits so long.
PROTOBUF = {"content-type": "application/protobuf"}


def until(condition, failure=lambda: None):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, failure()
        time.sleep(0.05)
    return found


class Party:
    """One `torquefit federate` command, running."""

    def __init__(self, log, *words, **options):
        self.log = log
        command = [sys.executable, "-m", "torquefit", "federate", *map(str, words)]
        with log.open("wb") as file:
            self.process = subprocess.Popen(command, stdout=file, stderr=file, **options)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def said(self):
        return self.log.read_text(encoding="utf-8", errors="replace")

    def line(self, start):
        """Waits for the whole line that begins so."""

        def look():
            ended = self.process.poll() is not None
            lines = [line for line in self.said.split("\n")[:-1] if line.startswith(start)]
            assert lines or not ended, self.said
            return lines

        return until(look, lambda: self.said)[0]

    def status(self):
        self.process.wait(PATIENCE)
        assert "Traceback" not in self.said, self.said
        return self.process.returncode

    def kill(self):
        self.process.kill()
        self.process.wait()


def client_of(keys):
    """Someone who holds the coordinator's certificate, and no key."""
    trust = ssl.create_default_context(cafile=keys / "coordinator/coordinator.crt")
    trust.check_hostname = False
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return httpx.Client(verify=trust, trust_env=False, timeout=PATIENCE)


def run_request():
    """What `flwr run` sends, for an app with no code in it."""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as bundle:
        bundle.writestr(
            "pyproject.toml",
            '[project]\nname = "empty"\nversion = "1.0.0"\n[tool.flwr.app]\npublisher = "test"\n'
            '[tool.flwr.app.components]\nserverapp = "empty:app"\nclientapp = "empty:app"\n',
        )
    return StartRunRequest(fab=Fab(content=content.getvalue()))


class Relay(ThreadingHTTPServer):
    """Stands between one site and the coordinator, whose TLS key it has, and so reads everything.

    It passes on only `updates` of the site's updates, and so holds the training at a chosen round.
    """

    def __init__(self, keys, updates=0):
        super().__init__(("127.0.0.1", 0), _Forward)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(keys / "coordinator/coordinator.crt", keys / "coordinator/coordinator.key")
        self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.address = f"127.0.0.1:{self.server_port}"
        self.client, self.upstream, self.updates = client_of(keys), None, updates
        self.traffic = bytearray()  # Every byte from the site, headers included.
        self.orders, self.replies = defaultdict(list), defaultdict(list)  # By the message's type.
        Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        self.client.close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):  # A killed site breaks its connections.
            super().handle_error(request, client_address)

    def forward(self, path, headers, body):
        self.traffic += f"{path}\n{headers}".encode() + body
        replies = _messages(PushMessagesRequest, body) if path.endswith("push-messages") else []
        is_update = any(reply.metadata.message_type == "train" for reply in replies)
        if not self.upstream or (is_update and len(self.replies["train"]) >= self.updates):
            return httpx.Response(503)
        try:
            response = self.client.post(f"https://{self.upstream}{path}", headers=dict(headers), content=body)
        except httpx.TransportError:
            return httpx.Response(502)
        if response.is_success:
            orders = _messages(PullMessagesResponse, response.content) if "pull" in path else []
            for record, messages in ((self.orders, orders), (self.replies, replies)):
                for message in messages:
                    record[message.metadata.message_type].append(message)
        return response


class _Forward(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(length := int(self.headers["content-length"]))
        if len(body) == length:
            response = self.server.forward(self.path, self.headers, body)
            self.send_response(response.status_code)
            self.send_header("content-length", str(len(response.content)))
            self.end_headers()
            self.wfile.write(response.content)

    def log_message(self, *_):
        pass


def _messages(kind, body):
    return [message_from_proto(message) for message in kind.FromString(bytes(body)).messages_list]


def quoted_rows(traffic, log):
    """The rows of a CSV log whose position, velocity or torque is in `traffic`, for every joint.

    It finds doubles and singles at any offset, and text of five digits or more, in any order.
    """
    traffic, table = bytes(traffic), np.loadtxt(log, delimiter=",", skiprows=1)[:, 1:]
    figures = {f"{float(text):.5g}" for text in re.findall(rb"-?\d+\.\d+(?:e-?\d+)?", traffic)}
    forms = [np.vectorize(lambda value: f"{value:.5g}" in figures)(table)]
    for size in (4, 8):
        words = [np.frombuffer(traffic, f"<u{size}", (len(traffic) - k) // size, k) for k in range(size)]
        forms.append(np.isin(table.astype(f"<f{size}").view(f"<u{size}"), np.concatenate(words)))
    by_signal = np.reshape(forms, (len(forms), len(table), 3, -1))
    return np.flatnonzero(by_signal.all(axis=3).any(axis=(0, 2))).tolist()
