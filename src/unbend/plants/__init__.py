"""Devices to linearize. A plant is any function from a drive to an output of the same length.

`by_name(name, sample_rate, drive_db=0, noise_db=None, seed=0)` gives any built-in plant, and
`NAMES` lists them. All are meant for a drive of peak 1.
"""

from unbend.plants.amplifiers import amplifier
from unbend.plants.catalog import NAMES, by_name
from unbend.plants.plant import Plant

__all__ = ["NAMES", "Plant", "amplifier", "by_name"]
