"""PASS, FAIL or UNCONFIRMED, from the figures of metrics.json."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from unbend.learning.spec.compliance import Compliance
from unbend.measure.blocks import decibels

Figures = dict[str, Any]
State = Literal["pass", "fail", "unconfirmed"] | None
"""None where the figures hold, but no limit was set."""
_SCATTER_DB = 0.5
"""Noise alone moves a figure by up to so much from one recording to the next."""


class NextStep(NamedTuple):
    """The file to `play`, the file to `record`, and the `command` that takes the recording.

    Args:
        level_db: The drive's mean power, over the wanted signal's.
        drive: What is played, in the inputs' units, which a generator's format may not keep.
    """

    level_db: float
    play: str
    drive: str
    record: str
    command: str


def judged(
    figures: Figures, compliance: Compliance | None, simulated: bool, step: NextStep | None
) -> Figures:
    """The `verdict` of metrics.json."""
    last = [one["signals"][-1] for one in figures.get("each", [figures])]
    ranges = [one["aclr_range_db"] or [worst_aclr_db(one)] * 2 for one in last]
    span, label = None, ", simulated" * simulated
    if all(one["confirmed"] for one in last):
        state, reason = _confirmed(figures, compliance, label)
    else:
        state, reason = "unconfirmed", "No capture covers the drive's band at its level."
        if known := [one for one in ranges if None not in one]:
            span = [*map(max, zip(*known, strict=True))]
            reason += " The ACLR probably lies between {:.0f} and {:.0f} dBc".format(*span)
            reason += f" (predicted{label}), but a steep input filter makes it worse."
        elif simulated:
            reason += " The device is simulated."
        if compliance:
            reason += f" The spec is {compliance.goal.spec.describe()}."
        elif worse := _worse_than_bare(figures, label):
            reason += f" {worse}"
    found = {"state": state, "reason": reason, "aclr_range_db": span, "simulated": simulated}
    return found | {"next": step and step._asdict()}


def worst_aclr_db(signal: Figures) -> float | None:
    """Of one of the `signals` in metrics.json."""
    sides = signal["aclr_lower_db"], signal["aclr_upper_db"], signal.get("aclr_gap_db")
    return max((db for db in sides if db is not None), default=None)


def worst_pair(figures: Figures, badness: Callable[[Figures, Figures], float]) -> list[Figures]:
    """The output without the model and with it, of the capture or port that fares worst."""
    pairs = (one["signals"][-2:] for one in figures.get("each", [figures]))
    return max(pairs, key=lambda pair: badness(*pair))


def _confirmed(figures: Figures, found: Compliance | None, label: str) -> tuple[State, str]:
    if found:
        room = f"{found.goal.spec.describe()}, by {abs(found.margin_db):.1f} dB"
        room += f" ({found.basis}{label})."
        return ("pass", f"Within {room}") if found.margin_db >= 0 else ("fail", f"Beyond {room}")
    if figures["role"] == "predistorter":
        if worse := _worse_than_bare(figures, label):
            return "fail", worse
        bare, linearized = worst_pair(figures, lambda was, now: now["nmse_db"] - was["nmse_db"])
        gained, basis = bare["nmse_db"] - linearized["nmse_db"], linearized["basis"]
        other = "the device alone at equal power"
    else:
        gained, basis = figures["nmse_before_db"] - figures["nmse_db"], figures["nmse_basis"]
        other = "a plain gain"
    if gained <= 0:
        return "fail", f"The error is no lower than that of {other} ({basis}{label})."
    return None, f"The error is {gained:.1f} dB lower than that of {other} ({basis}{label})."


def _worse_than_bare(figures: Figures, label: str) -> str | None:
    """The figure that a predistorter has made worse, for any capture or port."""
    for one in figures.get("each", [figures]):
        bare, linearized = one["signals"][-2:]
        was, now = worst_aclr_db(bare), worst_aclr_db(linearized)
        losses = {
            "ACLR": 0 if was is None or now is None else now - was,
            "EVM": 2 * decibels(linearized["evm_percent"] / (bare["evm_percent"] or 1e-9)),
        }
        for name, db in losses.items():
            if db > _SCATTER_DB:
                return (
                    f"The {name} is {db:.1f} dB worse than that of the device alone at equal "
                    f"power ({linearized['basis']}{label})."
                )
    return None
