"""The SCPI drivers against the virtual bench, on real sockets."""

import json
import re
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unbend
from unbend.instruments import Level, connect
from unbend.instruments.addresses import require_address
from unbend.instruments.virtual import VirtualBench
from unbend.measure import aclr, nmse_db, papr_db

pytest.importorskip("pyvisa_py")

SETTINGS = {"frequency": 3.5e9, "level": -20, "max_level": -18, "output_loss": 30, "settle": 0}
MAKES = ["rohde", "keysight"]


def connected(bench, wanted, **changes):
    return connect(wanted, **bench.addresses | SETTINGS | changes)


def flags(bench, **changes):
    settings = bench.addresses | SETTINGS | changes
    return [f"--{k.replace('_', '-')}={v}" for k, v in settings.items() if v is not None]


@pytest.fixture
def file(wanted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return unbend.write_signal("x.npz", wanted).path


@pytest.mark.parametrize("analyzer", MAKES)
@pytest.mark.parametrize("generator", MAKES)
def test_the_amplifier_gets_the_level_and_its_output_comes_back(wanted, generator, analyzer):
    losses, x = {"input_loss": 7.5, "output_loss": 36.0}, wanted.samples
    with VirtualBench(generator, analyzer, lambda u: u, **losses) as bench:
        bench.generator.offset = 11.0  # left by someone else, as is the error
        bench.generator.errors.append('-410,"Query INTERRUPTED"')
        for share, dbm in ((0.5, -26.02), (1.2, -18.42)):  # and in a second session
            with connected(bench, wanted, **losses) as plant:
                recording = plant(share * x)
                assert not bench.generator.output
            assert bench.levels.pop() == pytest.approx((dbm, dbm + papr_db(x)), abs=0.015)
            assert not bench.levels  # so no bare carrier, and no other level on the way
            assert Level.of(recording.samples[: len(x)]).rms_dbm == pytest.approx(
                dbm + 40, abs=0.01
            )
            aligned = unbend.captures.align(unbend.Capture(x, recording.samples))
            assert recording.sample_rate == 30.72e6 and not aligned.receiver.mirrored
            assert nmse_db(aligned.y / aligned.gain, aligned.x) < -55


@pytest.mark.parametrize(("make", "rate"), [("rohde", None), ("keysight", 40.96e6)])
def test_one_command_gives_a_predistorter_within_the_maximum(run, file, wanted, make, rate):
    quick = "--model", "gmp", "--budget", 40, "--measurements", 8, "--out", "run"
    with VirtualBench(make, make) as bench:
        done = run("loop", file, *flags(bench, max_level=-20, analyzer_rate=rate), *quick)
        assert "dBm at its output" in done.out, done.err
        assert "another bench" in run("loop", file, *flags(bench, level=-21), *quick).err
    assert len(bench.levels) == 8 and not bench.generator.output
    assert bench.levels[0].rms_dbm < -29 and max(bench.levels).rms_dbm <= -20 + 1e-3
    # The virtual amplifier is fully driven at -10 dBm.
    drive = unbend.load("run/model.json")(wanted.samples, periodic=True)
    drive *= 10 ** ((-10 - Level.of(wanted.samples).rms_dbm) / 20)
    output = unbend.plants.amplifier(noise_db=None)(np.tile(drive, 2))[len(drive) :]
    assert aclr(output, 30.72e6, unbend.Channel(5e6)).worst_db < -55


def test_a_loop_in_python_keeps_the_maximum_by_itself(wanted):
    def expanding(u):
        return u * (0.3 + 0.6 * abs(u) ** 2 / (0.25 + abs(u) ** 2))

    with VirtualBench(plant=expanding) as bench, connected(bench, wanted, max_level=-20) as plant:
        result = unbend.linearize(plant, wanted, unbend.MPM(1, 5), measurements=8)
    assert max(bench.levels).rms_dbm <= -20 + 1e-3
    assert "average limit" in str(result.findings)


def test_a_sweep_rises_and_records_each_level(run, file):
    with VirtualBench() as bench:
        sweep = "--sweep-from=-31", "--step", 5, "--json", "--no-probe"
        rows = json.loads(run("capture", file, *flags(bench), "--out", "y.npz", *sweep).out)
        assert run("capture", file, *flags(bench), "--out", "y.npz").status == 0
    assert [level.rms_dbm for level in bench.levels] == pytest.approx(
        [-30, -25, -20, -20], abs=0.01
    )
    low, _, high = rows["recordings"]
    assert high["gain_db"] < low["gain_db"] - 0.5 and high["aclr_db"] > low["aclr_db"] + 10
    capture = unbend.read_capture("y_-25dBm_drive.npz", "y_-25dBm.npz")
    assert Level.of(capture.y).rms_dbm == pytest.approx(rows["recordings"][1]["output_dbm"])
    assert Path("y.npz").exists()


def test_a_capture_plays_the_probe_and_fit_finds_it(run, file):
    with VirtualBench() as bench:
        done = run("capture", file, *flags(bench, max_level=-20), "--out", "y.npz", "--json")
    assert (
        done.err.count("radiates") == 1 and json.loads(done.out)["recordings"][0]["aclr_db"] is None
    )
    assert bench.levels[0].rms_dbm == pytest.approx(-20, abs=0.01)
    x, played = (unbend.read_signal(name).samples for name in (file, "y_drive.npz"))
    np.testing.assert_array_equal(played, unbend.probe(x))
    words = "--model=gmp", "--budget=30", "--max-aclr=-45", "--out=run", "--json"
    assert json.loads(run("fit", file, "y.npz", *words).out)["verdict"]["state"] == "pass"


def test_a_loop_on_virtual_instruments_says_so(run, file):
    with VirtualBench() as bench:
        words = "--model=mpm", "--budget=12", "--measurements=4", "--out=run"
        assert "(measured, simulated)" in run("loop", file, *flags(bench), *words).out


def fault_at(bench, step, kind):
    """Have the command that is `step` from now go wrong."""
    due = len(bench.transcript) + step

    def fault(device, header):
        if len(bench.transcript) == due:
            return signal.raise_signal(signal.SIGTERM) if kind == "signal" else kind
        return None

    bench.fault = fault
    bench.generator.errors.clear(), bench.analyzer.errors.clear()


@pytest.mark.parametrize(
    ("make", "kind"),
    list(zip(3 * MAKES, ["error", "error", "signal", "mute", "drop"], strict=False)),
)
def test_rf_is_off_after_a_fault_at_any_step_of_a_round(wanted, make, kind):
    drive, silent, failed = 0.5 * wanted.samples[:256], kind in ("drop", "mute"), 0
    with (
        VirtualBench(make, make, lambda u: u) as bench,
        connected(bench, wanted, timeout=0.3 if silent else 30) as plant,
    ):
        bench.transcript.clear()
        plant(drive)
        sent = list(bench.transcript)
        on = next(n for n, line in enumerate(sent, 1) if re.search("OUTP1? 1", line))
        # A silent instrument costs the time limit, so those faults start where RF goes on.
        for step in range(on if silent else 1, len(sent) + 1):
            fault_at(bench, step, kind)
            try:
                plant(drive)
            except (unbend.UnbendError, KeyboardInterrupt) as error:
                assert "STILL" not in str(error)
                failed += 1
            assert not bench.generator.output, sent[step - 1]
        fault_at(bench, 0, None)
    assert failed >= len(sent) - 2 - (on if silent else 2)  # switching off is tried twice
    assert np.ptp(bench.levels, axis=0).max() < 0.01


@pytest.mark.parametrize("make", MAKES)
def test_rf_that_was_on_goes_off_whichever_step_of_connecting_fails(wanted, make):
    with VirtualBench(make, make) as bench:
        with connected(bench, wanted):
            steps = [n for n, line in enumerate(bench.transcript, 1) if "?" not in line]
        for step in steps:
            fault_at(bench, step, "error")
            bench.generator.output = 1
            with suppress(unbend.UnbendError), connected(bench, wanted):
                pass
            assert not bench.generator.output


def test_an_exception_in_the_users_block_leaves_rf_off_and_the_handlers_as_they_were(wanted):
    before = signal.getsignal(signal.SIGTERM)
    with VirtualBench() as bench:
        with pytest.raises(ZeroDivisionError), connected(bench, wanted) as plant:
            bench.generator.output = 1
            raise ZeroDivisionError
        with pytest.raises(unbend.UnbendError, match="closed"):
            plant(wanted.samples)
    assert not bench.generator.output and signal.getsignal(signal.SIGTERM) == before


def test_a_generator_that_stays_on_is_told_of_loudly(run, file):
    with VirtualBench() as bench:
        bench.fault = lambda device, header: "error" if bench.levels and header == "OUTP1" else None
        done = run("capture", file, *flags(bench), "--out", "y.npz")
    assert done.status == 1 and "RF MAY STILL BE ON" in done.err


@pytest.mark.parametrize("make", MAKES)
def test_an_overload_is_refused_until_the_range_is_raised(wanted, make):
    with VirtualBench(make, make, output_loss=15) as bench:
        with connected(bench, wanted, output_loss=15) as plant:
            with pytest.raises(unbend.UnbendError, match="overloaded"):
                plant(wanted.samples)
            assert not bench.generator.output
        with connected(bench, wanted, output_loss=15, reference_level=30) as plant:
            plant(wanted.samples)


def test_rf_stays_off_above_a_maximum_or_if_the_level_reads_back_otherwise(wanted):
    x = wanted.samples
    with VirtualBench() as bench, connected(bench, wanted) as plant:
        spike = np.where(np.arange(len(x)) == 9, 0.6, 0.5 * x)
        for drive, cause in ((1.3 * x, "mean power"), (spike, "peak power"), (x * np.nan, "NaN")):
            with pytest.raises(unbend.UnbendError, match=cause):
                plant(drive)
        bench.generator.limit = -15
        with pytest.raises(unbend.UnbendError, match="limited to -15 dBm"):
            plant(x)
        bench.generator.limit = 30
        bench.fault = lambda *_: setattr(bench.generator, "level", -19.5)
        with pytest.raises(unbend.UnbendError, match=r"reads back -19\.50"):
            plant(x)
    assert not bench.levels


@pytest.mark.parametrize("command", ["loop", "capture"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"max_level": None}, "max_level"),
        ({"level": -10}, "above the maximum"),
        ({"level": "nan"}, "must be a number"),
        ({"analyzer": None}, "analyzer's address"),
        ({"frequency": None}, "--frequency"),
    ],
)
def test_what_is_missing_or_too_high_is_refused_before_anything_is_sent(
    run, file, command, change, cause
):
    with VirtualBench() as bench:
        assert cause in run(command, file, *flags(bench, **change), "--out", "y.npz").err
    assert not bench.transcript


