"""The built-in plants by name."""

from functools import partial
from typing import Any

from unbend.errors import UnbendError
from unbend.plants.amplifiers import AMPLIFIERS, NOISE_DB, amplifier
from unbend.plants.circuits import CIRCUITS
from unbend.plants.link import Link
from unbend.plants.optics import Fiber
from unbend.plants.plant import Plant
from unbend.plants.rate_equations import RateEquationLaser
from unbend.plants.stations import STATIONS
from unbend.plants.transmitters import Laser, MachZehnder

TRANSMITTERS: dict[str, Any] = {"laser": Laser, "dfb": RateEquationLaser, "mzm": MachZehnder}
NAMES = (*AMPLIFIERS, *TRANSMITTERS)
OF_ENVELOPES = STATIONS | {name: circuit.plant for name, circuit in CIRCUITS.items()}
FIBER_KM = 10.0


def by_name(
    name: str,
    sample_rate: float | None = None,
    *,
    drive_db: float = 0.0,
    noise_db: float | None = None,
    seed: int = 0,
) -> Plant:
    """An amplifier, or the link of a transmitter, 10 km of fiber and a photodiode.

    Args:
        name: One of `NAMES`, or for complex envelopes of `OF_ENVELOPES`.
        sample_rate: In Hz. Only a link needs it.
        drive_db: Below 0 the plant distorts less, above 0 more.
        noise_db: White noise at the output. By default an amplifier has -60 dB, and a link only
            its physical noise.
        seed: Of the noise, which is fresh on each call.
    """
    if name not in (known := (*NAMES, *OF_ENVELOPES)):
        raise UnbendError(f"There is no plant {name!r}. Choose from {', '.join(known)}.")
    if name not in TRANSMITTERS:
        noise_db = NOISE_DB if noise_db is None else noise_db
        return OF_ENVELOPES.get(name, partial(amplifier, name))(
            drive_db=drive_db, noise_db=noise_db, seed=seed
        )
    link = Link(TRANSMITTERS[name](), Fiber(FIBER_KM))
    return link.plant(sample_rate, drive_db=drive_db, noise_db=noise_db, seed=seed)
