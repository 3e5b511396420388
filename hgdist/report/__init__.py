"""One self-contained HTML report a run, and the same figures for notebooks.

Each function is imported on first use, since a report of measurements alone needs no matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hgdist.report.document import write_report
    from hgdist.report.performance import plot_roc
    from hgdist.report.show import show_slide

__all__ = ["plot_roc", "show_slide", "write_report"]
_MODULES = {"plot_roc": "performance", "show_slide": "show", "write_report": "document"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
