"""The user's own measurement program as a plant."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from unbend.errors import UnbendError


def run_measurement(command: Sequence[str], drive: Path, recording: Path) -> None:
    """Run `command`, with no shell, to play the file `drive` and record to the file `recording`.

    The two paths replace `{drive}` and `{output}`, or else follow as the last two arguments.
    """
    paths = {"{drive}": str(drive.resolve()), "{output}": str(recording.resolve())}
    arguments = list(command)
    for mark, path in paths.items():
        if any(mark in word for word in command):
            arguments = [word.replace(mark, path) for word in arguments]
        else:
            arguments.append(path)
    try:
        finished = subprocess.run(
            arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    except OSError as error:
        raise UnbendError(f"Cannot run {command[0]}: {error.strerror}. Check its path.") from error
    if finished.returncode:
        said = (finished.stderr or finished.stdout).strip()[-500:]
        raise UnbendError(
            f"{command[0]} failed with status {finished.returncode}{': ' + said if said else '.'}\n"
            "The earlier rounds are kept. Run the same command again to resume."
        )
