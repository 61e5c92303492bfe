"""An amplifier's power figures in words."""

from collections.abc import Mapping

_ROWS = {
    "Mean output": {"output_dbm": "{:.2f} dBm"},
    "Gain": {"gain_db": "{:.2f} dB", "linear_gain_db": "{:.2f} dB for small signals"},
    "P1dB": {"p1db_dbm": "{:.2f} dBm", "p1db_above_mean_db": "{:+.1f} dB re the mean"},
    "Saturated power": {
        "saturated_dbm": "{:.2f} dBm",
        "saturated_above_mean_db": "{:+.1f} dB re the mean",
    },
    "Efficiency": {"efficiency_percent": "{:.1f} %", "pae_percent": "{:.1f} % power-added"},
}


def power_rows(figures: Mapping[str, float | None]) -> list[tuple[str, str]]:
    """Table rows for those of `measure.power.power_figures` that are known."""
    rows = []
    for name, texts in _ROWS.items():
        known = [
            text.format(figures[key]) for key, text in texts.items() if figures[key] is not None
        ]
        rows += [(name, ", ".join(known))] * bool(known)
    return rows
