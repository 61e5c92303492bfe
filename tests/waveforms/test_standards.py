import zlib

import numpy as np
import pytest

from unbend import UnbendError
from unbend.measure import demodulate
from unbend.waveforms import nr, wifi


# The counts and checksums are those of the grids that OpenDPD 2.4.2 builds (build_carrier_grid).
@pytest.mark.parametrize(
    ("name", "mhz", "khz", "duplex", "cell", "data", "checksum"),
    [
        ("TM1.1", 3, 15, "fdd", 1, 22680, 0x14646179),
        ("TM1.1", 5, 30, "tdd", 1, 48648, 0xCF5A0FB0),
        ("TM3.1", 5, 15, "tdd", 1, 56448, 0xEE573201),
        ("TM3.1", 5, 30, "fdd", 2, 32880, 0x5369B7C0),
        ("TM3.1a", 10, 60, "tdd", 1, 97584, 0x66926900),
        ("TM3.1a", 10, 30, "fdd", 1, 73440, 0x38063B3A),
        ("TM3.1b", 5, 30, "tdd", 1, 48648, 0x20220674),
    ],
)
def test_a_test_model_equals_an_independent_implementations(
    name, mhz, khz, duplex, cell, data, checksum
):
    options = {"subcarrier_spacing": khz * 1e3, "test_model": name, "duplex": duplex}
    modulation = nr(cell * mhz * 1e6, 15.36e6, carriers=cell, **options).modulation
    grid = np.rint(100 * modulation.symbols[cell - 1].view(float)).astype("<i2")
    assert zlib.crc32(grid.tobytes()) == checksum
    assert modulation.allocated[cell - 1].sum() == data


@pytest.mark.parametrize("early", [5, 9, 13])
def test_a_textbook_receiver_finds_a_test_model_anywhere_in_the_evm_window(early):
    waveform = nr(5e6, 7.68e6, test_model="nr-fr1-tm3.1a", duplex="tdd", duration=5e-3)
    ends = np.cumsum(np.tile([22] + [18] * 13, 10) + 256)
    windows = waveform.samples[ends[:, None] - 256 - early + np.arange(256)]
    found = np.fft.fft(np.roll(windows, -early, axis=1))[:, np.arange(-66, 66)]
    sent = waveform.modulation.symbols[0]
    assert np.std(found * np.vdot(sent, sent) / np.vdot(sent, found) - sent) < 3e-4
    assert sent[:104].all()
    assert not sent[104:].any()


@pytest.mark.parametrize(("mhz", "occupied"), [(3, 2.7e6), (7, 6.3e6)])
def test_the_narrow_nr_carriers_have_15_khz_subcarriers(mhz, occupied):
    assert nr(mhz * 1e6).modulation.symbols.shape[2] * 15e3 == occupied


@pytest.mark.parametrize(
    ("mhz", "tones", "outermost"),
    [(20, 242, 122), (40, 484, 244), (80, 996, 500), (160, 1992, 1012), (320, 3984, 2036)],
)
def test_a_textbook_receiver_finds_wifis_tone_plan(mhz, tones, outermost):
    waveform = wifi(mhz * 1e6, mhz * 1e6, order=4, duration=40e-6)
    size, guard = round(12.8 * mhz), round(0.8 * mhz)
    symbols = waveform.samples.reshape(3, -1)[:, guard // 2 :][:, :size]
    power = np.mean(np.abs(np.fft.fft(symbols)) ** 2, axis=0)
    used = np.fft.fftfreq(size, 1 / size)[power > 0.1 * power.mean()].round()
    assert (used.size, used.max(), used.min()) == (tones, outermost, -outermost)
    assert 0 not in used
    assert demodulate(waveform.samples, waveform).evm_percent < 0.02


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: nr(5e6, test_model="TM2"), "no test model"),
        (lambda: nr(5e6, test_model="TM3.1", order=16), "its own modulation"),
        (lambda: nr(5e6, test_model="TM3.1", duplex="half"), "fdd"),
        (lambda: nr(5e6, duplex="tdd"), "Only a test model"),
        (lambda: nr(200e6, test_model="TM3.1", duration=5e-4), "FR1"),
        (lambda: wifi(25e6), "20, 40, 80"),
        (lambda: wifi(20e6, guard_interval=0.4e-6), "guard interval"),
    ],
)
def test_refusals_name_the_cause(make, cause):
    with pytest.raises(UnbendError, match=cause):
        make()
