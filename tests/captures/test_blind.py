import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import resample

import unbend
from unbend import measure, plants, waveforms
from unbend.measure.matching import in_step, matched

RATE = 1.2e9
SEEN, FRESH = (waveforms.ofdm(16384, RATE, 300e6, carriers=3, seed=seed) for seed in (0, 3))
X = FRESH.samples * SEEN.samples.std() / FRESH.samples.std()


def link(x, optical_db=0.0):
    fiber = plants.Fiber(20, loss_db_per_km=(8 - optical_db) / 20)
    transmitter = plants.MachZehnder(depth=1.2, peak_power=25e-3)
    return plants.Link(transmitter, fiber).plant(RATE, carrier=3.5e9)(x)


def equalizer_of(x, y, structure, **options):
    return unbend.fit(unbend.Capture(x, y), structure, role="equalizer", **options).model


def nmse_db(output, sent, edge=200):
    return measure.nmse_db(output[edge:-edge], sent[edge:-edge])


def evm(output):
    return measure.demodulate(output, FRESH).evm_percent


@pytest.fixture(scope="module")
def optical():
    return equalizer_of(SEEN.samples, link(SEEN.samples), unbend.MPM((-1, 0, 1), 7))


@pytest.mark.parametrize("optical_db", [-6, -1, 0.1, 1, 6])
def test_other_fiber_loss_costs_under_a_decibel(optical, optical_db):
    y = link(X, optical_db)
    known = optical.limited(y * 10 ** (-optical_db / 10), periodic=True)
    output = optical(y, periodic=True)
    assert evm(output) < 10 ** (1 / 20) * evm(known) < evm(y) / 4
    assert output.std() == pytest.approx(X.std(), rel=0.01)


@pytest.mark.parametrize(("drive_db", "optical_db"), [(-3, 0), (-8, 0), (-5, 3)])
def test_less_drive_is_not_taken_for_loss(optical, drive_db, optical_db):
    x = X * 10 ** (drive_db / 20)
    y = link(x, optical_db)
    output = optical(y, periodic=True)
    assert evm(output) < 10 ** (1 / 20) * evm(unbend.equalize(optical, unbend.Capture(x, y)))
    # At -8 dB the distortion that tells the level is near the noise, and the level scatters by
    # 10 % with the training signal. Taken for loss, it would be 150 % off.
    assert output.std() == pytest.approx(x.std(), rel=0.12 if drive_db == -8 else 0.02)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_any_units_give_the_same_output(optical, unit):
    y = link(X)
    assert nmse_db(optical(y * unit), optical(y * 2)) < -60


def test_too_short_a_capture_gives_no_blind_receiver():
    assert equalizer_of(X[:700], X[:700] * (1 - abs(X[:700]) / 9), unbend.MPM(1, 3)).blind is None


def test_another_dc_offset_is_found(optical):
    y = link(X, -2)
    # The signal's own power around 0 Hz leaves a frame's plain mean uncertain by -40 dB.
    assert nmse_db(optical(y + (0.3 - 0.4j) * y.std()), optical(y)) < -46


def test_a_fading_link_is_followed(optical):
    x = np.tile(X, 12)
    y = np.tile(link(X), 12)
    fading = y * 10 ** (np.linspace(0, -3, len(y)) / 20)
    edge = optical.stream().latency
    assert nmse_db(optical(fading), x, edge) < nmse_db(optical.limited(y), x, edge) + 3


def test_gaps_in_the_traffic_leave_the_state_alone(optical):
    gate = np.repeat([0, 0, 1, 1, 0, 0, 0, 1, 0, 1, 1], 12000)
    x = np.resize(X, len(gate)) * np.convolve(gate, np.hanning(200) / 99.5, "same")
    y = link(x, -2)
    assert nmse_db(optical(y), x) < nmse_db(optical.limited(y * 10**0.2), x) + 1


@settings(max_examples=6)
@given(st.lists(st.integers(0, 50_000), max_size=5), st.integers(0, 50_000))
def test_a_stream_gives_what_one_call_gives(optical, cuts, length):
    y = np.resize(0.7 * link(X), length) * np.linspace(1, 1.2, length)
    stream = optical.stream()
    parts = [stream.push(block) for block in np.split(y, sorted(cuts))]
    assert sum(map(len, parts)) >= length - stream.latency
    np.testing.assert_allclose(np.concatenate([*parts, stream.flush()]), optical(y), atol=1e-6)


def test_silence_and_a_few_samples_pass_in_the_learned_state(optical):
    for y in (np.zeros(20_000, complex), link(X)[:300]):
        np.testing.assert_allclose(optical(y), optical.limited(y), atol=1e-6)


def symbols(count, seed):
    levels = 2.0 * np.random.default_rng(seed).integers(4, size=(count, 2)) - 3
    return levels @ [1, 1j] / 3


