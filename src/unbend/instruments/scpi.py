"""A SCPI instrument through PyVISA. Commands are the drivers' own words, and numbers."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, ClassVar, TypeVar

import numpy as np

from unbend.errors import UnbendError
from unbend.instruments.interfaces import Generator, Instrument, Setup, required
from unbend.signals import Samples

T = TypeVar("T")

_ABSENT = (-113, -241)
"""The standard's errors for an undefined header, and for missing hardware."""
_LONGEST_QUEUE = 50


class Connection:
    """Checks the error queue after each command. After an exchange is cut short, it reconnects."""

    def __init__(self, address: str, timeout: float) -> None:
        self.name, self._address, self._timeout = address, address, timeout
        self._visa = required("pyvisa", "instruments")
        self._resource: Any = None
        self._in_step = False

    def set(self, *commands: str, optional: bool = False) -> None:
        """Send commands. An `optional` one may be of a feature that the instrument lacks."""
        for command in commands:
            self.check(command, _ABSENT if optional else (), send=True)

    def upload(self, command: str, content: bytes) -> None:
        with self._exchange(command) as resource:
            resource.write_binary_values(command, content, datatype="s")
        self.wait(command)

    def text(self, query: str, after: str | None = None) -> str:
        """The answer to a query, which may follow the command `after`."""
        return self._parsed(str.strip, query, after)

    def number(self, query: str, after: str | None = None) -> float:
        return self._parsed(float, query, after)

    def floats(self, query: str) -> Samples:
        """A block of little-endian 32-bit floats."""
        with self._exchange(query) as resource:
            values = resource.query_binary_values(query, "f", container=np.array)
        self.check(query)
        return values

    def wait(self, after: str) -> None:
        """Until all is done, which is no sign that it went well."""
        self.text("*OPC?")
        self.check(after)

    def check(self, after: str, tolerated: tuple[int, ...] = (), send: bool = False) -> None:
        """Empty the error queue, and raise what it held. With `send`, `after` is sent first."""
        errors = []
        for count in range(_LONGEST_QUEUE):
            code, entry = self._parsed(
                lambda entry: (int(entry.split(",")[0]), entry.strip()),
                "SYST:ERR?",
                after if send and not count else None,
            )
            if code == 0:
                break
            errors += [entry] * (code not in tolerated)
        if errors:
            raise UnbendError(
                f"{self.name} reports {'; '.join(errors)} after {after}. Check its settings, "
                "range and options."
            )

    def abandon(self, command: str) -> None:
        """If an exchange was cut short, put a command behind whatever is still queued there."""
        if not self._in_step:
            with suppress(Exception):
                self._resource.write(command)

    def close(self) -> None:
        with suppress(Exception):
            self._resource.close()
        self._resource, self._in_step = None, False

    def _parsed(self, parse: Callable[[str], T], query: str, after: str | None) -> T:
        with self._exchange(after or query) as resource:
            if after and resource.resource_class == "SOCKET":
                # As a packet of its own, the query would wait 40 ms for TCP's acknowledgement.
                query = f"{after}\n{query}"
            elif after:
                resource.write(after)
            return parse(resource.query(query))

    @contextmanager
    def _exchange(self, command: str) -> Iterator[Any]:
        try:
            # An answer that comes late would otherwise be taken for that of the next query.
            if not self._in_step:
                self.close()
                self._resource = self._opened()
            self._in_step = False
            yield self._resource
            self._in_step = True
        except Exception as error:  # pyvisa-py raises a plain Exception if it cannot connect
            raise UnbendError(
                f"{self.name} gave no proper answer to {command}: {str(error).rstrip('.')}. Check "
                f"the address, the network, and whether {self._timeout:g} s are enough."
            ) from error

    def _opened(self) -> Any:
        milliseconds = round(1000 * self._timeout)
        return self._visa.ResourceManager().open_resource(
            self._address,
            open_timeout=milliseconds,
            timeout=milliseconds,
            read_termination="\n",
            write_termination="\n",
            encoding="latin-1",
        )


class ScpiInstrument(Instrument):
    """A subclass with an `identity` drives the instruments whose `*IDN?` matches that."""

    identity: ClassVar[str]
    drivers: ClassVar[list[type["ScpiInstrument"]]] = []

    def __init_subclass__(cls) -> None:
        if "identity" in vars(cls):
            ScpiInstrument.drivers.append(cls)

    def __init__(self, connection: Connection, setup: Setup) -> None:
        self.scpi, self.setup, self.name = connection, setup, connection.name

    def close(self) -> None:
        self.scpi.close()


class ScpiGenerator(ScpiInstrument, Generator):
    output: ClassVar[str] = "OUTP"

    def on(self) -> None:
        self.scpi.set(f"{self.output} 1")
        self.scpi.wait("switching RF on")
        if self.scpi.number(f"{self.output}?") != 1:
            raise UnbendError(f"{self.name} did not switch RF on. Check its protection circuit.")

    def off(self) -> None:
        command = f"{self.output} 0"
        # The error queue is left alone, so that an old error does not stand in the way.
        for last_try in (False, True):
            self.scpi.abandon(command)
            try:
                if self.scpi.number(f"{self.output}?", after=command) == 0:
                    return
            except UnbendError:
                if last_try:
                    raise
        raise UnbendError(f"{self.name} says that RF is on.")

    def check(self) -> None:
        self.scpi.check("playing the drive")
