"""What a section of the report is made of. A plain string is a paragraph."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import pandas as pd

from hgdist import files
from hgdist.report.palette import Colour
from hgdist.report.pictures import Picture, Scale
from hgdist.report.wording import is_blank, written

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ROWS = 60

Columns = dict[str, Any]
"""For each column to show, its heading or, if it holds numbers, its heading and their format."""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Gap:
    """Stands where something could not be drawn."""

    text: str


@dataclass(frozen=True)
class Curve:
    """A table's cell that holds a small plot of percentages."""

    values: Sequence[float]
    top: int


@dataclass(frozen=True)
class Table:
    name: str
    """If the table is too long to show, it is saved whole under this name."""
    caption: str
    data: pd.DataFrame
    columns: Columns
    """Empty ones are dropped."""
    folded: bool = False
    most: int = MAX_ROWS

    @cached_property
    def shown(self) -> dict[str, tuple[str, str | None]]:
        filled = [name for name in self.columns if name in self.data and not all(map(is_blank, self.data[name]))]
        return {name: (how, None) if isinstance(how := self.columns[name], str) else how for name in filled}

    @property
    def rows(self) -> list[tuple[tuple[Any, bool], ...]]:
        """Each cell's content, and whether it is a number."""
        columns = [
            [(_cell(value, form or ""), form is not None) for value in islice(self.data[name], self.most)]
            for name, (_, form) in self.shown.items()
        ]
        return list(zip(*columns, strict=True))


@dataclass(frozen=True)
class Chart:
    name: str
    caption: str
    data: pd.DataFrame
    draw: Callable[[pd.DataFrame], "Figure"]


@dataclass(frozen=True)
class Gallery:
    """Pictures side by side, each with its caption. A legend that they share is shown once."""

    title: str
    pictures: list[tuple[Picture, str]]
    across: int = 3

    @property
    def legend(self) -> dict[str, Colour]:
        return {name: colour for picture, _ in self.pictures for name, colour in picture.legend.items()}

    @property
    def scale(self) -> Scale | None:
        return next((picture.scale for picture, _ in self.pictures if picture.scale), None)


Block = str | Heading | Gap | Table | Chart | Gallery


@dataclass
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)


def attempt(subject: str, make: Callable[..., Iterable[Block]], *arguments: Any) -> Iterator[Block]:
    """The blocks that can be made. A damaged or odd slide leaves a gap with its cause, and the rest is still shown."""
    try:
        yield from make(*arguments)
    except Exception as error:
        yield gap(subject, error)


def gallery(title: str, makers: Mapping[str, Callable[[], Picture]], across: int) -> Iterator[Block]:
    """The picture for each caption, then a gap for each that could not be made."""
    pictures, gaps = [], []
    for caption, make in makers.items():
        try:
            pictures.append((make(), caption))
        except Exception as error:
            gaps.append(gap(f"The picture “{caption}”", error))
    yield Gallery(title, pictures, across)
    yield from gaps


def gap(subject: str, error: Exception) -> Gap:
    return Gap(f"{subject} could not be shown: {files.redact(str(error)) or type(error).__name__}")


def _cell(value: Any, form: str) -> Any:
    return value if isinstance(value, Curve) else written(value, form)
