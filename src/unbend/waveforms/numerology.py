"""The channel widths of 5G NR and the resource blocks in each (3GPP TS 38.104, 5.3.2)."""

import itertools
import math
from dataclasses import dataclass

from unbend.errors import UnbendError

_FR1_MHZ = (3, 5, 7, 10, 15, 20, 25, 30, 35, 40, 45, 50, 60, 70, 80, 90, 100)
_FR2_MHZ = (50, 100, 200, 400)
# By frequency range and subcarrier spacing in kHz. Zero where the standard has no such carrier.
_BLOCKS = {
    (1, 15): (15, 25, 35, 52, 79, 106, 133, 160, 188, 216, 242, 270, 0, 0, 0, 0, 0),
    (1, 30): (0, 11, 0, 24, 38, 51, 65, 78, 92, 106, 119, 133, 162, 189, 217, 245, 273),
    (1, 60): (0, 0, 0, 11, 18, 24, 31, 38, 44, 51, 58, 65, 79, 93, 107, 121, 135),
    (2, 60): (66, 132, 264, 0),
    (2, 120): (32, 66, 132, 264),
}


@dataclass(frozen=True)
class Numerology:
    """One kind of NR carrier. Its width and subcarrier spacing are in Hz."""

    frequency_range: int
    width: float
    subcarrier_spacing: float
    resource_blocks: int

    @property
    def occupied(self) -> float:
        """The transmission bandwidth N_RB * 12 * SCS, in Hz."""
        return self.resource_blocks * 12 * self.subcarrier_spacing

    @property
    def evm_window(self) -> float:
        """The length W of the EVM window, as a part of the cyclic prefix (B.5.2 and C.5.2)."""
        if self.frequency_range == 2:
            return 0.5
        return 0.4 if self.width <= 20e6 else 0.5 if self.width <= 50e6 else 0.6


NUMEROLOGIES = tuple(
    Numerology(fr, mhz * 1e6, khz * 1e3, count)
    for (fr, khz), counts in _BLOCKS.items()
    for mhz, count in zip(_FR1_MHZ if fr == 1 else _FR2_MHZ, counts, strict=True)
    if count
)


def numerologies(width: float, frequency_range: int | None = None) -> list[Numerology]:
    """The NR carriers that are `width` Hz wide, FR1 first. Empty if that is no NR width."""
    return [
        kind
        for kind in NUMEROLOGIES
        if math.isclose(kind.width, width, rel_tol=1e-6)
        and frequency_range in (None, kind.frequency_range)
    ]


def numerology(
    width: float, subcarrier_spacing: float | None = None, frequency_range: int | None = None
) -> Numerology:
    """The NR carrier of this width: by default at 30 kHz or else 15 in FR1, and 120 kHz in FR2."""
    kinds = numerologies(width, frequency_range)
    if not kinds:
        within = "" if frequency_range is None else f" in FR{frequency_range}"
        raise UnbendError(
            f"NR has no carrier of {width / 1e6:g} MHz{within}. The widths in MHz are "
            f"{_FR1_MHZ} in FR1 and {_FR2_MHZ} in FR2; the bandwidth is that of all carriers."
        )
    wanted = (30e3, 120e3, 15e3) if subcarrier_spacing is None else (subcarrier_spacing,)
    for spacing, kind in itertools.product(wanted, kinds):
        if kind.subcarrier_spacing == spacing:
            return kind
    choices = sorted({kind.subcarrier_spacing / 1e3 for kind in kinds})
    raise UnbendError(
        f"An NR carrier of {width / 1e6:g} MHz has no subcarrier spacing of "
        f"{wanted[0] / 1e3:g} kHz. Choose {' or '.join(f'{khz:g}kHz' for khz in choices)}."
    )
