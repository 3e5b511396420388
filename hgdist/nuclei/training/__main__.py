"""The command that trains new weights."""

import logging
import os
from pathlib import Path
from typing import Annotated

import typer

from hgdist.errors import HgdistError, InputError
from hgdist.nuclei.net import read_weights
from hgdist.nuclei.training.folders import read_folders

STEPS, BATCH = 17_000, 8

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def main(
    folders: Annotated[list[Path], typer.Argument(help="Each holds images/, and labels/ or dots/ or both.")],
    mpp: Annotated[list[float], typer.Option(min=0.05, max=1, help="Microns per pixel: once, or once a folder.")],
    out: Annotated[Path, typer.Option(help="The weights file to write. It must not exist yet.")],
    leave_out: Annotated[list[str] | None, typer.Option(help="Skip images named like this, such as '03_*'.")] = None,
    outliner: Annotated[str | None, typer.Option(help="Weights that grow outlines around the dots.")] = None,
    steps: Annotated[int, typer.Option(min=4, help="The default takes about half an hour on two cores.")] = STEPS,
    batch: Annotated[int, typer.Option(min=2, max=1024, help="Crops of 64 µm in each step.")] = BATCH,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
) -> None:
    """Train the `net` segmenter on outlines and typed dots. Use the result with `--set net.weights=FILE`."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        if len(mpp) not in (1, len(folders)):
            raise InputError(f"Give --mpp once, or once for each of the {len(folders)} folders.")
        if out.exists() or not os.access(out.parent, os.W_OK):
            raise InputError(f"--out must be a new file in a folder that you can write to, and {out} is not.")
        samples = read_folders(list(zip(folders, mpp * len(folders), strict=False)), leave_out=leave_out or ())
        # With no outlines to learn shapes from, the weights that come with hgdist supply them.
        only_dots = all(sample.dots is not None for sample in samples)
        grower = read_weights(outliner) if outliner or only_dots else None
        try:
            from hgdist.nuclei.training.fit import train
        except ModuleNotFoundError as error:
            raise InputError(f"Training needs {error.name}: in hgdist's clone, pip install '.[train]'") from None
    except HgdistError as error:
        typer.echo(error, err=True)
        raise typer.Exit(error.exit_status) from None
    logging.info("%d images, %d nuclei", len(samples), sum(len(sample.types) for sample in samples))
    out.write_bytes(train(samples, steps=steps, batch=batch, seed=seed, outliner=grower))
    typer.echo(out)


if __name__ == "__main__":
    app()
