from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unbend
from unbend.learning.split import split
from unbend.measure import aclr, nmse_db
from unbend.plants import amplifier
from unbend.report.verdict import verdict

CHANNEL = unbend.Channel(20e6)
SMALL = unbend.MPM(range(-1, 4), 5, "all")


def leakage_db(y):
    return aclr(y, 100e6, CHANNEL).worst_db


def error_db(y, x):
    return nmse_db((y * np.vdot(y, x) / np.vdot(y, y))[64:-64], x[64:-64])


@pytest.fixture(scope="module")
def searched(capture):
    return unbend.fit(capture, budget=60, channel=CHANNEL)


def test_the_search_linearizes_a_fresh_signal_at_its_gain(searched, fresh):
    model, device = searched.model, amplifier(seed=1)
    y = device(model(fresh))
    assert model.cost.parameters <= 60
    # The device's own noise leaks into the adjacent channels too. The model is within 6 dB.
    assert leakage_db(y) < leakage_db(amplifier(drive_db=-40, seed=1)(model.gain * fresh)) + 6
    assert np.linalg.norm(y) == pytest.approx(model.gain * np.linalg.norm(fresh), rel=0.01)


def test_predictions_are_labelled_and_near_the_truth(searched, fresh):
    alone, equal, linearized = searched.metrics["signals"]
    assert [s["basis"] for s in (alone, equal, linearized)] == ["measured", *["predicted"] * 2]
    assert equal["power_db"] == pytest.approx(linearized["power_db"], abs=0.05)
    # A prediction holds no noise.
    true_db = error_db(amplifier(noise_db=None)(searched.model(fresh)), fresh)
    assert linearized["nmse_db"] == pytest.approx(true_db, abs=4)


def test_the_same_seed_gives_the_same_model(capture):
    first, again, other = (
        unbend.fit(capture, "filters", budget=24, seed=seed).model for seed in (3, 3, 4)
    )
    assert first.coefficients == again.coefficients != other.coefficients


@pytest.mark.parametrize("role", ["predistorter", "behavioral"])
def test_the_test_part_has_no_say_in_the_model(capture, role):
    y = capture.y.copy()
    y[np.concatenate(split(capture.x).test)] *= 0.9
    fits = [
        unbend.fit(unbend.Capture(capture.x, s), "gmp", budget=30, role=role, align=False)
        for s in (capture.y, y)
    ]
    assert fits[0].model.coefficients == pytest.approx(fits[1].model.coefficients)
    assert fits[1].metrics["nmse_db"] > fits[0].metrics["nmse_db"] + 10


@given(st.integers(500, 50_000), st.integers(0, 40), st.floats(0, 1))
def test_parts_are_guarded_and_training_sees_the_peak(length, reach, place):
    x = np.ones(length)
    peak = int(length * (0.1 + 0.8 * place))
    x[peak] = 2
    parts = split(x, reach)
    spans = [*parts.training, *parts.validation, *parts.test]
    edges = sorted(edge for span in spans for edge in (span.start, span.stop))
    assert min(np.diff([0, *edges, length])[::2]) >= parts.guard >= reach
    assert any(peak in span for span in parts.training)


def test_the_number_of_cores_changes_nothing(capture, monkeypatch):
    def fitted(cores):
        monkeypatch.setattr("unbend.graph.cores.core_count", lambda: cores)
        return [
            unbend.fit(capture, name, budget=24).model.coefficients for name in ("gmp", "filters")
        ]

    assert fitted(1) == fitted(5)


def test_a_search_above_500_parameters_uses_them():
    # 280 complex terms of one size: each that is left out costs 1 / 280 of the power.
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (8000, 2)) @ [1, 1j]
    terms = [
        np.roll(x * (abs(np.roll(x, m)) - 0.77), n) for n in range(-5, 17) for m in range(-4, 5)
    ]
    terms += [0.3 * np.roll(v, n) for v in (x, x.conj()) for n in range(-20, 21)]
    y = 10 * x + np.exp(6j * rng.random(len(terms))) @ terms
    result = unbend.fit(unbend.Capture(x, y), "gmp", budget=700, role="behavioral", align=False)
    assert 560 <= result.model.cost.parameters <= 700
    assert result.metrics["nmse_db"] < -60


def test_phase_sensitive_terms_are_an_option_of_their_own(x):
    capture = unbend.Capture(x, x + 0.05 * np.roll(x, 1).conj())
    for phase_sensitive, used in ((None, True), (False, False)):
        result = unbend.fit(capture, "gmp", budget=12, align=False, phase_sensitive=phase_sensitive)
        assert result.metrics["phase_sensitive"] == used
        assert (nmse_db(result.model(1j * x), 1j * result.model(x)) > -40) == used


