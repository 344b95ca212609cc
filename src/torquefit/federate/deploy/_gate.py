"""What the sites' port serves: five routes of Flower's Fleet API, to known keys.

Flower's own SuperLink serves its Control API on the same port, with no login, and whoever calls that runs
code at every node. Here the Control and Runtime APIs are not mounted at all.
"""

from base64 import b64encode
from collections.abc import Iterable
from http import HTTPStatus

from fastapi import FastAPI
from flwr.server.superlink.linkstate import LinkStateFactory
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER
from flwr.supercore.error import http_error_translator
from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
from flwr.superlink.routers.fleet.node_auth import NodeAuthMiddleware
from flwr.superlink.routers.fleet.router import router
from starlette.datastructures import Headers
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from torquefit.base.progress import notify

ROUTES = frozenset(
    f"/v1/fleet/{name}"
    for name in ("activate-node", "deactivate-node", "send-node-heartbeat", "pull-messages", "push-messages")
)
MAX_REQUEST_BYTES = 32 * 2**20
_MAX_STRANGERS_TOLD = 20


def fleet_api(factory: LinkStateFactory, keys: Iterable[bytes]) -> ASGIApp:
    layers = [
        Middleware(BaseHTTPMiddleware, dispatch=http_error_translator),
        Middleware(ProtobufTranslationMiddleware),
        Middleware(NodeAuthMiddleware),  # Checks the signature, and that the node is the key's.
    ]
    app = FastAPI(openapi_url=None, middleware=layers)
    app.state.linkstate_factory = factory
    app.state.enable_supernode_auth = True
    app.include_router(router)
    return _Gate(app, keys)


class _Gate:
    """Judges by the headers, since Flower reads a whole body before it asks who sent it."""

    def __init__(self, app: ASGIApp, keys: Iterable[bytes]) -> None:
        self._app = app
        self._keys = {b64encode(key).decode() for key in keys}
        self._strangers: set[str] = set()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope)
        await (Response(status_code=refusal) if refusal else self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> HTTPStatus | None:
        headers = Headers(scope=scope)
        if scope["method"] != "POST" or scope["path"] not in ROUTES:
            return HTTPStatus.NOT_FOUND
        if headers.get(FLEET_HTTP_PUBLIC_KEY_HEADER) not in self._keys:
            self._tell_of(scope["client"][0])
            return HTTPStatus.FORBIDDEN
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE
        return None

    def _tell_of(self, host: str) -> None:
        if host not in self._strangers and len(self._strangers) < _MAX_STRANGERS_TOLD:
            self._strangers.add(host)
            notify([f"An unknown key from {host} was refused."])
