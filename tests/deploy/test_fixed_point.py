import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unbend
from unbend.deploy import shortest, word_lengths
from unbend.deploy.quantization.calibration import calibrated
from unbend.graph.fixed.scaling import round_together
from unbend.graph.fixed.tables import WORST_ERROR
from unbend.measure import nmse_db

EXACT = {
    "sqrt": np.sqrt,
    "reciprocal": np.reciprocal,
    "tanh": np.tanh,
    "exp": np.exp,
    "limit": lambda s: s**-0.5,
}


def rounded(value, shift):
    return (value + ((1 << shift) >> 1)) >> shift


def looked_up(curve, argument):
    """The equations in `Curve`'s docstring."""
    a, nodes = argument - curve.origin, np.array(curve.nodes)
    e = sum((a < threshold for threshold in curve.thresholds), 0 * a)
    m = (a << 2 * e) >> curve.dropped
    i, f = m >> curve.fraction, m % (1 << curve.fraction)
    t = nodes[i] + ((nodes[i + 1] - nodes[i]) * f >> curve.fraction)
    return (rounded(t, curve.shift + curve.half_power * e) - curve.guard).clip(
        curve.low, curve.high
    )


@pytest.mark.parametrize("bits", [8, 16, 24])
def test_the_kernel_gives_every_stage_as_its_definition_does(model, bits):
    fixed = calibrated(model, model.typical_input(1000)).fresh(bits)
    integer, rng = fixed.integer, np.random.default_rng(bits)
    x = fixed.encode(model.typical_input(700))
    x = np.vstack([0 * x[: integer.program.memory], x, rng.integers(-(2**bits), 2**bits, x.shape)])
    x = fixed.with_states(x)
    stored, rows = dict(zip(integer.coefficients, fixed.words, strict=True)), []
    for index, (step, stage) in enumerate(zip(integer.program.steps, integer.stages, strict=True)):
        total = x[:, step.label] if step.op == "input" else np.full(len(x), stored.get(index, 0))
        for sign, operands, shift in stage.addends:
            product = np.prod([np.roll(rows[i], delay) for i, delay in operands], 0, int)
            total = total + sign * (product >> shift if shift > 0 else product << -shift)
        word = rounded(total, stage.shift).clip(stage.low, stage.high)
        rows.append(looked_up(stage.curve, word) if stage.curve else word)
    settled = slice(integer.program.memory, None)
    assert np.array_equal(integer.trace(fixed.words, x[settled]), np.array(rows)[:, settled])


def test_each_bit_is_worth_five_db_until_the_rest_go_to_room_for_retraining(model):
    x = model.typical_input(4000, seed=7)

    def error_db(bits):
        # A sample at the very edge of a step function may fall either way, at any word length.
        errors = np.sort(abs(unbend.quantize(model, bits)(x) - model(x)) ** 2)[:-8]
        return 10 * np.log10(errors.sum() / np.sum(abs(model(x)) ** 2))

    assert (short := error_db(12)) < -44  # 72 dB, less a PAPR of 12 dB and 16 dB of headroom
    # A design stops at these levels on its calibration signal, and this one is 2 dB from that.
    for bits, enough_db in ((14, -66), (18, -81)):
        assert error_db(bits) < max(short - 5 * (bits - 12), enough_db + 2)


def test_over_range_input_is_limited_as_the_float_model_limits_it(model):
    x = model.typical_input(2000, seed=7)
    x *= 1.2 * model.full_scale / np.abs(x).max()
    assert nmse_db(unbend.quantize(model)(x), model(x)) < -55


@pytest.mark.parametrize("bits", [10, 12, 16, 24])
@pytest.mark.parametrize("gain", [1.0, 1.7, 5.0])
@pytest.mark.parametrize("is_complex", [True, False])
def test_no_input_word_drives_a_predistorter_past_its_peak(draw, bits, gain, is_complex):
    model = draw(unbend.MPM(1, 1), is_complex=is_complex)
    model = model.with_values(dict.fromkeys(model.coefficients, gain))
    fixed = unbend.quantize(model, bits)
    rng, end = np.random.default_rng(0), 2 ** (fixed.bits - 1)
    words = rng.uniform(-end, end, (40_000, 1 + is_complex)) * rng.uniform(0, 1.1, (40_000, 1))
    highest = np.linalg.norm(fixed.run(words.astype(int)), axis=1).max() * fixed.output_lsb
    assert model.peak * (1 - 12 / end - 1e-5) < highest <= model.peak


def test_every_predistorter_keeps_its_peak_and_its_silence(model):
    if model.role == "predistorter":
        fixed = unbend.quantize(model, 11)
        noise = np.random.default_rng(1).normal(size=(20_000, 2)) @ [1, 1j] * model.full_scale
        assert np.abs(fixed(noise if model.is_complex else noise.real)).max() <= model.peak
        assert fixed(np.zeros(50)).any() == model.network.equation.corrects_iq
    else:
        assert unbend.quantize(model, 11)(np.zeros(50)).any()


def test_a_sum_beyond_its_range_saturates_and_keeps_its_sign(draw):
    # A difference is small on the low-pass calibration signal, and huge on alternating samples.
    model = draw(unbend.MPM(2, 1), "behavioral", is_complex=False)
    model = model.with_values({"x[0]": 1.0, "x[1]": -1.0})
    x = np.sin(0.02 * np.arange(2000)) * np.hanning(2000)
    fixed = unbend.quantize(model, 16, calibrate=x)
    alternating = np.resize([1.0, -1.0], 100)
    y = fixed(alternating)
    assert np.all(np.sign(y) == alternating)
    assert np.ptp(np.abs(y)) < 1e-4 and np.abs(y).max() < 0.2


