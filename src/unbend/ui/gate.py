"""Keeps everyone but the page's own user out. Any web site can make a browser call 127.0.0.1."""

import secrets
from dataclasses import dataclass, field

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

HOST = "127.0.0.1"
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'self'"


@dataclass(frozen=True)
class Gate:
    """The token comes once in the address, and from then on in a cookie."""

    app: ASGIApp
    port: int
    most_bytes: int
    token: str = field(default_factory=lambda: secrets.token_urlsafe(24), repr=False)

    @property
    def address(self) -> str:
        return f"http://{HOST}:{self.port}/?token={self.token}"

    @property
    def _cookie(self) -> str:
        """A browser keeps one set of cookies for all ports."""
        return f"unbend-{self.port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.append("Content-Security-Policy", _POLICY)
                headers["Referrer-Policy"] = "same-origin"
                headers["X-Content-Type-Options"] = "nosniff"
                cookie = f"{self._cookie}={self.token}; Path=/; HttpOnly; SameSite=Strict"
                headers.append("Set-Cookie", cookie)
            await send(message)

        if scope["type"] == "lifespan" or (refusal := self._refusal(HTTPConnection(scope))) is None:
            await self.app(scope, receive, stamped)
        elif scope["type"] == "websocket":
            await WebSocketClose()(scope, receive, send)  # which, before the handshake, is a 403
        else:
            await refusal(scope, receive, send)

    def _refusal(self, request: HTTPConnection) -> PlainTextResponse | None:
        headers, own = request.headers, f"{HOST}:{self.port}"
        token = request.query_params.get("token")
        # Another port of this host is the same site, so a page there would get the cookie sent.
        if token is None and headers.get("sec-fetch-site", "none") in ("none", "same-origin"):
            token = request.cookies.get(self._cookie)
        if not (
            secrets.compare_digest((token or "").encode(), self.token.encode())
            and headers.get("host") == own
            and headers.get("origin", f"http://{own}") == f"http://{own}"
        ):
            return PlainTextResponse("Open the address that `unbend ui` printed.", 403)
        if "transfer-encoding" in headers:
            return PlainTextResponse("An upload must state its length.", 411)
        if int(headers.get("content-length", 0)) > self.most_bytes:
            return PlainTextResponse("The upload is larger than --max-upload-mb.", 413)
        return None
