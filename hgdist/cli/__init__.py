"""The command line. Nothing heavy is imported until a command needs it."""

import atexit
import gc
import json
import os
import sys

import typer

from hgdist.cli import commands, kubernetes
from hgdist.cli.output import SOME_FAILED, show_problems
from hgdist.errors import HgdistError, InputError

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
    # Libraries make many objects that last to the end. Tracing them for cycles slows both start and exit.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app(prog_name="hgdist")
    except HgdistError as error:
        if error.outcome:
            show_problems(error.outcome)
        if "--json" in sys.argv:
            print(json.dumps((error.outcome.to_json() if error.outcome else {}) | {"error": str(error)}))
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(SOME_FAILED if error.outcome and error.outcome.failures else error.exit_status)
    except SystemExit as end:
        if end.code == InputError.exit_status and "--json" in sys.argv and sys.argv[1] not in ("submit", "jobs"):
            print(json.dumps({"error": "The command line is not valid. See standard error, or --help."}))
        raise
    finally:
        if files := sys.modules.get("hgdist.files"):  # importing it would slow --help
            files.stop_waiting()
