"""The `unbend` command. Each module here defines the command that it is named after.

A command imports the library inside its function, so that `--help` stays quick.
"""

import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Sequence
from contextlib import suppress

from cyclopts import App, CycloptsError, Parameter

from unbend.errors import UnbendError
from unbend.interrupts import stopping_cleanly
from unbend.report.origin import commanded


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    app = App(
        name="unbend",
        help="Linearize RF power amplifiers and radio-over-fiber links from recordings.",
        help_format="markdown",
        default_parameter=Parameter(negative_iterable=()),
        result_action="return_none",
        suppress_keyboard_interrupt=False,
    )
    for module in pkgutil.iter_modules(__path__):
        if not module.name.startswith("_"):
            app.command(getattr(importlib.import_module(f"{__name__}.{module.name}"), module.name))
    # A file's name may hold bytes that are no characters, and a terminal may lack characters.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with stopping_cleanly(), commanded(sys.argv[1:] if arguments is None else arguments):
            app(arguments, exit_on_error=False)
        print(end="", flush=True)
    except CycloptsError:
        return 2
    except UnbendError as error:
        return _failed(str(error), 1)
    except KeyboardInterrupt:
        return _failed("interrupted.", 130)
    except MemoryError:
        return _failed("Out of memory. Use a shorter signal or a smaller model.", 1)
    except OSError as error:
        return _failed(_refused(error), 1)
    except Exception as error:
        if arguments is not None or os.environ.get("UNBEND_DEBUG"):
            raise
        cause = f"{type(error).__name__}: {error}"
        return _failed(f"A fault in Unbend ({cause}). UNBEND_DEBUG=1 shows where it lies.", 70)
    return 0


def _refused(error: OSError) -> str:
    """What the system refused. Without a file's name, that is most often the output."""
    if error.filename is not None:
        return f"Cannot use {error.filename}: {error.strerror}. Check the path."
    try:
        print(end="", flush=True)
    except OSError:
        # Python would try the unwritten text again as it exits, and print a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return f"{error.strerror or error}. Check where the output goes. Finished files are whole."


def _failed(message: str, status: int) -> int:
    with suppress(OSError):
        print(f"unbend: {message}", file=sys.stderr)
    return status
