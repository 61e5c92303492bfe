"""Other people's recordings reach the figures that are known for them."""

import numpy as np
import pytest

from unbend import UnbendError, read_capture
from unbend.captures import align
from unbend.measure import nmse_db


@pytest.mark.parametrize(
    ("files", "known_db"),
    [
        (["opendpd/APA_200MHz"], -43.7),
        (["opendpd/DPA_200MHz"], -38.7),
        (["brno/nosync.mat:Sig_Tx", "brno/nosync.mat:Sig_Rx"], -48.8),
        (["brno/Doherty_NXP_BLF8888B_120W_B1.txt"], -45.7),
        (["brno/AmpliDoherty_666MHz_BW8_acq6.txt"], -41.2),
        (["rof/TX_5_6MHz", "rof/RX_5_6MHz"], -29.8),
        (["rof/TX_10_6MHz", "rof/RX_10_6MHz"], -30.3),
    ],
)
def test_a_gmp_reaches_its_known_figure(bench, data, files, known_db):
    aligned = align(read_capture(*(data / file for file in files)))
    assert all(finding.severity == "corrected" for finding in aligned.findings)
    assert bench.held_out_db(aligned.x, aligned.y) < known_db + 0.2


def test_ten_early_repeats_of_a_predistorted_waveform(data):
    file = data / "brno/nosync.mat"
    aligned = align(read_capture(f"{file}:Sig_Tx", f"{file}:Sig_Rx2"))
    assert -11 < aligned.delay < -10
    assert (aligned.repeats, len(aligned.x)) == (10, 20_000)
    assert nmse_db(aligned.y / aligned.gain, aligned.x) < -45


def test_a_link_that_folds_over_is_accepted(data):
    aligned = align(read_capture(data / "rof/TX_15_6MHz", data / "rof/RX_15_6MHz"))
    assert all(finding.severity == "corrected" for finding in aligned.findings)
    assert nmse_db(aligned.y / aligned.gain, aligned.x) == pytest.approx(-10.5, abs=0.2)


def test_a_link_at_symbol_rate_can_still_be_equalized(data):
    file = data / "rof/10km_16QAM_28_3.mat"
    aligned = align(read_capture(f"{file}:dataToSave:2", f"{file}:dataToSave:1"))
    lagged = np.lib.stride_tricks.sliding_window_view(aligned.y, 21)
    basis, sent = np.c_[lagged, lagged.conj(), np.ones(len(lagged))], aligned.x[10:-10]
    split = int(0.7 * len(sent))
    weights = np.linalg.lstsq(basis[:split], sent[:split])[0]
    assert nmse_db(basis[split:] @ weights, sent[split:]) < -20.5


def test_a_pair_that_was_published_by_mistake_is_refused(data):
    with pytest.raises(UnbendError, match="unrelated"):
        align(read_capture(data / "rof/TX_9_12MHz", data / "rof/RX_9_12MHz"))
