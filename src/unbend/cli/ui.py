"""`unbend ui`."""

from pathlib import Path

from unbend.errors import UnbendError, require_positive


def ui(
    folder: Path = Path(), /, *, port: int = 0, browser: bool = True, max_upload_mb: float = 2000
) -> None:
    """Open a local page that inspects, fits, closes loops, compares and exports.

    Args:
        folder: The working folder. The page reads and writes nothing outside it.
        port: On 127.0.0.1. By default any that is free.
        browser: Open the page in your browser.
        max_upload_mb: The largest file that may be dropped onto the page.
    """
    import os
    import tempfile
    import threading
    import webbrowser
    from contextlib import suppress
    from importlib.util import find_spec

    from unbend.interrupts import uninterrupted
    from unbend.report.terminal import tell

    require_positive(max_upload_mb, "--max-upload-mb")
    if find_spec("nicegui") is None:
        raise UnbendError('The page needs NiceGUI. In the checkout, run: pip install ".[ui]"')
    root = folder.resolve()
    root.mkdir(parents=True, exist_ok=True)

    def announce(address: str) -> None:
        print(f"Working in {root}. Ctrl-C ends it. Open:\n{address}", flush=True)
        if browser:  # A browser in the terminal would not return before the page has answered.
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    with tempfile.TemporaryDirectory(dir=root, prefix=".unbend-") as scratch:
        # Uploads pass through temporary files, and NiceGUI looks for its storage as it loads.
        tempfile.tempdir = os.environ["NICEGUI_STORAGE_PATH"] = scratch
        from unbend.ui.desk import Desk
        from unbend.ui.server import serve
        from unbend.ui.workspace import Workspace

        desk = Desk(Workspace(root), int(max_upload_mb * 1e6))
        try:
            with suppress(KeyboardInterrupt):
                serve(desk, port, announce)
        finally:
            tempfile.tempdir = None
            with uninterrupted():
                tell(*desk.close())
