"""The limits that a transmitter is to meet, and a signal's figures against them."""

import math
from dataclasses import dataclass, replace
from typing import Self

from unbend.errors import UnbendError, require_positive
from unbend.measure.blocks import decibels
from unbend.measure.emission import emissions
from unbend.measure.error import evm_percent
from unbend.measure.leakage import Definition, aclr
from unbend.measure.limits import ACLR_DB, EVM_PERCENT
from unbend.measure.masks import Mask
from unbend.signals import Channel, Samples

ACLR, EVM, MASK = "ACLR", "EVM", "mask"
Figures = dict[str, float]
"""By name, in dB: ACLR in dBc, EVM as 20 log10 of the ratio, and the emissions over the mask."""


@dataclass(frozen=True, kw_only=True)
class Spec:
    """Limits on a transmitter's output.

    Args:
        aclr_db: The highest ACLR in the first adjacent channels and in any gaps, in dBc.
        evm_percent: The highest in-band EVM of any carrier, crest-factor reduction included.
        mask: An emission mask, or a standard's by name.
        definition: Of ACLR: "3gpp" for a base station, or "handset".
        second_channels: Whether the second adjacent channels are held to `aclr_db` too.
        margin_db: How far below each limit a search stays, on the hardest signal that it tries.
    """

    aclr_db: float | None = None
    evm_percent: float | None = None
    mask: str | Mask | None = None
    definition: Definition = "3gpp"
    second_channels: bool = False
    margin_db: float = 0.5

    def __post_init__(self) -> None:
        if self.aclr_db is not None and not -150 < self.aclr_db < 0:
            raise UnbendError(f"ACLR is in dBc and so negative, as -45, not {self.aclr_db}.")
        if self.evm_percent is not None:
            require_positive(self.evm_percent, "The EVM in per cent")
        if not 0 <= self.margin_db <= 20:
            raise UnbendError(f"The margin must lie between 0 and 20 dB, not {self.margin_db}.")
        if not self.limits:
            raise UnbendError("A spec needs a limit: on ACLR or EVM, or a mask.")

    @classmethod
    def named(cls, name: str) -> Self:
        """A standard's limits, as "nr-bs", or with a modulation, as "nr-ue-64qam"."""
        bases = {
            key: cls(aclr_db=own.db, definition=own.definition, second_channels=own.second_channels)
            for key, own in ACLR_DB.items()
        }
        for key, base in (bases | {"wifi": cls(mask="wifi")}).items():
            limits = EVM_PERCENT["wifi" if key == "wifi" else "3gpp"]
            orders = {"-qpsk" if order == 4 else f"-{order}qam": order for order in limits}
            for ending, order in (orders | {"": 1024 if key == "wifi" else 256}).items():
                if name.lower() == key + ending:
                    return replace(base, evm_percent=limits[order])
        raise UnbendError(
            f"There is no spec {name!r}. Choose {', '.join(bases)} or wifi, and add the "
            "modulation if you like, as in nr-bs-64qam."
        )

    @property
    def limits(self) -> Figures:
        evm_db = self.evm_percent and 2 * decibels(self.evm_percent / 100)
        limits = {ACLR: self.aclr_db, EVM: evm_db, MASK: None if self.mask is None else 0.0}
        return {name: limit for name, limit in limits.items() if limit is not None}

    def figures(
        self,
        y: Samples,
        x: Samples,
        rate: float,
        channel: Channel,
        dbm_offset: float | None = None,
        input_evm_percent: float = 0.0,
    ) -> Figures:
        """The figures of the output `y` for the signal `x`, which it matches sample for sample."""
        each = (Channel(carrier.width, centre=carrier.centre) for carrier in channel.each)
        worst = max(evm_percent(y, x, rate, one) for one in each)
        figures = {EVM: 2 * decibels(math.hypot(worst, input_evm_percent) / 100)}
        leakage = aclr(y, rate, channel, definition=self.definition)
        if leakage.lower_db is not None and leakage.upper_db is not None:
            figures[ACLR] = (
                leakage.worst_of_all_db if self.second_channels else leakage.worst_db
            ) or 0.0
        elif self.aclr_db is not None:
            raise UnbendError(
                "The sample rate does not cover both adjacent channels, so no ACLR can be held. "
                "Sample at three times the bandwidth or more."
            )
        if self.mask is not None:
            figures[MASK] = -emissions(y, rate, channel, self.mask, dbm_offset).margin_db
        return figures

    def excess_db(self, figures: Figures) -> float:
        """By how much the worst figure lies above its limit. Negative within the spec."""
        return max(figures[name] - limit for name, limit in self.limits.items())

    def describe(self, figures: Figures | None = None) -> str:
        """In words, those of `figures` that have a limit. By default the limits themselves."""
        texts = []
        for name in self.limits:
            db = (figures or self.limits)[name]
            over = f"{abs(db):.1f} dB {'over' if db > 0 else 'under'} the mask" if figures else ""
            mask = over or f"the mask {getattr(self.mask, 'name', self.mask)}"
            known = {ACLR: f"ACLR {db:.1f} dBc", EVM: f"EVM {100 * 10 ** (db / 20):.2f} %"}
            texts.append(known.get(name, mask))
        return ", ".join(texts)
