"""What aligning a capture found, as tables and as figures for JSON."""

import cmath
import math

from unbend.captures import Aligned
from unbend.captures.result import frequency_text
from unbend.measure import nmse_db, papr_db
from unbend.measure.blocks import decibels
from unbend.report.table import Table


def findings_table(aligned: Aligned) -> Table:
    """One row for each finding, warnings first."""
    findings = sorted(aligned.findings, key=lambda finding: finding.severity != "warning")
    rows = [(finding.severity, finding.message) for finding in findings]
    return Table("Findings", (), rows or [("none", "Nothing was corrected, and nothing is amiss.")])


def alignment_figures(aligned: Aligned) -> dict[str, object]:
    """Everything that is known of the capture, with the unit in each name."""
    receiver, rate = aligned.receiver, aligned.sample_rate
    return {
        "sample_rate": rate,
        "start": aligned.start,
        "samples": len(aligned.x),
        "delay_samples": aligned.delay,
        "group_delay_left_samples": aligned.lag - aligned.delay,
        "frequency_offset_hz": aligned.frequency_offset if rate else None,
        "frequency_offset_cycles_per_sample": aligned.frequency_offset / (rate or 1),
        "clock_offset_ppm": aligned.clock_offset_ppm,
        "mirrored": receiver.mirrored,
        "dc": [receiver.dc.real, receiver.dc.imag],
        "image_db": decibels(abs(receiver.image) ** 2) if receiver.image else None,
        "gain_db": decibels(aligned.gain**2),
        "phase_degrees": math.degrees(cmath.phase(receiver.gain)),
        "repeats": aligned.repeats,
        "noise_floor_db": aligned.noise_floor_db,
        "nmse_db": nmse_db(aligned.y / aligned.gain, aligned.x),
        "input_papr_db": papr_db(aligned.x),
        "output_papr_db": papr_db(aligned.y),
        "findings": aligned.findings,
    }


def alignment_table(aligned: Aligned) -> Table:
    """The capture's main figures."""
    figures, rate = alignment_figures(aligned), aligned.sample_rate
    delay = f"{aligned.delay:,.3f} samples"
    if abs(aligned.lag - aligned.delay) >= 0.005:
        delay += f", and {aligned.lag - aligned.delay:.2f} left as the device's own"
    floor = aligned.noise_floor_db
    rows = [
        ("Sample rate", frequency_text(1, rate) if rate else "unknown"),
        ("Usable", f"{len(aligned.x):,} samples, from sample {aligned.start:,} of the input"),
        ("Delay", delay),
        ("Gain", "{gain_db:.2f} dB at {phase_degrees:.1f} degrees".format_map(figures)),
        ("NMSE of that gain", "{nmse_db:.1f} dB".format_map(figures)),
        ("Noise floor", "unknown without repeats" if floor is None else f"{floor:.1f} dB a pass"),
        ("PAPR", "{input_papr_db:.1f} dB in, {output_papr_db:.1f} dB out".format_map(figures)),
    ]
    return Table("Capture (measured)", (), rows)
