"""The coordinator's end: a SuperLink in a thread of the process that runs the rounds."""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

import uvicorn
from flwr.app import Message, RecordDict
from flwr.serverapp import Grid
from starlette.types import ASGIApp

from torquefit.base.errors import InputError
from torquefit.federate.deploy._address import Address
from torquefit.federate.deploy._gate import fleet_api
from torquefit.federate.deploy._keys import CoordinatorKeys
from torquefit.federate.deploy._node import FAREWELL, LAPSE_SECONDS
from torquefit.federate.deploy._state import SiteGrid


@contextmanager
def open_link(keys: CoordinatorKeys, address: Address) -> Iterator[tuple[Grid, Address]]:
    """Serves the sites over TLS. Gives their grid, and the address with the port that 0 became."""
    with _listen(address) as listener:
        grid = SiteGrid(keys.sites)
        server = _server(fleet_api(grid.factory, keys.sites), keys)
        thread = Thread(target=server.run, args=([listener],), daemon=True)
        bound = address._replace(port=listener.getsockname()[1])
        thread.start()
        try:
            yield grid, bound
        finally:
            server.should_exit = True
            thread.join()


def await_return(grid: Grid, sites: int) -> None:
    """Gives running sites time to notice a restart, so that the quickest do not train on without the rest."""
    deadline = time.monotonic() + LAPSE_SECONDS
    while len(list(grid.get_node_ids())) < sites and time.monotonic() < deadline:
        time.sleep(0.1)


def dismiss(grid: Grid) -> None:
    """Tells the sites that training is over. Without that, they wait for the coordinator to come back."""
    farewells = [Message(RecordDict(), node, FAREWELL) for node in grid.get_node_ids()]
    grid.send_and_receive(farewells, timeout=LAPSE_SECONDS)


def _listen(address: Address) -> socket.socket:
    try:
        return socket.create_server(
            address, family=socket.AF_INET6 if ":" in address.host else socket.AF_INET
        )
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        mend = "Give --listen a free port on an address of this machine."
        raise InputError(address, f"The coordinator cannot listen here ({why}).", mend) from None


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
