"""What 3GPP allows an NR transmitter (TS 38.104 and 38.101-1), to set figures beside."""

from dataclasses import dataclass

from unbend.measure.leakage import Aclr

_EVM_PERCENT = {4: 17.5, 16: 12.5, 64: 8.0, 256: 3.5, 1024: 2.5}
# By frequency range: the transmitter, its limit in dBc, and how many adjacent channels it covers.
_ACLR_DB = {
    1: (("base station", -45.0, 2), ("handset, power class 3", -30.0, 1)),
    2: (("base station at 28 GHz", -28.0, 1),),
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


def nr_limits(
    leakage: Aclr | None = None,
    frequency_range: int = 1,
    evm_percent: float | None = None,
    order: int | None = None,
) -> list[Limit]:
    """The limits on the figures given, each against the worst channel that was measured.

    Being within them is not conformance, which takes the standard's own signals and conditions.
    """
    limits = []
    if leakage is not None and leakage.worst_db is not None:
        sides = (
            leakage.lower_db,
            leakage.upper_db,
            leakage.second_lower_db,
            leakage.second_upper_db,
        )
        for transmitter, limit, channels in _ACLR_DB[frequency_range]:
            worst = max(db for db in sides[: 2 * channels] if db is not None)
            limits.append(Limit(f"ACLR, FR{frequency_range} {transmitter}", worst, limit, "dBc"))
    if evm_percent is not None and order in _EVM_PERCENT:
        limits.append(
            Limit(f"EVM, {modulation_name(order)}", evm_percent, _EVM_PERCENT[order], "%")
        )
    return limits


def modulation_name(order: int) -> str:
    """QPSK, 16-QAM and so on."""
    return "QPSK" if order == 4 else f"{order}-QAM"
