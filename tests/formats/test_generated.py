"""A generated waveform's file has the rate and channel of its recipe, and no other file does."""

import os
from dataclasses import replace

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


def test_a_waveform_at_a_carrier_has_a_rate_and_its_channel(tmp_path):
    waveform = generate(tx := tmp_path / "tx.npy", Recipe("ofdm", 20e6, carrier=100e6))
    capture = read_capture(tx, tx)
    assert (capture.sample_rate, capture.channel) == (waveform.sample_rate, Channel(20e6, 1, 100e6))


def test_a_given_rate_overrules_the_recipe(tmp_path):
    generate(tx := tmp_path / "tx.npy", OFDM)
    assert read_capture(tx, tx, 100e6).channel == Channel(20e6, 2)
    capture = read_capture(tx, tx, 50e6)
    assert (capture.sample_rate, capture.channel) == (50e6, None)


@pytest.mark.parametrize("seconds_later", [-86400, 1, 86400])
def test_the_dates_of_a_copy_do_not_matter(tmp_path, seconds_later):
    generate(tx := tmp_path / "tx.npy", OFDM)
    os.utime(tx, ns=(0, recipe_path(tx).stat().st_mtime_ns + seconds_later * 10**9))
    assert read_signal(tx).sample_rate == 100e6


@pytest.mark.parametrize("change", [{"seed": 1}, {"length": 4096}, {"bandwidth": 10e6}])
def test_the_recipe_of_an_overwritten_file_is_ignored(tmp_path, change):
    generate(tx := tmp_path / "tx.npy", OFDM)
    np.save(tx, replace(OFDM, **change).make().samples)
    assert read_signal(tx).sample_rate is None


def test_a_recipe_without_a_hash_serves_its_waveform_at_any_level(tmp_path):
    np.save(tx := tmp_path / "tx.npy", OFDM.make().samples.astype(np.complex64) / 7)
    stated = '"bandwidth": 2e7, "sample_rate": 1e8, "seed": 0, "length": 8192, "carriers": 2'
    recipe_path(tx).write_text(f'{{"kind": "ofdm", {stated}}}')
    assert read_signal(tx).sample_rate == 100e6


def test_a_damaged_recipe_is_ignored(tmp_path):
    generate(tx := tmp_path / "tx.npy", OFDM)
    recipe_path(tx).write_text("{")
    assert read_signal(tx).sample_rate is None
