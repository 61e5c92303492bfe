"""The default predistorter from one capture, judged by the plant's whole output."""

import numpy as np
import pytest
import textbook
import yardstick
from yardstick_cases import Case, CircuitCase

import unbend
from unbend.learning.split import split, taken
from unbend.measure import aclr, nmse_db, papr_db
from unbend.measure.blocks import rms
from unbend.measure.matching import matched
from unbend.plants import amplifier

RATE, CHANNEL = 100e6, unbend.Channel(20e6)


def looped(name="default", **options):
    device = amplifier(name, noise_db=None, **options)
    return lambda drive: device(np.tile(drive, 2))[len(drive) :]


def recorded(y, snr_db=55):
    noise = np.random.default_rng(0).normal(size=(len(y), 2)) @ [1, 1j]
    return y + noise * rms(y) / rms(noise) * 10 ** (-snr_db / 20)


def filtered(x, response):
    return np.fft.ifft(np.fft.fft(x) * response(abs(np.fft.fftfreq(len(x), 1 / RATE))))


def leakage_db(y):
    return aclr(y, RATE, CHANNEL).worst_db


def said_db(signal):
    return max(signal["aclr_lower_db"], signal["aclr_upper_db"])


def fitted(x, y, model="spline", budget=60, **options):
    return unbend.fit(unbend.Capture(x, y, RATE, CHANNEL), model, budget=budget, **options)


@pytest.mark.parametrize(
    "seed", [2, 4, *(pytest.param(n, marks=pytest.mark.exhaustive) for n in (16, 25))]
)
def test_the_quick_part_of_the_yardstick(seed):
    outcome = yardstick.run(Case(seed))
    assert outcome.ours_db < outcome.rival_db - 3
    assert outcome.backed_off_db <= 1
    assert outcome.reported_db > outcome.captured_db - 2


def test_a_doherty_circuit_does_better_than_by_the_textbook():
    outcome = yardstick.run(CircuitCase(1), budget=60)
    assert outcome.ours_db < outcome.rival_db - 2
    assert outcome.backed_off_db <= 0 and "narrow" not in outcome.note
    assert outcome.reported_db > outcome.captured_db - 2


@pytest.mark.exhaustive
def test_a_loop_on_a_doherty_circuit_does_better_than_the_textbooks():
    outcome = yardstick.run_loop(CircuitCase(12), budget=60)
    assert outcome.ours_db < outcome.rival_db - 3 and "narrow" not in outcome.note


def test_a_capture_of_the_predistorted_drive_does_no_harm():
    case = CircuitCase(20)
    first = unbend.fit(case.capture, "spline", budget=60).model
    drive = first(case.signal(True), periodic=True)
    second = unbend.Capture(drive, case.bench(8)(drive), case.rate, case.channel)
    result = unbend.fit([second, case.capture], "spline", budget=60)
    one, both = (
        case.aclr_db(case.plant(model(case.signal(True), periodic=True)))
        for model in (first, result.model)
    )
    assert both < one + 1 and result.model.gain == pytest.approx(first.gain, rel=0.02)


def test_skirts_that_the_input_file_lacks_are_not_amplified():
    # This laser is so linear that all of the leakage is the signal's own, and is to stay as it is.
    outcome = yardstick.run(Case(19))
    assert outcome.ours_db == pytest.approx(outcome.bare_db, abs=0.1)


def test_the_noise_of_a_capture_does_not_spoil_a_backed_off_amplifier():
    x, fresh = (unbend.waveforms.ofdm(16384, RATE, 40e6, seed=n).samples.real for n in (0, 1))
    x, quiet = 0.2 * x / rms(x), 0.05 * fresh / rms(fresh)
    y = np.tanh(0.7 * x)
    y += np.random.default_rng(0).normal(size=len(y)) * rms(y) / 10
    model = unbend.fit(unbend.Capture(x, y), "gmp", budget=60).model
    ours, bare = (np.tanh(0.7 * drive) for drive in (model(quiet, periodic=True), quiet))
    assert nmse_db(matched(ours, quiet), quiet) < nmse_db(matched(bare, quiet), quiet)


def test_amplitudes_that_a_capture_never_falls_to_are_left_alone():
    # The envelope of these eight tones stays above a Doherty's knee.
    case = Case(1049)
    model, quiet = unbend.fit(case.capture, "spline", budget=30).model, case.signal(True) / 4
    y = case.plant(model(quiet, periodic=True))
    assert case.aclr_db(y) < case.aclr_db(case.bare(quiet, rms(y))) + 1


