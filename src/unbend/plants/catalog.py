"""The built-in plants by name."""

from unbend.plants.amplifiers import AMPLIFIERS, NOISE_DB, amplifier
from unbend.plants.plant import Plant

NAMES = (*AMPLIFIERS,)


def by_name(
    name: str,
    sample_rate: float | None = None,
    *,
    drive_db: float = 0.0,
    noise_db: float | None = None,
    seed: int = 0,
) -> Plant:
    """Any built-in plant."""
    noise_db = NOISE_DB if noise_db is None else noise_db
    return amplifier(name, drive_db=drive_db, noise_db=noise_db, seed=seed)
