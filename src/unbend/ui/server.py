"""The page's addresses, and the server that listens for them."""

import math
import socket
from collections.abc import Callable
from pathlib import Path

import uvicorn
from fastapi import FastAPI, HTTPException
from fastapi.responses import FileResponse, Response
from nicegui import binding, ui

from unbend.errors import UnbendError
from unbend.report.page import TEMPLATES, plotly_script
from unbend.ui.desk import Desk
from unbend.ui.gate import HOST, Gate
from unbend.ui.screens import capture, loop, run, runs

_FORM_BYTES = 1 << 16
"""What an upload takes besides its file."""


def serve(desk: Desk, port: int, announce: Callable[[str], None]) -> None:
    """Listen until interrupted. `announce` gets the address, with its token."""
    try:
        listener = socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise UnbendError(f"Cannot listen on port {port}: {error}. Give another --port.") from error
    with listener:
        gate = Gate(_app(desk), listener.getsockname()[1], desk.most_upload_bytes + _FORM_BYTES)
        config = uvicorn.Config(
            gate, ws="wsproto", interface="asgi3", log_level="warning", timeout_graceful_shutdown=1
        )
        announce(gate.address)
        uvicorn.Server(config).run([listener])


def _app(desk: Desk) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/plots.js")
    def plots() -> Response:
        scripts = plotly_script(), (TEMPLATES / "plots.js").read_text("utf-8")
        kept = {"Cache-Control": "private, max-age=3600"}
        return Response("\n".join(scripts), media_type="text/javascript", headers=kept)

    @app.get("/report")
    def report(name: str) -> FileResponse:
        found = desk.workspace.run(name)
        if not (file := found and found.file("report.html")):
            raise HTTPException(404)
        # Whoever wrote the file, its scripts get no hold on the page.
        policy = "sandbox allow-scripts allow-downloads allow-modals"
        return FileResponse(file, headers={"Content-Security-Policy": policy})

    ui.page("/")(lambda: capture.show(desk))
    ui.page("/loop")(lambda: loop.show(desk))
    ui.page("/runs")(lambda: runs.show(desk))
    ui.page("/run")(lambda name="": run.show(desk, name))
    binding.MAX_PROPAGATION_TIME = math.inf  # or a busy fit makes it warn of its own slowness
    here = Path(__file__).parent
    ui.add_head_html(f"<style>{(here / 'page.css').read_text('utf-8')}</style>", shared=True)
    ui.add_head_html(f"<script>{(here / 'page.js').read_text('utf-8')}</script>", shared=True)
    ui.run_with(
        app,
        title="Unbend",
        language="en-US",
        tailwind=False,
        gzip_middleware_factory=None,
        reconnect_timeout=30,
        show_welcome_message=False,
    )
    return app