def test_far_lags_are_found():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (6000, 2)) @ [1, 1j]
    y = x + 0.2 * np.roll(x * abs(x) ** 2, 19) + 0.1j * np.roll(x, -7)
    result = unbend.fit(unbend.Capture(x, y), "mpm", budget=12, role="behavioral", align=False)
    assert result.model.structure.taps == (-7, 0, 19)
    assert result.metrics["nmse_db"] < -90


def test_a_simple_device_gets_a_small_model(x):
    capture = unbend.Capture(x, amplifier("rapp", drive_db=-10, noise_db=-45)(x))
    result = unbend.fit(capture, "gmp", budget=400)
    assert result.model.cost.parameters <= 25
    lowest_db = min(trial.score_db for trial in result.trials)
    good = [t.parameters for t in result.trials if t.score_db <= lowest_db + 0.1]
    assert result.model.cost.parameters == min(good) < max(t.parameters for t in result.trials)


@pytest.mark.parametrize("family", ["auto", "agmpnn"])
def test_limits_on_operations_and_lookahead_hold(capture, family):
    result = unbend.fit(capture, family, operations=120, lookahead=0)
    assert result.model.cost.operations <= 120
    assert result.model.stream().latency == 0
    assert result.metrics["nmse_db"] < result.metrics["nmse_before_db"] - 8


def test_a_limit_on_multipliers_holds_in_the_core(capture, tmp_path):
    pytest.importorskip("amaranth")
    result = unbend.fit(capture, multipliers=50)
    assert 40 <= unbend.export(result.model, "verilog", tmp_path).core.multipliers <= 50
    assert result.metrics["nmse_db"] < result.metrics["nmse_before_db"] - 8
    with pytest.raises(unbend.UnbendError, match="multipliers, above the limit of 50"):
        unbend.fit(capture, unbend.MPM(7, 3), multipliers=50)


@pytest.mark.parametrize("solver", ["lm", "adam"])
def test_a_mixture_is_never_worse_than_its_polynomial(x, solver):
    y = x - 0.2 * x * abs(x) ** 2 + 0.05 * np.roll(x, 1)
    mpm, mixture = (
        unbend.fit(unbend.Capture(x, y), s, role="behavioral", align=False, solver=solver)
        for s in (unbend.MPM(2, 2), unbend.AGMPNN(2, 2, 2))
    )
    assert mixture.validation_nmse_db <= max(mpm.validation_nmse_db, -120)


@pytest.mark.parametrize(("unit", "gain"), [(32767, 1e-7), (1e-4, 3e6)])
def test_units_do_not_matter(capture, fresh, unit, gain):
    plain = unbend.fit(capture, SMALL).model
    model = unbend.fit(unbend.Capture(unit * capture.x, unit * gain * capture.y), SMALL).model
    assert model.gain == pytest.approx(gain * plain.gain, rel=1e-3)
    assert nmse_db(model(unit * fresh) / unit, plain(fresh)) < -60


def test_the_drive_stops_where_the_curve_turns_over(x):
    device = amplifier("saleh", drive_db=6)
    model = unbend.fit(unbend.Capture(x, device(x)), "gmp", budget=30).model
    fold = 1.1517**-0.5 / 0.8 / 10 ** (6 / 20)
    assert model.peak == pytest.approx(fold, rel=0.1)
    assert error_db(device(model(x)), x) < error_db(device(x), x) - 20


def test_a_cascade_equalizes_past_a_turnover(x, capture):
    folded = unbend.Capture(x, np.sign(x) * np.sin(2.9 * np.abs(x)))
    polynomial = unbend.fit(folded, "gmp", role="equalizer", budget=170)
    cascade = unbend.fit(folded, unbend.Cascade(3, 4, 8), role="equalizer")
    assert cascade.metrics["nmse_db"] < polynomial.metrics["nmse_db"] - 4
    for tried, each in ((True, folded), (False, capture)):
        trials = unbend.fit(each, role="equalizer", budget=23).trials
        assert any(trial.family == "cascade" for trial in trials) == tried


def test_weighting_the_adjacent_channels_lowers_their_error(capture, fresh):
    plain, weighted = (
        unbend.fit(capture, unbend.MPM(1, 3), channel=CHANNEL, adjacent_db=db).model(fresh)
        for db in (0, 20)
    )
    assert leakage_db(amplifier()(weighted)) < leakage_db(amplifier()(plain)) - 0.3


