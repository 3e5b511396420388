"""The command line. Nothing heavy is imported until a command needs it."""

import json
import os
import sys

import typer

from hgdist.cli import commands, kubernetes
from hgdist.errors import HgdistError

app = typer.Typer(
    help="Breast pathology cohort studies on Dask. For research, not diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
commands.register(app)
kubernetes.register(app)


def main() -> None:
    # The workers have the cores; threads here would only compete with them.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    try:
        app(prog_name="hgdist")
    except HgdistError as error:
        if error.outcome:
            from hgdist.cli.output import show_problems

            show_problems(error.outcome)
        if "--json" in sys.argv:
            print(json.dumps((error.outcome.to_json() if error.outcome else {}) | {"error": str(error)}))
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
