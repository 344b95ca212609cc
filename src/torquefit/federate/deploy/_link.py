"""The coordinator's end: a SuperLink in a thread of the process that runs the rounds."""

import os
import socket
import time
from base64 import b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from threading import Thread

import uvicorn
from flwr.app import Message, RecordDict
from flwr.serverapp import Grid
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from torquefit.base.errors import InputError
from torquefit.base.progress import notify
from torquefit.federate._flower import KEY_HEADER, LAPSE_SECONDS, ROUTES, SiteGrid, fleet_api
from torquefit.federate.deploy._keys import CoordinatorKeys
from torquefit.federate.deploy._node import SHUTDOWN, Address

MAX_REQUEST_BYTES = 32 * 2**20
_MOST_HOSTS_REPORTED = 20


@contextmanager
def open_link(keys: CoordinatorKeys, address: Address) -> Iterator[tuple[Grid, Address]]:
    """Serve the sites over TLS while the block runs.

    Args:
        keys: The certificate, and the keys that may join.
        address: Where to listen. Port 0 takes any free one.

    Yields:
        The sites' grid, and the address with its actual port.

    Raises:
        InputError: With the code `connection`, if nothing can listen there.
    """
    with _listen(address) as listener:
        grid = SiteGrid(keys.sites)
        server = _server(_RequestFilter(fleet_api(grid), keys.sites), keys)
        thread = Thread(target=server.run, args=([listener],), daemon=True)
        bound = address._replace(port=listener.getsockname()[1])
        thread.start()
        try:
            yield grid, bound
        finally:
            server.should_exit = True
            thread.join()


def wait_for_reconnection(grid: Grid, sites: int) -> None:
    """Give running sites time to notice a restart, so that the quickest do not train on without the rest."""
    deadline = time.monotonic() + LAPSE_SECONDS
    while len(list(grid.get_node_ids())) < sites and time.monotonic() < deadline:
        time.sleep(0.1)


def shut_down_sites(grid: Grid) -> None:
    """Tell the sites that training is over. Without that, they wait for the coordinator to come back."""
    orders = [Message(RecordDict(), node, SHUTDOWN) for node in grid.get_node_ids()]
    grid.send_and_receive(orders, timeout=LAPSE_SECONDS)


def _listen(address: Address) -> socket.socket:
    try:
        return socket.create_server(
            address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET
        )
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        mend = "Give --listen a free port on an address of this machine."
        raise InputError(
            address, f"The coordinator cannot listen here ({why}).", mend, code="connection"
        ) from None


def _server(app: ASGIApp, keys: CoordinatorKeys) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        ssl_certfile=keys.certificate,
        ssl_keyfile=keys.key,
        loop="asyncio",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="critical",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=60,
        timeout_graceful_shutdown=2,
    )
    config.load()  # Here, since a failure in the server's thread would be lost.
    return uvicorn.Server(config)


class _RequestFilter:
    """Passes five routes to known keys, by the headers: Flower reads a whole body before it checks."""

    def __init__(self, app: ASGIApp, keys: Iterable[bytes]) -> None:
        self._app = app
        self._keys = {b64encode(key).decode() for key in keys}
        self._reported_hosts: set[str] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope)
        await (Response(status_code=refusal) if refusal else self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> HTTPStatus | None:
        headers = Headers(scope=scope)
        if scope["method"] != "POST" or scope["path"] not in ROUTES:
            return HTTPStatus.NOT_FOUND
        if headers.get(KEY_HEADER) not in self._keys:
            self._report_unknown_key(scope["client"][0])
            return HTTPStatus.FORBIDDEN
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        return None

    def _report_unknown_key(self, host: str) -> None:
        if host not in self._reported_hosts and len(self._reported_hosts) < _MOST_HOSTS_REPORTED:
            self._reported_hosts.add(host)
            notify([f"An unknown key from {host} was refused."])