@pytest.mark.parametrize("bits", [8, 16, 24])
def test_tables_follow_their_functions_to_two_counts(draw, bits):
    seen = set()
    for structure in (unbend.AGMPNN(1, 1, 3), unbend.ANN()):
        model = draw(structure)
        integer = calibrated(model, model.typical_input(1000)).fresh(bits).integer
        for step, stage in zip(integer.program.steps, integer.stages, strict=True):
            if stage.curve:
                seen.add(step.op)
                addend = stage.addends[0]
                unit = sum(integer.stages[i].exponent for i, _ in addend.operands)
                unit += addend.shift + stage.shift
                spread = np.geomspace(1e-15, 1, 20_000)[:, None] * [stage.low, stage.high]
                words = np.append(spread, np.linspace(stage.low, stage.high, 20_000))
                words = words.astype(int).clip(stage.low, stage.high)
                exact = EXACT[step.op](words * 2.0**unit) / 2.0**stage.exponent
                wanted = np.clip(exact - stage.curve.guard, *stage.limits)
                assert np.abs(looked_up(stage.curve, words) - wanted).max() <= WORST_ERROR
    assert seen == set(EXACT)


def test_a_long_signal_gives_the_same_words_wherever_its_blocks_begin(draw):
    fixed = unbend.quantize(draw(unbend.RVFTDNN([-2, 0, 9], (2,))))
    words = fixed.encode(fixed.model.typical_input(70_000))
    assert np.array_equal(fixed.run(words)[1000:], fixed.run(words[900:])[100:])


@given(st.integers(0, 1000))
def test_rounding_together_beats_rounding_each_where_coefficients_cancel(seed):
    rng = np.random.default_rng(seed)
    basis = rng.uniform(0, 1, 300) ** np.arange(12)[:, None]
    exact, gram = rng.uniform(-100, 100, 12), basis @ basis.T
    together = round_together(exact, gram, {}, 127, 1e-3) - exact
    assert together @ gram @ together < 0.2 * np.trace(gram) / 12  # the mean of plain rounding


def test_cancelling_coefficients_are_refused_with_their_stage(draw):
    # The 8th difference of a smooth signal, made large again by huge coefficients.
    model = draw(unbend.MPM(9, 1), "behavioral", is_complex=False)
    weights = 1e4 * np.poly(np.ones(8))
    model = model.with_values({f"x[{n}]": w for n, w in enumerate(weights)})
    x = np.sin(0.3 * np.arange(2000)) * np.hanning(2000)
    with pytest.raises(
        unbend.UnbendError, match=r"12 bits: stage \d+ \(sum over 'x\[0\]'.*overflows"
    ):
        unbend.quantize(model, 12, calibrate=x)


def test_the_shortest_word_length_is_the_first_within_the_loss(draw):
    model = draw(unbend.MPM(2, 3), sample_rate=100e6, channel=unbend.Channel(25e6))
    rows = word_lengths(model, floor_db=-45)
    bits = shortest(rows, 0.1)
    x = model.typical_input(8000, seed=3)

    def loss_db(bits):
        return 10 * np.log10(
            1 + 10 ** ((nmse_db(unbend.quantize(model, bits)(x), model(x)) + 45) / 10)
        )

    assert loss_db(bits) < 0.11 < loss_db(bits - 1) * 1.2
    # White rounding noise leaves a quarter of itself in a channel of a quarter of the rate.
    assert all(-9 < row.aclr_db - row.nmse_db < -4 for row in rows[4:-4])
    with pytest.raises(unbend.UnbendError, match="No word length"):
        shortest(rows, 1e-15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bits": 5}, "from 6 to 24"),
        ({"bits": 12.5}, "whole number"),
        ({"calibrate": np.ones(10)}, "10 samples"),
        ({"calibrate": np.zeros(1000)}, "RMS value is 0"),
        ({"calibrate": np.full(1000, 3000.0)}, "units of the capture"),
        ({"calibrate": unbend.Signal(np.ones(1000), 1e6)}, "sample rate"),
        ({"input_range": -1}, "positive"),
        ({"output_range": 0.1}, r"the output\) overflows"),
    ],
)
def test_bad_options_are_refused(draw, options, message):
    with pytest.raises(unbend.UnbendError, match=message):
        unbend.quantize(draw(unbend.MPM(2, 2), sample_rate=2e6), **options)


def test_guard_bits_lengthen_only_the_signals_inside(draw):
    model = draw(unbend.AGMPNN(2, 2, 2))
    x = model.typical_input(2000, seed=1)
    bare, guarded = (unbend.quantize(model, 12, guard_bits=n) for n in (0, 2))
    assert max(stage.limits[1] for stage in bare.integer.stages) < 2**12
    assert (
        max(map(abs, guarded.words)) < 2**11
        and np.abs(guarded.run(guarded.encode(9 * x))).max() < 2**11
    )
    assert nmse_db(guarded(x), model(x)) < nmse_db(bare(x), model(x)) - 2


def test_a_model_without_output_is_refused(draw):
    with pytest.raises(unbend.UnbendError, match="does not depend on its input"):
        unbend.quantize(draw(unbend.MPM(1, 1)).with_values({}))


def test_a_stated_range_makes_words_the_counts_of_a_converter(draw):
    model = draw(unbend.MPM(2, 2), unit=30_000.0)
    fixed = unbend.quantize(model, 16, input_range=32768)
    x = np.round(model.typical_input(1000) / 2)
    words = fixed.run(np.stack((x.real, x.imag), axis=1).astype(np.int16))
    assert nmse_db(words @ [1, 1j], model(x)) < -65
