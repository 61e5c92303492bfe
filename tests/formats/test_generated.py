"""A generated waveform's file has the rate and channel of its recipe, and no other file does."""

import os

import numpy as np
import pytest

from unbend import Channel, Signal
from unbend.formats import read_capture, read_signal, write_signal
from unbend.waveforms.recipe import Recipe, recipe_path, write_recipe

OFDM = Recipe("ofdm", 20e6, 100e6, length=8192, carriers=2)


def generate(path, recipe):
    waveform = recipe.make()
    write_signal(path, Signal(waveform.samples, waveform.sample_rate))
    write_recipe(path, recipe)
    return waveform


@pytest.mark.parametrize("name", ["tx.npy", "tx.csv", "tx.ci16", "tx.sigmf-meta"])
@pytest.mark.parametrize(
    "recipe",
    [OFDM, Recipe("nr", 5e6), Recipe("qam", 1e6, papr_db=4), Recipe("multitone", 1e6, tones=2)],
)
def test_rate_and_channel_come_from_the_recipe(tmp_path, name, recipe):
    waveform = generate(tmp_path / name, recipe)
    np.save(tmp_path / "rx.npy", waveform.samples)
    capture = read_capture(tmp_path / name, tmp_path / "rx.npy")
    assert (capture.sample_rate, capture.channel) == (waveform.sample_rate, waveform.channel)


def test_a_waveform_at_a_carrier_has_a_rate_and_no_channel(tmp_path):
    waveform = generate(tx := tmp_path / "tx.npy", Recipe("ofdm", 20e6, carrier=100e6))
    capture = read_capture(tx, tx)
    assert (capture.sample_rate, capture.channel) == (waveform.sample_rate, None)


def test_a_given_rate_overrules_the_recipe(tmp_path):
    generate(tx := tmp_path / "tx.npy", OFDM)
    assert read_capture(tx, tx, 100e6).channel == Channel(20e6, 2)
    capture = read_capture(tx, tx, 50e6)
    assert (capture.sample_rate, capture.channel) == (50e6, None)


@pytest.mark.parametrize(
    ("other", "seconds_later"),
    [
        (Recipe("ofdm", 2e6, 10e6, length=8192), 1),
        (Recipe("ofdm", 2e6, 10e6, length=8192), -3600),
        (Recipe("ofdm", 2e6, 10e6, length=4096), 0),
        (Recipe("ofdm", 4e6, 10e6, length=8192), 0),
        (Recipe("ofdm", 1e6, 10e6, length=8192), 0),
    ],
)
def test_the_recipe_of_an_overwritten_file_is_ignored(tmp_path, other, seconds_later):
    generate(tx := tmp_path / "tx.npy", OFDM)
    np.save(tx, other.make().samples)
    os.utime(tx, ns=(0, recipe_path(tx).stat().st_mtime_ns + seconds_later * 10**9))
    assert read_signal(tx).sample_rate is None


def test_a_damaged_recipe_is_ignored(tmp_path):
    generate(tx := tmp_path / "tx.npy", OFDM)
    recipe_path(tx).write_text("{")
    assert read_signal(tx).sample_rate is None