def test_a_knee_takes_a_spline_and_holds_when_backed_off(x, fresh):
    plant = looped("doherty")
    spline, gmp = (fitted(x, recorded(plant(x), 60), name, 120).model for name in ("spline", "gmp"))
    good, poor = (leakage_db(plant(model(0.9 * fresh, periodic=True))) for model in (spline, gmp))
    assert good < min(-55, poor - 3)
    for level in (0.5, 0.25):
        assert leakage_db(plant(spline(level * fresh, periodic=True))) < -55


def test_an_input_file_without_the_skirts_that_were_played_does_no_harm(x, fresh):
    plant = looped()
    skirt = filtered(recorded(x, 0) - x, lambda f: (f > 9.5e6) / (1 + (f / 10e6) ** 4))
    played = x + 0.01 * skirt * rms(x) / rms(skirt)
    file = filtered(played, lambda f: np.exp(-((np.maximum(f - 9.5e6, 0) / 3e6) ** 2)))
    model = fitted(file, recorded(plant(played)), "gmp").model
    assert leakage_db(plant(model(0.9 * fresh, periodic=True))) < -52


@pytest.mark.parametrize("given", [None, 30e6])
def test_narrow_feedback_is_learned_through_and_gives_no_measured_leakage(x, given):
    plant = looped()
    y = recorded(filtered(plant(x), lambda f: (1 + (f / 15e6) ** 40) ** -0.5))
    result = fitted(x, y, observation_bandwidth=given)
    true_db = leakage_db(plant(result.model(x, periodic=True)))
    alone, _, predicted = result.metrics["signals"]
    assert true_db < -50 and said_db(predicted) > true_db - 2
    assert alone["aclr_upper_db"] is None and "receiver" in alone["aclr_note"]
    assert "narrow feedback" in [finding.kind for finding in result.findings]


def test_a_given_structure_gets_no_measured_leakage_from_narrow_feedback_either(x):
    y = recorded(filtered(looped()(x), lambda f: f < 15e6))
    assert fitted(x, y, unbend.MPM(3, 3)).metrics["signals"][0]["aclr_upper_db"] is None
    with pytest.raises(unbend.UnbendError, match="narrower than the signal"):
        fitted(x, y, observation_bandwidth=30)


@pytest.mark.parametrize("tones", [2, 3])
def test_tones_get_a_model_that_they_determine(tones, fresh):
    plant, x = looped(), unbend.waveforms.multitone(8192, RATE, 20e6, tones=tones).samples
    result = fitted(x, recorded(plant(x), 50), "gmp")
    y = plant(result.model(x, periodic=True))
    # Tones show the filters at a few frequencies only, and their products fall elsewhere.
    assert nmse_db(matched(y, x), x) < nmse_db(matched(plant(x), x), x) - 10
    assert leakage_db(plant(result.model.limited(fresh, periodic=True))) < leakage_db(plant(fresh))


def test_a_prediction_that_the_signal_leaves_open_is_withheld():
    x = unbend.waveforms.multitone(8192, RATE, 20e6).samples
    predicted = fitted(x, recorded(looped("wiener-hammerstein")(x), 30), "gmp").metrics["signals"][
        -1
    ]
    assert predicted["aclr_upper_db"] is None and "outside" in predicted["aclr_note"]


def test_a_constant_amplitude_is_refused():
    x = np.exp(1j * np.cumsum(np.random.default_rng(0).normal(0, 0.3, 4096)))
    for learn in (lambda: fitted(x, looped()(x)), lambda: unbend.linearize(looped(), x)):
        with pytest.raises(unbend.UnbendError, match="constant amplitude"):
            learn()


def test_a_device_that_no_model_improves_gets_a_plain_gain(x):
    result = fitted(x, recorded(3 * x, 30), "auto")
    assert result.choice.startswith("A plain gain")
    assert nmse_db(3 * result.model(x), result.model.gain * x) < -45


@pytest.mark.parametrize("quiet", [0.25, 0.0])
def test_figures_cover_the_whole_waveform(x, quiet):
    plant, x = looped(), np.concatenate([x, quiet * x[:6000]]) * np.hanning(14192) ** 0.05
    x = filtered(x, lambda f: np.exp(-((np.maximum(f - 9.5e6, 0) / 3e5) ** 2)))
    result = fitted(x, recorded(plant(x), 60), "gmp", gain=0.8)
    drive, figures = result.model(x, periodic=True), result.metrics
    alone, _, predicted = figures["signals"]
    assert said_db(alone) == pytest.approx(leakage_db(plant(x)), abs=0.3)
    assert said_db(predicted) == pytest.approx(leakage_db(plant(drive)), abs=1.5)
    assert figures["drive_papr_db"] == pytest.approx(papr_db(drive), abs=0.1)
    loss_db = 20 * np.log10(rms(plant(x)) / rms(plant(drive)))
    assert figures["output_power_loss_db"] == pytest.approx(loss_db, abs=0.1)
    assert not [f for f in result.findings if "clock" in f.kind]