def test_faults_are_the_receivers_unless_told_otherwise(x, fresh):
    def faulty(s):
        return s + 0.03 * s.conj() + 0.01

    device = amplifier(drive_db=-4)
    model = unbend.fit(unbend.Capture(x, faulty(device(x))), SMALL).model
    assert error_db(device(model(fresh)), fresh) < -40
    assert not model(np.zeros(9)).any()
    model = unbend.fit(unbend.Capture(x, device(faulty(x))), SMALL, faults="transmitter").model
    assert error_db(device(faulty(model(fresh))), fresh) < -40


def test_leakage_that_mixes_with_the_signal_is_the_transmitters(x, fresh):
    def transmitter(u):
        return amplifier(noise_db=None)(u + 0.03 * u.conj() + 0.01)

    capture = unbend.Capture(x, transmitter(x) + amplifier()(0 * x))
    model = unbend.fit(capture, SMALL, twins=True).model
    assert error_db(transmitter(model(fresh)), fresh) < -40
    refitted = unbend.fit(capture, unbend.fit(capture, SMALL).model)
    assert "fit a new one" in next(f for f in refitted.findings if f.severity == "warning").message


def test_the_verdict_fails_a_model_that_trades_leakage_for_error(searched):
    alone, equal, linearized = searched.evidence.traces
    # Distortion of -25 dBc in the upper channel, and none within the band.
    x = searched.evidence.reference
    leaky = x + 0.056 * x * np.exp(0.4j * np.pi * np.arange(len(x)))
    traces = (
        alone,
        replace(equal, samples=x + 0.2 * np.roll(x, 5)),
        replace(linearized, samples=leaky, bounds=None),
    )
    result = replace(searched, assess=lambda: replace(searched.evidence, traces=traces))
    assert verdict(result).state == "fail" and "ACLR" in verdict(result).reason
    assert verdict(searched).state == "unconfirmed"


def test_an_equalizer_follows_to_another_receiver_state(capture, fresh):
    model = unbend.fit(capture, SMALL, role="equalizer").model
    y = amplifier(seed=1)(fresh)
    same_db = nmse_db(model(y)[64:-64], fresh[64:-64])
    ramp = np.exp(-2j * np.pi * np.fft.fftfreq(len(y)) * 37.4)
    moved = np.conj(0.01j * np.fft.ifft(np.fft.fft(y) * ramp)) + 1e-4
    equalized = unbend.equalize(model, unbend.Capture(fresh, moved))
    assert nmse_db(equalized[64:8000], fresh[64:8000]) < same_db + 1 < -38


def test_an_equalizer_follows_to_a_lower_drive(capture, fresh):
    model = unbend.fit(capture, SMALL, role="equalizer").model
    equalized = unbend.equalize(model, unbend.Capture(fresh, amplifier(drive_db=-4)(fresh)))
    assert nmse_db(equalized[64:8000], fresh[64:8000]) < -42


@pytest.mark.parametrize("family", ["mpm", "gmp", "filters"])
def test_a_refit_keeps_the_structure_and_fits_the_hardware(capture, x, fresh, family, tmp_path):
    model = unbend.fit(capture, family, budget=48).model
    hotter = amplifier(drive_db=0.3, seed=2)
    again = unbend.fit(unbend.Capture(x, hotter(x)), model).model
    assert (again.structure, set(again.coefficients)) == (model.structure, set(model.coefficients))
    assert error_db(hotter(again(fresh)), fresh) < error_db(hotter(model(fresh)), fresh)
    unbend.export(model, "csv", tmp_path / "first")
    unbend.export(again, "csv", tmp_path / "second", like=tmp_path / "first")


def test_a_short_capture_gets_a_model_that_it_can_support(x):
    result = unbend.fit(unbend.Capture(x[:700], amplifier()(x[:700])))
    assert result.model.cost.parameters < 100
    assert result.metrics["nmse_db"] < result.metrics["nmse_before_db"] - 10


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": "gru"}, "no model"),
        ({"role": "pre"}, "no role"),
        ({"budget": 0}, "budget"),
        ({"model": "agmpnn", "budget": 3}, "within 3"),
        ({"model": unbend.MPM(), "budget": 10}, "42 parameters"),
        ({"gain": 20}, "not in dB"),
        ({"gain": 1j}, "positive real"),
        ({"peak": 1, "role": "equalizer"}, "predistorter's"),
        ({"channel": unbend.Channel(1e9)}, "sample rate"),
        ({"solver": "sgd"}, "solver"),
    ],
)
def test_impossible_requests_name_their_cause(capture, options, cause):
    with pytest.raises(unbend.UnbendError, match=cause):
        unbend.fit(capture, **options)