def imbalanced(x, seed):
    """A transmitter with a strong image, an echo and carrier leakage."""
    noise = np.random.default_rng(seed).normal(size=(len(x), 2)) @ [0.02, 0.02j]
    return x + 0.5j * x.conj() + 0.1 * np.roll(x, 1) + 0.1 + noise


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(("degrees", "cycles"), [(30, 0), (-75, 0), (20, 2e-4)])
def test_the_carrier_is_found_and_followed(degrees, cycles, mirrored):
    heard = np.conj if mirrored else np.asarray
    seen, x = symbols(12_000, 0), symbols(30_000, 1)
    model = equalizer_of(seen, heard(imbalanced(seen, 2)), "gmp", budget=40)
    y = imbalanced(x, 3)
    turned = y * np.exp(1j * np.radians(degrees) + 2j * np.pi * cycles * np.arange(len(y)))
    assert nmse_db(model.limited(heard(turned)), x) > -10
    assert nmse_db(model(heard(0.5 * turned)), x) < nmse_db(model.limited(heard(y)), x) + 2


def test_quarter_turns_are_named_and_not_guessed(tmp_path, run):
    seen, x = symbols(9000, 0), symbols(9000, 1)
    equalizer_of(seen, seen + 0.01 * x, unbend.MPM(1, 1)).save(tmp_path / "model.json")
    np.save(tmp_path / "in.npy", x * np.exp(1j * np.radians(110)))
    outcome = run("apply", *(tmp_path / name for name in ("model.json", "in.npy", "out.npy")))
    assert "quarter turns" in " ".join(outcome.out.split())
    assert nmse_db(np.load(tmp_path / "out.npy"), 1j * x) < -35


def pam_link(x):
    return plants.Link(plants.RateEquationLaser(depth=0.8), plants.Fiber(15)).plant(20e9)(x)


@pytest.fixture(scope="module")
def pam():
    seen, fresh = (waveforms.pam(n, 20e9, 10e9, seed=n).samples for n in (16384, 49152))
    return equalizer_of(seen, pam_link(seen), "gmp", budget=60), fresh, pam_link(fresh)


@pytest.mark.parametrize(("delay", "extra"), [(0.3, 0), (-0.8, 0), (0, 3), (0.2, -4)])
def test_symbols_come_out_on_their_samples(pam, delay, extra):
    model, x, y = pam
    late = np.fft.irfft(np.fft.rfft(y) * np.exp(-2j * np.pi * np.fft.rfftfreq(len(y)) * delay))
    late = resample(late, len(y) + extra)  # a clock that is off by 60 or 80 ppm

    def error_db(output):
        return nmse_db(matched(output[:49000:2], x[:49000:2]), x[:49000:2])

    assert error_db(model.limited(late)) > -15
    assert error_db(model(1.3 * late)) < error_db(model.limited(y)) + 1


def test_the_file_keeps_the_blind_receiver(optical, tmp_path):
    path, y = tmp_path / "model.json", link(X, 2)
    optical.save(path)
    np.testing.assert_array_equal(unbend.load(path)(y), optical(y))
    content = json.loads(path.read_text())
    assert content["version"] == 2
    path.write_text(json.dumps(content | {"blind": content["blind"] | {"band": [0.1, 0.1]}}))
    with pytest.raises(unbend.UnbendError, match="blind receiver"):
        unbend.load(path)
    equalizer_of(X, y, unbend.MPM(1, 3), blind=False).save(path)
    assert json.loads(path.read_text())["version"] == 1


def test_apply_reports_the_gain_and_as_is_does_without(optical, tmp_path, run):
    model, source, out = (tmp_path / name for name in ("model.json", "in.npy", "out.npy"))
    optical.save(model)
    np.save(source, y := link(X, -3))
    figures = json.loads(run("apply", model, source, out, "--json").out)
    assert figures["input_scale"] == pytest.approx(10**0.3, rel=0.01)
    np.testing.assert_allclose(np.load(out), optical(y, periodic=True), atol=1e-6)
    assert run("apply", model, source, tmp_path / "plain.npy", "--level", "as-is").status == 0
    plain = optical.limited(y, periodic=True)
    np.testing.assert_allclose(np.load(tmp_path / "plain.npy"), plain, atol=1e-6)


def test_an_export_states_what_the_design_must_supply(pam, tmp_path):
    unbend.export(pam[0], "csv", tmp_path, bits=14)
    text = " ".join((tmp_path / "receiver.txt").read_text().split())
    assert "gain" in text and "one sample in 2" in text


def test_a_measured_link_at_less_drive(data):
    loud, quiet = (
        unbend.read_capture(*(data / f"rof/{side}_{dbm}_6MHz" for side in ("TX", "RX")))
        for dbm in (10, 5)
    )
    result = unbend.fit(loud, "gmp", role="equalizer", budget=100)
    model = result.model
    # The phase drifts by 3 degrees over this recording, and the fit's figure leaves that out.
    own = nmse_db(matched(in_step(model(loud.y), loud.x), loud.x), loud.x)
    assert own < result.metrics["nmse_db"] + 1.5
    outputs = quiet.y, model(quiet.y), unbend.equalize(model, quiet)
    aligned = (unbend.captures.align(unbend.Capture(quiet.x, output)) for output in outputs)
    bare, blind, known = (nmse_db(a.y / a.gain, a.x) for a in aligned)
    assert blind < known + 1 < bare - 4