def test_every_part_has_both_levels_of_a_power_step(x):
    stepped = np.concatenate([x, x / 4])
    parts = split(stepped)
    for part in (parts.training, parts.validation, parts.test):
        assert np.mean(np.concatenate(part) < len(x)) == pytest.approx(0.5, abs=0.1)
    assert abs(taken(stepped, parts.training)).max() == abs(x).max()


@pytest.mark.parametrize("family", ["mpm", "gmp"])
def test_real_samples_get_even_orders(family):
    x = unbend.waveforms.ofdm(8192, RATE, 10e6).at_carrier(10e6).samples

    def plant(u):
        return u + 0.15 * u**2

    model = unbend.fit(unbend.Capture(x, plant(x)), family, budget=20).model
    assert nmse_db(matched(plant(model(x)), x), x) < nmse_db(matched(plant(x), x), x) - 25


@pytest.fixture(scope="module")
def measured_aclrs(data):
    """Bare, ours and the textbook's two, through a GMP of a measured amplifier."""
    with np.load(data / "mathworks" / "pa_100MHz.npz") as file:
        x, y, rate = file["x"].ravel(), file["y"].ravel(), float(file["fs"])

    def terms(u):
        u, lags = u / abs(x).max(), range(-3, 8, 2)
        own = [np.roll(u * abs(u) ** k, lag) for lag in lags for k in range(7)]
        others = [u * np.roll(abs(u), m) ** k for m in (-4, -2, 2, 4) for k in (1, 2, 3)]
        return np.transpose(own + [np.roll(term, lag) for lag in lags for term in others])

    weights = np.linalg.lstsq(terms(x.astype(complex)), y)[0]
    capture, unit = unbend.Capture(x, y, rate), abs(x).max()
    model, aligned = unbend.fit(capture, "spline", budget=120).model, unbend.captures.align(capture)
    rivals = textbook.indirect_drives(
        aligned.x / unit, aligned.y / unit, model.gain, model.peak / unit, x / unit
    )
    return [
        aclr(terms(drive.astype(complex)) @ weights, rate, unbend.Channel(100e6)).worst_db
        for drive in (x, model(x, periodic=True), *(unit * drive for drive in rivals))
    ]


def test_a_measured_amplifier_does_better_than_by_a_memory_polynomial(measured_aclrs):
    bare, ours, polynomial, _ = measured_aclrs
    assert ours < polynomial - 2 < bare


@pytest.mark.xfail(
    reason="It gives -39.1 dBc, and the textbook's tables -40.4. Outside the band, which the "
    "capture does not show, the judge's gain swings by 7 dB."
)
def test_a_measured_amplifier_does_as_well_as_by_the_textbook(measured_aclrs):
    _, ours, *theirs = measured_aclrs
    assert ours < min(-40, min(theirs) + 1)


@pytest.mark.parametrize("name", ["linear", "two tones", "square", "on and off", "burst", "biased"])
def test_a_degenerate_capture_gives_no_warning_and_does_no_harm(x, name):
    levels, n = np.random.default_rng(0).integers(0, 2, 1024), np.arange(4096)
    sent, plant = {
        "linear": (x[:4096], lambda u: u),
        "two tones": (np.cos(0.3 * n) + 0j, looped()),
        "square": (np.sign(np.sin(0.1 * n + 0.1)), lambda u: u / 2),
        "on and off": (levels.repeat(4) * 1.0, lambda u: u - 0.2 * u**2 + 0.2 * np.roll(u, 1)),
        "burst": (np.pad(x[:1500] * np.hanning(1500) ** 0.2, 9000), looped()),
        "biased": (3 + x[:4096].real, lambda u: np.tanh(u - 3) + 2),
    }[name]
    result = unbend.fit(unbend.Capture(sent, plant(sent)), "gmp", budget=30)

    def error_db(y):
        return nmse_db(matched(y - y.mean(), sent - sent.mean()), sent - sent.mean())

    assert np.isfinite(result.metrics["signals"][-1]["evm_percent"])
    assert error_db(plant(result.model(sent, periodic=True))) < max(error_db(plant(sent)), -80)
