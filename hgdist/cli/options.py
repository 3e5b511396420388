"""Options that several commands share, declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer

from hgdist.cluster.local import NEEDS, head_start
from hgdist.errors import HgdistError


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


Store = Annotated[str, option("URL", "The store: a folder, or s3://BUCKET/PREFIX.", "--store")]
Slides = Annotated[list[str], typer.Argument(metavar="COHORT|SLIDE...", help="A table, a folder, or slides.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would be computed and why, and do nothing.")]
RunName = Annotated[str | None, option("NAME", "One run. Default: all slides under the latest settings.", "--run")]

SHARED: dict[str, Any] = {
    "study": Annotated[str | None, option("grade|dcis|her2", "Default: grade.")],
    "label": Annotated[str | None, option("COLUMN", "What to predict. Default: grade, diagnosis or her2.", "--label")],
    "preset": Annotated[str | None, option("best|paper", "paper: the published method, step for step.")],
    "method": Annotated[str | None, option("NAME", "The segmenter: net, cgac, hsv, labels or module:function.")],
    "mpp": Annotated[float | None, option("X", "Microns per pixel of slides that do not state it.")],
    "resolution": Annotated[float | None, option("X", "Microns per pixel to measure at. Default: the paper's.")],
    "labels": Annotated[str | None, option("TABLE", "A clinical table to join by patient.")],
    "where": Annotated[list[str] | None, option("COLUMN=VALUE", "Keep this subgroup. Repeatable.")],
    "validate_on": Annotated[str | None, option("COLUMN=VALUE", "Hold these patients out as an external test set.")],
    "config": Annotated[str | None, option("FILE", "Settings, as TOML.")],
    "overrides": Annotated[
        list[str] | None, option("KEY=VALUE", "A setting, such as cv.folds=5. Repeatable.", "--set")
    ],
    "workers": Annotated[int | None, option("N", "Start this many local workers. Default: one a core.")],
    "scheduler": Annotated[str | None, option("ADDRESS", "Use an existing Dask cluster.")],
}


def with_shared_options(*, but: tuple[str, ...] = ()) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the shared options. Those that the user sets reach it as `**options`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def call(**arguments: Any) -> None:
            given = {name: value for name, value in arguments.items() if name not in SHARED or value is not None}
            try:
                (head_start(command) if command.__name__ in NEEDS else command)(**given)
            except KeyboardInterrupt:
                raise HgdistError("Stopped. Run the same command to resume.") from None

        *own, _ = inspect.signature(command).parameters.values()
        shared = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in SHARED.items()
            if name not in but
        ]
        call.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *shared]}
        return call

    return decorate
