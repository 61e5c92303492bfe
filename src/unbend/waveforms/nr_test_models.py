"""The full-band FR1 test models of 5G NR (3GPP TS 38.141-1, 4.9.2), as resource grids.

Each slot has a control channel (PDCCH) in the first two symbols of the lowest three resource
blocks. One user fills the rest of those blocks, and another all blocks above them.
"""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from unbend.errors import UnbendError
from unbend.waveforms.numerology import Numerology
from unbend.waveforms.waveform import Mask, Modem, Modulation, Symbols, padded

Duplex = Literal["fdd", "tdd"]
Bits = NDArray[np.int8]

FRAME = 10e-3
_BITS_PER_SYMBOL = {"TM1.1": 2, "TM3.1": 6, "TM3.1a": 8, "TM3.1b": 10}
_SLOT = 14
_TDD_DOWNLINK = {15e3: 3 * _SLOT + 10, 30e3: 7 * _SLOT + 6, 60e3: 14 * _SLOT + 12}
"""The symbols that are sent at the start of each half frame, by subcarrier spacing."""
_CONTROL_SYMBOLS, _CONTROL_SUBCARRIERS = 2, 36
_LOW_USER, _MAIN_USER = 2, 0
"""The users' identities, n_RNTI."""


def fill_test_model(
    modems: Sequence[Modem], kinds: Sequence[Numerology], name: str, duplex: Duplex
) -> Modulation:
    """The test model on each carrier. Cell identities count from 1, the lowest carrier's."""
    known = {model.lower(): bits for model, bits in _BITS_PER_SYMBOL.items()}
    bits = known.get(name.lower().removeprefix("nr-").removeprefix("fr1-"))
    if bits is None:
        raise UnbendError(f"There is no test model {name!r}. Choose {', '.join(_BITS_PER_SYMBOL)}.")
    if duplex not in get_args(Duplex):
        raise UnbendError(f'The duplex mode is "fdd" or "tdd", not {duplex!r}.')
    if any(kind.frequency_range != 1 for kind in kinds):
        raise UnbendError("These test models are FR1's. Choose a carrier of up to 100 MHz in FR1.")
    grids, masks = [], []
    for cell, (modem, kind) in enumerate(zip(modems, kinds, strict=True), start=1):
        # Every sequence starts anew with each frame.
        grid, data = (np.resize(v, modem.shape) for v in _frame(kind, bits, duplex, cell))
        grids.append(grid)
        masks.append(data)
    return Modulation(tuple(modems), 2**bits, padded(grids), padded(masks))


def _frame(kind: Numerology, bits: int, duplex: Duplex, cell: int) -> tuple[Symbols, Mask]:
    """One frame by slot, symbol and subcarrier, and which elements hold the users' data."""
    slots = round(FRAME * kind.subcarrier_spacing / 15)
    shape = (slots, _SLOT, 12 * kind.resource_blocks)
    slot, symbol, subcarrier = np.indices(shape, sparse=True)
    sent = np.full(slot.shape, _SLOT)
    if duplex == "tdd":
        left = _TDD_DOWNLINK[kind.subcarrier_spacing] - slot % (slots // 2) * _SLOT
        sent = np.clip(left, 0, _SLOT)
    low = subcarrier < _CONTROL_SUBCARRIERS
    control = (symbol < np.minimum(sent, _CONTROL_SYMBOLS)) & low
    shared = (symbol < sent) & ~control
    # Reference signals (DM-RS) by TS 38.211, 7.4.1.1.2 and 7.4.1.3.2.
    second = np.select([sent >= 13, sent >= 10, sent >= 8], [11, 9, 7], 2)
    pilots = shared & ((symbol == 2) | (symbol == second)) & (subcarrier % 2 == 0)
    pilots |= control & (subcarrier % 4 == 1)
    data = shared & ~pilots

    grid = np.zeros(shape, complex)
    _fill(grid, control & ~pilots, 2, cell)
    _fill(grid, data & low, bits, (_LOW_USER << 15) + cell)
    _fill(grid, data & ~low, bits, (_MAIN_USER << 15) + cell)
    for at, within in np.argwhere(pilots.any(axis=2)).tolist():
        seed = ((_SLOT * at + within + 1) * (2 * cell + 1) * 2**17 + 2 * cell) % 2**31
        places = pilots[at, within]
        grid[at, within, places] = _mapped(_gold(seed, 2 * int(places.sum())), 2)
    return grid, data


def _fill(grid: Symbols, elements: Mask, bits: int, seed: int) -> None:
    """Put PN23 data into these elements. It runs on, while its scrambling restarts in each slot."""
    counts = bits * elements.sum(axis=(1, 2))
    scrambling = _gold(seed, int(counts.max()))
    data = _shift_register(23, (5,), 2**23 - 1, int(counts.sum()))
    grid[elements] = _mapped(data ^ np.concatenate([scrambling[:count] for count in counts]), bits)


def _mapped(bits: Bits, count: int) -> Symbols:
    """Gray-coded QAM of unit power, `count` bits to a symbol (TS 38.211, 5.1)."""
    signs = (1 - 2 * bits).reshape(-1, count // 2, 2)
    levels = signs.cumprod(axis=1, dtype=np.int8) * (-1) ** np.arange(count // 2)[:, None]
    i, q = np.tensordot(2.0 ** np.arange(count // 2)[::-1], levels, (0, 1)).T
    return (i + 1j * q) / np.sqrt(2 * (2**count - 1) / 3)


def _gold(seed: int, length: int) -> Bits:
    """The pseudo-random sequence of TS 38.211, 5.2.1."""
    first = _shift_register(31, (3,), 1, 1600 + length)
    return (first ^ _shift_register(31, (1, 2, 3), seed, 1600 + length))[1600:]


def _shift_register(size: int, taps: tuple[int, ...], state: int, length: int) -> Bits:
    """s[n + size] = s[n] xor each s[n + tap], from the bits of `state`, lowest first."""
    from scipy.signal import max_len_seq

    return max_len_seq(size, [state >> bit & 1 for bit in range(size)], length, taps)[0]
