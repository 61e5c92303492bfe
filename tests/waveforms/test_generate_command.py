import json

import numpy as np
import pytest

from unbend import read_signal
from unbend.measure import papr_db


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--kind nr --carriers 2 --modulation 1024-QAM",
        "--kind nr --bandwidth 5MHz --oversampling 3 --duration-ms 1 --modulation qpsk",
        "--test-model TM3.1a --duplex tdd --bandwidth 3MHz",
        "--kind wifi --modulation 4096QAM --guard-interval-us 1.6",
        "--kind qam --rolloff 0.35 --symbol-rate 10MHz --length 20000",
        "--kind multitone --tones 16 --phases newman",
        "--bandwidth 400MHz --subcarriers 64 --modulation 16 --carrier-frequency 2.2GHz",
    ],
)
def test_what_generate_writes_measures_clean_with_no_options(run, tmp_path, options):
    file = tmp_path / "tx.npy"
    assert run("generate", file, *options.split()).status == 0
    found = json.loads(run("measure", file, "--json").out)
    assert found["aclr"]["worst_db"] < -100
    assert "multitone" in options or found["demodulated_evm_percent"] < 0.01
    assert np.isrealobj(read_signal(file).samples) == ("carrier-frequency" in options)


def test_the_cost_of_crest_factor_reduction_is_stated(run, tmp_path):
    outcome = run("generate", tmp_path / "tx.npy", "--papr", 7, "--json")
    stated = json.loads(outcome.out)["crest_factor_reduction"]
    assert papr_db(np.load(tmp_path / "tx.npy")) == pytest.approx(stated["papr_db"], abs=1e-3)
    assert 6.9 < stated["papr_db"] <= 7 < stated["papr_before_db"]
    measured = json.loads(run("measure", tmp_path / "tx.npy", "--json").out)
    assert 2 < stated["evm_percent"] == pytest.approx(measured["demodulated_evm_percent"], rel=1e-3)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--sample-rate 4GHz --carrier-frequency 2.2GHz", "above half the sample rate"),
        ("--kind nr --length 5000", "takes no length"),
        ("--tones 4", "takes no tones"),
        ("--oversampling 4 --sample-rate 100MHz", "Give one"),
        ("--bandwidth 0", "bandwidth"),
        ("--kind nr --duration-ms 1e9", "length"),
        ("--papr -3", "PAPR"),
    ],
)
def test_a_refusal_names_the_cause_and_writes_nothing(run, tmp_path, options, cause):
    outcome = run("generate", tmp_path / "tx.npy", *options.split())
    assert outcome.status == 1
    assert cause in outcome.err
    assert not list(tmp_path.iterdir())
