"""What aligning a capture corrected and warned of, as a table."""

from unbend.captures import Aligned
from unbend.report.table import Table


def findings_table(aligned: Aligned) -> Table:
    """One row for each finding, warnings first."""
    findings = sorted(aligned.findings, key=lambda finding: finding.severity != "warning")
    rows = [(finding.severity, finding.kind, finding.message) for finding in findings]
    return Table("Findings", (), rows, "" if rows else "The capture needed no correction.")
