"""Who may reach the page, and what it may reach."""

import http.client
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from unbend import UnbendError
from unbend.ui.workspace import Workspace

SOCKET = "/_nicegui_ws/socket.io/?EIO=4&transport=websocket"
UPGRADE = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
UPGRADE |= {"Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg=="}


@pytest.fixture(scope="module")
def ask(served):
    own = urlsplit(served.address)

    def ask(path, headers=(), method="GET"):
        connection = http.client.HTTPConnection(own.hostname, own.port)
        connection.request(method, path, headers=dict(headers))
        with connection.getresponse() as response:
            connection.close()
            return response

    ask.cookie = {"Cookie": ask(f"/?{own.query}").getheader("Set-Cookie").split(";")[0]}
    ask.port = own.port
    return ask


@pytest.mark.parametrize("path", ["/", "/runs", "/plots.js", "/report?name=old", SOCKET])
def test_only_the_token_from_the_pages_own_origin_gets_in(ask, served, path):
    plain = UPGRADE if path == SOCKET else {}
    assert served.address.startswith("http://127.0.0.1:")
    assert ask(path, plain | ask.cookie).status == (101 if path == SOCKET else 200)
    for wrong in (
        {},
        {"Cookie": ask.cookie["Cookie"][:-1]},
        ask.cookie | {"Origin": f"http://127.0.0.1:{ask.port + 1}"},
        ask.cookie | {"Origin": "null"},
        ask.cookie | {"Sec-Fetch-Site": "same-site"},
        ask.cookie | {"Host": f"other.invalid:{ask.port}"},
    ):
        refused = ask(path, plain | wrong)
        assert (refused.status, refused.getheader("Set-Cookie")) == (403, None)


def test_an_upload_is_refused_before_it_is_read(ask):
    path = "/_nicegui/client/1/upload/1"
    assert ask(path, ask.cookie | {"Content-Length": "3000000"}, "POST").status == 413
    assert ask(path, ask.cookie | {"Transfer-Encoding": "chunked"}, "POST").status == 411


def test_only_the_reports_of_the_working_folder_are_served(ask, served):
    outside = served.folder.parent / "outside"
    outside.mkdir()
    (outside / "report.html").write_text("private")
    (served.folder / "linked").symlink_to(outside)
    (served.folder / "half").mkdir()
    (served.folder / "half/report.html").symlink_to(outside / "report.html")
    for name in ("../outside", outside, "linked", "half"):
        assert ask(f"/report?name={name}", ask.cookie).status == 404
    policy = ask("/report?name=old", ask.cookie).getheader("Content-Security-Policy")
    assert "sandbox" in policy


def test_files_outside_the_working_folder_are_neither_listed_nor_read(tmp_path):
    root = tmp_path.resolve() / "work"
    root.mkdir()
    for path in (tmp_path / "private.csv", root / "--out=x.csv"):
        path.write_text("1\n2\n")
    (root / "link.csv").symlink_to(tmp_path / "private.csv")
    (root / "runs").symlink_to(tmp_path)
    workspace = Workspace(root)
    assert workspace.files() == ["./--out=x.csv"]
    for name in ("link.csv", "../private.csv"):
        with pytest.raises(UnbendError, match="outside the working folder"):
            workspace.signals(name, None)
    with pytest.raises(UnbendError, match="outside the working folder"):
        workspace.new_run("fit")


def test_a_port_that_is_taken_is_refused_with_the_remedy(ask, served):
    words = [sys.executable, "-m", "unbend", "ui", served.folder, "--no-browser", "--port"]
    done = subprocess.run([*words, str(ask.port)], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Give another --port" in done.stderr
