"""From an address to its driver. Nothing is searched for."""

import importlib
import pkgutil
import re
from contextlib import ExitStack
from typing import TypeVar

from unbend.errors import UnbendError
from unbend.instruments import drivers
from unbend.instruments.drivers.ad936x import Ad936x
from unbend.instruments.drivers.gnuradio import FlowgraphInput, FlowgraphOutput
from unbend.instruments.interfaces import Generator, Instrument, Setup
from unbend.instruments.scpi import Connection, ScpiInstrument

Role = TypeVar("Role", bound=Instrument)

_HOST = r"[a-z0-9][\w.-]*"
_VISA = r"(TCPIP|USB|GPIB)\d*(::[\w.,%\[\]-]+)+"
# A bare "ip:" or "usb:" would have libiio search for a device.
_IIO = rf"ip:{_HOST}(:\d+)?|usb:\d+\.\d+(\.\d+)?"
_ZMQ = rf"tcp://{_HOST}:\d+"


def require_address(address: object, role: str) -> None:
    pattern = rf"{_VISA}|{_IIO}|{_ZMQ}|{_HOST}(:\d+)?"
    if not (isinstance(address, str) and re.fullmatch(pattern, address, re.I | re.A)):
        raise UnbendError(
            f"The {role}'s address is {address!r}. Give HOST, HOST:PORT or a VISA name such as "
            "TCPIP::HOST::hislip0::INSTR for SCPI, ip:HOST for an AD936x, or tcp://HOST:PORT for "
            "GNU Radio."
        )


def opened(address: str, role: type[Role], setup: Setup) -> Role:
    """The `Generator` or `Analyzer` at an address that `require_address` has passed."""
    found: Instrument
    if re.fullmatch(_IIO, address):
        found = Ad936x(address, setup)
    elif re.fullmatch(_ZMQ, address):
        found = (FlowgraphOutput if role is Generator else FlowgraphInput)(address, setup)
    else:
        found = _identified(address, role, setup)
    assert isinstance(found, role)
    return found


def _identified(address: str, role: type[Instrument], setup: Setup) -> ScpiInstrument:
    if "::" not in address:
        host, _, port = address.partition(":")
        address = f"TCPIP::{host}::{port or 5025}::SOCKET"
    for module in pkgutil.iter_modules(drivers.__path__):
        importlib.import_module(f"{drivers.__name__}.{module.name}")
    known = [driver for driver in ScpiInstrument.drivers if issubclass(driver, role)]
    connection = Connection(address, setup.timeout)
    with ExitStack() as unless_found:
        unless_found.callback(connection.close)
        identity = connection.text("*IDN?")
        for driver in reversed(known):  # so that a user's own driver comes first
            if re.match(driver.identity, identity, re.I):
                connection.name = f"The {identity.split(',')[1].strip()} at {address}"
                unless_found.pop_all()
                found = driver(connection, setup)
                found.simulated = "simulated" in identity  # in place of a serial number
                return found
    makes = "; ".join(str(driver.__doc__).splitlines()[0].rstrip(".") for driver in known)
    raise UnbendError(
        f"{address} is {identity[:100]!r}, which is no {role.__name__.lower()} that has a driver: "
        f"{makes}. Check that the addresses are not swapped, or use your own program as the plant."
    )
