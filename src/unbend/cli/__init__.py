"""The `unbend` command. Each module here defines the command that it is named after.

A command imports the library inside its function, so that `--help` stays quick.
"""

import importlib
import pkgutil
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Parameter

from unbend.errors import UnbendError
from unbend.interrupts import stopping_cleanly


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
    try:
        with stopping_cleanly():
            app(arguments, exit_on_error=False)
    except CycloptsError:
        return 2
    except UnbendError as error:
        print(f"unbend: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("unbend: interrupted.", file=sys.stderr)
        return 130
    return 0