def test_swapped_addresses_get_nothing_but_the_question(wanted):
    with VirtualBench() as bench:
        swapped = dict(zip(bench.addresses, reversed(bench.addresses.values()), strict=True))
        with pytest.raises(unbend.UnbendError, match=r"FSW.*no generator"):
            connected(bench, wanted, **swapped).__enter__()
    assert bench.transcript == ["analyzer: *IDN?"]


@pytest.mark.parametrize("name", ["frequency", "level", "input_loss", "reference_level"])
def test_text_cannot_add_a_command(wanted, name):
    with VirtualBench() as bench, pytest.raises(unbend.UnbendError, match="number"):
        connected(bench, wanted, **{name: "1;OUTP1 1"}).__enter__()
    assert not bench.transcript


@given(st.sampled_from(["ip:", "usb:", "?*", "TCPIP::?*", "", "a"]), st.sampled_from("\n; *?"))
def test_an_address_is_no_search_and_no_command(start, mark):
    for address in (start + mark, *[start] * (start != "a")):
        with suppress(unbend.UnbendError):
            require_address(address, "generator")
            pytest.fail(f"{address!r} passed")


def test_the_demo_ends_with_rf_off(run, tmp_path, monkeypatch):
    monkeypatch.setattr("unbend.studies.demo._LENGTH", 8192)
    monkeypatch.setattr("unbend.studies.demo._BUDGET", 24)
    assert "RF is off" in run("demo", "bench", "--out", tmp_path).out
    alone, _, linearized = json.loads((tmp_path / "metrics.json").read_text())["signals"]
    assert linearized["aclr_upper_db"] < alone["aclr_upper_db"] - 20
    assert "MMEM:DATA" in (tmp_path / "scpi.txt").read_text()
