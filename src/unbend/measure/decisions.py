"""Symbol and bit errors after hard decisions, with the counts behind them."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np

from unbend.measure.blocks import blocks
from unbend.measure.demodulation import Demodulated
from unbend.signals import Samples
from unbend.waveforms.waveform import Modulation

CONFIDENCE = 0.95


@dataclass(frozen=True)
class ErrorRates:
    """How many symbols and Gray-coded bits were decided, and how many of them wrongly."""

    symbols: int
    symbol_errors: int
    bits: int
    bit_errors: int

    @property
    def ser(self) -> float:
        return self.symbol_errors / self.symbols

    @property
    def ber(self) -> float:
        return self.bit_errors / self.bits

    @property
    def ber_bound(self) -> float:
        """Clopper and Pearson's upper bound at 95 % confidence, for independent errors."""
        from scipy.special import betaincinv

        right = self.bits - self.bit_errors
        return float(betaincinv(self.bit_errors + 1, right, CONFIDENCE)) if right else 1.0

    def figures(self) -> dict[str, float]:
        """The counts and rates by name, for JSON."""
        return asdict(self) | {"ser": self.ser, "ber": self.ber, "ber_bound": self.ber_bound}


def error_rates(found: Demodulated | Iterable[Demodulated], of: Modulation) -> ErrorRates | None:
    """The errors in one or more receptions. None unless all symbols are of one known order."""
    if of.order is None:
        return None
    each = [found] if isinstance(found, Demodulated) else list(found)
    axes = 1 if of.scheme == "PAM" else 2
    side = round(of.order ** (1 / axes))
    spacing = 2 / math.sqrt(axes * (side**2 - 1) / 3)  # at unit mean power

    def places(symbols: Samples) -> Samples:
        return np.stack([symbols.real, symbols.imag][:axes]) / spacing + (side - 1) / 2

    symbols = wrong_symbols = wrong_bits = 0
    for one in each:
        for parts in zip(*map(blocks, (one.sent, one.received, one.counted)), strict=True):
            sent, received = (places(part[parts[2] > 0]) for part in parts[:2])
            if not np.allclose(sent, np.rint(sent), atol=0.01):
                return None
            meant, decided = (np.rint(s.clip(0, side - 1)).astype(int) for s in (sent, received))
            wrong = meant ^ decided
            symbols += wrong.shape[1]
            wrong_symbols += int(wrong.any(axis=0).sum())
            # Gray coding is linear in the bits.
            wrong_bits += int(np.bitwise_count(wrong ^ (wrong >> 1)).sum())
    return ErrorRates(symbols, wrong_symbols, symbols * round(math.log2(of.order)), wrong_bits)
