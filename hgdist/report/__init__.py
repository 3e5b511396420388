"""One self-contained HTML report a run, and the same figures for notebooks."""

from hgdist.report.document import write_report

__all__ = ["write_report"]
