"""The user's own measurement program as a plant."""

import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from unbend.errors import UnbendError
from unbend.interrupts import stopping_cleanly, uninterrupted

TIMEOUT = 600.0
"""Seconds for one measurement, by default."""
GRACE = 30.0
"""Seconds that a program gets to switch RF off. VISA's usual time limits are well below this."""
_RESUME = "The earlier rounds are kept. Run the same command again to resume."


def words_of(command: str) -> list[str]:
    """A command line split as a shell would, except that a Windows path keeps its backslashes."""
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if sys.platform == "win32" or re.search(r"\\\w", command):
        lexer.escape = ""
    try:
        return list(lexer)
    except ValueError as error:
        raise UnbendError(f"Cannot read the command: {error}. Check its quotes.") from error


def run_measurement(
    command: Sequence[str],
    drive: Path,
    recording: Path,
    *,
    timeout: float,
    show: Callable[[str], None],
) -> None:
    """Run `command`, with no shell, to play the file `drive` and record to the file `recording`.

    The two paths replace `{drive}` and `{output}`, or else follow as the last two arguments.
    `show` gets each line that the program prints. After `timeout` seconds, and when this process
    is told to stop, the program is interrupted once and given time to switch RF off.
    """
    paths = {"{drive}": str(drive.resolve()), "{output}": str(recording.resolve())}
    arguments = list(command)
    for mark, path in paths.items():
        if any(mark in word for word in command):
            arguments = [word.replace(mark, path) for word in arguments]
        else:
            arguments.append(path)
    program = reader = None
    with stopping_cleanly():
        try:
            with uninterrupted():
                program = _started(arguments)
                reader = threading.Thread(target=_relay, args=(program.stdout, show), daemon=True)
                reader.start()
            status = program.wait(timeout)
        except subprocess.TimeoutExpired as error:
            raise UnbendError(
                f"{command[0]} was stopped at its time limit of {timeout:g} s. If it needs longer, "
                f"raise the timeout.\n{_RESUME}"
            ) from error
        finally:
            with uninterrupted():
                if program and program.poll() is None:
                    _stop(program, command[0])
            if reader:
                reader.join(1)  # something that the program started may hold its output open
    if status:
        raise UnbendError(f"{command[0]} failed with status {status}.\n{_RESUME}")


def _started(arguments: list[str]) -> subprocess.Popen[str]:
    try:
        return subprocess.Popen(
            arguments,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            env=os.environ | {"PYTHONUNBUFFERED": "1"},
            # Out of the terminal's reach, so that a second Ctrl-C does not cut its cleanup short.
            start_new_session=sys.platform != "win32",
        )
    except OSError as error:
        raise UnbendError(
            f"Cannot run {arguments[0]}: {error.strerror}. Check its path."
        ) from error


def _relay(lines: IO[str], show: Callable[[str], None]) -> None:
    with lines:
        for line in lines:
            # A terminal that has gone must not break the program's pipe, and so its cleanup.
            with suppress(OSError):
                show(line.rstrip())


def _stop(program: subprocess.Popen[str], name: str) -> None:
    """Interrupt as Ctrl-C does, which unlike SIGTERM runs a Python program's `finally` blocks."""
    if sys.platform != "win32":  # where Ctrl-C reaches the program by itself
        with suppress(ProcessLookupError):
            os.killpg(program.pid, signal.SIGINT)
    try:
        program.wait(GRACE)
    except subprocess.TimeoutExpired:
        program.kill() if sys.platform == "win32" else os.killpg(program.pid, signal.SIGKILL)
        program.wait()
        raise UnbendError(
            f"RF MAY STILL BE ON. {name} did not stop within {GRACE:g} s and was killed. Switch "
            "the generator off by hand."
        ) from None
