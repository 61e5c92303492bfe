"""What 3GPP allows an NR transmitter (TS 38.104 and 38.101-1), to set figures beside.

Being within a limit is not conformance, which takes the standard's own signals and conditions.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from unbend.measure.leakage import Aclr, Definition

EVM_PERCENT = {
    "3gpp": {4: 17.5, 16: 12.5, 64: 8.0, 256: 3.5, 1024: 2.5},
    # For each constellation, the limit at its highest code rate.
    "wifi": {
        order: 100 * 10 ** (db / 20)
        for order, db in {4: -13, 16: -19, 64: -27, 256: -32, 1024: -35, 4096: -38}.items()
    },
}


class Transmitter(NamedTuple):
    """Its limit on ACLR in dBc, how that is measured, and whether it covers the second channels."""

    name: str
    frequency_range: int
    db: float
    definition: Definition = "3gpp"
    second_channels: bool = False


ACLR_DB = {
    "nr-bs": Transmitter("base station", 1, -45.0, second_channels=True),
    "nr-ue": Transmitter("handset, power class 3", 1, -30.0, "handset"),
    "nr-bs-fr2": Transmitter("base station at 28 GHz", 2, -28.0),
}


@dataclass(frozen=True)
class Limit:
    """A figure beside the highest value that the standard allows it."""

    name: str
    value: float
    limit: float
    unit: str

    @property
    def within(self) -> bool:
        return self.value <= self.limit


def aclr_limits(leakage: Callable[[Definition], Aclr], frequency_range: int = 1) -> list[Limit]:
    """Each transmitter's limit, beside the worst channel that it covers, by its own definition."""
    limits = []
    for own in (one for one in ACLR_DB.values() if one.frequency_range == frequency_range):
        found = leakage(own.definition)
        if (worst := found.worst_of_all_db if own.second_channels else found.worst_db) is not None:
            limits.append(Limit(f"ACLR, FR{frequency_range} {own.name}", worst, own.db, "dBc"))
    return limits


def evm_limits(evm_percent: float, order: int | None, standard: str) -> list[Limit]:
    """The limit on demodulated EVM for a QAM order, if the standard has one."""
    if order not in EVM_PERCENT[standard]:
        return []
    name = "QPSK" if order == 4 else f"{order}-QAM"
    return [Limit(f"EVM, {name}", evm_percent, EVM_PERCENT[standard][order], "%")]
