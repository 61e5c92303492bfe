"""Commands in processes of their own, so that the page stays quick and can stop them."""

import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from unbend.report.terminal import PROGRESS_LINES, PROGRESS_PREFIX
from unbend.ui.workspace import COMMAND, Run

# On Windows terminate() leaves no time to switch RF off. Only a process group takes Ctrl-Break.
_STOP = getattr(signal, "CTRL_BREAK_EVENT", signal.SIGTERM)
_OWN_GROUP = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
_INTERRUPTED = 130


class Job:
    """`unbend` with each list of arguments in turn, started at once.

    Attributes:
        run: The folder that it fills, if any. That is removed again if it stays empty.
        drives_rf: Whether it plays on instruments.
        said: What the last command printed, apart from its progress.
        status: The last exit status, once it has ended.
        watcher: The tab that waits for it, and will tell the user how it ended.
        seen: Whether the user has been told how it ended.
    """

    def __init__(
        self,
        title: str,
        commands: Sequence[Sequence[str]],
        root: Path,
        run: Run | None = None,
        drives_rf: bool = False,
    ) -> None:
        self.title, self.run, self.drives_rf = title, run, drives_rf
        self.command = "\n".join(shlex.join(["unbend", *words]) for words in commands)
        self.stage, self.fraction, self.said, self.stopping = "Starting", 0.0, "", False
        self.status: int | None = None
        self.watcher, self.seen = "", False
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        if run:
            (run.folder / COMMAND).write_text(self.command + "\n", "utf-8")
        self._thread = threading.Thread(target=self._work, args=(commands, root))
        self._thread.start()

    @property
    def was_stopped(self) -> bool:
        """Whether it ended as it was told to, with nothing amiss on the way out."""
        return self.stopping and self.status in (_INTERRUPTED, -_STOP)

    @property
    def has_failed(self) -> bool:
        return bool(self.status) and not self.was_stopped

    @property
    def outcome(self) -> str:
        """How it ended. A refusal loses the frame that a terminal gets."""
        if self.status == 0:
            return "Done."
        if self.was_stopped and self.drives_rf:
            played = self.run and self.run.last_recording()
            return "Stopped. RF is off." if played else "Stopped, with nothing left playing."
        if self.was_stopped:
            return "Cancelled."
        text = re.sub(r"╭.*╮|[\u2500-\u257f]|^unbend: ", "", self.said, flags=re.M)
        return " ".join(text.split()) or f"The command ended with the status {self.status}."

    def stop(self) -> None:
        """As Ctrl-C would: the command switches RF off and leaves no file half written."""
        with self._lock:
            self.stopping = True
            if self._process:
                self._process.send_signal(_STOP)

    def wait(self) -> None:
        self._thread.join()

    def _work(self, commands: Sequence[Sequence[str]], root: Path) -> None:
        status = 1
        try:
            for words in commands:
                if status := self._execute(words, root):
                    break
        except (OSError, ValueError) as error:
            self.said, status = f"The command could not start: {error}.", 1
        finally:
            if self.run and [path.name for path in self.run.folder.glob("*")] == [COMMAND]:
                with suppress(OSError):
                    (self.run.folder / COMMAND).unlink()
                    self.run.folder.rmdir()
            self.status = status

    def _execute(self, words: Sequence[str], root: Path) -> int:
        with self._lock:
            if self.stopping:
                return _INTERRUPTED
            # With -P, no file of the working folder is ever imported.
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "unbend", *words],
                cwd=root,
                env=os.environ | {PROGRESS_LINES: "1", "PYTHONIOENCODING": "utf-8"},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                creationflags=_OWN_GROUP,
            )
        self.said = ""
        with process:
            for line in process.stdout or ():
                if progress := re.match(rf"{PROGRESS_PREFIX} ([\d.]+) (.*)", line):
                    self.fraction, self.stage = float(progress[1]), progress[2]
                else:
                    self.said += line
        return process.returncode
