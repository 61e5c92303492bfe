import json
from pathlib import Path

import numpy as np
import pytest

from unbend import Signal, write_signal


@pytest.fixture
def figures(run, tmp_path, monkeypatch):
    """Run a command in a folder that holds tx.npy, and rx.npy with noise 30 dB down."""
    monkeypatch.chdir(tmp_path)
    assert run("generate", "tx.npy", "--kind", "nr", "--bandwidth", "10MHz").status == 0
    x = np.load("tx.npy")
    noise = np.random.default_rng(0).normal(size=(x.size, 2)) @ [1, 1j] / np.sqrt(2000)
    np.save("rx.npy", 50j * (x / x.std() + noise))

    def figures(*arguments):
        outcome = run(*arguments, "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(outcome.out)

    return figures


EVM = 100 * np.sqrt(1e-3 * 24 * 12 * 30e3 / 61.44e6)


def test_a_generated_reference_is_all_that_measure_needs(figures):
    found = figures("measure", "rx.npy", "--reference", "tx.npy")
    assert found["sample_rate"] == 61.44e6
    assert found["nmse_db"] == pytest.approx(-30, abs=0.1)
    assert found["evm_percent"] == pytest.approx(100 * np.sqrt(1e-3 * 10 / 61.44), rel=0.03)
    assert found["demodulated_evm_percent"] == pytest.approx(EVM, rel=0.03)
    assert found["aclr"]["measurement_bandwidth"] == 9.36e6
    assert found["aclr"]["worst_db"] == pytest.approx(-30 + 10 * np.log10(9.36 / 61.44), abs=0.2)
    assert [limit["within"] for limit in found["limits"]] == [False, True, True]


def test_a_recording_may_start_anywhere_in_the_loop(figures):
    np.save("rx.npy", np.roll(np.load("rx.npy"), 4321)[:25_000])
    found = figures("measure", "rx.npy", "--reference", "tx.npy")
    assert found["demodulated_evm_percent"] == pytest.approx(EVM, rel=0.05)


@pytest.mark.parametrize(
    "fault", [np.conj, lambda y: y + 40, lambda y: y * np.exp(0.3j * np.arange(y.size))]
)
def test_a_receivers_faults_change_neither_aclr_nor_evm(figures, fault):
    y = np.load("rx.npy")
    y += np.exp(2j * np.pi * 10 / 61.44 * np.arange(y.size))
    np.save("rx.npy", y)
    np.save("faulty.npy", fault(y))
    clean, found = (
        figures("measure", f, "--reference", "tx.npy") for f in ("rx.npy", "faulty.npy")
    )
    assert found["aclr"] == pytest.approx(clean["aclr"], abs=0.2)
    assert found["demodulated_evm_percent"] == pytest.approx(EVM, rel=0.05)


def test_i_q_imbalance_counts_as_the_transmitters_on_request(figures):
    x = np.load("tx.npy")
    np.save("rx.npy", x + 0.05 * x.conj())
    assert figures("measure", "rx.npy", "--reference", "tx.npy")["evm_percent"] < 0.1
    kept = figures("measure", "rx.npy", "--reference", "tx.npy", "--keep-faults")
    assert kept["demodulated_evm_percent"] == pytest.approx(5, rel=0.05)


def test_a_waveform_played_faster_is_wider(figures):
    found = figures("measure", "rx.npy", "--reference", "tx.npy", "--sample-rate", "122.88MHz")
    assert found["channel"]["bandwidth"] == 20e6
    assert found["demodulated_evm_percent"] == pytest.approx(EVM, rel=0.03)


def test_nr_without_a_recipe_is_demodulated_from_its_numerology(figures):
    Path("tx.npy.recipe.json").unlink()
    options = ("--sample-rate", "61.44MHz", "--bandwidth", "10MHz", "--subcarrier-spacing", "30kHz")
    found = figures("measure", "rx.npy", "--reference", "tx.npy", *options)
    assert found["demodulated_evm_percent"] == pytest.approx(EVM, rel=0.03)


def test_the_recipe_of_a_file_since_replaced_is_ignored(figures):
    np.save("tx.npy", np.load("tx.npy")[::-1])
    found = figures("measure", "tx.npy")
    assert found["demodulated_evm_percent"] is None
    assert "another waveform" in found["notes"][-1]


def test_the_channel_is_estimated_with_or_without_a_rate(figures):
    known = figures("measure", "rx.npy", "--sample-rate", "61.44e6")
    assert known["channel"] == {
        "bandwidth": 10e6,
        "carriers": 1,
        "centre": 0,
        "source": "estimated",
    }
    unknown = figures("measure", "rx.npy")
    assert unknown["aclr"]["worst_db"] == pytest.approx(known["aclr"]["worst_db"], abs=0.5)
    assert unknown["limits"] == []


def test_a_real_passband_waveform_is_measured_at_its_carrier(figures):
    options = ("--bandwidth", "500MHz", "--subcarriers", 64, "--carrier-frequency", "2.2GHz")
    figures("generate", "rf.npy", *options)
    x = np.load("rf.npy")
    np.save("rx.npy", x - 0.2 * x**3)
    found = figures("measure", "rx.npy", "--reference", "rf.npy")
    assert -60 < found["aclr"]["worst_db"] < -30
    assert found["demodulated_evm_percent"] == pytest.approx(found["evm_percent"], rel=0.15)


def test_fr2_has_its_own_bandwidth_and_limit(figures):
    options = ("--kind", "nr", "--bandwidth", "50MHz", "--subcarrier-spacing", "120kHz")
    found = figures("generate", "mm.npy", *options)
    assert found["aclr"]["measurement_bandwidth"] == 47.52e6
    assert found["limits"][0]["limit"] == -28


def test_the_report_holds_its_plots_and_claims_no_conformance(figures, run):
    Path("rx.npy").rename("a&b $x^$.npy")
    outcome = run("measure", "a&b $x^$.npy", "--reference", "tx.npy", "--report", "out.html")
    page = Path("out.html").read_text()
    assert page.count("<figure>") == 5
    assert "a&amp;b" in page
    assert "not a conformance test" in page
    assert "not a conformance test" in outcome.out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("rx.npy --bandwidth 10MHz", "--sample-rate"),
        ("rx.npy --sample-rate 5MHz --bandwidth 10MHz", "does not fit"),
        ("rx.npy --sample-rate 61.44MHz --carrier-frequency 1MHz", "needs --bandwidth"),
        ("rx.npy --report rx.npy", "also an input"),
        ("rx.npy --reference tx.npy --report tx.npy.recipe.json", "also an input"),
        ("silence.npy", "silent"),
        ("broken.npy", "recipe"),
    ],
)
def test_refusals_name_the_cause(figures, run, arguments, cause):
    write_signal("silence.npy", Signal(np.zeros(999, complex)))
    write_signal("broken.npy", Signal(np.ones(999, complex)))
    Path("broken.npy.recipe.json").write_text('{"kind": "morse"}')
    outcome = run("measure", *arguments.split())
    assert outcome.status == 1
    assert cause in outcome.err
