"""What 3GPP allows an NR transmitter (TS 38.104 and 38.101-1), to set figures beside.

Being within a limit is not conformance, which takes the standard's own signals and conditions.
"""

from dataclasses import dataclass

from unbend.measure.leakage import Aclr

_EVM_PERCENT = {
    "3gpp": {4: 17.5, 16: 12.5, 64: 8.0, 256: 3.5, 1024: 2.5},
    # For each constellation, the limit at its highest code rate.
    "wifi": {
        order: 100 * 10 ** (db / 20)
        for order, db in {4: -13, 16: -19, 64: -27, 256: -32, 1024: -35, 4096: -38}.items()
    },
}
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


def aclr_limits(leakage: Aclr, frequency_range: int = 1) -> list[Limit]:
    """Each transmitter's limit, beside the worst of the measured channels that it covers."""
    if leakage.worst_db is None:
        return []
    sides = (leakage.lower_db, leakage.upper_db, leakage.second_lower_db, leakage.second_upper_db)
    return [
        Limit(
            f"ACLR, FR{frequency_range} {transmitter}",
            max(db for db in sides[: 2 * channels] if db is not None),
            limit,
            "dBc",
        )
        for transmitter, limit, channels in _ACLR_DB[frequency_range]
    ]


def evm_limits(evm_percent: float, order: int | None, standard: str) -> list[Limit]:
    """The limit on demodulated EVM for a QAM order, if the standard has one."""
    if order not in _EVM_PERCENT[standard]:
        return []
    name = "QPSK" if order == 4 else f"{order}-QAM"
    return [Limit(f"EVM, {name}", evm_percent, _EVM_PERCENT[standard][order], "%")]
