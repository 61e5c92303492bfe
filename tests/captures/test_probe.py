"""A probe is as safe to play as its signal, and each can be told from the other."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from yardstick_cases import SIGNALS, Case

import unbend
from unbend import formats, measure, waveforms
from unbend.measure.blocks import rms
from unbend.measure.loops import has_seam
from unbend.measure.noise_floor import is_noise_limited
from unbend.measure.occupancy import has_probe, in_band

RATE, CHANNEL = 122.88e6, unbend.Channel(20e6)
X = waveforms.ofdm(8192, RATE, 20e6).samples


def share_db(x, low, high):
    """The power from one frequency to another, by the loop's spectral lines."""
    frequency, power = np.fft.fftfreq(len(x), 1 / RATE), abs(np.fft.fft(x)) ** 2
    return 10 * np.log10(power[(low < frequency) & (frequency < high)].sum() / power.sum())


def check_safe(x, sent):
    assert (sent.shape, sent.dtype) == (x.shape, x.dtype)
    assert abs(sent).max() <= abs(x).max()
    assert 20 * np.log10(rms(sent) / rms(x)) < 0.1


@settings(max_examples=27)
@given(st.integers(0, 999), st.sampled_from([1e-4, 1, 32767]))
def test_any_signals_probe_is_safe_and_gives_its_signal_back(seed, scale):
    case = Case(seed)
    sent = unbend.probe(x := scale * case.signal(fresh=False))
    check_safe(x, sent)
    assert has_probe(sent) and not has_probe(x)
    # Where the waveform has skirts of its own, those go with the probe's noise.
    most_db = -25 if case.signal_name == "unwindowed" else -40
    assert measure.nmse_db(in_band(sent), x) < most_db
    np.testing.assert_allclose(unbend.probe(sent), sent, atol=1e-6 * scale)


def test_the_noise_lies_in_the_adjacent_channels_and_not_in_the_band():
    sent = unbend.probe(X)
    for side in ((-30e6, -10e6), (10e6, 30e6)):
        assert share_db(sent, *side) == pytest.approx(-24, abs=1.5)
    assert share_db(sent - X, -9e6, 9e6) < -35


def test_a_clipped_waveform_keeps_its_peak_and_its_band():
    x = unbend.cfr(X, papr_db=6.5, sample_rate=RATE)(X, periodic=True)
    check_safe(x, sent := unbend.probe(x))
    assert measure.evm_percent(sent, x, RATE, CHANNEL) < 0.3


def test_silences_stay_silent_and_repeats_repeat():
    burst = X * np.clip(abs(np.arange(len(X)) - 5000) / 100 - 10, 0, 1)
    sent = unbend.probe(np.tile(burst, 3)).reshape(3, -1)
    assert not sent[:, burst == 0].any() and has_probe(sent[0])
    np.testing.assert_array_equal(sent[0], sent[2])
    assert not has_seam(unbend.probe(X))


def test_each_port_gets_noise_of_its_own():
    x = np.array([X, waveforms.ofdm(8192, RATE, 20e6, seed=1).samples / 4])
    first, second = (sent := unbend.probe(x)) - x
    check_safe(x[1], sent[1])
    assert abs(np.vdot(first, second)) < 0.1 * np.linalg.norm(first) * np.linalg.norm(second)
    signals = unbend.probe([unbend.Signal(row, RATE) for row in x])
    assert signals[1].sample_rate == RATE and np.array_equal(signals[1].samples, sent[1])


def test_the_gap_between_carriers_is_filled_and_the_channel_is_still_found():
    channel = unbend.Channel.of([(-15e6, 5e6), (15e6, 5e6)])
    x = waveforms.ofdm(32768, 2 * RATE, channel).samples
    sent = unbend.probe(x)
    assert measure.aclr(sent, 2 * RATE, channel).gap_db > -32
    assert measure.estimate_channel(sent, 2 * RATE) == measure.estimate_channel(x, 2 * RATE)


@pytest.mark.parametrize("name", ["ofdm", "single carrier"])
def test_the_channel_is_found_in_spite_of_the_probe(name):
    x = Case(SIGNALS.index(name)).signal(fresh=False)
    found, plain = (measure.estimate_channel(v, 1.0).bandwidth for v in (unbend.probe(x), x))
    assert found == pytest.approx(plain, rel=0.02)


def test_a_passband_signal_stays_within_its_range_and_its_radio_band():
    x = 3 + waveforms.ofdm(16384, RATE, 4e6).at_carrier(20e6).samples
    check_safe(x, sent := unbend.probe(x))
    assert sent.min() >= x.min() and has_probe(sent)
    assert share_db(sent - x, 0, 6e6) < -35 and share_db(sent - x, 34e6, RATE) < -35


@pytest.mark.parametrize("x", [np.zeros(4096), np.ones(100), [[1, 2], [3]], np.full(4096, np.nan)])
def test_what_is_no_signal_is_refused(x):
    with pytest.raises(unbend.UnbendError):
        unbend.probe(x)


@pytest.mark.parametrize("is_played", [False, True])
def test_aligning_finds_whether_the_probe_was_played(is_played):
    sent = unbend.probe(X) if is_played else X
    y = np.roll(np.tile(unbend.plants.amplifier(noise_db=-35)(sent), 2), 777) * 0.01j
    aligned = unbend.captures.align(unbend.Capture(X, y, RATE))
    np.testing.assert_array_equal(aligned.x, sent)
    assert ("probe" in [finding.kind for finding in aligned.findings]) == is_played
    assert "warning" not in [finding.severity for finding in aligned.findings]


def test_the_command_keeps_the_markers_and_the_input(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    markers = b"{MARKER LIST 1: 0:1;100:0}"
    formats.write_blocks("x.wv", [X].copy, len(X), RATE, markers=markers)
    done = run("probe", "x.wv", "probe.wv")
    assert done.status == 0 and done.out.count("radiates") == 1
    assert markers in Path("probe.wv").read_bytes()
    assert has_probe(unbend.read_signal("probe.wv").samples)
    assert "also an input" in run("probe", "x.wv", "x.wv").err


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(100, 2000))
def test_ends_join_unless_a_stretch_is_cut_off(seed, cut):
    x = waveforms.ofdm(8192, RATE, 20e6, seed=seed).samples
    assert not has_seam(x) and not has_seam(np.round(x * 2000)) and has_seam(x[cut:])


@pytest.mark.parametrize(
    ("drive_db", "noise_db", "expected"), [(-30, -45, True), (0, -45, False), (-10, -90, False)]
)
def test_noise_is_told_from_distortion(drive_db, noise_db, expected):
    y = unbend.plants.amplifier(drive_db=drive_db, noise_db=noise_db)(X)
    assert is_noise_limited(y, RATE, CHANNEL) == expected
