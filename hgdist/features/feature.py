"""How a feature is declared."""

from dataclasses import dataclass

GRADE_PAPER = "Basavanhally 2013"
DCIS_PAPER = "Dong 2014"
HER2_PAPER = "Mukundan 2019"


@dataclass(frozen=True)
class Feature:
    """One column of a table. Column order, the docs and the report's explanations all come from these."""

    name: str
    family: str
    meaning: str
    unit: str = ""
    channel: str = ""
    paper: str = ""
