"""A measurement as tables and plots."""

from collections.abc import Callable

from unbend.files import PathLike
from unbend.report.measurement import Measurement
from unbend.report.optical import error_rows, eye_plot
from unbend.report.power import power_rows
from unbend.report.table import Table
from unbend.signals import Channel


def figures_table(result: Measurement, title: str = "Measured") -> Table:
    """The figures, with their units."""
    signal, band, aclr, found = result.signal, result.band, result.aclr, result.demodulated

    def hertz(value: float | None) -> str:
        if signal.sample_rate is None:
            return f"{value:.4g} cycles/sample"
        return f"{(value or 0) / 1e6:.6g} MHz"

    rate = f"{signal.sample_rate / 1e6:.9g} MS/s" if signal.sample_rate else "an unknown rate"
    rows = [("Samples", f"{signal.samples.size:,} at {rate}")]
    if band:
        guess = " (estimated from the spectrum)" if band.source == "estimated" else ""
        rows.append(("Channel", channel_text(band.channel, hertz) + guess))
    rows += [
        (
            "Occupied bandwidth",
            f"{hertz(float(f'{result.occupied_bandwidth:.4g}'))} (99 % of the power)",
        ),
        ("Mean power", f"{result.power_db:z.2f} dB re a magnitude of 1"),
        *power_rows(result.power),
        ("PAPR", f"{result.papr_db:.2f} dB"),
    ]
    levels = [f"{db:.1f} dB at {100 * p:g} %" for p, db in result.ccdf_db.items() if db is not None]
    if levels:
        rows.append(("CCDF", ", ".join(levels[-3:])))
    if aclr:
        rows += [
            ("ACLR, lower / upper", _sides(aclr.lower_db, aclr.upper_db)),
            ("ACLR, second channels", _sides(aclr.second_lower_db, aclr.second_upper_db)),
            *(
                (
                    f"{'CACLR' if gap.cumulative else 'ACLR'} in the gap, at {hertz(gap.centre)}",
                    f"{gap.db:.2f} dBc in {hertz(gap.width)}",
                )
                for gap in aclr.gaps
            ),
        ]
        if aclr.measurement_bandwidth:
            rows.append(("ACLR measured in", hertz(aclr.measurement_bandwidth)))
    if products := result.intermodulation:
        rows += [
            ("IM3, lower / upper", _sides(products.im3_lower_db, products.im3_upper_db)),
            ("IM5, lower / upper", _sides(products.im5_lower_db, products.im5_upper_db)),
        ]
    if mask := result.emissions:
        rows.append(("Margin to the mask", f"{mask.margin_db:.1f} dB, at {hertz(mask.worst_at)}"))
    if result.aligned:
        rows += [
            ("NMSE", f"{result.nmse_db:.2f} dB"),
            ("EVM, in band" if band else "EVM, whole spectrum", f"{result.evm_percent:.2f} %"),
        ]
    if found:
        rows.append(
            ("EVM, demodulated", f"{found.evm_percent:.2f} % ({found.counted.sum():,} symbols)")
        )
        if len(found.carrier_evm_percent) > 1:
            each = ", ".join(f"{evm:.2f}" for evm in found.carrier_evm_percent)
            rows.append(("EVM of each carrier", f"{each} %"))
    if result.errors:
        rows += error_rows(result.errors)
    if result.eye:
        rows.append(
            ("Smallest eye opening", f"{min(result.eye.openings):.0%} of the level spacing")
        )
    return Table(title, (), rows, " ".join(result.notes))


def channel_text(channel: Channel, hertz: Callable[[float], str]) -> str:
    """The carriers in words, with `hertz` to write a frequency."""
    if channel.layout:
        return ", ".join(f"{hertz(c.width)} at {hertz(c.centre)}" for c in channel.each)
    count = f"{channel.carriers} x " if channel.carriers > 1 else ""
    centre = f" at {hertz(channel.centre)}" if channel.centre else ""
    return f"{count}{hertz(channel.spacing)}{centre}"


def tables(result: Measurement) -> list[Table]:
    """The figures, then the standard's limits and what alignment found, where there are any."""
    parts = [figures_table(result)]
    if result.limits:
        rows = [
            (
                limit.name,
                f"{limit.value:.2f} {limit.unit}",
                f"{limit.limit:.3g} {limit.unit}",
                "within" if limit.within else "beyond",
            )
            for limit in result.limits
        ]
        note = "For comparison only: this is not a conformance test."
        parts.append(Table("Beside the standard's limits", ("", "Worst", "Limit", ""), rows, note))
    if result.aligned and result.aligned.findings:
        from unbend.report.findings import findings_table

        parts.append(findings_table(result.aligned))
    return parts


def write_measurement(path: PathLike, name: str, result: Measurement) -> None:
    """Write the tables, with the spectrum, CCDF and constellation, as one HTML page."""
    from unbend.report import plots
    from unbend.report.page import write_page

    signal, band, aligned = result.signal, result.band, result.aligned
    traces = {"signal": signal.samples}
    if aligned and aligned.sample_rate == signal.sample_rate:
        traces["reference"] = aligned.x
    channel = band.channel if band else None
    limit_db = next((one.limit for one in result.limits if one.unit == "dBc"), None)
    figures = [
        plots.spectrum_plot(
            traces, signal.sample_rate, channel, "Measured spectrum.", aclr_limit_db=limit_db
        ),
        plots.ccdf_plot(traces, "Measured distribution of the instantaneous power (CCDF)."),
    ]
    if result.emissions:
        figures.append(plots.mask_plot(result.emissions))
    if result.compression:
        figures += plots.gain_plots({"Measured": result.compression}, result.levels)
    if result.demodulated and result.demodulated.sent.imag.any():
        caption = "Measured symbols after equalization."
        figures.append(plots.constellation_plot({"Demodulated": result.demodulated}, caption))
    if result.eye:
        figures.append(eye_plot(result.eye))
    write_page(path, f"Measurement of {name}", [*tables(result), *figures])


def _sides(lower: float | None, upper: float | None) -> str:
    if lower is None and upper is None:
        return "beyond the sample rate"
    return " / ".join("not covered" if db is None else f"{db:.2f} dBc" for db in (lower, upper))
