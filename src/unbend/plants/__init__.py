"""Devices to linearize. A plant is any function from a drive to an output of the same length.

`by_name(name, sample_rate, drive_db=0, noise_db=None, seed=0)` gives any built-in plant, and
`NAMES` lists them. All are meant for a drive of peak 1. `Link` builds other fiber links, and
`Circuit` other transistor amplifiers.
"""

from unbend.plants.amplifiers import amplifier
from unbend.plants.catalog import NAMES, by_name
from unbend.plants.circuits import CIRCUITS, Circuit
from unbend.plants.light_current import LightCurrent, read_light_current, self_heating_curve
from unbend.plants.link import Link
from unbend.plants.optics import Fiber, Photodiode
from unbend.plants.plant import Plant
from unbend.plants.rate_equations import RateEquationLaser
from unbend.plants.stations import array, bands, beam, gan
from unbend.plants.transmitters import Laser, MachZehnder

__all__ = [
    "CIRCUITS",
    "NAMES",
    "Circuit",
    "Fiber",
    "Laser",
    "LightCurrent",
    "Link",
    "MachZehnder",
    "Photodiode",
    "Plant",
    "RateEquationLaser",
    "amplifier",
    "array",
    "bands",
    "beam",
    "by_name",
    "gan",
    "read_light_current",
    "self_heating_curve",
]
